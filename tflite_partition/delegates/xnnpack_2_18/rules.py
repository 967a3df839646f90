"""Today's rules, less those that 2.18 lacks and with those that have been lifted since."""

import re
from collections.abc import Sequence
from struct import unpack

from tflite_partition.delegates import checks
from tflite_partition.delegates.checks import (
    EVERY_OPERAND,
    INPUT,
    INPUT_AND_OUTPUT,
    OUTPUT,
    Operands,
    each,
    each_of_type,
    either,
    inputs,
)
from tflite_partition.delegates.evidence import Found, wrong_shape, wrong_version
from tflite_partition.delegates.operands import at_least, operand, result, values
from tflite_partition.delegates.rule import About, Rule, RuleTable, only_if
from tflite_partition.delegates.scope import Scope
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
from tflite_partition.delegates.xnnpack.filters import (
    FILTER,
    filter_quantization,
    filter_suits_input,
    misquantized,
)
from tflite_partition.delegates.xnnpack.options import mediapipe_options
from tflite_partition.delegates.xnnpack.quantization import (
    EIGHT_BIT,
    ZERO_POINTS,
    affine,
    invalid_parameters,
    invalid_scale,
)
from tflite_partition.graph.model import Node, Tensor
from tflite_partition.graph.schema import DType, Op

# The rules of 2.18 that later versions have lifted.


_CLAMPS = range(4)  # the runtime's codes of activations
_SPARSE_VERSION = 8
_FILTER_TYPES = (*FLOAT32_OR_8_BIT, "INT4")


def _not_per_channel(slope: Tensor) -> Found:
    return None if slope.shape and all(size == 1 for size in slope.shape[:-1]) else wrong_shape(slope)


def _open_size(node: Node, scope: Scope) -> Found:
    sizes = values(node, scope, 2)
    return f"sizes are {list(sizes)}" if min(sizes, default=1) < 1 else None


def _is_not_the_rank(node: Node, scope: Scope) -> Found:
    """The delegate means to compare each parameter's length with the rank, and takes its first value."""
    rank = operand(node, scope, 0).rank
    firsts = [each for position in (1, 2, 3) for each in values(node, scope, position)[:1]]
    if firsts != [rank] * 3:
        return f"they are {firsts} for rank {rank}"
    return "end_mask is set" if node.options.get("end_mask", 0) & 1 else None


def _invalid_filter(weights: Tensor) -> Found:
    """Per channel, a zero point other than 0 passes here, and fails later."""
    found = affine(weights)
    if found and len(found.scales) > 1 and found.zero_points[0] in ZERO_POINTS[weights.type]:
        return invalid_scale(found.scales)
    return invalid_parameters(weights)


def _negative_overrun(node: Node, scope: Scope) -> Found:
    """The delegate checks two rows of paddings, however many there are."""
    paddings = operand(node, scope, 1)
    if paddings.shape != (1, 2) or paddings.data is None:
        return None
    least = min(scope.cached(_after_paddings).get(bytes(paddings.data), (0,)))
    return f"one is {least}" if least < 0 else None


def _after_paddings(scope: Scope) -> dict[bytes, tuple[int, int]]:
    """The two numbers after each single row of paddings, found in the file by its length and bytes."""
    paddings = (scope.input(node, 1) for node in scope.nodes if node.op == Op.PAD)
    rows = {bytes(each.data) for each in paddings if each and each.shape == (1, 2) and each.data is not None}
    found: dict[bytes, tuple[int, int]] = {}
    for match in re.finditer(rb"\x08\0\0\0(?=(.{8})(.{8}))", scope.model.data, re.DOTALL):
        if match[1] in rows:
            found.setdefault(match[1], unpack("<2i", match[2]))
            if len(found) == len(rows):
                break
    return found


def _other_activation(node: Node, scope: Scope) -> Found:
    code = mediapipe_options(node)["activation"]
    return None if code in _CLAMPS else f"activation code is {code}"


def is_quantized(node: Node, scope: Scope) -> bool:
    return operand(node, scope, 0).type != DType.FLOAT32


def _other_axes(node: Node, scope: Scope) -> Found:
    axes = values(node, scope, 1)
    return None if sorted(axes) in ([2], [1, 2]) else f"axes are {list(axes)}"


def _other_output(node: Node, scope: Scope) -> Found:
    output = result(node, scope)
    rank = 4 if node.options.get("keep_dims") else 4 - len(values(node, scope, 1))
    return None if output.rank == rank else wrong_shape(output)


