"""Reading and writing parts of a tensor at given positions."""

from collections.abc import Sequence

import numpy as np

from tflite_partition.draft.builder import Builder
from tflite_partition.draft.graph import DraftNode, Shape, Value
from tflite_partition.transforms.fixes.layout.broadcasts import expanded
from tflite_partition.transforms.fixes.layout.frames import Framer
from tflite_partition.transforms.fixes.layout.gathers import gathered
from tflite_partition.transforms.fixes.layout.moves import joined, sliced
from tflite_partition.transforms.fixes.layout.picks import picked
from tflite_partition.transforms.fixes.layout.rule import (
    BEYOND_FLOAT16,
    MOST_EXACT_INTEGER,
    MOST_NEW_BYTES,
    integers,
    layout_fix,
    replaced,
    view,
)
from tflite_partition.transforms.fixes.rule import Skip

_UPDATE = "update-slice", "DYNAMIC_UPDATE_SLICE and SCATTER_ND become slices, CONCATENATION and GATHER."


@layout_fix(*_UPDATE, "DYNAMIC_UPDATE_SLICE")
def update_at_constant(node: DraftNode, build: Builder) -> Value | None:
    x, update, start = node.operands
    if x.shape == update.shape or not update.elements:
        return update if update.elements else x
    if start.array is None:
        return None
    limits = zip(integers(node, 2), x.shape, update.shape, strict=True)
    starts = [min(max(at, 0), whole - part) for at, whole, part in limits]
    return view(build, _updated(Framer(build), x, update, starts), x.shape)


def _updated(framer: Framer, x: Value, update: Value, starts: Sequence[int]) -> Value:
    """The update grows to the input's size, one axis after another."""
    shape: Shape = update.shape
    window = {axis: range(at, at + shape[axis]) for axis, at in enumerate(starts)}
    for axis, size in enumerate(x.shape):
        inside = window.pop(axis)
        spans = [span for span in (range(inside.start), inside, range(inside.stop, size)) if span]
        parts = [update if s is inside else sliced(framer, x, x.shape, {**window, axis: s}) for s in spans]
        update = joined(framer, parts, [replaced(shape, axis, len(span)) for span in spans], axis)
        shape = replaced(shape, axis, size)
    return update


@layout_fix(*_UPDATE, "DYNAMIC_UPDATE_SLICE", rank=1)
def update_along_axis(node: DraftNode, build: Builder) -> Value | Skip | None:
    """As a key-value cache does it. The positions are floats, since few delegates compute with integers."""
    x, update, start = node.operands
    axes = [axis for axis, size in enumerate(x.shape) if update.shape[axis] != size]
    if len(axes) != 1 or start.is_constant:
        return None
    (axis,) = axes
    length, count = x.shape[axis], update.shape[axis]
    if length + count > MOST_EXACT_INTEGER:
        return BEYOND_FLOAT16
    starts = view(build, build.cast(start, "FLOAT32"), (1, 1, 1, x.rank))
    first = build.slice(starts, (0, 0, 0, axis), (1, 1, 1, 1))
    first = build.op("TILE", build.minimum(build.maximum(first, 0), length - count), (1, 1, 1, length))
    places = np.arange(length).reshape(first.shape)
    reached = build.minimum(build.maximum(build.sub(places + 1, first), 0), 1)
    inside = build.mul(reached, build.minimum(build.maximum(build.sub(first, places - count), 0), 1))
    sources = build.add(build.mul(inside, build.sub(length, first)), places)
    both = joined(Framer(build), [x, update], [x.shape, update.shape], axis)
    return view(build, gathered(build, both, replaced(x.shape, axis, length + count), axis, sources), x.shape)


@layout_fix(*_UPDATE, "SCATTER_ND")
def scatter_at_constants(node: DraftNode, build: Builder) -> Value | Skip:
    (indices, updates, _), result = node.operands, node.output
    if indices.array is None:
        return Skip("its indices are computed while the model runs")
    depth = indices.shape[-1]
    targets = np.ravel_multi_index(tuple(indices.array.reshape(-1, depth).T), result.shape[:depth])
    count, rows = len(targets), int(np.prod(result.shape[:depth]))
    if len(np.unique(targets)) < count:
        return Skip("it adds several updates at one position")
    if rows * 4 > MOST_NEW_BYTES:
        return Skip(f"its indices would take more than {MOST_NEW_BYTES >> 20} MiB")
    x = view(build, updates, (1, count, 1, result.elements // rows))
    if count < rows:  # the kernel fills with zero bytes, whatever the zero point
        zero = build.constant(0, x.type, x.quantization)
        x = build.concat([x, expanded(build, zero, replaced(x.shape, 1, 1))], 1)
    sources = np.full(rows, count)
    sources[targets] = np.arange(count)
    return view(build, picked(build, x, {1: sources}), result.shape)


@layout_fix("moving-slice", "A SLICE whose start is computed becomes a GATHER.", "SLICE", rank=1)
def moving_slice(node: DraftNode, build: Builder) -> Value | None:
    (x, begin, size), result = node.operands, node.output.shape
    if begin.is_constant or begin.type != "INT32" or size.array is None or size.array.min() < 0:
        return None
    shape, starts = x.shape, view(build, begin, (1, 1, 1, x.rank))
    for axis, count in enumerate(result):
        if count != shape[axis]:
            first = build.slice(starts, (0, 0, 0, axis), (1, 1, 1, 1))
            places = build.add(first, np.arange(count).reshape(1, 1, 1, -1)) if count > 1 else first
            x, shape = gathered(build, x, shape, axis, places), replaced(shape, axis, count)
    return view(build, x, result)
