"""Kernels that join, split, pad and rearrange tensors."""

from math import prod

from tflite_partition.delegates.micro.kernels import common
from tflite_partition.delegates.micro.kernels.common import (
    BINARY,
    FLOAT_OR_INT8,
    KEEPS_TYPE,
    NUMBERS,
    UNARY,
    USUAL,
    constant,
    input_type,
    operands,
    output_shape,
    parameter_type,
    rank,
    shapes_fit,
)
from tflite_partition.delegates.micro.requirement import KernelCall, Kernels, Requirement, kernel

_MAX_JOINED = 10
Shape = tuple[int, ...]


def _without(shape: Shape, axis: int) -> Shape:
    axis = range(len(shape))[axis]
    return shape[:axis] + shape[axis + 1 :]


def _joined(call: KernelCall) -> Shape | None:
    shapes, axis = [tensor.shape for tensor in call.inputs.values()], call.option("axis")
    if not shapes[0]:
        return call.output.shape if not call.output.shape and len(shapes) == 1 else None
    if len({_without(shape, axis) for shape in shapes}) > 1:
        return None
    result = list(shapes[0])
    result[axis] = sum(shape[axis] for shape in shapes)
    return tuple(result)


def _joined_count(call: KernelCall) -> str | None:
    return f"input count is {len(call.inputs)}" if len(call.inputs) > _MAX_JOINED else None


def _packs(call: KernelCall) -> bool:
    return call.input.elements == prod(_without(call.output.shape, call.option("axis")))


def _unpacks(call: KernelCall) -> bool:
    return call.output.elements == prod(_without(call.input.shape, call.option("axis")))


def _splits(call: KernelCall) -> bool:
    data, axis = (1, 0) if call.node.op == "SPLIT" else (0, 2)
    whole, along = call.inputs[data], (call.integers(axis) or ())[0]
    parts = sum(tensor.shape[along] for tensor in call.outputs.values())
    return call.output.rank == whole.rank and parts == whole.shape[along]


def _reshapes(call: KernelCall) -> bool:
    is_old_scalar = len(call.node.inputs) == 1 and call.output.shape == (0,)
    return call.input.elements == (1 if is_old_scalar else call.output.elements)


def _squeezes(call: KernelCall) -> bool:
    shape = call.input.shape
    listed = {range(len(shape))[axis] for axis in call.option("squeeze_dims") or ()}
    kept = [size for at, size in enumerate(shape) if (at not in listed if listed else size != 1)]
    has_room = all(call.output.shape[at] >= size for at, size in enumerate(kept))
    return all(shape[at] == 1 for at in listed) and has_room


def _expanded(call: KernelCall) -> Shape:
    shape = call.input.shape
    axis = range(len(shape) + 1)[(call.integers(1) or ())[0]]
    return (*shape[:axis], 1, *shape[axis:])


def _padded(call: KernelCall) -> Shape | None:
    """The kernel reads the paddings as INT32, whatever their type."""
    shape, paddings = call.input.shape, call.inputs[1]
    if paddings.data is None or paddings.elements != 2 * call.output.rank:
        return None
    sizes = paddings.data[: 8 * len(shape)].cast("i") if shape else ()
    return tuple(size + sizes[2 * at] + sizes[2 * at + 1] for at, size in enumerate(shape))


def _wide_paddings(call: KernelCall) -> str | None:
    is_misread = call.inputs[1].type == "INT64" and _padded(call) != call.output.shape
    return "type is INT64 (input 1)" if is_misread else None


def _permutes(call: KernelCall) -> str | None:
    order, count = call.inputs[1], call.input.rank
    axes = order.data[: 4 * count].cast("i") if order.data and count else ()
    fits = order.shape == (count,) and all(0 <= axis < count for axis in axes)
    return None if fits else f"it is {list(order.values or ())[:8]}, of shape {list(order.shape)}"


def _broadcasts(call: KernelCall) -> bool:
    shape = call.integers(1)
    return call.inputs[1].rank == 1 and shape == call.output.shape == common.broadcast(
        call.input.shape, shape or ()
    )


def _reversed_axes(call: KernelCall) -> str | None:
    axes = sorted(range(call.input.rank)[axis] for axis in call.integers(1) or ())
    return f"axes are {axes}" if axes and axes != list(range(axes[0], axes[0] + len(axes))) else None


def _in_blocks(call: KernelCall) -> bool:
    (_, height, width, depth), block = call.input.shape, call.option("block_size")
    return not (depth % block**2 if call.node.op == "DEPTH_TO_SPACE" else height % block or width % block)


def _corners(call: KernelCall) -> str | None:
    return "both are set" if call.option("align_corners") and call.option("half_pixel_centers") else None


def _resizes(call: KernelCall) -> bool:
    output = (1,) * (4 - call.output.rank) + call.output.shape
    return len(output) == 4 and call.input.shape[::3] == output[::3] and call.inputs[1].elements == 2


_FEW_JOINED = Requirement(
    "prepare",
    "input-count",
    f"It joins at most {_MAX_JOINED} inputs.",
    _joined_count,
    f"Concatenate in groups of {_MAX_JOINED}, then join the groups.",
)
_PERMUTATION = Requirement(
    "prepare",
    "permutation",
    "The permutation lists each axis, none from the end.",
    _permutes,
    common.CONVERT_AGAIN,
)
_SPLITS = shapes_fit("invoke", "The outputs' sizes along the axis add up to the input's.", _splits).asserted()
_RESIZES = (BINARY, rank("prepare", 4, 4), parameter_type("prepare", 1), constant(1, "size"))
_RESIZED = shapes_fit("invoke", "The output has the input's batch and channels.", _resizes).asserted()

