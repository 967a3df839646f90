"""Kernels that combine inputs element by element, and those that reduce an axis."""

from tflite_partition.delegates.micro.kernels import common
from tflite_partition.delegates.micro.kernels.common import (
    ACTIVATION_RANGE,
    BINARY,
    FLOAT,
    FLOAT_OR_INT8,
    KEEPS_TYPE,
    NUMBERS,
    QUANTIZED,
    USUAL,
    input_type,
    parameter_type,
    same_type,
    scale,
    shapes_fit,
    symmetric,
)
from tflite_partition.delegates.micro.requirement import KernelCall, Kernels, Requirement, kernel

_COMPARED = "FLOAT32 INT8 INT32 INT64"


def _rescales(call: KernelCall) -> str | None:
    scales, after = [scale(tensor) for tensor in call.inputs.values()], scale(call.output)
    if call.node.op == "CUMSUM":
        del scales[1:]
    shift = 15 if call.output.type == "INT16" else 20
    fits = min(scales) > 0 and 2 * max(scales) < after * 2**shift
    return None if fits else f"scales are {', '.join(f'{each:g}' for each in scales[:3])} and {after:g}"


def _compared_scales(call: KernelCall) -> str | None:
    steps = (scale(tensor) for tensor in call.inputs.values())
    return next((f"scale is {step:g}" for step in steps if not 0 < step < 1), None)


def _plain_int32(call: KernelCall) -> str | None:
    tensors = [*call.inputs.values(), *([call.output] if call.node.op == "SUB" else [])]
    return "an INT32 operand is quantized" if any(map(common.scale_count, tensors)) else None


def _same_input_types(call: KernelCall) -> str | None:
    first, second = (tensor.type for tensor in list(call.inputs.values())[-2:])
    return None if first == second else f"the inputs are {first} and {second}"


def _addends(call: KernelCall) -> str | None:
    forms = {
        (t.shape, (scale(t), common.zero_point(t)) if t.type == "INT8" else ()) for t in call.inputs.values()
    }
    return None if len(call.inputs) > 1 and len(forms) == 1 else f"its {len(call.inputs)} inputs are not so"


def _zero_divisor(call: KernelCall) -> str | None:
    divisor = call.inputs[1]
    return "input 1 holds a 0" if divisor.is_embedded and 0 in (divisor.values or ()) else None


def _broadcast(call: KernelCall) -> tuple[int, ...] | None:
    return common.broadcast(*(tensor.shape for tensor in call.inputs.values()))


def _fits_alike(call: KernelCall) -> bool:
    """Broadcasting kernels go by the output's shape, and check nothing."""
    first, second = call.input, call.inputs[1]
    if first.shape == second.shape:
        return call.output.elements == first.elements
    return _broadcast(call) is not None


def _selects(call: KernelCall) -> bool:
    tensors = list(call.inputs.values())
    if len({tensor.shape for tensor in tensors}) == 1 or all(
        t.elements == 1 for t in (*tensors, call.output)
    ):
        return True
    return _broadcast(call) == call.output.shape


def _axes(call: KernelCall) -> str | None:
    rank = call.input.rank
    wrong = [axis for axis in call.integers(1) or () if not -rank <= axis < rank]
    return f"axis is {wrong[0]}, for rank {rank}" if wrong and rank else None


def _without_axis(call: KernelCall) -> tuple[int, ...]:
    shape, axes = call.input.shape, call.integers(1)
    if not axes:
        return call.output.shape if call.output.rank == len(shape) - 1 else shape[:-1]
    axis = axes[0] % len(shape)
    return shape[:axis] + shape[axis + 1 :]


_RESCALES = Requirement(
    "prepare",
    "scale-ratio",
    "Input scales are positive, and under 2^19 times the output's (2^14 for INT16).",
    _rescales,
    "Calibrate with data on which this node's output is not constant.",
    aborts=True,
).only_for(*QUANTIZED)
_COMPARED_SCALES = Requirement(
    "prepare", "input-scale", "INT8 inputs have scales between 0 and 1.", _compared_scales, aborts=True
).only_for("INT8")
_PLAIN_INT32 = Requirement(
    "prepare", "plain-int32", "INT32 operands are not quantized.", _plain_int32, common.CONVERT_AGAIN
).only_for("INT32")
_ALIKE = Requirement(
    "prepare", "same-type", "The data inputs have one type.", _same_input_types, common.CONVERT_AGAIN
)
_DIVISOR = Requirement("invoke", "zero-divisor", "A constant divisor holds no 0.", _zero_divisor)
_FITS = shapes_fit(
    "invoke", "The inputs broadcast, and equal shapes are the output's too.", _fits_alike
).asserted()
_AXES = Requirement("invoke", "axis", "Constant axes are within the input's rank.", _axes, common.FIX_SHAPES)
_REDUCES = (BINARY, parameter_type("prepare", 1))
_SUMS = (BINARY, common.has_scales(0, 1).aborting(), _RESCALES, ACTIVATION_RANGE, _PLAIN_INT32)

