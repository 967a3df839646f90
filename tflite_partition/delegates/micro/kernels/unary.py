"""RuleTable with one data input that keep its shape: activations, functions and conversions."""

from math import log2

from tflite_partition.delegates.evidence import Found, wrong_type
from tflite_partition.delegates.micro.kernels import common
from tflite_partition.delegates.micro.kernels.common import (
    CONVERT_AGAIN,
    FLOAT,
    FLOAT_OR_INT8,
    KEEPS_COUNT,
    KEEPS_SHAPE,
    KEEPS_TYPE,
    UNARY,
    USUAL,
    input_type,
    output_type,
    scale,
    symmetric,
    zero_point,
)
from tflite_partition.delegates.micro.requirement import KernelCall, as_check, requirement
from tflite_partition.delegates.rule import About, RuleTable, Stage, for_ops
from tflite_partition.graph.schema import DType, Op

_CASTS = "FLOAT32 INT8 INT16 INT32 UINT32 BOOL"
_QUANTIZES_TO = {
    "FLOAT32": ("INT8", "INT16"),
    "INT32": ("INT8", "INT16"),
    "INT16": ("INT8", "INT16", "INT32"),
    "INT8": ("INT8", "UINT8", "INT16", "INT32"),
    "UINT8": ("INT8",),
}
# By op, input type and output type: the output's scale, its relative tolerance, and its zero point.
_FIXED_OUTPUTS = {
    ("SOFTMAX", "INT8", "INT8"): (1 / 256, 0, -128),
    ("SOFTMAX", "INT8", "INT16"): (1 / 65536, 1e-3, -32768),
    ("SOFTMAX", "INT16", "INT16"): (1 / 32768, 1e-3, 0),
    ("LOG_SOFTMAX", "INT8", "INT8"): (1 / 16, 0, 127),
    ("LOGISTIC", "INT8", "INT8"): (None, 0, -128),
    ("LOGISTIC", "INT16", "INT16"): (1 / 32768, 2**1e-3 - 1, 0),
    ("TANH", "INT16", "INT16"): (1 / 32768, 2**1e-3 - 1, 0),
}


def _fixed_output(call: KernelCall) -> Found:
    fixed = _FIXED_OUTPUTS.get((call.node.op, call.input().type, call.output().type))
    if fixed is None:
        return None
    (step, tolerance, point), found = fixed, scale(call.output())
    if step and abs(found - step) > tolerance * step:
        return f"the output's scale is {found:g}, not {step:g}"
    if zero_point(call.output()) != point:
        return f"the output's zero point is {zero_point(call.output())}, not {point}"
    return None


def _softmax_types(call: KernelCall) -> Found:
    types = call.input().type, call.output().type
    fits = types[0] == types[1] or types == (DType.INT8, DType.INT16)
    return None if fits else "input 0 is {} and the output is {}".format(*types)


def _softmax_input(call: KernelCall) -> Found:
    product = scale(call.input()) * (call.option("beta") if call.node.op == Op.SOFTMAX else 1)
    return None if product * 2**26 > 1 else f"the input's scale times beta is {product:g}"


def _table_input(call: KernelCall) -> Found:
    step = scale(call.input())
    is_shift = step > 0 and abs(log2(step) + 12) < 1e-3
    return None if is_shift or step * 3 * 4096 < 32768 else f"the input's scale is {step:g}"


def _hard_swish_scales(call: KernelCall) -> Found:
    before, after = scale(call.input()), scale(call.output())
    return f"scales are {before:g} and {after:g}" if after and before / after >= 128 else None


def _float16(call: KernelCall) -> Found:
    return wrong_type(DType.FLOAT16).at("input", 0) if call.input().type == DType.FLOAT16 else None


def _quantize_types(call: KernelCall) -> Found:
    fits = call.output().type in _QUANTIZES_TO.get(call.input().type, ())
    return None if fits else f"it quantizes {call.input().type} to {call.output().type}"


def _one_scale(call: KernelCall) -> Found:
    count = common.scale_count(call.output())
    return None if count == 1 else f"the output has {count} scales"


def _abs_scales(call: KernelCall) -> Found:
    is_plain = call.input().type == DType.INT16 and not common.scale_count(call.input())
    return None if is_plain else _SCALES.check(call.node, call.scope)


_SCALES = common.has_scales(0)
_ROOT_SCALES = _SCALES._replace(
    sentence="INT8 operands are quantized; INT16 ones both or neither.", check=as_check(_abs_scales)
)
_FIXED_OUTPUT = requirement(
    Stage.PREPARE,
    "output-quantization",
    "A quantized output has the scale and zero point that the op prescribes.",
    _fixed_output,
    CONVERT_AGAIN,
    about=About.OTHER_TYPE,
)
_SOFTMAX_INPUT = (
    requirement(
        Stage.PREPARE,
        "input-scale",
        "An INT8 input's scale times beta is above 2^-26.",
        _softmax_input,
        about=About.OTHER_TYPE,
    )
    .crashing()
    .only_for("INT8")
)
_TABLE_INPUT = (
    requirement(
        Stage.PREPARE,
        "input-scale",
        "An INT16 input's scale is below 8/3.",
        _table_input,
        about=About.OTHER_TYPE,
    )
    .only_for("INT16")
    .unchecked()
)
_FLOAT16_WEIGHTS = requirement(
    Stage.PREPARE,
    "float16-weights",
    "Weights are not FLOAT16: Micro cannot widen them.",
    _float16,
    common.QUANTIZE_FULLY,
)
_QUANTIZE_TYPES = requirement(
    Stage.INVOKE,
    "quantize-types",
    "FLOAT32 and INT32 become INT8 or INT16, INT16 does not become UINT8, and UINT8 becomes only INT8.",
    _quantize_types,
    "Convert with tf.int8 as inference_input_type and inference_output_type.",
    "Input {0}, output {out} not supported.",
    about=About.DATA_TYPE,
)