KERNELS: Kernels = {
    **kernel(
        "CONCATENATION",
        common.NO_ACTIVATION,
        input_type("prepare", f"{NUMBERS} INT64 BOOL"),
        common.same_type("prepare"),
        _FEW_JOINED,
        rank("prepare", 0, common.MAX_RANK),
        common.same_quantization("prepare").only_for("INT8"),
        common.symmetric(),
        output_shape("invoke", _joined).asserted(),
    ),
    **kernel(
        "PACK",
        input_type("invoke", f"{NUMBERS} INT64"),
        shapes_fit("invoke", "An input is as large as one slice of the output.", _packs).asserted(),
    ),
    **kernel(
        "UNPACK",
        input_type("invoke", NUMBERS),
        shapes_fit("invoke", "An output is as large as one slice of the input.", _unpacks).asserted(),
    ),
    **kernel("SPLIT", constant(0, "axis"), input_type("invoke", NUMBERS, 1), _SPLITS),
    **kernel("SPLIT_V", constant(2, "axis"), input_type("invoke", NUMBERS), _SPLITS),
    **kernel(
        "RESHAPE",
        operands(1, optional=1),
        KEEPS_TYPE,
        shapes_fit("prepare", "The output has as many elements in the file as the input.", _reshapes),
    ),
    **kernel(
        "SQUEEZE",
        UNARY,
        rank("prepare", 0, 8),
        shapes_fit("prepare", "The squeezed axes have size 1, and the output has the others.", _squeezes),
        common.KEEPS_COUNT._replace(hazard=None),
    ),
    **kernel(
        "EXPAND_DIMS",
        BINARY,
        constant(1, "axis"),
        parameter_type("prepare", 1),
        output_shape("prepare", _expanded),
        input_type("invoke", USUAL),
    ),
    **kernel("SHAPE", UNARY, common.output_type("invoke", "INT32")),
    **kernel(
        "PAD PADV2",
        operands(2, optional=1),
        KEEPS_TYPE,
        rank("prepare", 0, 5),
        constant(1, "paddings"),
        parameter_type("prepare", 1)._replace(demand=_wide_paddings),
        output_shape("prepare", _padded),
        common.same_quantization("prepare", 2).only_for("INT8"),
        input_type("invoke", NUMBERS),
    ),
    **kernel(
        "MIRROR_PAD",
        BINARY,
        shapes_fit(
            "prepare",
            "The paddings have a row for each axis.",
            lambda call: call.inputs[1].rank == 2 and call.inputs[1].shape[0] == call.input.rank,
        ),
        input_type("invoke", FLOAT_OR_INT8),
    ),
    **kernel(
        "TRANSPOSE",
        BINARY,
        rank("prepare", 0, 5).logging("Transpose op only supports 1D-5D input arrays."),
        KEEPS_TYPE,
        constant(1, "perm"),
        _PERMUTATION,
        input_type("invoke", USUAL),
    ),
    **kernel(
        "BROADCAST_TO",
        BINARY,
        rank("prepare", 0, 5),
        parameter_type("prepare", 1, "INT32 INT64"),
        KEEPS_TYPE,
        constant(1, "shape"),
        Requirement(
            "prepare",
            "max-rank",
            "The output has rank 5 or less.",
            lambda call: f"rank is {call.output.rank} (output 0)" if call.output.rank > 5 else None,
            common.LOWER_RANK,
        ),
        shapes_fit("prepare", "The input broadcasts to the given shape, which is the output's.", _broadcasts),
    ),
    **kernel(
        "BROADCAST_ARGS",
        BINARY,
        input_type("prepare", "INT32 INT64"),
        common.same_type("prepare"),
        rank("prepare", 1, 1),
    ),
    **kernel(
        "FILL",
        BINARY,
        rank("prepare", 0, 0, 1),
        common.same_type("prepare", 1),
        constant(0, "dims"),
        output_shape("prepare", lambda call: call.integers(0)),
        input_type("invoke", "FLOAT32 INT8 INT32", 1),
    ),
    **kernel(
        "REVERSE_V2",
        BINARY,
        rank("prepare", 1, 1, 1),
        rank("prepare", 0, common.MAX_RANK),
        input_type("prepare", f"{NUMBERS} INT64 UINT8 BOOL"),
        parameter_type("prepare", 1),
        KEEPS_TYPE,
        Requirement(
            "invoke",
            "adjacent-axes",
            "The axes are next to each other.",
            _reversed_axes,
            "Reverse one axis at a time.",
            "Non-contiguous `axes` not supported",
        ),
    ),
    **kernel(
        "DEPTH_TO_SPACE SPACE_TO_DEPTH",
        UNARY,
        rank("prepare", 4, 4),
        input_type("prepare", FLOAT_OR_INT8),
        KEEPS_TYPE,
        shapes_fit("prepare", "The input divides into whole blocks.", _in_blocks),
    ),
    **kernel(
        "BATCH_TO_SPACE_ND SPACE_TO_BATCH_ND",
        operands(3),
        rank("prepare", 3, 4),
        KEEPS_TYPE,
        shapes_fit(
            "prepare", "The output has the input's rank.", lambda call: call.input.rank == call.output.rank
        ),
        input_type("invoke", FLOAT_OR_INT8),
    ),
    **kernel(
        "RESIZE_BILINEAR",
        *_RESIZES,
        Requirement(
            "prepare", "resize-corners", "align_corners and half_pixel_centers are not both set.", _corners
        ),
        input_type("invoke", FLOAT_OR_INT8),
        _RESIZED,
    ),
    **kernel("RESIZE_NEAREST_NEIGHBOR", *_RESIZES, input_type("invoke", USUAL), _RESIZED),
}
