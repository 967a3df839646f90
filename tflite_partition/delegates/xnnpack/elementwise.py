"""Ops that work on each element, and SOFTMAX."""

from collections.abc import Callable

from tflite_partition.delegates import checks
from tflite_partition.delegates.checks import EVERY_INPUT, EVERY_OPERAND, INPUT, OUTPUT, inputs
from tflite_partition.delegates.evidence import Found
from tflite_partition.delegates.rule import About, Rule, RuleTable, only_if
from tflite_partition.delegates.scope import Scope
from tflite_partition.delegates.xnnpack.common import (
    FLOAT,
    FLOAT_OR_8_BIT_DATA,
    FLOAT_OR_INT8,
    ONE_TO_ONE,
    TWO_TO_ONE,
    constant_weights,
    data_types,
    per_tensor,
    same_type,
    shapes,
    valid_quantization,
)
from tflite_partition.delegates.xnnpack.options import ACTIVATION
from tflite_partition.delegates.xnnpack.quantization import EIGHT_BIT, is_normal, ratio, scale, single
from tflite_partition.graph.model import Node
from tflite_partition.graph.options import option_of

# The comparisons below let NaN pass, as the delegate's do.
_MIN_ADD_RATIO, _MIN_MUL_RATIO, _BINARY_RATIO_BOUND = 1 / 1024, 1 / 65536, 256
_MIN_RESCALE, _MAX_RESCALE = 1 / 256, 128
_MIN_NEGATIVE_SLOPE = -127.99609375


def _input_is_8_bit(node: Node, scope: Scope) -> bool:
    return scope.tensors[node.inputs[0]].type in EIGHT_BIT


def _on_scales(test: Callable[[Node, list[float], float], Found]) -> checks.Check:
    """Test the input scales and the output scale of a node that has 8 bits on both sides."""

    def check(node: Node, scope: Scope) -> Found:
        tensors = scope.tensors
        output = tensors[node.outputs[0]]
        if output.type not in EIGHT_BIT or tensors[node.inputs[0]].type not in EIGHT_BIT:
            return None
        return test(node, [scale(tensors[index]) for index in node.inputs], scale(output))

    return checks.by_kinds(check, lambda node, scope: not _input_is_8_bit(node, scope))


def _add_scales(node: Node, scales: list[float], output: float) -> Found:
    for position, each in enumerate(scales):
        found = ratio(each, output)
        if found < _MIN_ADD_RATIO or found >= _BINARY_RATIO_BOUND:
            return f"ratio is {found:g} (input {position})"
    return None


def _mul_scales(node: Node, scales: list[float], output: float) -> Found:
    found = ratio(single(scales[0] * scales[1]), output)
    return f"ratio is {found:g}" if found < _MIN_MUL_RATIO or found >= _BINARY_RATIO_BOUND else None


def _rescale(node: Node, scales: list[float], output: float) -> Found:
    found = ratio(scales[0], output)
    is_out_of_range = found < _MIN_RESCALE or found > _MAX_RESCALE
    return f"ratio is {found:g}" if is_out_of_range and is_normal(scales[0]) and is_normal(output) else None


def _negative_slope(node: Node, scales: list[float], output: float) -> Found:
    found = single(ratio(scales[0], output) * option_of(node.op, node.options, "alpha"))
    is_out_of_range = found < _MIN_NEGATIVE_SLOPE or found > _MAX_RESCALE or abs(found) < _MIN_RESCALE
    return f"product is {found:g}" if is_out_of_range and is_normal(scales[0]) and is_normal(output) else None


_RESCALE = Rule(
    "rescale-ratio",
    "Input scale over output scale is from 1/256 to 128.",
    _on_scales(_rescale),
    About.OTHER_TYPE,
)
_ADD_SCALES = Rule(
    "add-scale-ratio",
    "Each input scale over the output scale is at least 1/1024 and below 256.",
    _on_scales(_add_scales),
    About.OTHER_TYPE,
)
_MUL_SCALES = Rule(
    "mul-scale-ratio",
    "The product of the input scales over the output scale is at least 1/65536 and below 256.",
    _on_scales(_mul_scales),
    About.OTHER_TYPE,
)

_UNARY = (ONE_TO_ONE, *shapes(INPUT))
_BINARY = (TWO_TO_ONE, *shapes(EVERY_INPUT))
_FLOAT_DATA = data_types(EVERY_OPERAND, FLOAT)
_ARITHMETIC = (*_BINARY, *data_types(EVERY_OPERAND), same_type(inputs(0, 1)), ACTIVATION)

_FLOAT_UNARY_OPS = (
    "ABS", "CEIL", "COS", "EXP", "FLOOR", "GELU", "HARD_SWISH", "LOG", "NEG", "RELU", "RELU6", "RELU_N1_TO_1",
    "ROUND", "RSQRT", "SIN", "SQRT", "SQUARE",
)  # fmt: skip

RULES: RuleTable = {
    **dict.fromkeys(_FLOAT_UNARY_OPS, (*_UNARY, *_FLOAT_DATA)),
    **dict.fromkeys(("LOGISTIC", "TANH"), (*_UNARY, *FLOAT_OR_8_BIT_DATA)),
    "ELU": (*_UNARY, *data_types(EVERY_OPERAND, FLOAT_OR_INT8)),
    "LEAKY_RELU": (
        *_UNARY,
        *FLOAT_OR_8_BIT_DATA,
        Rule("leaky-relu-alpha", "Alpha is a normal number other than 0.", checks.option("alpha", is_normal)),
        _RESCALE,
        Rule(
            "leaky-relu-slope",
            "Alpha times the ratio of the scales is from 1/256 to 128 in magnitude, and not -128.",
            _on_scales(_negative_slope),
        ),
    ),
    "QUANTIZE": (
        *_UNARY,
        *FLOAT_OR_8_BIT_DATA,
        only_if(_input_is_8_bit, same_type(INPUT)),
        only_if(_input_is_8_bit, valid_quantization(EVERY_OPERAND)),
        _RESCALE,
    ),
    "DEQUANTIZE": (
        *_UNARY,
        Rule(
            "dequantize-input",
            "The input is INT8 or UINT8, or a dense FLOAT16 constant.",
            checks.types(INPUT, EIGHT_BIT),
            About.DATA_TYPE,
        ),
        per_tensor(INPUT),
        *data_types(OUTPUT, FLOAT),
    ),
    "SOFTMAX": (
        ONE_TO_ONE,
        *_FLOAT_DATA,
        Rule("softmax-beta", "Beta is 1.", checks.option("beta", lambda beta: beta == 1)),
    ),
    **dict.fromkeys(("ADD", "SUB"), (*_ARITHMETIC, _ADD_SCALES)),
    "MUL": (*_ARITHMETIC, _MUL_SCALES),
    "DIV": (*_BINARY, *_FLOAT_DATA, ACTIVATION),
    **dict.fromkeys(("MAXIMUM", "MINIMUM", "SQUARED_DIFFERENCE"), (*_BINARY, *_FLOAT_DATA)),
    "PRELU": (*_BINARY, *_FLOAT_DATA, constant_weights(1)),
}