KERNELS: Kernels = {
    **kernel("ADD SUB", *_SUMS, input_type("invoke", NUMBERS), _FITS),
    **kernel("MUL", BINARY, _ALIKE, ACTIVATION_RANGE, symmetric(), input_type("invoke", NUMBERS), _FITS),
    **kernel(
        "DIV",
        BINARY,
        same_type("prepare"),
        ACTIVATION_RANGE,
        _PLAIN_INT32,
        input_type("invoke", "FLOAT32 INT8 INT32"),
        _FITS,
    ),
    **kernel(
        "SQUARED_DIFFERENCE",
        BINARY,
        _ALIKE,
        symmetric(),
        common.has_scales(0, 1, output=False).aborting(),
        input_type("invoke", NUMBERS),
        _FITS,
    ),
    **kernel(
        "FLOOR_DIV",
        BINARY,
        same_type("prepare"),
        input_type("invoke", FLOAT),
        _DIVISOR.logging("Division by 0"),
        _FITS,
    ),
    **kernel("FLOOR_MOD", BINARY, same_type("prepare"), input_type("invoke", FLOAT), _FITS),
    **kernel("MAXIMUM MINIMUM", BINARY, input_type("invoke", f"{NUMBERS} INT64"), _FITS),
    **kernel("LOGICAL_AND LOGICAL_OR", BINARY, _FITS),
    **kernel("EQUAL NOT_EQUAL", BINARY, _COMPARED_SCALES, input_type("invoke", f"{_COMPARED} BOOL"), _FITS),
    **kernel("GREATER", BINARY, _COMPARED_SCALES, input_type("invoke", f"{_COMPARED} INT16"), _FITS),
    **kernel(
        "GREATER_EQUAL LESS LESS_EQUAL", BINARY, _COMPARED_SCALES, input_type("invoke", _COMPARED), _FITS
    ),
    **kernel(
        "PRELU",
        BINARY,
        input_type("prepare", "INT8", 1, "filter-type")
        ._replace(sentence="An INT16 input has INT8 slopes.")
        .only_for("INT16"),
        input_type("invoke", USUAL),
        common.rank("invoke", 0, 4).asserted().only_for(FLOAT),
    ),
    **kernel(
        "SELECT_V2",
        common.operands(3),
        input_type("prepare", "BOOL", 0, "condition-type"),
        _ALIKE,
        shapes_fit("prepare", "The inputs broadcast to the output's shape.", _selects),
        input_type("invoke", USUAL, 1),
    ),
    **kernel(
        "ADD_N",
        input_type("prepare", FLOAT_OR_INT8),
        same_type("prepare"),
        Requirement("prepare", "addends", "Two or more inputs share their shape and quantization.", _addends),
        _RESCALES,
    ),
    **kernel(
        "CUMSUM",
        BINARY,
        input_type("prepare", FLOAT_OR_INT8),
        parameter_type("prepare", 1),
        KEEPS_TYPE,
        common.NOT_SCALAR,
        common.KEEPS_SHAPE,
        _RESCALES,
        _AXES,
    ),
    **kernel("MEAN", *_REDUCES, input_type("invoke", USUAL), _AXES),
    **kernel("SUM", *_REDUCES, input_type("invoke", USUAL), same_type("invoke", 0), _AXES),
    **kernel(
        "REDUCE_MAX REDUCE_MIN",
        *_REDUCES,
        input_type("invoke", FLOAT_OR_INT8),
        same_type("invoke", 0),
        common.same_quantization("invoke", 0).only_for("INT8"),
        _AXES,
    ),
    **kernel("REDUCE_ALL", *_REDUCES, input_type("prepare", "BOOL"), same_type("invoke", 0), _AXES),
    **kernel(
        "ARG_MAX ARG_MIN",
        BINARY,
        parameter_type("invoke", 1),
        common.output_type("invoke", "INT32")._replace(
            workaround="Ask for int32 indices, as in tf.argmax(x, axis, output_type=tf.int32), "
            "or run `fix --allow int32-io`."
        ),
        input_type("invoke", FLOAT_OR_INT8),
        common.output_shape("invoke", _without_axis).asserted(),
    ),
}
