"""SLICE, STRIDED_SLICE and REVERSE_V2."""

from tflite_partition.draft.builder import Builder
from tflite_partition.draft.emitter import CannotBuild
from tflite_partition.draft.graph import DraftNode, Value
from tflite_partition.transforms.fixes.layout.frames import Frame, Framer, merged
from tflite_partition.transforms.fixes.layout.moves import padded, sliced
from tflite_partition.transforms.fixes.layout.rule import (
    NEEDS_PINNING,
    integers,
    layout_fix,
    replaced,
    sizes,
    view,
)
from tflite_partition.transforms.fixes.rule import Skip

_PLAIN = "plain-slice", "A slice with masks, steps or loose bounds becomes plain slices and RESHAPEs."


def picks_of(node: DraftNode) -> dict[int, range] | None:
    """The positions that a slice keeps, by input axis; None if they depend on a size that can change."""
    shape, picks = sizes(node.operands[0]), {}
    for axis, pick in _slices(node).items():
        if shape[axis] != -1:
            picks[axis] = range(shape[axis])[pick]
        elif pick.start or pick.stop is not None or pick.step != 1:
            return None
    counts = (len(picks[axis]) if axis in picks else size for axis, size in enumerate(shape))
    if merged(counts) != merged(sizes(node.output)):
        raise CannotBuild("its bounds do not give its output's shape")
    return picks


def _slices(node: DraftNode) -> dict[int, slice]:
    begins, ends = integers(node, 1), integers(node, 2)
    if node.op == "SLICE":
        pairs = enumerate(zip(begins, ends, strict=True))
        return {axis: slice(at, None if count == -1 else at + count, 1) for axis, (at, count) in pairs}

    def is_set(mask: str, place: int) -> bool:
        return bool(node.options.get(f"{mask}_mask", 0) >> place & 1)

    slices, axis = {}, 0
    for place, (begin, end, step) in enumerate(zip(begins, ends, integers(node, 3), strict=True)):
        if is_set("ellipsis", place):
            later = sum(not is_set("new_axis", each) for each in range(place + 1, len(begins)))
            axis = node.operands[0].rank - later
        elif not is_set("new_axis", place):
            start = None if is_set("begin", place) else begin
            if node.options.get("offset") or (is_set("shrink_axis", place) and step < 0):
                if start is None or min(begin, end, step) < 0:
                    raise CannotBuild("it counts backwards from an offset or along a dropped axis")
                end += begin
            if is_set("shrink_axis", place):
                slices[axis] = slice(start, (start or 0) + 1 or None, 1)
            else:
                slices[axis] = slice(start, None if is_set("end", place) else end, step)
            axis += 1
    return slices


def framed_slice(node: DraftNode, framer: Framer) -> Value | Skip:
    x, picks = node.operands[0], picks_of(node)
    if picks is None:
        return NEEDS_PINNING
    rising = {axis: pick if pick.step > 0 else pick[::-1] for axis, pick in picks.items()}
    shape = [len(picks[axis]) if axis in picks else size for axis, size in enumerate(sizes(x))]
    backwards = [axis for axis, pick in picks.items() if pick.step < 0]
    return reversed_along(framer, sliced(framer, x, sizes(x), rising), shape, backwards)


def reversed_along(framer: Framer, x: Value, shape: list[int], axes: list[int]) -> Value:
    """One axis at a time, as older CPU kernels need."""

    def emit(x: Value, frame: Frame, axes: list[int]) -> Value:
        return framer.build.op("REVERSE_V2", x, [frame.axis(axes[0])])

    for axis in axes:
        x = framer.stepwise(x, shape, {axis: shape[axis]}, emit) if shape[axis] != 1 else x
    return x


@layout_fix(*_PLAIN, "SLICE STRIDED_SLICE", resizable=True)
def plain_slice(node: DraftNode, build: Builder) -> Value | Skip | None:
    if node.op == "SLICE" and node.output.shape != node.operands[0].shape:
        return None
    result = framed_slice(node, Framer(build))
    return result if isinstance(result, Skip) else view(build, result, sizes(node.output))


@layout_fix(
    "slice-steps", "A slice with steps becomes a slice of rows of that length.", "STRIDED_SLICE", rank=1
)
def slice_steps(node: DraftNode, build: Builder) -> Value | None:
    x, picks, framer = node.operands[0], picks_of(node) or {}, Framer(build)
    stepping = {axis: pick for axis, pick in picks.items() if pick.step > 1 and len(pick) > 1}
    if not stepping or any(pick.step < 0 for pick in picks.values()):
        return None
    windows, shape = dict(picks), x.shape
    for axis, pick in stepping.items():  # whole rows, which may begin before the first pick
        start = max(min(pick.start, shape[axis] - len(pick) * pick.step), 0)
        windows[axis] = range(start, start + len(pick) * pick.step)
    lacking = {axis: (0, max(windows[axis].stop - shape[axis], 0)) for axis in stepping}
    x = padded(framer, x, shape, lacking)
    shape = tuple(size + sum(lacking.get(axis, ())) for axis, size in enumerate(shape))
    x = sliced(framer, x, shape, windows)
    shape = tuple(len(windows[axis]) if axis in windows else size for axis, size in enumerate(shape))
    for axis, pick in stepping.items():
        column = pick.start - windows[axis].start
        rows = replaced(shape, axis, len(pick), pick.step)
        x = sliced(framer, x, rows, {axis + 1: range(column, column + 1)})
        shape = replaced(shape, axis, len(pick))
    return view(build, x, node.output.shape)
