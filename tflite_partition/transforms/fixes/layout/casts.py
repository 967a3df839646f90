"""Moving integers and booleans while they are still floats."""

import numpy as np

from tflite_partition.draft.builder import Builder
from tflite_partition.draft.graph import DraftNode, Value
from tflite_partition.transforms.fixes.layout.rule import MOST_EXACT_INTEGER, layout_fix, sizes, view

_MOVE = (
    "move-floats",
    "An op that moves integers or booleans comes before the op that makes them from floats.",
)
_JOINS = ("CONCATENATION", "PACK")
_OPS = (*_JOINS, "GATHER", "RESHAPE", "REVERSE_V2", "SLICE", "STRIDED_SLICE", "TILE", "TRANSPOSE")
_COMPARISONS = ("EQUAL", "GREATER", "GREATER_EQUAL", "LESS", "LESS_EQUAL", "NOT_EQUAL")


def _data(node: DraftNode) -> list[Value]:
    """What the node moves; nothing unless that is plain integers or booleans."""
    is_plain = not node.output.is_float and not node.output.is_quantized
    return node.operands[: None if node.op in _JOINS else 1] if is_plain else []


def _moved(node: DraftNode, build: Builder, floats: list[Value]) -> Value:
    if node.op == "RESHAPE":
        return view(build, floats[0], sizes(node.output))
    return build.again(node, *floats, *node.inputs[len(floats) :], like=None, shape=sizes(node.output))


@layout_fix(*_MOVE, _OPS, resizable=True, rank=5)
def cast_last(node: DraftNode, build: Builder) -> Value | None:
    data = _data(node)
    if all(each.is_constant for each in data) or not all(map(_was_float, data)):
        return None
    floats = [each.producer.operands[0] if each.producer else build.cast(each, "FLOAT32") for each in data]
    return build.cast(_moved(node, build, floats), node.output.type)


def _was_float(value: Value) -> bool:
    if value.array is not None:
        return bool((np.abs(value.array.astype(np.float64)) <= MOST_EXACT_INTEGER).all())
    cast = value.producer
    return cast is not None and cast.op == "CAST" and cast.operands[0].type == "FLOAT32"


@layout_fix(*_MOVE, _OPS[len(_JOINS) :], rank=5)
def compare_last(node: DraftNode, build: Builder) -> Value | None:
    mask = node.operands[0]
    comparison = mask.producer
    if comparison is None or comparison.op not in _COMPARISONS:
        return None
    sides = comparison.operands
    if not all(
        side.type == "FLOAT32" and side.is_static and side.shape in (mask.shape, ()) for side in sides
    ):
        return None
    moved = [side if side.shape != mask.shape else _moved(node, build, [side]) for side in sides]
    return build.again(comparison, *moved)
