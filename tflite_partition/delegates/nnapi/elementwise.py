"""Arithmetic, activations, comparisons and changes of type."""

from tflite_partition.delegates import checks
from tflite_partition.delegates.checks import INPUT, INPUT_AND_OUTPUT
from tflite_partition.delegates.evidence import Found, not_constant
from tflite_partition.delegates.nnapi.common import (
    BOOL,
    BOTH_INPUTS,
    EIGHT_BIT,
    FLOAT,
    HALF,
    INT32,
    NO_ACTIVATION,
    UINT8,
    SupportTable,
    constant_weights,
    data_type,
    has_type,
    max_rank,
    only_at,
    ops,
    output_type,
    scale_and_zero_point,
    since,
    until,
    version,
)
from tflite_partition.delegates.operands import pair, shapes_of
from tflite_partition.delegates.rule import About, Rule, only_if
from tflite_partition.delegates.scope import Scope
from tflite_partition.graph.model import Node, Tensor


def _computed_scalar(tensor: Tensor) -> Found:
    return None if tensor.shape or tensor.is_constant else not_constant("a scalar is not constant")


def _no_scale(tensor: Tensor) -> Found:
    return None if scale_and_zero_point(tensor)[0] > 0 else "it has no single, positive scale"


def _asymmetric(tensor: Tensor) -> Found:
    zero_point = scale_and_zero_point(tensor)[1]
    return f"zero point is {zero_point}" if zero_point else None


def _is_not_computed_half(node: Node, scope: Scope) -> bool:
    """What a DENSIFY makes of sparse float16 weights passes unasked."""
    source = scope.input(node, 0)
    return source is None or source.type not in HALF or source.is_constant


_INTEGER_ACTIVATION = Rule(
    "int32-activation",
    "On INT32 the op has no fused activation.",
    checks.when(has_type(INT32), NO_ACTIVATION.check),
)
_SUM_OR_PRODUCT = (
    until(29, data_type(FLOAT + EIGHT_BIT)),
    since(30, data_type(FLOAT + EIGHT_BIT + INT32)),
    since(30, _INTEGER_ACTIVATION),
)

ELEMENTWISE: SupportTable = {
    **ops("ADD", 27, version(2), *_SUM_OR_PRODUCT, max_rank(BOTH_INPUTS)),
    **ops("MUL", 27, until(28, version(2)), since(29, version(3)), *_SUM_OR_PRODUCT, max_rank(BOTH_INPUTS)),
    **ops(
        "SUB",
        28,
        version(3),
        only_at(28, data_type(FLOAT)),
        only_at(29, data_type(FLOAT + EIGHT_BIT)),
        since(30, data_type(FLOAT + EIGHT_BIT + INT32)),
        since(30, _INTEGER_ACTIVATION),
        max_rank(BOTH_INPUTS),
    ),
    **ops("DIV", 28, version(1), data_type(FLOAT), max_rank(BOTH_INPUTS)),
    **ops(
        "SQUARED_DIFFERENCE",
        28,
        version(2),
        only_at(28, data_type(FLOAT)),
        only_at(29, data_type(FLOAT + UINT8)),
        since(30, data_type(FLOAT + EIGHT_BIT + INT32)),
        max_rank(BOTH_INPUTS),
    ),
    **ops(
        "MAXIMUM MINIMUM",
        29,
        version(3),
        data_type(FLOAT + EIGHT_BIT + INT32),
        Rule(
            "computed-scalar",
            "An operand of rank 0 is a constant.",
            checks.each(BOTH_INPUTS, _computed_scalar),
        ),
    ),
    **ops("FLOOR", 27, version(1)),
    **ops("ABS COS EXP LOG POW SIN SQRT", 29, version(1), data_type(FLOAT)),
    **ops("RSQRT", 29, version(2), data_type(FLOAT)),
    **ops("NEG", 29, version(2), data_type(FLOAT + INT32)),
    **ops("HARD_SWISH", 27, data_type(FLOAT + EIGHT_BIT)),
    **ops("LOGISTIC RELU RELU6 RELU_N1_TO_1", 27, version(2), data_type(FLOAT + EIGHT_BIT)),
    **ops("TANH", 27, version(2), until(28, data_type(FLOAT)), since(29, data_type(FLOAT + EIGHT_BIT))),
    **ops("LEAKY_RELU PRELU", 29, version(1), data_type(FLOAT + EIGHT_BIT)),
    **ops("ELU", 30, version(1), data_type(FLOAT)),
    **ops("LOGICAL_AND LOGICAL_NOT LOGICAL_OR", 29, version(1), data_type(BOOL)),
    **ops(
        "EQUAL GREATER GREATER_EQUAL LESS LESS_EQUAL NOT_EQUAL",
        29,
        version(2),
        data_type(FLOAT + EIGHT_BIT + INT32 + BOOL),
    ),
    **ops(
        "SELECT",
        29,
        version(2),
        data_type(FLOAT + EIGHT_BIT + INT32, 1),
        Rule(
            "condition-shape",
            "The condition has the shape of the values.",
            pair(lambda one, other: None if one.shape == other.shape else shapes_of(one, other)),
            About.SHAPE,
        ),
    ),
    **ops(
        "CAST",
        29,
        version(1),
        only_at(29, data_type(FLOAT + UINT8 + INT32)),
        only_at(29, output_type(FLOAT + UINT8 + INT32)),
        since(30, data_type(FLOAT + EIGHT_BIT + INT32)),
        since(30, output_type(FLOAT + EIGHT_BIT + INT32)),
    ),
    **ops(
        "QUANTIZE",
        29,
        version(2),
        data_type(FLOAT + EIGHT_BIT),
        only_at(29, output_type(UINT8)),
        since(30, output_type(EIGHT_BIT)),
        Rule(
            "per-tensor-scale",
            "Each 8-bit tensor has one scale, above 0.",
            checks.each_of_type(INPUT_AND_OUTPUT, EIGHT_BIT, _no_scale),
            About.OTHER_TYPE,
        ),
    ),
    **ops(
        "DEQUANTIZE",
        27,
        until(29, version(2)),
        since(30, only_if(_is_not_computed_half, version(2))),
        until(28, data_type(UINT8)),
        only_at(29, data_type(EIGHT_BIT)),
        since(30, data_type(HALF + EIGHT_BIT)),
        only_at(
            29,
            Rule(
                "int8-zero-point",
                "An INT8 input has the zero point 0.",
                checks.each_of_type(INPUT, ("INT8",), _asymmetric),
            ),
        ),
    ),
    **ops("DENSIFY", 30, constant_weights(0)),
}
