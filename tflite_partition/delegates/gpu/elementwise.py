"""Arithmetic, activations, comparisons and casts."""

from tflite_partition.delegates import checks
from tflite_partition.delegates.checks import EVERY_INPUT, INPUT
from tflite_partition.delegates.evidence import Evidence, Found, Quantity, wrong_type
from tflite_partition.delegates.gpu.common import (
    ACTIVATION,
    COMPARISONS,
    FLOATS,
    NOT_ALL_CONSTANT,
    NUMBERS,
    computed,
    constant_data_types,
    dense,
    float_constants,
    four_axes,
    is_number,
    is_row,
    known_parameters,
)
from tflite_partition.delegates.gpu.tensor_types import computed_per_tensor, per_tensor
from tflite_partition.delegates.operands import computed_inputs, pair, shapes_of
from tflite_partition.delegates.rule import About, Rule, RuleTable, for_ops, only_if
from tflite_partition.delegates.scope import Scope
from tflite_partition.graph.model import Node, Tensor
from tflite_partition.graph.schema import DType, Op

_UNARY = "ABS COS ELU EXP FLOOR GELU HARD_SWISH LOG LOGISTIC NEG RSQRT SIGN SIN SQRT SQUARE TANH"
_RECTIFIERS = "LEAKY_RELU RELU RELU6 RELU_N1_TO_1"
_BINARY = "FLOOR_DIV FLOOR_MOD LOGICAL_AND MAXIMUM MINIMUM POW SQUARED_DIFFERENCE"

_TWO_INPUTS = Rule("two-inputs", "The op has two inputs.", checks.operand_counts((2,)))
_UNIT_BETA = Rule("softmax-beta", "Softmax has a beta of 1.", checks.option("beta", lambda beta: beta == 1))


def _uneven_ranks(first: Tensor, second: Tensor) -> Found:
    short, long = sorted((first.shape, second.shape), key=len)
    if len(short) <= 1 or len(short) == len(long):
        return None
    if len(long) == 4 and (
        short == (long[0], long[3]) or (long[0] == 1 and (len(short) == 3 or short == (1, 1)))
    ):
        return None
    return shapes_of(first, second)


def _both_broadcast(first: Tensor, second: Tensor) -> Found:
    if first.rank != second.rank or first.shape == second.shape:
        return None
    sizes = list(zip(first.shape, second.shape, strict=True))
    return shapes_of(first, second) if any(a < b for a, b in sizes) and any(a > b for a, b in sizes) else None


def _readers(tensor: Tensor, scope: Scope) -> int:
    """The macro nodes of earlier delegates count too."""
    return len(scope.consumers.get(tensor.index, ())) + scope.macro_reads[tensor.index]


def _comparison_use(node: Node, scope: Scope) -> Found:
    result = scope.output(node)
    if result is None or (count := _readers(result, scope)) != 1:
        return f"reader count is {count if result else 0}"
    if result.index not in scope.consumers:
        return "another delegate reads it"
    reader = scope.consumers[result.index][0]
    made = scope.output(reader)
    if reader.op not in (Op.CAST, Op.SELECT, Op.SELECT_V2):
        return f"its reader is {reader.name}"
    return None if made and made.type in FLOATS else f"its reader gives {made and made.type}"


def _cast_types(node: Node, scope: Scope) -> Found:
    source, target = scope.input(node, 0), scope.output(node)
    if source is None or target is None:
        return None
    ends = {source.type, target.type}
    if ends <= {"FLOAT32", "INT32"} or ("BOOL" in ends and not ends.isdisjoint(FLOATS)):
        return None
    return Evidence(
        f"it casts {source.type} to {target.type}",
        Quantity.TYPE,
        target.type if "FLOAT" in source.type and "FLOAT" not in target.type else source.type,
    )


def _mask_cast_use(node: Node, scope: Scope) -> Found:
    source, target = scope.input(node, 0), scope.output(node)
    if source is None or target is None or source.type != DType.BOOL:
        return None
    if source.is_variable or source.index in scope.subgraph.inputs:
        return "no node makes its input"
    for side, tensor in (("input", source), ("output", target)):
        if (count := _readers(tensor, scope)) != 1:
            return f"reader count is {count} ({side} 0)"
    return None


_EVEN_RANKS = Rule(
    "broadcast-ranks",
    "Inputs of different ranks are: one of rank 0 or 1, [H, W, C] or [1, 1] with [1, H, W, C], "
    "or [B, C] with [B, H, W, C].",
    pair(_uneven_ranks),
    About.SHAPE,
)