KERNELS: RuleTable = {
    **for_ops("SIN COS LOG SQRT SQUARE", UNARY, KEEPS_TYPE, input_type(Stage.INVOKE, FLOAT)),
    **for_ops("CEIL ROUND EXP", UNARY, input_type(Stage.PREPARE, FLOAT), KEEPS_TYPE, KEEPS_SHAPE),
    **for_ops("FLOOR NEG", common.ONE_INPUT, input_type(Stage.INVOKE, FLOAT), KEEPS_COUNT),
    **for_ops("LOGICAL_NOT", UNARY, KEEPS_TYPE, input_type(Stage.INVOKE, "BOOL")),
    **for_ops("ABS RSQRT", UNARY, KEEPS_TYPE, _ROOT_SCALES, symmetric(), input_type(Stage.INVOKE, USUAL)),
    **for_ops("RELU", common.ONE_INPUT, symmetric(), input_type(Stage.INVOKE, USUAL), KEEPS_COUNT),
    **for_ops("RELU6", common.ONE_INPUT, input_type(Stage.INVOKE, USUAL), KEEPS_COUNT),
    **for_ops("LEAKY_RELU", UNARY, KEEPS_TYPE, input_type(Stage.INVOKE, USUAL), KEEPS_COUNT),
    **for_ops("ELU", UNARY, KEEPS_TYPE, input_type(Stage.INVOKE, FLOAT_OR_INT8), KEEPS_COUNT),
    **for_ops(
        "HARD_SWISH",
        UNARY,
        requirement(
            Stage.PREPARE,
            "output-scale",
            "The input's scale is under 128 times the output's.",
            _hard_swish_scales,
            about=About.OTHER_TYPE,
        ).only_for("INT8"),
        input_type(Stage.INVOKE, FLOAT_OR_INT8),
        KEEPS_COUNT,
    ),
    **for_ops(
        "LOGISTIC TANH",
        UNARY,
        KEEPS_TYPE,
        symmetric(),
        _TABLE_INPUT,
        _FIXED_OUTPUT,
        input_type(Stage.INVOKE, USUAL),
        KEEPS_COUNT,
    ),
    **for_ops(
        "SOFTMAX",
        UNARY,
        input_type(Stage.PREPARE, USUAL),
        common.NOT_SCALAR,
        KEEPS_TYPE._replace(
            sentence="The output has the input's type, or is INT16 for INT8.", check=as_check(_softmax_types)
        ),
        symmetric(),
        _FIXED_OUTPUT,
        _SOFTMAX_INPUT,
        common.output_shape(Stage.INVOKE, lambda call: call.input().shape).unchecked(),
    ),
    **for_ops(
        "LOG_SOFTMAX",
        UNARY,
        KEEPS_TYPE,
        KEEPS_SHAPE,
        _FIXED_OUTPUT,
        _SOFTMAX_INPUT,
        input_type(Stage.INVOKE, FLOAT_OR_INT8),
    ),
    **for_ops(
        "L2_NORMALIZATION",
        UNARY,
        input_type(Stage.PREPARE, FLOAT_OR_INT8),
        common.rank(Stage.PREPARE, 0, 4),
        KEEPS_TYPE,
        common.NO_ACTIVATION,
        KEEPS_COUNT,
    ),
    **for_ops("ZEROS_LIKE", UNARY, input_type(Stage.INVOKE, "FLOAT32 INT8 INT32 INT64"), KEEPS_COUNT),
    **for_ops(
        "CAST", UNARY, input_type(Stage.INVOKE, _CASTS), output_type(Stage.INVOKE, _CASTS), KEEPS_COUNT
    ),
    **for_ops(
        "DEQUANTIZE",
        UNARY,
        _FLOAT16_WEIGHTS,
        input_type(Stage.PREPARE, "INT8 INT16 UINT8"),
        output_type(Stage.PREPARE, FLOAT),
        KEEPS_COUNT,
    ),
    **for_ops(
        "QUANTIZE",
        UNARY,
        requirement(Stage.PREPARE, "per-tensor", "The output has one scale.", _one_scale, CONVERT_AGAIN),
        input_type(Stage.PREPARE, " ".join(_QUANTIZES_TO)),
        output_type(Stage.PREPARE, "INT8 UINT8 INT16 INT32"),
        _QUANTIZE_TYPES,
        KEEPS_COUNT.only_for(FLOAT),
    ),
}
