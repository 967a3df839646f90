"""Ops of too high or too low a rank, or with another batch than the model's, run on four axes."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any

from tflite_partition.draft.builder import Builder
from tflite_partition.draft.graph import DraftNode, Shape, Value
from tflite_partition.draft.new_nodes import CannotBuild
from tflite_partition.draft.view import integers_of
from tflite_partition.graph.schema import Op
from tflite_partition.ops.sizes import replaced
from tflite_partition.ops.traits import BROADCASTS, ELEMENTWISE, REDUCES, SELECTS
from tflite_partition.rewrite.conditions import RESHAPABLE, reduces_exactly, writes_elements
from tflite_partition.rewrite.frames import (
    ALONE,
    BATCH_MISMATCH,
    ONE_BATCH,
    RANK,
    Frame,
    FrameFinder,
    aligned,
    is_number,
    joined,
    merged,
    model_batch,
    padded,
    paddings_of,
    tiled,
    transposed,
)
from tflite_partition.rewrite.rule import rewrite
from tflite_partition.rewrite.rules.layout import framed_pack, framed_parts
from tflite_partition.rewrite.rules.slices import framed_slice, reversed_along

_REDUCED = "reduced"


def _broadcast_kinds(shapes: Sequence[Shape]) -> list[Hashable]:
    """A size that can change may turn out to be 1, and be broadcast."""
    return [
        ALONE if -1 in column and len(shapes) > 1 else tuple(size == 1 for size in column)
        for column in zip(*shapes, strict=True)
    ]


def _broadcast_frame(
    frames: FrameFinder,
    operands: Sequence[Value],
    shapes: Sequence[Shape],
    result: Shape,
    matrix_axes: int = 0,
) -> tuple[list[Value], Frame]:
    """Where too many axes take turns in being broadcast, operands are tiled until the axes merge."""
    operands, shapes, outer = list(operands), list(shapes), len(result) - matrix_axes

    def kinds() -> list[Hashable]:
        return _broadcast_kinds([shape[:outer] for shape in shapes]) + [ALONE] * matrix_axes

    for at in sorted(range(len(shapes)), key=lambda at: (operands[at].is_weights, -operands[at].elements)):
        if frames.find([*shapes, result], kinds()) or frames.is_strict or -1 in result:
            break
        if operands[at].elements > 1:
            whole = result[:outer] + shapes[at][outer:]
            counts = [new // old for new, old in zip(whole, shapes[at], strict=True)]
            operands[at], shapes[at] = tiled(frames, operands[at], shapes[at], counts), whole
    frame = frames.frame([*shapes, result], kinds())
    pairs = list(zip(operands, shapes, strict=True))
    views = {
        (x, shape): x if is_number(x) else frames.b.view(x, frame.shape(shape))
        for x, shape in dict.fromkeys(pairs)
    }
    return [views[pair] for pair in pairs], frame


def _elementwise(node: DraftNode, frames: FrameFinder) -> Value:
    result = node.output.sizes
    if node.output.quantization and len(node.output.quantization.scales) > 1:
        raise CannotBuild("its output has a scale for each channel")
    shapes = [aligned(value, len(result)) for value in node.operands]
    if node.op == Op.SELECT:  # its condition goes with the first axes
        shapes[0] = (*node.operands[0].sizes, *[1] * len(result))[: len(result)]
    operands, frame = _broadcast_frame(frames, node.operands, shapes, result)
    if node.op in ELEMENTWISE:
        operands = [frames.b.view(value, frame.shape(result)) for value in operands]
    if node.op == Op.SELECT and len({value.shape for value in operands}) > 1:
        return frames.b.op(Op.SELECT_V2, *operands, like=node.output)
    return frames.b.again(node, *operands)


def _reduction(node: DraftNode, frames: FrameFinder) -> Value | None:
    x, b = node.operands[0], frames.b
    shape, axes = x.sizes, sorted({axis % max(x.rank, 1) for axis in integers_of(node, 1)}, reverse=True)
    if not axes or not shape:
        return None
    long_axes = [axis for axis in axes if shape[axis] != 1]

    def emit(part: Value, frame: Frame, step: list[int]) -> Value:
        rounds = node.op not in (Op.REDUCE_MAX, Op.REDUCE_MIN) if x.is_quantized else node.op == Op.MEAN
        if rounds and not x.is_float and len(step) < len(long_axes):
            raise CannotBuild("its integers would be rounded twice, in two steps")
        return b.again(node, part, sorted({frame.axis(axis) for axis in step}), keep_dims=True)

    return frames.stepwise(
        x, shape, dict.fromkeys(long_axes or axes[:1], 1), emit, _REDUCED if long_axes else ALONE
    )


def _along_last_axis(node: DraftNode, frames: FrameFinder) -> Value | list[Value] | None:
    x, *parameters = node.operands
    if not x.rank:
        return None
    x = frames.b.view(x, frames.around([x.sizes], x.rank - 1).shape(x.sizes))
    if len(node.results) > 1:
        return frames.b.ops(node.op, x, *parameters, like=node.results)
    return frames.b.again(node, x, *parameters)


def _along_given_axis(node: DraftNode, frames: FrameFinder) -> Value:
    x = node.operands[0]
    axis = integers_of(node, 1)[0] % x.rank
    frame = frames.around([x.sizes], axis)
    return frames.b.again(node, frames.b.view(x, frame.shape(x.sizes)), frame.axis(axis))


def _fully_connected(node: DraftNode, frames: FrameFinder) -> Value | None:
    x, weights = node.operands[:2]
    if node.options.get("weights_format", "DEFAULT") != "DEFAULT" or len(node.results) != 1:
        return None
    shape = replaced(node.output.sizes, node.output.rank - 1, weights.shape[-1])
    if merged(shape[:-1]) == 1 and not frames.is_strict:
        return frames.b.again(node, frames.b.view(x, (1, shape[-1])), *node.inputs[1:])
    rows = frames.b.view(x, frames.around([shape], len(shape) - 1).shape(shape))
    return frames.b.again(node, rows, *node.inputs[1:], keep_num_dims=True)


def _batch_matmul(node: DraftNode, frames: FrameFinder) -> Value:
    result, (x, y) = node.output.sizes, node.operands
    varying = [x] if y.rank == 2 and y.is_weights else [x, y]
    operands, _ = _broadcast_frame(frames, varying, [aligned(v, len(result)) for v in varying], result, 2)
    return frames.b.again(node, *[*operands, y][:2])


# Each gives the elements of the node's outputs, in any shape.
_Framed = Callable[[DraftNode, FrameFinder], Value | Sequence[Value] | None]
_FRAMED_ARITHMETIC: dict[str, _Framed] = {
    **dict.fromkeys(ELEMENTWISE | BROADCASTS | SELECTS, _elementwise),
    **dict.fromkeys(REDUCES, _reduction),
    **dict.fromkeys((Op.L2_NORMALIZATION, Op.LOG_SOFTMAX, Op.SOFTMAX, Op.TOPK_V2), _along_last_axis),
    **dict.fromkeys((Op.ARG_MAX, Op.ARG_MIN, Op.CUMSUM), _along_given_axis),
    "BATCH_MATMUL": _batch_matmul,
    "FULLY_CONNECTED": _fully_connected,
}


def _transpose(node: DraftNode, frames: FrameFinder) -> Value:
    x = node.operands[0]
    return transposed(frames, x, x.sizes, [axis % x.rank for axis in integers_of(node, 1)])


def _concatenation(node: DraftNode, frames: FrameFinder) -> Value | None:
    if not all(part.rank and part.elements for part in node.operands):
        return None
    options = {**node.options, "like": node.output}
    axis = options.pop("axis", 0) % node.output.rank
    return joined(frames, node.operands, [part.sizes for part in node.operands], axis, **options)


def _tile(node: DraftNode, frames: FrameFinder) -> Value:
    return tiled(frames, node.operands[0], node.operands[0].sizes, integers_of(node, 1))


def _pad(node: DraftNode, frames: FrameFinder) -> Value | None:
    x, _, *value = node.operands
    paddings = dict(enumerate(paddings_of(node)))
    op = Op.PAD if node.op == Op.PADV2 and not value else node.op
    return padded(frames, x, x.sizes, paddings, op, *value, **node.options) if x.elements else None


def _reverse(node: DraftNode, frames: FrameFinder) -> Value:
    x = node.operands[0]
    return reversed_along(frames, x, list(x.sizes), sorted({axis % x.rank for axis in integers_of(node, 1)}))


def _gather(node: DraftNode, frames: FrameFinder) -> Value | None:
    (x, indices), b = node.operands, frames.b
    if node.option("batch_dims") or not indices.is_static or (x.is_weights and not indices.is_constant):
        return None
    axis = node.option("axis") % x.rank
    frame = frames.around([x.sizes, replaced(x.sizes, axis, indices.elements)], axis)
    x, indices = b.view(x, frame.shape(x.sizes)), b.view(indices, [indices.elements])
    return b.again(node, x, indices, axis=frame.axis(axis))


_FRAMED_MOVES: dict[str, _Framed] = {
    **dict.fromkeys((Op.MIRROR_PAD, Op.PAD, Op.PADV2), _pad),
    **dict.fromkeys((Op.SLICE, Op.STRIDED_SLICE), framed_slice),
    **dict.fromkeys((Op.SPLIT, Op.SPLIT_V, Op.UNPACK), framed_parts),
    "CONCATENATION": _concatenation,
    "GATHER": _gather,
    "PACK": framed_pack,
    "REVERSE_V2": _reverse,
    "TILE": _tile,
    "TRANSPOSE": _transpose,
}


_FRAMED: dict[str, _Framed] = {**_FRAMED_ARITHMETIC, **_FRAMED_MOVES}
_EXACT_OPS = [op for op in _FRAMED if op not in REDUCES]
_AXIS_OPS = [op for op in _EXACT_OPS if op not in ELEMENTWISE]
_SUMS: dict[str, Any] = {
    "error": "within float rounding, or one quantization step",
    "exact_for": reduces_exactly,
}

_FOUR_AXES = "four-axes", "An op of a rank that is refused runs on four axes: those that move together merge."
_REDUCTION = (
    "four-axis-reduction",
    "A reduction whose rank, axes or batch stand in the way runs on four axes.",
)


def _in_frames(node: DraftNode, frames: FrameFinder) -> list[Value] | None:
    if all(x.is_weights for x in node.operands):
        return None
    found = _FRAMED[node.op](node, frames)
    if found is None:
        return None
    pairs = zip([found] if isinstance(found, Value) else found, node.results, strict=True)
    return [frames.b.view(new, old.sizes) for new, old in pairs]


def _is_per_element(node: DraftNode) -> bool:
    return node.op in ELEMENTWISE or node.op in BROADCASTS or node.op in SELECTS


def _data(node: DraftNode) -> list[Value]:
    is_all_data = _is_per_element(node) or node.op == Op.BATCH_MATMUL
    return (node.operands if is_all_data else node.data[:1]) + node.results


def _ranks(node: DraftNode) -> set[int]:
    return {value.rank for value in _data(node)}


def _ignores_axes(node: DraftNode) -> bool:
    """No delegate cares about the axes of an element-wise op that broadcasts nothing but a constant."""
    shapes = {value.shape for value in _data(node) if not is_number(value)}
    return _is_per_element(node) and len(shapes) == 1 and () not in shapes


def _lower(b: Builder, *_: Value) -> list[Value] | None:
    return _in_frames(b.node, FrameFinder(b)) if max(_ranks(b.node)) > RANK else None


def _raise(b: Builder, *_: Value) -> list[Value] | None:
    """It is tried last, since a low rank is seldom the cause."""
    ranks = _ranks(b.node)
    if _ignores_axes(b.node) or min(ranks) >= RANK or max(ranks) > RANK:
        return None
    return _in_frames(b.node, FrameFinder(b, least_rank=RANK))


def _leave_first_axis(b: Builder, *_: Value) -> list[Value] | None:
    """Some kernels are right, and some NPUs take an op, only where the first axis is 1."""
    if all(value.sizes[:1] in ((), (1,)) for value in _data(b.node)) or _ignores_axes(b.node):
        return None
    try:
        return _in_frames(b.node, FrameFinder(b, is_strict=True, batch=1))
    except CannotBuild:
        return None


lower_rank = rewrite(*_FOUR_AXES, ops=_EXACT_OPS, needs=RESHAPABLE, resizable=True)(_lower)
raise_rank = rewrite(*_FOUR_AXES, ops=_EXACT_OPS, needs=RESHAPABLE, resizable=True)(_raise)
leave_first_axis = rewrite(*_FOUR_AXES, ops=_AXIS_OPS, needs=RESHAPABLE, resizable=True)(_leave_first_axis)
lower_reduction = rewrite(*_REDUCTION, ops=REDUCES, needs=RESHAPABLE, **_SUMS, resizable=True)(_lower)
raise_reduction = rewrite(*_REDUCTION, ops=REDUCES, needs=RESHAPABLE, **_SUMS, resizable=True)(_raise)


@rewrite(*_REDUCTION, ops=REDUCES, needs=[writes_elements], **_SUMS)
def reduce_one_axis(b: Builder, x: Value, *_: Value) -> Value | None:
    """The reduced axes are brought together first."""
    axes = sorted({axis % max(x.rank, 1) for axis in integers_of(b.node, 1)})
    if not x.rank or not axes or (x.rank == RANK and x.shape[0] == 1 and set(axes) <= {1, 2}):
        return None
    order = axes + [axis for axis in range(x.rank) if axis not in axes]
    image = b.view(transposed(FrameFinder(b), x, x.shape, order), (1, -1, 1, b.result.elements))
    return b.view(b.again(b.node, image, [1, 2], keep_dims=True), b.result.shape)


def _join_batch(b: Builder, *_: Value) -> list[Value] | None:
    batch = model_batch(b.graph)

    def differs(values: Sequence[Value | None]) -> bool:
        return any((*each.shape, 1)[0] != batch for each in values if each and not each.is_weights)

    if differs(b.graph.inputs + b.graph.outputs):
        raise CannotBuild("the model's own inputs and outputs differ in their first axes")
    if b.node.op == Op.GATHER and differs(b.node.inputs[1:]):
        raise CannotBuild("a GPU takes the number of its indices for their batch")
    return (
        _in_frames(b.node, FrameFinder(b, is_strict=True))
        if differs(b.node.inputs + b.node.outputs)
        else None
    )


one_batch = rewrite(*ONE_BATCH, ops=_EXACT_OPS, needs=[writes_elements], cures=BATCH_MISMATCH)(_join_batch)
one_batch_reduction = rewrite(
    *_REDUCTION, ops=REDUCES, needs=[writes_elements], **_SUMS, cures=BATCH_MISMATCH
)(_join_batch)
