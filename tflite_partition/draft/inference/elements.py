"""The elements of small integer tensors, such as shapes, where some are symbols."""

from collections.abc import Callable
from math import prod
from typing import Any, cast

from tflite_partition.draft.inference.context import INDEX_TYPES, NodeContext
from tflite_partition.draft.inference.rules import broadcast
from tflite_partition.draft.inference.sizes import LARGEST_SIZE, Symbol, is_fixed
from tflite_partition.facts.prepare.kernels import kernel_of
from tflite_partition.facts.prepare.operands import (
    MOST_VALUES,
    UNANSWERABLE,
    Elements,
)


def output_values(op: NodeContext) -> Elements | None:
    """The elements of a small integer output, whose sizes are in the context already."""
    node, rule = op.source, kernel_of(op.node).values
    if rule is None or not node.results or node.output.type not in INDEX_TYPES or node.output.quantization:
        return None
    dims = op.knowledge.dims(node.output)
    if not is_fixed(dims) or prod(cast(Any, dims)) > MOST_VALUES:
        return None
    if (
        op.option("fused_activation_function", "NONE") != "NONE"
        or op.option("batch_dims")
        or op.option("offset")
    ):
        return None
    try:
        values = _VALUES[node.op](op) if node.op in _VALUES else rule(op)
        values = [each if isinstance(each, Symbol) else int(each) for each in values]
    except UNANSWERABLE:
        return None
    fits = all(isinstance(each, Symbol) or abs(each) <= LARGEST_SIZE for each in values)
    return values if fits and len(values) == prod(cast(Any, dims)) else None


def _cast(op: NodeContext) -> Elements:
    """A size fits every index type; another INT64 may not."""
    values = op.values(0)
    if op.operand(0).type == "INT64" and not all(each.is_size for each in values if isinstance(each, Symbol)):
        raise LookupError("the cast may wrap")
    return values


def _divided(op: NodeContext) -> Elements:
    """Integer division rounds to zero, which for sizes is down."""
    left, right = op.values(0), op.values(1)
    pairs = zip(left, [*right] * len(left) if len(right) == 1 else right, strict=True)
    if not all(each.is_size if isinstance(each, Symbol) else each >= 0 for each in (*left, *right)):
        raise LookupError("the rounding is not known")
    return [one // other for one, other in pairs]


_VALUES: dict[str, Callable[[NodeContext], Elements]] = {
    "SHAPE": NodeContext.dims,
    "CAST": _cast,
    "DIV": _divided,
    "BROADCAST_ARGS": lambda op: broadcast(tuple(op.values(0)), tuple(op.values(1))),
}
