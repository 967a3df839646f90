"""Picking elements at positions that are known in advance."""

from collections.abc import Sequence

import numpy as np

from tflite_partition.draft.arrays import Array
from tflite_partition.draft.builder import Builder
from tflite_partition.draft.graph import DraftNode, Value
from tflite_partition.transforms.fixes.layout.framed_moves import paddings_of
from tflite_partition.transforms.fixes.layout.frames import Framer
from tflite_partition.transforms.fixes.layout.gathers import batch_dims_of, gathered
from tflite_partition.transforms.fixes.layout.moves import joined, parts_of
from tflite_partition.transforms.fixes.layout.rule import integers, layout_fix, replaced, view
from tflite_partition.transforms.fixes.rule import Skip

_MOST_SLICES = 128
_FEW_SLICES = 16
_BLOCKS = 4
_SLICES = "gather-as-slices", "A GATHER with constant indices becomes slices and a CONCATENATION."
_PICKS = (
    "known-positions",
    "REVERSE_V2, MIRROR_PAD and RESIZE_NEAREST_NEIGHBOR become slices, or a GATHER with constant indices.",
)


def _progression(positions: Array) -> range | None:
    first, step = int(positions[0]), int(positions[1] - positions[0]) if len(positions) > 1 else 1
    is_even = step > 0 and bool((np.diff(positions) == step).all())
    return range(first, int(positions[-1]) + 1, step) if is_even else None


def _pieces(positions: Array, most: int) -> tuple[list[range], bool] | None:
    """The fewest slices that give these positions, and whether they interleave or follow one another."""
    starts = np.flatnonzero(np.diff(positions) != 1) + 1
    for period in range(1, min(len(starts), most) + 1):
        if len(positions) % period == 0 and _progression(positions[::period]):
            columns = [_progression(positions[at::period]) for at in range(period)]
            if all(columns):
                return list(filter(None, columns)), True
    if len(starts) >= most:
        return None
    return [range(int(run[0]), int(run[-1]) + 1) for run in np.split(positions, starts)], False


def _as_slices(
    build: Builder, x: Value, shape: Sequence[int], axis: int, positions: Array, most: int
) -> Value | None:
    if len(positions) == shape[axis] and _progression(positions):
        return x
    if (found := _pieces(positions, most)) is None:
        return None
    (pieces, interleave), framer = found, Framer(build)
    parts = parts_of(framer, x, shape, axis, pieces)
    shapes = [replaced(shape, axis, len(piece), *[1] * interleave) for piece in pieces]
    return joined(framer, parts, shapes, axis + interleave)


def picked(build: Builder, x: Value, positions: dict[int, Array]) -> Value:
    """Along each of these axes. The caller reshapes the result."""
    shape = x.shape
    for axis, each in positions.items():
        x = _as_slices(build, x, shape, axis, each, _FEW_SLICES) or gathered(
            build, x, shape, axis, build.constant(each, "INT32")
        )
        shape = replaced(shape, axis, len(each))
    return x


