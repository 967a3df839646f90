"""Ops of too high or too low a rank, or with another batch than the model's, run on four axes."""

from collections.abc import Callable, Sequence
from typing import Any

from tflite_partition.draft.builder import Builder
from tflite_partition.draft.emitter import CannotBuild
from tflite_partition.draft.graph import DraftNode, Value
from tflite_partition.draft.inference import DATA_INPUT
from tflite_partition.transforms.fixes.arithmetic.operands import is_weights, reduces_exactly
from tflite_partition.transforms.fixes.layout import framed_arithmetic, framed_moves
from tflite_partition.transforms.fixes.layout.framed_arithmetic import (
    ELEMENTWISE,
    REDUCTIONS,
    SAME_SHAPE,
    is_number,
)
from tflite_partition.transforms.fixes.layout.frames import RANK, Framer, model_batch
from tflite_partition.transforms.fixes.layout.moves import transposed
from tflite_partition.transforms.fixes.layout.rule import (
    BATCH_MISMATCH,
    integers,
    layout_fix,
    sizes,
    view,
)
from tflite_partition.transforms.fixes.rule import Skip

# Each gives the elements of the node's outputs, in any shape.
_Framed = Callable[[DraftNode, Framer], Value | Sequence[Value] | Skip | None]
_FRAMED: dict[str, _Framed] = {**framed_arithmetic.FRAMED, **framed_moves.FRAMED}
_EXACT_OPS = [op for op in _FRAMED if op not in REDUCTIONS]
_AXIS_OPS = [op for op in _EXACT_OPS if op not in SAME_SHAPE]
_SUMS: dict[str, Any] = {
    "error": "within float rounding, or one quantization step",
    "exact_for": reduces_exactly,
}

_FOUR_AXES = "four-axes", "An op of a rank that is refused runs on four axes: those that move together merge."
_REDUCTION = (
    "four-axis-reduction",
    "A reduction whose rank, axes or batch stand in the way runs on four axes.",
)
ONE_BATCH = "one-batch", "An op whose first axis is not the model's batch gets that batch, as OpenGL needs."


def _in_frames(node: DraftNode, framer: Framer) -> list[Value] | Skip | None:
    if all(map(is_weights, node.operands)):
        return None
    found = _FRAMED[node.op](node, framer)
    if found is None or isinstance(found, Skip):
        return found
    pairs = zip([found] if isinstance(found, Value) else found, node.results, strict=True)
    return [view(framer.build, new, sizes(old)) for new, old in pairs]


def _data(node: DraftNode) -> list[Value]:
    is_all_data = node.op in ELEMENTWISE or node.op == "BATCH_MATMUL"
    return (node.operands if is_all_data else [node.operands[DATA_INPUT.get(node.op, 0)]]) + node.results


def _ranks(node: DraftNode) -> set[int]:
    return {value.rank for value in _data(node)}


def _is_plain(node: DraftNode) -> bool:
    """No delegate cares about the axes of an element-wise op that broadcasts nothing but a constant."""
    shapes = {value.shape for value in _data(node) if not is_number(value)}
    return node.op in ELEMENTWISE and len(shapes) == 1 and () not in shapes


def _lower(node: DraftNode, build: Builder) -> list[Value] | Skip | None:
    return _in_frames(node, Framer(build)) if max(_ranks(node)) > RANK else None


def _raise(node: DraftNode, build: Builder) -> list[Value] | Skip | None:
    """It is tried last, since a low rank is seldom the cause."""
    ranks = _ranks(node)
    if _is_plain(node) or min(ranks) >= RANK or max(ranks) > RANK:
        return None
    return _in_frames(node, Framer(build, least_rank=RANK))


def _leave_first_axis(node: DraftNode, build: Builder) -> list[Value] | Skip | None:
    """Some kernels are right, and some NPUs take an op, only where the first axis is 1."""
    if all(sizes(value)[:1] in ((), (1,)) for value in _data(node)) or _is_plain(node):
        return None
    try:
        return _in_frames(node, Framer(build, is_strict=True, batch=1))
    except CannotBuild:
        return None


lower_rank = layout_fix(*_FOUR_AXES, _EXACT_OPS, resizable=True, rank=-1)(_lower)
raise_rank = layout_fix(*_FOUR_AXES, _EXACT_OPS, resizable=True, rank=20)(_raise)
leave_first_axis = layout_fix(*_FOUR_AXES, _AXIS_OPS, resizable=True, rank=23)(_leave_first_axis)
lower_reduction = layout_fix(*_REDUCTION, REDUCTIONS, **_SUMS, resizable=True, rank=-1)(_lower)
raise_reduction = layout_fix(*_REDUCTION, REDUCTIONS, **_SUMS, resizable=True, rank=20)(_raise)


@layout_fix(*_REDUCTION, REDUCTIONS, **_SUMS, rank=23)
def reduce_one_axis(node: DraftNode, build: Builder) -> Value | None:
    """The reduced axes are brought together first."""
    x = node.operands[0]
    axes = sorted({axis % max(x.rank, 1) for axis in integers(node, 1)})
    if not x.rank or not axes or (x.rank == RANK and x.shape[0] == 1 and set(axes) <= {1, 2}):
        return None
    order = axes + [axis for axis in range(x.rank) if axis not in axes]
    image = view(build, transposed(Framer(build), x, x.shape, order), (1, -1, 1, node.output.elements))
    return view(build, build.again(node, image, [1, 2], keep_dims=True), node.output.shape)


def _join_batch(node: DraftNode, build: Builder) -> list[Value] | Skip | None:
    batch = model_batch(build.graph)

    def differs(values: Sequence[Value | None]) -> bool:
        return any((*each.shape, 1)[0] != batch for each in values if each and not is_weights(each))

    if differs(build.graph.inputs + build.graph.outputs):
        return Skip("the model's own inputs and outputs differ in their first axes")
    if node.op == "GATHER" and differs(node.inputs[1:]):
        return Skip("a GPU takes the number of its indices for their batch")
    return _in_frames(node, Framer(build, is_strict=True)) if differs(node.inputs + node.outputs) else None


one_batch = layout_fix(*ONE_BATCH, _EXACT_OPS, cures=BATCH_MISMATCH, rank=30)(_join_batch)
one_batch_reduction = layout_fix(*_REDUCTION, REDUCTIONS, **_SUMS, cures=BATCH_MISMATCH, rank=30)(_join_batch)
