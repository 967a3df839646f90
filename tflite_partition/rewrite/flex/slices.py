"""Slices, with every mask and at any rank."""

from typing import Any

from tflite_partition.draft.builder import Builder
from tflite_partition.draft.graph import Value
from tflite_partition.draft.new_nodes import NeedsFixedShape
from tflite_partition.graph.schema import Op
from tflite_partition.rewrite.flex.layout import open_like
from tflite_partition.rewrite.flex.lowering import exact

_MOST_RANK = 5
_MASKS = ("begin_mask", "end_mask", "ellipsis_mask", "new_axis_mask", "shrink_axis_mask")


@exact("Slice")
def plain_slice(b: Builder, x: Value, begin: Value, size: Value) -> Value:
    begin, size = b.int32(begin), b.int32(size)
    # The builtin checks no bounds where the file declares its output's shape.
    spare = b.sub(b.sub(b.shape_of(x), begin), b.maximum(size, 0))
    b.require_zero(b.minimum(b.minimum(begin, spare), 0))
    if x.rank <= _MOST_RANK:
        return b.op(Op.SLICE, x, begin, size, shape=open_like(x))
    for axis, whole in enumerate(b.sizes(x)):
        start, length = b.item(begin, axis), b.item(size, axis)
        x = b.cut(x, axis, start, b.select(b.binary(Op.LESS, length, 0), whole, b.add(start, length)))
    return x


@exact("StridedSlice")
def strided_slice(b: Builder, x: Value, begin: Value, end: Value, strides: Value) -> Value:
    return _strided(b, x, [b.int32(each) for each in (begin, end, strides)])


@exact("TensorStridedSliceUpdate")
def update_slice(b: Builder, x: Value, begin: Value, end: Value, strides: Value, update: Value) -> Value:
    """Slicing the elements' numbers tells where the update goes."""
    sizes = b.sizes(x)
    count = b.vector([total := b.product(sizes)])
    places = _strided(b, b.reshaped(b.count_to(total), sizes), [b.int32(n) for n in (begin, end, strides)])
    update = b.reshape(b.op(Op.BROADCAST_TO, update, b.shape_of(places)), [-1])
    places = b.reshape(places, [-1, 1])
    numbers = b.add(b.count_to(b.size(places, 0)), 1)
    sources = b.op(Op.SCATTER_ND, places, numbers, count, shape=[-1])
    sources = b.select(b.binary(Op.EQUAL, sources, 0), b.count_to(total), b.add(sources, b.sub(total, 1)))
    return b.reshaped(b.gather(b.concat([b.reshape(x, [-1]), update], 0), sources), sizes)


def _strided(b: Builder, x: Value, bounds: list[Value]) -> Value:
    masks: dict[str, Any] = {name: b.attributes.get(name, 0) for name in _MASKS}
    for name in ("begin_mask", "end_mask"):  # TensorFlow ignores these on an axis that it drops
        masks[name] &= ~masks["shrink_axis_mask"]
    count = next((each.shape[0] for each in bounds if each.is_static and each.rank == 1), None)
    if x.signature is None or count is None:
        # The builtin errs where an ellipsis covers no axis, and does not check the index of a dropped one.
        if x.rank > _MOST_RANK or masks["ellipsis_mask"] or masks["shrink_axis_mask"]:
            raise NeedsFixedShape("the file does not give the rank of its input, or the number of its bounds")
        return b.op(Op.STRIDED_SLICE, x, *bounds, **masks)
    places, new_axes = _places(x.rank, count, masks)

    def mask(name: str, whole: bool) -> int:
        return sum(
            (whole if at == count else masks[name] >> at & 1) << axis for axis, at in enumerate(places)
        )

    plain: dict[str, Any] = {
        name: mask(name, name != "shrink_axis_mask") for name in (*_MASKS[:2], _MASKS[-1])
    }
    if places != list(range(count)):
        bounds = [
            b.vector([filler if at == count else b.item(each, at) for at in places])
            for each, filler in zip(bounds, (0, 0, 1), strict=True)
        ]
    for axis in range(x.rank):
        if plain["shrink_axis_mask"] >> axis & 1:  # the builtin would take the nearest row
            _require_row(b, x, axis, b.item(bounds[0], axis))
    if x.rank > _MOST_RANK:
        x = _axis_by_axis(b, x, bounds, plain)
    elif x.rank:
        kept = x.rank - plain["shrink_axis_mask"].bit_count()
        x = b.op(Op.STRIDED_SLICE, x, *bounds, **plain, shape=[-1] * kept)
    for axis in new_axes:
        x = b.expanded(x, axis)
    return x


def _require_row(b: Builder, x: Value, axis: int, index: Value) -> None:
    """The index may count from the end."""
    size = b.size(x, axis)
    b.require_zero(b.op(Op.GREATER_EQUAL, b.maximum(index, b.sub(-1, index)), size))


def _places(rank: int, count: int, masks: dict[str, int]) -> tuple[list[int], list[int]]:
    """Each axis's place among the bounds, or `count` if it is taken whole; and the output's new axes."""
    ellipsis = masks["ellipsis_mask"] & (1 << count) - 1 or 1 << count
    new = masks["new_axis_mask"] & ~ellipsis & (1 << count) - 1
    named = count - new.bit_count() - (ellipsis < 1 << count)
    places, new_axes, dropped = list[int](), list[int](), 0
    for at in range(count + 1):
        if ellipsis >> at & 1:
            places += [count] * (rank - named)
        elif new >> at & 1:
            new_axes.append(len(places) + len(new_axes) - dropped)
        elif at < count:
            places.append(at)
            dropped += masks["shrink_axis_mask"] >> at & 1
    return places, new_axes


def _axis_by_axis(b: Builder, x: Value, bounds: list[Value], masks: dict[str, int]) -> Value:
    for axis in reversed(range(x.rank)):
        begin, end, stride = (b.item(each, axis) for each in bounds)
        from_start, to_end, is_dropped = (mask >> axis & 1 for mask in masks.values())
        if is_dropped:
            x = b.gather(x, b.op(Op.FLOOR_MOD, begin, b.size(x, axis)), axis)
        elif not (from_start and to_end and stride.array == 1):
            own = [b.vector([0, begin, 0]), b.vector([0, end, 0]), b.vector([1, stride, 1])]
            options: dict[str, Any] = {
                "begin_mask": 5 | from_start << 1,
                "end_mask": 5 | to_end << 1,
                "shape": [-1] * 3,
            }
            x = b.along(x, axis, lambda view: b.op(Op.STRIDED_SLICE, view, *own, **options))  # noqa: B023
    return x
