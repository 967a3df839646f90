"""Ops that pick elements by index or by mask."""

from tflite_partition.delegates import checks
from tflite_partition.delegates.checks import EVERY_INPUT, INPUT, inputs
from tflite_partition.delegates.evidence import Found, wrong_rank, wrong_shape, wrong_type
from tflite_partition.delegates.gpu.common import (
    FLOATS,
    KEEPS_TYPE,
    NOT_ALL_CONSTANT,
    ONE_COMPUTED,
    constant_parameters,
    int32_parameters,
    int32_results,
)
from tflite_partition.delegates.gpu.tensor_types import PACKED_WEIGHTS, per_tensor
from tflite_partition.delegates.rule import About, Rule, RuleTable, for_ops, only_if
from tflite_partition.delegates.scope import Scope
from tflite_partition.graph.model import Node, Tensor
from tflite_partition.graph.schema import DType

_BRANCHES = inputs(1, 2)


def _branch_broadcast(node: Node, scope: Scope) -> Found:
    result = scope.output(node)
    for position in (1, 2):
        branch = scope.input(node, position)
        if branch and result and branch.shape not in ((), (0,), (1,), result.shape):
            return f"{wrong_shape(branch)} (input {position}), for an output of {list(result.shape)}"
    return None


def _constant_matrix(branch: Tensor) -> Found:
    return wrong_rank(2) if branch.rank == 2 and branch.is_constant else None


def _one_hot_axis(node: Node, scope: Scope) -> Found:
    """The runtimes compare the axis with the last dimension's size, not with its position."""
    axis, indices = node.options.get("axis", 0), scope.input(node, 0)
    return None if indices is None or axis in (-1, *indices.shape[-1:]) else f"axis is {axis}"


def _wide_indices(indices: Tensor) -> Found:
    inner = indices.shape[indices.rank > 3 : -1]
    return wrong_shape(indices) if any(size != 1 for size in inner) else None


def _table_type(table: Tensor) -> Found:
    if table.type == DType.FLOAT32 or (table.type in PACKED_WEIGHTS and table.quantization):
        return None
    return wrong_type(table.type, remark="" if table.quantization else ", without scales")


def _table_shape(table: Tensor) -> Found:
    is_matrix = table.rank == 2 or (table.rank == 4 and table.shape[1:3] == (1, 1))
    return None if table.type == DType.FLOAT32 or is_matrix else wrong_shape(table)


def _has_float_table(node: Node, scope: Scope) -> bool:
    table = scope.input(node, 1)
    return table is not None and table.type == DType.FLOAT32


_GATHER = (
    NOT_ALL_CONSTANT,
    Rule("gather-indices-rank", "The indices have rank 1.", checks.rank(inputs(1), 1, 1), About.SHAPE),
    int32_parameters(1),
)
_BRANCH_SHAPES = Rule(
    "select-branch-shape",
    "Each branch has the output's shape, or is a scalar or of shape [1].",
    _branch_broadcast,
    About.SHAPE,
)
_ONE_HOT = (
    int32_parameters(0),
    Rule("one-hot-axis", "The axis is -1, or equals the size of the indices' last dimension.", _one_hot_axis),
)

CLASSIC: RuleTable = {
    **for_ops(
        "SELECT SELECT_V2",
        Rule(
            "select-branch-type",
            "Both branches are FLOAT32 or FLOAT16.",
            checks.types(_BRANCHES, FLOATS),
            About.DATA_TYPE,
        ),
        _BRANCH_SHAPES,
        Rule(
            "select-constant-matrix",
            "A constant branch does not have rank 2.",
            checks.each(_BRANCHES, _constant_matrix),
        ),
    ),
    "GATHER": _GATHER,
    "ONE_HOT": [
        *_ONE_HOT,
        Rule(
            "one-hot-indices-shape",
            "The indices are a vector, after any axes of size 1.",
            checks.each(INPUT, _wide_indices),
            About.SHAPE,
        ),
        Rule(
            "one-hot-value-type",
            "The on and off values are FLOAT32.",
            checks.types(inputs(2, 3), ("FLOAT32",)),
            About.DATA_TYPE,
        ),
        Rule(
            "one-hot-value-rank",
            "The on and off values have rank 0 or 1.",
            checks.rank(inputs(2, 3), 0, 1),
            About.SHAPE,
        ),
        constant_parameters(2, 3),
    ],
}

LITERT: RuleTable = {
    **for_ops("SELECT SELECT_V2", _BRANCH_SHAPES, per_tensor(EVERY_INPUT)),
    "EMBEDDING_LOOKUP": [
        Rule(
            "embedding-table-type",
            f"The table is FLOAT32, or quantized {checks.either(PACKED_WEIGHTS)}.",
            checks.each(inputs(1), _table_type),
            About.DATA_TYPE,
        ),
        Rule(
            "embedding-table-shape",
            "A quantized table is [N, C] or [N, 1, 1, C].",
            checks.each(inputs(1), _table_shape),
            About.SHAPE,
        ),
        only_if(_has_float_table, constant_parameters(1)),
    ],
    "GATHER": [*_GATHER, per_tensor(INPUT), KEEPS_TYPE],
    "ONE_HOT": _ONE_HOT,
    "TOPK_V2": [*ONE_COMPUTED, constant_parameters(1), int32_results(1)],
}
