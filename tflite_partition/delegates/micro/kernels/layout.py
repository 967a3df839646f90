"""Kernels that reshape, pad, join, split or resize."""

from math import prod

from tflite_partition.delegates.evidence import Found, wrong_rank, wrong_type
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
from tflite_partition.delegates.micro.requirement import KernelCall, as_check, requirement
from tflite_partition.delegates.micro.shapes import byte_size
from tflite_partition.delegates.rule import About, RuleTable, Stage, for_ops
from tflite_partition.graph.schema import DType, Op
from tflite_partition.ops.sizes import item_at

# RuleTable that reshape, pad and rearrange a tensor.


Shape = tuple[int, ...]


def _reshapes(call: KernelCall) -> bool:
    is_old_scalar = len(call.node.inputs) == 1 and call.output().shape == (0,)
    return call.input().elements == (1 if is_old_scalar else call.output().elements)


def _squeezes(call: KernelCall) -> bool:
    shape = call.input().shape
    listed = {item_at(range(len(shape)), axis) for axis in call.option("squeeze_dims") or ()}
    kept = [size for at, size in enumerate(shape) if (at not in listed if listed else size != 1)]
    has_room = all(item_at(call.output().shape, at) >= size for at, size in enumerate(kept))
    return all(shape[at] == 1 for at in listed) and has_room


def _expanded(call: KernelCall) -> Shape:
    shape = call.input().shape
    axis = item_at(range(len(shape) + 1), item_at(call.stored_integers(1) or (), 0))
    return (*shape[:axis], 1, *shape[axis:])


