"""Slicing, joining, tiling, padding and transposing, at any rank, with ops of at most four axes.

Each takes a value with the elements of `shape`, and leaves it to the caller to reshape the result.
"""

from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import Any

from tflite_partition.draft.graph import Value
from tflite_partition.transforms.fixes.layout.frames import ALONE, FREE, Frame, Framer, merged
from tflite_partition.transforms.fixes.layout.rule import replaced, sizes, view


def sliced(framer: Framer, x: Value, shape: Sequence[int], picks: Mapping[int, range]) -> Value:
    """`picks` holds the rising positions to keep, by axis."""
    build = framer.build
    picks = {axis: pick for axis, pick in picks.items() if len(pick) != shape[axis]}

    def emit(x: Value, frame: Frame, axes: list[int]) -> Value:
        return _slice(framer, x, {frame.axis(axis): picks[axis] for axis in axes})

    if picks and framer.keeps(x, shape) and all(pick.step == 1 for pick in picks.values()):
        return _slice(framer, view(build, x, shape), picks)
    return framer.stepwise(x, shape, {axis: len(pick) for axis, pick in picks.items()}, emit)


def parts_of(
    framer: Framer, x: Value, shape: Sequence[int], axis: int, picks: Sequence[range]
) -> list[Value]:
    """Slices along one axis, which share one RESHAPE."""
    if not framer.keeps(x, shape):
        frame = framer.around([shape], axis)
        shape, axis = frame.shape(shape), frame.axis(axis)
    x = view(framer.build, x, shape)
    parts = {pick: sliced(framer, x, shape, {axis: pick}) for pick in dict.fromkeys(picks)}
    return [parts[pick] for pick in picks]


def _slice(framer: Framer, x: Value, picks: Mapping[int, range]) -> Value:
    begin = [picks[axis][0] if axis in picks else 0 for axis in range(x.rank)]
    steps = [picks[axis].step if len(picks.get(axis, ())) > 1 else 1 for axis in range(x.rank)]
    if max(steps) == 1 and x.is_static:  # SLICE would make a resizable tensor dynamic
        counts = [len(picks[axis]) if axis in picks else size for axis, size in enumerate(x.shape)]
        return framer.build.slice(x, begin, counts)
    end = [picks[axis][-1] + 1 if axis in picks else size for axis, size in enumerate(x.shape)]
    open_ended = sum(1 << axis for axis, size in enumerate(sizes(x)) if size == -1)
    return framer.build.op("STRIDED_SLICE", x, begin, end, steps, end_mask=open_ended)


def joined(
    framer: Framer, parts: Sequence[Value], shapes: Sequence[Sequence[int]], axis: int, **options: Any
) -> Value:
    if len(parts) == 1:
        return parts[0]
    if not all(map(framer.keeps, parts, shapes)):
        whole = replaced(shapes[0], axis, sum(shape[axis] for shape in shapes))
        frame = framer.around([*shapes, whole], axis)
        shapes, axis = [frame.shape(shape) for shape in shapes], frame.axis(axis)
    pairs = list(zip(parts, map(tuple, shapes), strict=True))
    views = {pair: view(framer.build, *pair) for pair in dict.fromkeys(pairs)}
    return framer.build.op("CONCATENATION", *map(views.get, pairs), axis=axis, **options)


def tiled(framer: Framer, x: Value, shape: Sequence[int], counts: Sequence[int]) -> Value:
    def emit(x: Value, frame: Frame, axes: list[int]) -> Value:
        return framer.build.op("TILE", x, frame.spread({axis: counts[axis] for axis in axes}, 1))

    grown = {axis: merged([shape[axis], count]) for axis, count in enumerate(counts) if count != 1}
    return framer.stepwise(x, shape, grown, emit)


def padded(
    framer: Framer,
    x: Value,
    shape: Sequence[int],
    paddings: Mapping[int, Sequence[int]],
    op: str = "PAD",
    *value: Value,
    **options: Any,
) -> Value:
    def emit(x: Value, frame: Frame, axes: list[int]) -> Value:
        rows = frame.spread({axis: paddings[axis] for axis in axes}, (0, 0))
        return framer.build.op(op, x, rows, *value, **options)

    grown = {a: -1 if shape[a] == -1 else shape[a] + sum(pair) for a, pair in paddings.items() if any(pair)}
    return framer.stepwise(x, shape, grown, emit)


def transposed(framer: Framer, x: Value, shape: Sequence[int], order: Sequence[int]) -> Value:
    """In several steps, if more axes move apart than a frame holds."""
    order = [axis for axis in order if shape[axis] != 1]
    now = sorted(order)
    while now != order:
        for step in (order, *_steps_towards(now, order)):
            runs = _runs([now.index(axis) for axis in step])
            blocks = sorted(runs)
            before = [merged(shape[now[at]] for at in block) for block in blocks]
            moves = [blocks.index(run) for run in runs]
            kinds = [FREE if at == 0 == moves[0] else ALONE for at in range(len(moves))]
            if frame := framer.find([before, [before[at] for at in moves]], kinds):
                break
        else:
            frame = framer.frame([before], kinds)
        new = frame.spread({at: frame.axis(source) for at, source in enumerate(moves)}, -1)
        new = [at if source == -1 else source for at, source in enumerate(new)]
        x, now = framer.build.transpose(view(framer.build, x, frame.shape(before)), new), list(step)
    return x


def _steps_towards(now: list[int], order: list[int]) -> list[list[int]]:
    """Two ways to bring the next axes into place: they alone move (4 blocks), or all after them too (3)."""
    done = next(at for at, axis in enumerate(now) if axis != order[at])
    start = now.index(order[done])
    end = start + len(_runs([now.index(axis) for axis in order[done:]])[0])
    return [now[:done] + now[start:stop] + now[done:start] + now[stop:] for stop in (end, len(now))]


def _runs(places: Sequence[int]) -> list[list[int]]:
    """Split where a place does not follow the one before."""
    runs = groupby(enumerate(places), lambda pair: pair[1] - pair[0])
    return [[place for _, place in run] for _, run in runs]
