"""Ops of too high or too low a rank, or with another batch than the model's, run on four axes."""

from collections.abc import Callable, Sequence

from tflite_partition.draft.builder import Builder
from tflite_partition.draft.graph import DraftNode, Value
from tflite_partition.transforms.fixes.layout import framed_arithmetic, framed_moves
from tflite_partition.transforms.fixes.layout.framed_arithmetic import ELEMENTWISE, REDUCTIONS
from tflite_partition.transforms.fixes.layout.frames import RANK, Framer, model_batch
from tflite_partition.transforms.fixes.layout.rule import BATCH_MISMATCH, is_weights, layout_fix, sizes, view
from tflite_partition.transforms.fixes.rule import Skip

# Each gives the elements of the node's outputs, in any shape.
_Framed = Callable[[DraftNode, Framer], Value | Sequence[Value] | Skip | None]
_FRAMED: dict[str, _Framed] = {**framed_arithmetic.FRAMED, **framed_moves.FRAMED}
_EXACT_OPS = [op for op in _FRAMED if op not in REDUCTIONS]
SUM_ERROR = "within float rounding, or one quantization step"

_FOUR_AXES = "four-axes", "An op of a rank that is refused runs on four axes: those that move together merge."
_REDUCTION = "four-axis-reduction", "A reduction of a rank that is refused runs on four axes."
ONE_BATCH = "one-batch", "An op whose first axis is not the model's batch gets that batch, as OpenGL needs."


def _in_frames(node: DraftNode, framer: Framer) -> list[Value] | Skip | None:
    if all(map(is_weights, node.operands)):
        return None
    found = _FRAMED[node.op](node, framer)
    if found is None or isinstance(found, Skip):
        return found
    pairs = zip([found] if isinstance(found, Value) else found, node.results, strict=True)
    return [view(framer.build, new, sizes(old)) for new, old in pairs]


def _ranks(node: DraftNode) -> set[int]:
    data = node.operands if node.op in (*ELEMENTWISE, "BATCH_MATMUL") else node.operands[:1]
    return {value.rank for value in data + node.results}


def _lower(node: DraftNode, build: Builder) -> list[Value] | Skip | None:
    return _in_frames(node, Framer(build)) if max(_ranks(node)) > RANK else None


def _raise(node: DraftNode, build: Builder) -> list[Value] | Skip | None:
    """It is tried last, since a low rank is seldom the cause."""
    ranks = _ranks(node)
    is_plain = node.op in ELEMENTWISE and len(ranks) == 1 and 0 not in ranks
    if is_plain or min(ranks) >= RANK or max(ranks) > RANK:
        return None
    return _in_frames(node, Framer(build, least_rank=RANK))


lower_rank = layout_fix(*_FOUR_AXES, _EXACT_OPS, resizable=True, rank=-1)(_lower)
raise_rank = layout_fix(*_FOUR_AXES, _EXACT_OPS, resizable=True, rank=20)(_raise)
lower_reduction = layout_fix(*_REDUCTION, REDUCTIONS, error=SUM_ERROR, resizable=True, rank=-1)(_lower)
raise_reduction = layout_fix(*_REDUCTION, REDUCTIONS, error=SUM_ERROR, resizable=True, rank=20)(_raise)


@layout_fix(*ONE_BATCH, _FRAMED, error=SUM_ERROR, cures=BATCH_MISMATCH, rank=30)
def one_batch(node: DraftNode, build: Builder) -> list[Value] | Skip | None:
    batch = model_batch(build.graph)

    def differs(values: Sequence[Value | None]) -> bool:
        return any((*each.shape, 1)[0] != batch for each in values if each and not is_weights(each))

    if differs(build.graph.inputs + build.graph.outputs):
        return Skip("the model's own inputs and outputs differ in their first axes")
    return _in_frames(node, Framer(build, is_strict=True)) if differs(node.inputs + node.outputs) else None
