"""Matrix products: FULLY_CONNECTED and BATCH_MATMUL."""

from collections.abc import Mapping
from itertools import product

from tflite_partition.delegates import checks
from tflite_partition.delegates.checks import INPUT, each_of_type, either, inputs
from tflite_partition.delegates.evidence import Found
from tflite_partition.delegates.operands import at_least, operand
from tflite_partition.delegates.rule import About, Rule, RuleTable
from tflite_partition.delegates.scope import Scope
from tflite_partition.delegates.xnnpack.common import (
    FLOAT,
    FLOAT_OR_8_BIT,
    FLOAT_OR_8_BIT_DATA,
    MAX_RANK,
    arity,
    constant_weights,
    same_type,
    shapes,
    valid_quantization,
)
from tflite_partition.delegates.xnnpack.filters import (
    BIAS_SUITS_FILTER,
    FILTER,
    FILTER_TYPE,
    bias_rules,
    filter_quantization,
    filter_suits_input,
    misquantized,
)
from tflite_partition.delegates.xnnpack.options import ACTIVATION
from tflite_partition.delegates.xnnpack.quantization import BLOCKWISE, affine, describe, scale_and_zero_point
from tflite_partition.delegates.xnnpack.weights import is_sparse
from tflite_partition.graph.model import OPTIONAL, Node, Tensor
from tflite_partition.graph.schema import DType
from tflite_partition.ops.sizes import item_at

_BLOCK_STEP = 32
_PER_BYTE = {"INT8": 1, "INT4": 2, "INT2": 4}
_FILTER_TYPES = (*FLOAT_OR_8_BIT, "INT4", "INT2")


def _blocks(tensor: Tensor) -> Mapping[str, int] | None:
    found = tensor.quantization
    return found.details if found and found.details_type == BLOCKWISE else None


def _sparse(node: Node, scope: Scope) -> Found:
    return "it is sparse" if is_sparse(scope.tensors[node.inputs[1]]) else None


def _misquantized_rows(tensor: Tensor) -> Found:
    return None if tensor.type != DType.UINT8 and _blocks(tensor) else misquantized(tensor, 0)


def _unusable_blocks(tensor: Tensor) -> Found:
    blocks = _blocks(tensor)
    if blocks is None:
        return None
    if blocks["scales"] == OPTIONAL:
        return "it names no tensor of scales"
    return f"block size is {blocks['block_size']}" if blocks["block_size"] % _BLOCK_STEP else None


def _int2_per_tensor(tensor: Tensor) -> Found:
    found = affine(tensor)
    if found is None or tensor.shape[found.dimension :][:1] == (len(found.scales),):
        return None
    return describe(tensor)


def _ragged_rows(tensor: Tensor) -> Found:
    columns = item_at(tensor.shape, 1)
    return f"{tensor.type} rows have {columns} values" if columns % _PER_BYTE[tensor.type] else None


def _has_quant_spec(node: Node, scope: Scope) -> Found:
    return "quant_spec is set" if node.options.get("quant_spec") else None


def _wrong_bias_size(node: Node, scope: Scope) -> Found:
    bias, rows = scope.input(node, 2), item_at(operand(node, scope, 1).shape, 0)
    return f"bias has {bias.elements} for {rows} channels" if bias and bias.elements != rows else None


def _is_int8(node: Node, scope: Scope) -> bool:
    return scope.tensors[node.inputs[0]].type == DType.INT8


def _asymmetric(tensor: Tensor) -> Found:
    zero_point = scale_and_zero_point(tensor)[1]
    return f"zero point is {zero_point}" if zero_point else None


def _misquantized_right_side(node: Node, scope: Scope) -> Found:
    right = scope.tensors[node.inputs[1]]
    if right.type in FLOAT:
        return None
    return misquantized(right, right.rank - (2 if node.options.get("adj_y") else 1))


def _several_scales(tensor: Tensor) -> Found:
    found = affine(tensor)
    return describe(tensor) if found and len(found.scales) > 1 else None


def _unusable_rank(node: Node, scope: Scope) -> Found:
    left, right = (scope.tensors[index] for index in node.inputs[:2])
    is_usable = left.rank >= 2 and right.rank >= 2 and (right.rank <= MAX_RANK or right.type in FLOAT)
    return None if is_usable else f"ranks are {left.rank} and {right.rank}"


_SYMMETRIC = Rule(
    "symmetric-filter",
    "With an INT8 input, an INT8 filter (input 1) has zero point 0.",
    checks.when(_is_int8, each_of_type(FILTER, ["INT8"], _asymmetric)),
)

RULES: RuleTable = {
    "FULLY_CONNECTED": (
        arity((2, 3), optional=2),
        *FLOAT_OR_8_BIT_DATA,
        same_type(INPUT),
        Rule("sparse-filter", "The filter is dense.", _sparse),
        Rule(
            "fully-connected-filter-type",
            f"The filter is {either(_FILTER_TYPES)}.",
            checks.types(FILTER, _FILTER_TYPES),
            About.DATA_TYPE,
        ),
        *shapes(FILTER, 2, 2),
        constant_weights(1, 2),
        filter_quantization(each_of_type(FILTER, (*_PER_BYTE, "UINT8"), _misquantized_rows)),
        Rule(
            "filter-blocks",
            f"A blockwise filter has scales, and a block size that is a multiple of {_BLOCK_STEP}.",
            each_of_type(FILTER, _PER_BYTE, _unusable_blocks),
        ),
        Rule(
            "int2-per-channel",
            "An INT2 filter has a scale for each channel.",
            each_of_type(FILTER, ["INT2"], _int2_per_tensor),
        ),
        Rule(
            "packed-rows",
            "Each row of an INT4 or INT2 filter fills whole bytes.",
            each_of_type(FILTER, _PER_BYTE, _ragged_rows),
        ),
        filter_suits_input(set(product((*FLOAT, "INT8"), _PER_BYTE))),
        _SYMMETRIC,
        Rule("bias-size", "The bias has one element for each output channel.", _wrong_bias_size),
        *bias_rules(2),
        BIAS_SUITS_FILTER,
        Rule(
            "weights-format",
            "The weights format is DEFAULT.",
            checks.option("weights_format", lambda name: name == "DEFAULT", absent="DEFAULT"),
        ),
        Rule("quant-spec", "The options have no quant_spec.", _has_quant_spec, About.OTHER_TYPE),
        ACTIVATION,
    ),
    "BATCH_MATMUL": (
        arity(at_least(2), at_least(1)),
        *FLOAT_OR_8_BIT_DATA,
        FILTER_TYPE,
        filter_suits_input([("FLOAT32", "INT8")]),
        filter_quantization(_misquantized_right_side),
        Rule(
            "matmul-per-channel",
            "With an INT8 input, the filter (input 1) has one scale.",
            checks.when(_is_int8, each_of_type(FILTER, ["INT8"], _several_scales)),
        ),
        valid_quantization(inputs(0, 1)),
        _SYMMETRIC,
        Rule(
            "matmul-rank",
            f"Both operands have a rank of at least 2, and a quantized filter of at most {MAX_RANK}.",
            _unusable_rank,
            About.SHAPE,
        ),
    ),
}