CLASSIC: RuleTable = {
    **for_ops(f"{_UNARY} {_BINARY}", NOT_ALL_CONSTANT),
    **for_ops(f"{_RECTIFIERS} PRELU"),
    **for_ops("DIV SUB", NOT_ALL_CONSTANT, ACTIVATION),
    **for_ops(
        COMPARISONS,
        Rule(
            "comparison-use",
            "The result has one reader, which is a CAST, SELECT or SELECT_V2 that gives floats.",
            _comparison_use,
            About.OTHER_TYPE,
        ),
    ),
    "ADD": [_EVEN_RANKS],
    "ADD_N": [_TWO_INPUTS],
    "MUL": [
        _EVEN_RANKS,
        Rule(
            "broadcast-both",
            "Of two inputs of one rank, only one is broadcast.",
            pair(_both_broadcast),
            About.SHAPE,
        ),
        ACTIVATION,
    ],
    "SOFTMAX": [_UNIT_BETA],
    "CAST": [
        Rule(
            "cast-types",
            "The cast is between FLOAT32 and INT32, or between BOOL and a float.",
            _cast_types,
            About.DATA_TYPE,
        ),
        NOT_ALL_CONSTANT,
        Rule(
            "bool-cast-use",
            "A cast from BOOL is the only reader of another node's result, and has one reader itself.",
            _mask_cast_use,
            About.OTHER_TYPE,
        ),
    ],
}


def _lone_scalar(first: Tensor, second: Tensor) -> Found:
    scalar = first.rank != second.rank and not (first.shape and second.shape)
    return shapes_of(first, second) if scalar and not (first.is_constant or second.is_constant) else None


def _same_tensor(first: Tensor, second: Tensor) -> Found:
    return f"both are tensor {first.index}" if first is second and not first.is_constant else None


def _scalar_type(first: Tensor, second: Tensor) -> Found:
    constant = first if first.is_constant else second
    if first.is_constant == second.is_constant or constant.elements != 1 or is_number(constant):
        return None
    return wrong_type(constant.type)


def _both_constant(node: Node, scope: Scope) -> bool:
    return not computed_inputs(node, scope)


def _unlike(first: Tensor, second: Tensor) -> Found:
    if first.rank != second.rank:
        return shapes_of(first, second)
    return None if first.type == second.type else f"types are {first.type} and {second.type}"


def _slope_shape(data: Tensor, slope: Tensor) -> Found:
    _, *image = four_axes(data)
    if is_row(slope):
        return None if slope.shape[-1] == image[-1] else shapes_of(data, slope)
    return None if list(slope.shape) in (image, [1, *image]) else shapes_of(data, slope)


_OPERANDS = (
    Rule("computed-scalar", "A scalar that is broadcast is a constant.", pair(_lone_scalar)),
    Rule(
        "scalar-constant-type",
        f"A constant of one element is {NUMBERS}.",
        pair(_scalar_type),
        About.DATA_TYPE,
    ),
    only_if(
        _both_constant, Rule("constant-pair", "Two constant inputs have one rank and type.", pair(_unlike))
    ),
    only_if(_both_constant, constant_data_types(0, 1)),
    dense(0, 1),
    computed_per_tensor(EVERY_INPUT),
)
_DISTINCT = Rule("same-input-twice", "The two inputs are different tensors.", pair(_same_tensor))

LITERT: RuleTable = {
    **for_ops(f"{_UNARY} {_RECTIFIERS} CAST CEIL LOGICAL_NOT ROUND STABLEHLO_CBRT", NOT_ALL_CONSTANT),
    **for_ops(
        f"{_BINARY} {COMPARISONS} ATAN2 LOGICAL_OR RIGHT_SHIFT STABLEHLO_SHIFT_LEFT", *_OPERANDS, _DISTINCT
    ),
    **for_ops("DIV SUB", *_OPERANDS, _DISTINCT, ACTIVATION),
    **for_ops("ADD MUL", *_OPERANDS, ACTIVATION),
    "ADD_N": [_TWO_INPUTS, *_OPERANDS],
    "SOFTMAX": [NOT_ALL_CONSTANT, _UNIT_BETA],
    "PRELU": [
        known_parameters(1),
        float_constants(1),
        dense(1),
        Rule(
            "prelu-slope-shape",
            "The slopes are one for each channel, or [H, W, C].",
            pair(_slope_shape),
            About.SHAPE,
        ),
        per_tensor(INPUT),
    ],
    "STABLEHLO_CLAMP": [computed(EVERY_INPUT)],
    "STABLEHLO_REMAINDER": [NOT_ALL_CONSTANT],
}