EXACT_GELU = Rule("gelu-exact", "GELU is not approximate.", checks.option("approximate", lambda on: not on))
SLOPE_SHAPE = Rule(
    "prelu-slope",
    "The slope is no scalar, and varies along its last axis only.",
    each(inputs(1), _not_per_channel),
)
NOT_SPARSE_VERSION = Rule(
    "sparse-version",
    f"The op's version is not {_SPARSE_VERSION}, which stands for a sparse filter.",
    lambda node, scope: wrong_version(node) if node.version == _SPARSE_VERSION else None,
    About.VERSION,
)
NO_ADJOINT = Rule(
    "matmul-adj-x", "The left side is not transposed.", checks.option("adj_x", lambda on: not on)
)
POOL_ACTIVATION = Rule(
    "pool-activation", "The fused activation is NONE, RELU, RELU_N1_TO_1 or RELU6.", _other_activation
)
SLICE_SIZES = Rule("slice-sizes", "Each size is at least 1.", _open_size)
STRIDED_BOUNDS = Rule(
    "strided-slice-rank",
    "The first begin, end and stride all equal the rank, with no end mask: in practice, never.",
    _is_not_the_rank,
    About.SHAPE,
)
SPATIAL = (
    *shapes(INPUT, 4, 4),
    Rule("spatial-axes", "The axes are 1 and 2, or 2 alone.", _other_axes),
    Rule("reduced-rank", "The output has the rank that the axes imply.", _other_output, About.SHAPE),
)
FILLED_OUTPUT = Rule("empty-output", "Every dimension of the output is at least 1.", checks.not_empty(OUTPUT))
FILTER_VALUES = Rule(
    "quantization-values",
    "Scales are positive and normal, and zero points fit the type.",
    each_of_type(FILTER, EIGHT_BIT, _invalid_filter),
    About.OTHER_TYPE,
)
PAD_OVERRUN = Rule(
    "pad-rank-1",
    "At rank 1, the two numbers that follow the paddings in the file are not negative.",
    _negative_overrun,
    About.SHAPE,
)
MATRIX_FILTER = (
    Rule(
        "fully-connected-filter-type",
        f"The filter is {either(_FILTER_TYPES)}.",
        checks.types(FILTER, _FILTER_TYPES),
        About.DATA_TYPE,
    ),
    filter_quantization(
        each_of_type(FILTER, ("INT8", "UINT8", "INT4"), lambda weights: misquantized(weights, 0))
    ),
)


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
    ("GELU", [EXACT_GELU]),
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
    ("PRELU", [*shapes(INPUT_AND_OUTPUT, 1), SLOPE_SHAPE]),
    ("CONV_2D DEPTHWISE_CONV_2D", [arity((3,), optional=2)]),
    ("CONV_2D DEPTHWISE_CONV_2D TRANSPOSE_CONV BATCH_MATMUL", [_FILTER_TYPE]),
    (
        "FULLY_CONNECTED",
        [NOT_SPARSE_VERSION, filter_suits_input([("FLOAT32", "INT8"), ("FLOAT32", "INT4")])],
    ),
    ("BATCH_MATMUL", [NO_ADJOINT]),
    ("CONV_2D DEPTHWISE_CONV_2D TRANSPOSE_CONV BATCH_MATMUL", [FILTER_VALUES]),
    ("STABLEHLO_COMPOSITE custom:odml.scaled_dot_product_attention", [arity(at_least(4), at_least(1))]),
    ("CONV_2D DEPTHWISE_CONV_2D FULLY_CONNECTED", [_bias_type(2)]),
    ("TRANSPOSE_CONV", [_bias_type(3)]),
    ("custom:MaxPoolingWithArgmax2D custom:MaxUnpooling2D", [POOL_ACTIVATION]),
    ("RESIZE_BILINEAR", [parameter_shape(checks.rank(inputs(1), 1, 1))]),
    ("SLICE", [SLICE_SIZES]),
    ("STRIDED_SLICE", [STRIDED_BOUNDS]),
    ("MEAN", [only_if(is_quantized, rule) for rule in SPATIAL]),
    ("SUM", [*SPATIAL, FILLED_OUTPUT]),
    ("PAD", [PAD_OVERRUN]),
    ("FULLY_CONNECTED", MATRIX_FILTER),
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