def _padded(call: KernelCall) -> Shape | None:
    """The kernel reads the paddings as INT32, whatever their type."""
    shape, paddings = call.input().shape, call.input(1)
    if paddings.data is None or paddings.elements != 2 * call.output().rank:
        return None
    sizes = paddings.data[: len(paddings.data) // 4 * 4].cast("i")
    return tuple(size + item_at(sizes, 2 * at) + item_at(sizes, 2 * at + 1) for at, size in enumerate(shape))


def _pad_value(call: KernelCall) -> Found:
    if value := call.optional(2):
        return (
            None
            if (value.type, value.elements) == (call.input().type, 1)
            else f"it is {value.type}{list(value.shape)}"
        )
    point = common.zero_point(call.output())
    return (
        f"the zero point is {point}" if call.input().type == DType.INT8 and not -128 <= point <= 127 else None
    )


def _wide_paddings(call: KernelCall) -> Found:
    is_misread = call.input(1).type == DType.INT64 and _padded(call) != call.output().shape
    return wrong_type(DType.INT64).at("input", 1) if is_misread else None


def _permutes(call: KernelCall) -> Found:
    order, count = call.input(1), call.input().rank
    axes = order.data[: 4 * count].cast("i") if order.data and count else ()
    fits = order.shape == (count,) and all(0 <= axis < count for axis in axes)
    return None if fits else f"it is {list(order.values or ())[:8]}, of shape {list(order.shape)}"


def _broadcasts(call: KernelCall) -> bool:
    shape = call.stored_integers(1)
    return call.input(1).rank == 1 and shape == call.output().shape == common.broadcast(
        call.input().shape, shape or ()
    )


def _reversed_axes(call: KernelCall) -> Found:
    axes = sorted(item_at(range(call.input().rank), axis) for axis in call.stored_integers(1) or ())
    return f"axes are {axes}" if axes and axes != list(range(axes[0], axes[0] + len(axes))) else None


_PAD_VALUE = requirement(
    Stage.PREPARE, "pad-value", "It pads with one value of the input's type.", _pad_value
)
_PERMUTATION = requirement(
    Stage.PREPARE,
    "permutation",
    "The permutation lists each axis, none from the end.",
    _permutes,
    common.CONVERT_AGAIN,
)

_LAYOUT_KERNELS: RuleTable = {
    **for_ops(
        "RESHAPE",
        operands(1, optional=1),
        KEEPS_TYPE,
        shapes_fit(Stage.PREPARE, "The output has as many elements in the file as the input.", _reshapes),
    ),
    **for_ops(
        "SQUEEZE",
        UNARY,
        rank(Stage.PREPARE, 0, 8),
        shapes_fit(Stage.PREPARE, "The squeezed axes have size 1, and the output has the others.", _squeezes),
        shapes_fit(
            Stage.INVOKE,
            "The output has as many bytes as the input.",
            lambda call: byte_size(call.input()) == byte_size(call.output()),
        ),
    ),
    **for_ops(
        "EXPAND_DIMS",
        BINARY,
        constant(1, "axis"),
        parameter_type(Stage.PREPARE, 1),
        output_shape(Stage.PREPARE, _expanded),
        input_type(Stage.INVOKE, USUAL),
    ),
    **for_ops("SHAPE", UNARY, common.output_type(Stage.INVOKE, "INT32")),
    **for_ops(
        "PAD PADV2",
        operands(2, optional=1),
        KEEPS_TYPE,
        rank(Stage.PREPARE, 0, 5),
        constant(1, "paddings"),
        parameter_type(Stage.PREPARE, 1)._replace(check=as_check(_wide_paddings)),
        output_shape(Stage.PREPARE, _padded),
        _PAD_VALUE,
        common.same_quantization(Stage.PREPARE, 2).only_for("INT8"),
        input_type(Stage.INVOKE, NUMBERS),
    ),
    **for_ops(
        "MIRROR_PAD",
        common.TWO_INPUTS,
        shapes_fit(
            Stage.PREPARE,
            "The paddings have a row for each axis.",
            lambda call: call.input(1).rank == 2 and item_at(call.input(1).shape, 0) == call.input().rank,
        ),
        *common.by_output(FLOAT_OR_INT8, 0),
    ),
    **for_ops(
        "TRANSPOSE",
        BINARY,
        rank(Stage.PREPARE, 0, 5).logging("Transpose op only supports 1D-5D input arrays."),
        KEEPS_TYPE,
        constant(1, "perm"),
        _PERMUTATION,
        input_type(Stage.INVOKE, USUAL),
        common.KEEPS_COUNT,
    ),
    **for_ops(
        "BROADCAST_TO",
        BINARY,
        rank(Stage.PREPARE, 0, 5),
        parameter_type(Stage.PREPARE, 1, "INT32 INT64"),
        KEEPS_TYPE,
        constant(1, "shape"),
        requirement(
            Stage.PREPARE,
            "max-rank",
            "The output has rank 5 or less.",
            lambda call: wrong_rank(call.output().rank).at("output", 0) if call.output().rank > 5 else None,
            common.LOWER_RANK,
            about=About.SHAPE,
        ),
        shapes_fit(
            Stage.PREPARE, "The input broadcasts to the given shape, which is the output's.", _broadcasts
        ),
    ),
    **for_ops(
        "BROADCAST_ARGS",
        BINARY,
        input_type(Stage.PREPARE, "INT32 INT64"),
        common.same_type(Stage.PREPARE),
        rank(Stage.PREPARE, 1, 1),
    ),
    **for_ops(
        "FILL",
        BINARY,
        rank(Stage.PREPARE, 0, 0, 1),
        common.same_type(Stage.PREPARE, 1),
        constant(0, "dims"),
        output_shape(Stage.PREPARE, lambda call: call.stored_integers(0)),
        input_type(Stage.INVOKE, "FLOAT32 INT8 INT32", 1),
    ),
    **for_ops(
        "REVERSE_V2",
        BINARY,
        rank(Stage.PREPARE, 1, 1, 1),
        rank(Stage.PREPARE, 0, common.MAX_RANK),
        input_type(Stage.PREPARE, f"{NUMBERS} INT64 UINT8 BOOL"),
        parameter_type(Stage.PREPARE, 1),
        KEEPS_TYPE,
        requirement(
            Stage.INVOKE,
            "adjacent-axes",
            "The axes are next to each other.",
            _reversed_axes,
            "Reverse one axis at a time.",
            "Non-contiguous `axes` not supported",
        ),
    ),
}


# RuleTable that join and split tensors.


_MAX_JOINED = 10


def _without(shape: Shape, axis: int) -> Shape:
    axis = item_at(range(len(shape)), axis)
    return shape[:axis] + shape[axis + 1 :]


def _joined(call: KernelCall) -> Shape | None:
    shapes, axis = [tensor.shape for tensor in call.inputs.values()], call.option("axis")
    if not item_at(shapes, 0):
        return call.output().shape if not call.output().shape and len(shapes) == 1 else None
    if len({_without(shape, axis) for shape in shapes}) > 1:
        return None
    result = list(shapes[0])
    result[axis] = sum(shape[axis] for shape in shapes)
    return tuple(result)


def _joined_count(call: KernelCall) -> Found:
    return f"input count is {len(call.inputs)}" if len(call.inputs) > _MAX_JOINED else None


def _packs(call: KernelCall) -> bool:
    return call.input().elements == prod(_without(call.output().shape, call.option("axis")))


def _unpacks(call: KernelCall) -> bool:
    return call.output().elements == prod(_without(call.input().shape, call.option("axis")))


def _splits(call: KernelCall) -> bool:
    data, axis = (1, 0) if call.node.op == Op.SPLIT else (0, 2)
    whole, along = call.input(data), item_at(call.stored_integers(axis) or (), 0)
    parts = sum(item_at(tensor.shape, along) for tensor in call.outputs.values())
    return call.output().rank == whole.rank and parts == item_at(whole.shape, along)


_FEW_JOINED = requirement(
    Stage.PREPARE,
    "input-count",
    f"It joins at most {_MAX_JOINED} inputs.",
    _joined_count,
    f"Concatenate in groups of {_MAX_JOINED}, then join the groups.",
)
_SPLITS = shapes_fit(
    Stage.INVOKE, "The outputs' sizes along the axis add up to the input's.", _splits
).unchecked()

_JOINING_KERNELS: RuleTable = {
    **for_ops(
        "CONCATENATION",
        common.NO_ACTIVATION,
        input_type(Stage.PREPARE, f"{NUMBERS} INT64 BOOL"),
        common.same_type(Stage.PREPARE),
        _FEW_JOINED,
        rank(Stage.PREPARE, 0, common.MAX_RANK),
        common.same_quantization(Stage.PREPARE).only_for("INT8"),
        common.symmetric(),
        output_shape(Stage.INVOKE, _joined).unchecked(),
    ),
    **for_ops(
        "PACK",
        *common.by_output(f"{NUMBERS} INT64"),
        shapes_fit(Stage.INVOKE, "An input is as large as one slice of the output.", _packs).unchecked(),
    ),
    **for_ops(
        "UNPACK",
        input_type(Stage.INVOKE, NUMBERS),
        shapes_fit(Stage.INVOKE, "An output is as large as one slice of the input.", _unpacks).unchecked(),
    ),
    **for_ops("SPLIT", constant(0, "axis"), input_type(Stage.INVOKE, NUMBERS, 1), _SPLITS),
    **for_ops("SPLIT_V", constant(2, "axis"), input_type(Stage.INVOKE, NUMBERS), _SPLITS),
}


# RuleTable that resize an image, or move its blocks.


def _in_blocks(call: KernelCall) -> bool:
    (_, height, width, depth), block = call.ranked(0, 4), call.option("block_size")
    return block > 0 and not (
        depth % block**2 if call.node.op == Op.DEPTH_TO_SPACE else height % block or width % block
    )


def _corners(call: KernelCall) -> Found:
    return "both are set" if call.option("align_corners") and call.option("half_pixel_centers") else None


def _resizes(call: KernelCall) -> bool:
    output = (1,) * (4 - call.output().rank) + call.output().shape
    return len(output) == 4 and call.input().shape[::3] == output[::3]


_RESIZES = (
    BINARY,
    rank(Stage.PREPARE, 4, 4),
    parameter_type(Stage.PREPARE, 1),
    constant(1, "size"),
    shapes_fit(Stage.PREPARE, "The size is a height and a width.", lambda call: call.input(1).shape == (2,)),
)
_RESIZED = shapes_fit(Stage.INVOKE, "The output has the input's batch and channels.", _resizes).unchecked()

_IMAGES_KERNELS: RuleTable = {
    **for_ops(
        "DEPTH_TO_SPACE SPACE_TO_DEPTH",
        UNARY,
        rank(Stage.PREPARE, 4, 4),
        input_type(Stage.PREPARE, FLOAT_OR_INT8),
        KEEPS_TYPE,
        common.IMAGE_OUTPUT,
        shapes_fit(Stage.PREPARE, "The input divides into whole blocks.", _in_blocks),
    ),
    **for_ops(
        "BATCH_TO_SPACE_ND SPACE_TO_BATCH_ND",
        operands(3),
        rank(Stage.PREPARE, 3, 4),
        KEEPS_TYPE,
        shapes_fit(Stage.PREPARE, "The output has rank 3 or 4.", lambda call: call.output().rank in (3, 4)),
        parameter_type(Stage.INVOKE, 1).unchecked(),
        input_type(Stage.INVOKE, FLOAT_OR_INT8),
    ),
    **for_ops(
        "RESIZE_BILINEAR",
        *_RESIZES,
        requirement(
            Stage.PREPARE,
            "resize-corners",
            "align_corners and half_pixel_centers are not both set.",
            _corners,
        ),
        *common.by_output(FLOAT_OR_INT8, 0),
        _RESIZED,
    ),
    **for_ops("RESIZE_NEAREST_NEIGHBOR", *_RESIZES, *common.by_output(USUAL, 0), _RESIZED),
}

KERNELS: RuleTable = {**_LAYOUT_KERNELS, **_JOINING_KERNELS, **_IMAGES_KERNELS}
