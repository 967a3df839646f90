"""Today's rules, less those that 2.18 lacks and with those that have been lifted since."""

from collections.abc import Sequence

from tflite_partition.delegates import checks
from tflite_partition.delegates.checks import EVERY_OPERAND, INPUT, INPUT_AND_OUTPUT, OUTPUT, Operands, inputs
from tflite_partition.delegates.operands import at_least
from tflite_partition.delegates.rule import About, Rule, RuleTable, only_if
from tflite_partition.delegates.xnnpack import Xnnpack, variables
from tflite_partition.delegates.xnnpack.common import (
    FLOAT32,
    FLOAT32_OR_8_BIT,
    FLOAT32_OR_INT8,
    arity,
    data_types,
    parameter_shape,
    shapes,
)
from tflite_partition.delegates.xnnpack.filters import FILTER, filter_suits_input
from tflite_partition.delegates.xnnpack.quantization import EIGHT_BIT
from tflite_partition.delegates.xnnpack_2_18 import lifted

_ADDED_SINCE = ("COS", "EXP", "LOG", "REDUCE_MAX", "REDUCE_MIN", "SIN", "custom:moe")
_OFF_BY_DEFAULT = tuple(variables.RULES)

# No data is FLOAT16 yet.
_NARROWER_TYPES = {
    "type-float": FLOAT32,
    "type-float-or-int8": FLOAT32_OR_INT8,
    "type-float-or-8-bit": FLOAT32_OR_8_BIT,
}
_BINARY = "ADD CONCATENATION DIV MAXIMUM MINIMUM MUL PRELU SQUARED_DIFFERENCE SUB"
_DATA = {
    **dict.fromkeys(_BINARY.split(), EVERY_OPERAND),
    "DEQUANTIZE": OUTPUT,
    "SPLIT": Operands((1,), None),
    "TRANSPOSE": INPUT,
}

_ANY_SHAPE = (
    "ABS CEIL ELU FLOOR GELU HARD_SWISH LEAKY_RELU LOGISTIC MAXIMUM MINIMUM NEG RELU RELU6 RELU_N1_TO_1 "
    "ROUND RSQRT SQRT TANH"
)
# Ops, and the ids of today's rules that they lack.
_WITHOUT = (
    (_ANY_SHAPE, "max-rank empty-dimension"),
    ("MUL SUB", "same-type"),
    ("CONV_2D DEPTHWISE_CONV_2D FULLY_CONNECTED", "bias-suits-filter"),
    ("FULLY_CONNECTED", "sparse-filter filter-blocks int2-per-channel symmetric-filter quant-spec"),
    ("BATCH_MATMUL", "mixed-types matmul-per-channel symmetric-filter"),
    ("CONCATENATION", "concatenation-axis"),
    ("RESHAPE", "reshape-flatten"),
    ("TRANSPOSE", "rank-1-to-6 empty-dimension"),
    ("SLICE", "slice-bounds max-rank"),
    ("MEAN SUM", "reduction-axes"),
    ("custom:MaxUnpooling2D", "unpool-padding"),
    ("PRELU", "max-rank empty-dimension"),
)

_FILTER_TYPE = Rule(
    "filter-type",
    "The filter is FLOAT32, INT8 or UINT8.",
    checks.types(FILTER, FLOAT32_OR_8_BIT),
    About.OTHER_TYPE,
)


def _bias_type(position: int) -> Rule:
    check = checks.types(inputs(position), ("FLOAT32", "INT32"))
    return Rule("bias-type", "The bias is FLOAT32 or INT32.", check, About.OTHER_TYPE)


# Each takes the place of today's rule with its id, or else comes last.
_WITH: Sequence[tuple[str, Sequence[Rule]]] = (
    ("GELU", [lifted.EXACT_GELU]),
    (
        "QUANTIZE",
        [
            Rule(
                "quantize-output",
                "The output is INT8 or UINT8.",
                checks.types(OUTPUT, EIGHT_BIT),
                About.OTHER_TYPE,
            )
        ],
    ),
    ("PRELU", [*shapes(INPUT_AND_OUTPUT, 1), lifted.SLOPE_SHAPE]),
    ("CONV_2D DEPTHWISE_CONV_2D", [arity((3,), optional=2)]),
    ("CONV_2D DEPTHWISE_CONV_2D TRANSPOSE_CONV BATCH_MATMUL", [_FILTER_TYPE]),
    (
        "FULLY_CONNECTED",
        [lifted.NOT_SPARSE_VERSION, filter_suits_input([("FLOAT32", "INT8"), ("FLOAT32", "INT4")])],
    ),
    ("BATCH_MATMUL", [lifted.NO_ADJOINT]),
    ("CONV_2D DEPTHWISE_CONV_2D TRANSPOSE_CONV BATCH_MATMUL", [lifted.FILTER_VALUES]),
    ("STABLEHLO_COMPOSITE custom:odml.scaled_dot_product_attention", [arity(at_least(4), at_least(1))]),
    ("CONV_2D DEPTHWISE_CONV_2D FULLY_CONNECTED", [_bias_type(2)]),
    ("TRANSPOSE_CONV", [_bias_type(3)]),
    ("custom:MaxPoolingWithArgmax2D custom:MaxUnpooling2D", [lifted.POOL_ACTIVATION]),
    ("RESIZE_BILINEAR", [parameter_shape(checks.rank(inputs(1), 1, 1))]),
    ("SLICE", [lifted.SLICE_SIZES]),
    ("STRIDED_SLICE", [lifted.STRIDED_BOUNDS]),
    ("MEAN", [only_if(lifted.is_quantized, rule) for rule in lifted.SPATIAL]),
    ("SUM", [*lifted.SPATIAL, lifted.FILLED_OUTPUT]),
    ("PAD", [lifted.PAD_OVERRUN]),
    ("FULLY_CONNECTED", lifted.MATRIX_FILTER),
)
_FLOAT_ONLY = ("BATCH_MATMUL", "SUM")


def _rules_of(op: str, today: Sequence[Rule]) -> Sequence[Rule]:
    lacking = {each for ops, ids in _WITHOUT if op in ops.split() for each in ids.split()}
    added = {rule.id: rule for ops, rules in _WITH if op in ops.split() for rule in rules}
    rules = []
    for rule in today:
        if rule.id in _NARROWER_TYPES:
            allowed = FLOAT32 if op in _FLOAT_ONLY else _NARROWER_TYPES[rule.id]
            rules.append(data_types(_DATA.get(op, INPUT_AND_OUTPUT), allowed)[0])
        elif rule.id not in lacking and not (op in _FLOAT_ONLY and rule.id == "per-tensor-quantization"):
            rules.append(added.pop(rule.id, rule))
    return (*rules, *added.values())


RULES: RuleTable = {
    op: _rules_of(op, today)
    for op, today in Xnnpack.rules.ops.items()
    if op not in _ADDED_SINCE + _OFF_BY_DEFAULT
}
