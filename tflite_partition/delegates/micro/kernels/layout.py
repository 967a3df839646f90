"""Kernels that reshape, pad and rearrange a tensor."""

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
from tflite_partition.delegates.micro.shapes import byte_size
from tflite_partition.graph.schema import DType

Shape = tuple[int, ...]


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


def _pad_value(call: KernelCall) -> str | None:
    if value := call.inputs.get(2):
        return (
            None
            if (value.type, value.elements) == (call.input.type, 1)
            else f"it is {value.type}{list(value.shape)}"
        )
    point = common.zero_point(call.output)
    return (
        f"the zero point is {point}" if call.input.type == DType.INT8 and not -128 <= point <= 127 else None
    )


def _wide_paddings(call: KernelCall) -> str | None:
    is_misread = call.inputs[1].type == DType.INT64 and _padded(call) != call.output.shape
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


_PAD_VALUE = Requirement("prepare", "pad-value", "It pads with one value of the input's type.", _pad_value)
_PERMUTATION = Requirement(
    "prepare",
    "permutation",
    "The permutation lists each axis, none from the end.",
    _permutes,
    common.CONVERT_AGAIN,
)

KERNELS: Kernels = {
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
        shapes_fit(
            "invoke",
            "The output has as many bytes as the input.",
            lambda call: byte_size(call.input) == byte_size(call.output),
        ),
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
        _PAD_VALUE,
        common.same_quantization("prepare", 2).only_for("INT8"),
        input_type("invoke", NUMBERS),
    ),
    **kernel(
        "MIRROR_PAD",
        common.TWO_INPUTS,
        shapes_fit(
            "prepare",
            "The paddings have a row for each axis.",
            lambda call: call.inputs[1].rank == 2 and call.inputs[1].shape[0] == call.input.rank,
        ),
        *common.by_output(FLOAT_OR_INT8, 0),
    ),
    **kernel(
        "TRANSPOSE",
        BINARY,
        rank("prepare", 0, 5).logging("Transpose op only supports 1D-5D input arrays."),
        KEEPS_TYPE,
        constant(1, "perm"),
        _PERMUTATION,
        input_type("invoke", USUAL),
        common.KEEPS_COUNT,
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
}
