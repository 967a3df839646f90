"""Pools, and other ops that look through a window without multiplying."""

from collections.abc import Sequence
from functools import reduce

from tflite_partition.draft.graph import Value
from tflite_partition.transforms.fixes.flex.lowering import FlexBuilder, exact, rounded
from tflite_partition.transforms.fixes.flex.sizes import NeedsFixedShape, fixed, integers, lowest
from tflite_partition.transforms.fixes.flex.windows import Window


def _pooled(b: FlexBuilder, x: Value, extents: Sequence[int], strides: Sequence[int], padding: str) -> Value:
    if max(*extents, *strides) == 1:
        return x
    op = "MAX_POOL_2D" if b.name.startswith("Max") else "AVERAGE_POOL_2D"
    sizes = dict(
        zip(("filter_height", "filter_width", "stride_h", "stride_w"), (*extents, *strides), strict=True)
    )
    return b.op(op, x, padding=padding, shape=None if x.is_static else [-1] * 4, **sizes)


@rounded("MaxPool MaxPoolV2 AvgPool")
def pool(b: FlexBuilder, x: Value, *given: Value) -> Value:
    extents, strides = [integers(each, "window") for each in given] or (
        b.attributes[n] for n in ("ksize", "strides")
    )
    if list(extents) == list(strides) == [1, 1, 1, extents[3]] and b.attributes.get("data_format") != "NCHW":
        *leading, channels = b.sizes(b.ranked(x, 4))
        groups = b.reshaped(x, [*leading, b.binary("FLOOR_DIV", channels, extents[3]), extents[3]])
        return b.op("REDUCE_MAX" if b.name.startswith("Max") else "MEAN", groups, [4])
    window = Window(b, 2, strides)
    x, extents, edge = window.channels_last(x), window.spatial(extents), b.constant(lowest(x.type), x.type)
    if x.is_float:
        return window.restored(
            _pooled(b, b.padded(x, window.widths, edge), extents, window.strides, window.padding)
        )
    x = b.padded(x := b.ranked(x, 4), window.margins(x, extents), edge)
    for axis, extent in enumerate(extents, 1):
        x = reduce(b.maximum, window.taps(x, axis, extent))
    return window.restored(x)


@rounded("MaxPool3D AvgPool3D")
def pool_3d(b: FlexBuilder, x: Value) -> Value:
    """Each plane is pooled, then the depth."""
    window = Window(b, 3)
    x, extents = window.channels_last(b.ranked(x, 5)), window.spatial(b.attributes["ksize"])
    batch, depth, height, width, channels = b.sizes(x)
    planes = b.reshaped(x, [b.mul(batch, depth), height, width, channels])
    planes = _pooled(b, planes, extents[1:], window.strides[1:], window.padding)
    height, width = b.size(planes, 1), b.size(planes, 2)
    columns = b.reshaped(planes, [batch, depth, b.mul(height, width), channels])
    columns = _pooled(b, columns, [extents[0], 1], [window.strides[0], 1], window.padding)
    return window.restored(b.reshaped(columns, [batch, b.size(columns, 1), height, width, channels]))


@exact("MaxPoolWithArgmax")
def pool_with_argmax(b: FlexBuilder, x: Value) -> list[Value]:
    window, x = Window(b), b.ranked(x, 4)
    extents = window.spatial(b.attributes["ksize"])
    margins = window.margins(x, extents)
    padded = b.padded(x, margins, b.constant(lowest(x.type), x.type))
    taps = [tap for row in window.taps(padded, 1, extents[0]) for tap in window.taps(row, 2, extents[1])]
    stacked = b.op("PACK", *taps, values_count=len(taps), axis=4)
    largest, winner = b.op("REDUCE_MAX", stacked, [4]), b.op("ARG_MAX", stacked, 4, output_type="INT32")

    batch, height, width, channels = b.sizes(x)
    places = []
    for axis, op in ((1, "FLOOR_DIV"), (2, "FLOOR_MOD")):
        starts = b.sub(b.mul(b.count_to(b.size(largest, axis)), window.strides[axis - 1]), margins[axis][0])
        within = b.binary(op, winner, extents[1])
        places.append(b.maximum(b.add(within, b.reshape(starts, [-1] + [1] * (3 - axis))), 0))
    row, column = places
    if b.attributes.get("include_batch_in_index"):
        row = b.add(row, b.reshape(b.mul(b.count_to(batch), height), [-1, 1, 1, 1]))
    index = b.add(b.mul(b.add(b.mul(row, width), column), channels), b.count_to(channels))
    return [largest, b.cast(index, b.node.results[1].type)]


@exact("ExtractImagePatches")
def patches(b: FlexBuilder, x: Value) -> Value:
    window, x = Window(b), b.ranked(x, 4)
    extents = window.spatial(b.attributes["ksizes"])
    x = b.padded(x, window.margins(x, extents))
    side = extents[0]
    if extents == window.strides == [side, side] and window.dilations == [1, 1]:
        for axis in (1, 2):
            x = b.cut(x, axis, 0, b.mul(b.binary("FLOOR_DIV", b.size(x, axis), side), side))
        return b.op("SPACE_TO_DEPTH", x, block_size=side)
    for axis in (2, 1):
        x = b.concat(window.taps(x, axis, extents[axis - 1]), 3)
    return x


@rounded("Dilation2D")
def dilate(b: FlexBuilder, x: Value, filter: Value) -> Value:
    window, x = Window(b), b.ranked(x, 4)
    extents = [fixed(size) for size in b.sizes(filter)[:2]]
    if -1 in extents:
        raise NeedsFixedShape("the size of its filter can change")
    x = b.padded(x, window.margins(x, extents), b.constant(lowest(x.type), x.type))
    taps = [tap for row in window.taps(x, 1, extents[0]) for tap in window.taps(row, 2, extents[1])]
    heights = b.reshape(filter, [len(taps), -1])
    return reduce(b.maximum, (b.add(tap, b.gather(heights, b.scalar(n))) for n, tap in enumerate(taps)))