def _reversed(build: Builder, x: Value, shape: tuple[int, ...], axis: int) -> Value:
    """The order of a few blocks is reversed, then each block's; so the slices grow as the logarithm."""
    framer, size = Framer(build), shape[axis]
    if size <= _BLOCKS:
        parts = parts_of(framer, x, shape, axis, [range(at, at + 1) for at in reversed(range(size))])
        return joined(framer, parts, [replaced(shape, axis, 1)] * size, axis)
    if rest := size % _BLOCKS:
        head, tail = parts_of(framer, x, shape, axis, [range(size - rest), range(size - rest, size)])
        shapes = [replaced(shape, axis, rest), replaced(shape, axis, size - rest)]
        parts = [_reversed(build, part, each, axis) for part, each in zip((tail, head), shapes, strict=True)]
        return joined(framer, parts, shapes, axis)
    blocks = replaced(shape, axis, _BLOCKS, size // _BLOCKS)
    return _reversed(build, _reversed(build, x, blocks, axis), blocks, axis + 1)


def _gather_as_slices(node: DraftNode, build: Builder, most: int) -> Value | Skip | None:
    x, positions = node.operands[0], node.operands[1].array
    axis = node.options.get("axis", 0) % x.rank
    if (
        positions is None
        or batch_dims_of(node)
        or not 0 <= positions.min() <= positions.max() < x.shape[axis]
    ):
        return None
    if result := _as_slices(build, x, x.shape, axis, positions.ravel().astype(np.int64), most):
        return view(build, result, node.output.shape)
    return Skip(f"its indices would take more than {most} slices") if most > 1 else None


@layout_fix(*_SLICES, "GATHER", rank=-2)
def gather_as_slice(node: DraftNode, build: Builder) -> Value | Skip | None:
    return _gather_as_slices(node, build, 1)


@layout_fix(*_SLICES, "GATHER", rank=2)
def gather_as_slices(node: DraftNode, build: Builder) -> Value | Skip | None:
    return _gather_as_slices(node, build, _MOST_SLICES)


@layout_fix(*_PICKS, "REVERSE_V2", rank=1)
def reverse(node: DraftNode, build: Builder) -> Value:
    x = node.operands[0]
    positions = {axis % x.rank: np.arange(x.shape[axis])[::-1] for axis in integers(node, 1)}
    return view(build, picked(build, x, positions), x.shape)


@layout_fix(*_PICKS, "MIRROR_PAD", rank=21)
def mirror_pad(node: DraftNode, build: Builder) -> Value:
    x, is_reflected = node.operands[0], node.options.get("mode", "REFLECT") == "REFLECT"
    positions = {
        axis: np.pad(np.arange(size), pair, "reflect" if is_reflected else "symmetric")
        for axis, (size, pair) in enumerate(zip(x.shape, paddings_of(node), strict=True))
    }
    return view(build, picked(build, x, positions), node.output.shape)


@layout_fix(*_PICKS, "REVERSE_V2", rank=2)
def reverse_in_blocks(node: DraftNode, build: Builder) -> Value:
    x, shape = node.operands[0], node.output.shape
    for axis in {axis % x.rank for axis in integers(node, 1)}:
        x = _reversed(build, x, shape, axis)
    return view(build, x, shape)


@layout_fix(*_PICKS, "MIRROR_PAD", rank=22)
def mirror_pad_in_blocks(node: DraftNode, build: Builder) -> Value | None:
    x, framer, edge = node.operands[0], Framer(build), int(node.options.get("mode", "REFLECT") == "REFLECT")
    shape = x.shape
    for axis, (before, after) in enumerate(paddings_of(node)):
        size = shape[axis]
        if max(before, after) + edge > size:
            return None
        picks = [range(edge, edge + before), range(size), range(size - edge - after, size - edge)]
        picks = [pick for pick in picks if pick]
        shapes = [replaced(shape, axis, len(pick)) for pick in picks]
        parts = [
            part if at == bool(before) else _reversed(build, part, shapes[at], axis)
            for at, part in enumerate(parts_of(framer, x, shape, axis, picks))
        ]
        x, shape = joined(framer, parts, shapes, axis), replaced(shape, axis, before + size + after)
    return view(build, x, node.output.shape)


@layout_fix(*_PICKS, "RESIZE_NEAREST_NEIGHBOR", rank=1)
def nearest_neighbor(node: DraftNode, build: Builder) -> Value:
    x, shape = node.operands[0], node.output.shape
    positions = {axis: _nearest(node, x.shape[axis], shape[axis]) for axis in (2, 1)}
    return view(build, picked(build, x, positions), shape)


def _nearest(node: DraftNode, old: int, new: int) -> Array:
    """The source of each row or column, rounded as the CPU kernels do."""
    is_aligned, is_centered = node.options.get("align_corners"), node.options.get("half_pixel_centers")
    sources: Array
    if node.output.type in ("INT8", "UINT8") and not is_aligned and not is_centered:
        sources = np.arange(new) * ((old << 16) // new + 1) >> 16
    else:
        less = int(bool(is_aligned) and new > 1)
        scale = np.float32(old - less) / np.float32(new - less)
        exact = (np.arange(new, dtype=np.float32) + np.float32(0.5 if is_centered else 0)) * scale
        sources = np.floor(exact.astype(np.float64) + (0.5 if is_aligned else 0)).astype(np.int64)
    return sources.clip(0, old - 1)
