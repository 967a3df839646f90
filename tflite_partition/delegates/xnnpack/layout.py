"""Ops that move data without changing it."""

from collections.abc import Sequence

from tflite_partition.delegates import checks
from tflite_partition.delegates.checks import (
    EVERY_INPUT,
    EVERY_OPERAND,
    INPUT,
    INPUT_AND_OUTPUT,
    OUTPUT,
    Operands,
    each,
    inputs,
)
from tflite_partition.delegates.evidence import Found, wrong_shape
from tflite_partition.delegates.operands import at_least, values
from tflite_partition.delegates.rule import About, Rule, RuleTable
from tflite_partition.delegates.scope import Scope
from tflite_partition.delegates.xnnpack.common import (
    FLOAT32_OR_8_BIT,
    FLOAT_OR_8_BIT_DATA,
    ONE_TO_ONE,
    TWO_TO_ONE,
    arity,
    constant_parameters,
    data_types,
    max_rank,
    parameter_shape,
    parameters,
    same_quantization,
    shapes,
)
from tflite_partition.delegates.xnnpack.quantization import EIGHT_BIT
from tflite_partition.graph.model import Node, Tensor

_CONCATENATED, _SPLIT_PARTS = range(2, 6), range(2, 5)
_MASKS = ("ellipsis_mask", "new_axis_mask", "shrink_axis_mask")


def _rows_for_each_dimension(positions: Sequence[int], *row: int) -> Rule:
    def check(node: Node, scope: Scope) -> Found:
        rank = scope.tensors[node.inputs[0]].rank
        for position in positions:
            tensor = scope.tensors[node.inputs[position]]
            if tensor.shape != (rank, *row):
                return f"{wrong_shape(tensor)} for rank {rank} (input {position})"
        return None

    return parameter_shape(check)


def _input_count(node: Node, scope: Scope) -> Found:
    return None if len(node.inputs) in _CONCATENATED else f"input count is {len(node.inputs)}"


def _axis_beyond_rank(node: Node, scope: Scope) -> Found:
    axis, rank = node.options.get("axis", 0), min(scope.tensors[index].rank for index in node.inputs)
    return f"axis is {axis} and rank is {rank}" if axis >= rank else None


def _part_count(node: Node, scope: Scope) -> Found:
    parts, declared = len(node.outputs), node.options.get("num_splits", 0)
    return (
        None
        if parts == declared and parts in _SPLIT_PARTS
        else f"num_splits is {declared} for {parts} outputs"
    )


def _not_a_row(tensor: Tensor) -> Found:
    return wrong_shape(tensor) if any(size != 1 for size in tensor.shape[:-1]) else None


def _flattens(node: Node, scope: Scope) -> Found:
    if len(node.inputs) == 1:
        shape = node.options.get("new_shape") or ()
    else:
        shape = values(node, scope, 1) if scope.tensors[node.inputs[1]].elements == 1 else ()
    return f"new shape is {list(shape)}" if shape in ((-1,), (0,)) else None


def _negative_padding(node: Node, scope: Scope) -> Found:
    least = min(values(node, scope, 1), default=0)
    return f"a padding is {least}" if least < 0 else None


def _slice_out_of_range(node: Node, scope: Scope) -> Found:
    for begin, size in zip(values(node, scope, 1), values(node, scope, 2), strict=False):
        if begin < 0 or size == 0 or size < -1 or begin + size >= 2**63:
            return f"begin is {begin} and size is {size}"
    return None


def _has_steps(node: Node, scope: Scope) -> Found:
    strides = values(node, scope, 3)
    return f"strides are {list(strides)}" if any(stride != 1 for stride in strides) else None


def _partial_blocks(node: Node, scope: Scope) -> Found:
    source, block = scope.tensors[node.inputs[0]], node.options.get("block_size")
    is_ragged = block and any(size % block for size in source.shape[1:3])
    return f"{wrong_shape(source)} and block_size is {block}" if is_ragged else None


_BLOCK_SIZE = Rule(
    "block-size", "The block size is at least 2.", checks.option("block_size", lambda size: size > 1)
)

RULES: RuleTable = {
    "CONCATENATION": (
        arity(at_least(1)),
        *data_types(EVERY_OPERAND),
        Rule(
            "concatenation-inputs",
            f"There are {_CONCATENATED[0]} to {_CONCATENATED[-1]} inputs.",
            _input_count,
        ),
        Rule("concatenation-axis", "The axis is below the rank of every input.", _axis_beyond_rank),
        same_quantization(EVERY_INPUT, ["UINT8"]),
    ),
    "SPLIT": (
        arity((2,), at_least(1)),
        *data_types(Operands((1,), None)),
        *parameters(0),
        Rule(
            "split-outputs",
            f"The split is into {_SPLIT_PARTS[0]} to {_SPLIT_PARTS[-1]} outputs.",
            _part_count,
        ),
    ),
    "RESHAPE": (
        arity((1, 2)),
        *FLOAT_OR_8_BIT_DATA,
        *parameters(1),
        parameter_shape(each(inputs(1), _not_a_row)),
        *shapes(INPUT_AND_OUTPUT),
        same_quantization(INPUT, EIGHT_BIT),
        Rule("reshape-flatten", "The new shape is not [-1] or [0].", _flattens, About.SHAPE),
    ),
    "TRANSPOSE": (TWO_TO_ONE, *data_types(INPUT), *shapes(INPUT, 1), constant_parameters(inputs(1))),
    "PAD": (
        TWO_TO_ONE,
        *FLOAT_OR_8_BIT_DATA,
        *parameters(1),
        *shapes(INPUT_AND_OUTPUT, 1),
        _rows_for_each_dimension([1], 2),
        Rule("negative-padding", "No padding is negative.", _negative_padding),
    ),
    "SLICE": (
        arity(at_least(3), at_least(1)),
        *FLOAT_OR_8_BIT_DATA,
        *parameters(1, 2, allowed=("INT32", "INT64")),
        max_rank(INPUT),
        _rows_for_each_dimension([1, 2]),
        Rule(
            "slice-bounds",
            "Each begin is at least 0, and each size is at least 1 or is -1.",
            _slice_out_of_range,
            About.SLICE_BOUNDS,
        ),
    ),
    "STRIDED_SLICE": (
        arity(at_least(4), at_least(1)),
        *FLOAT_OR_8_BIT_DATA,
        Rule(
            "slice-masks",
            "The ellipsis, new-axis and shrink-axis masks are 0.",
            checks.first_of(*(checks.option(mask, lambda bits: bits == 0) for mask in _MASKS)),
            About.SLICE_MASK,
        ),
        *parameters(1, 2, 3),
        max_rank(INPUT),
        _rows_for_each_dimension([1, 2, 3]),
        Rule("slice-strides", "Every stride is 1.", _has_steps),
    ),
    "DEPTH_TO_SPACE": (ONE_TO_ONE, *FLOAT_OR_8_BIT_DATA, _BLOCK_SIZE),
    "SPACE_TO_DEPTH": (
        ONE_TO_ONE,
        *data_types(INPUT, FLOAT32_OR_8_BIT),
        *data_types(OUTPUT),
        _BLOCK_SIZE,
        Rule("whole-blocks", "The block size divides the height and the width.", _partial_blocks),
    ),
}
