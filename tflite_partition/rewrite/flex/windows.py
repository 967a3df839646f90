"""Convolutions, pools, and other ops that slide a window."""

from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np

from tflite_partition.draft.builder import Builder, Length, fixed, integers
from tflite_partition.draft.graph import Value
from tflite_partition.draft.new_nodes import CannotBuild, NeedsFixedShape
from tflite_partition.graph.schema import DType, Op
from tflite_partition.ops.intervals import of_type
from tflite_partition.ops.sizes import item_at
from tflite_partition.rewrite.flex.lowering import exact, rounded
from tflite_partition.rewrite.flex.products import with_fused_ops

# What convolutions, pools and patches share: the data format, strides, dilations and padding.


_MOST_TAPS = 256


class Window:
    """The attributes of an op that slides over `axes` spatial axes, as they are with the channels last."""

    def __init__(self, b: Builder, axes: int = 2, strides: Sequence[int] | None = None) -> None:
        self._b, self._rank = b, axes + 2
        is_first = b.attributes.get("data_format", "NHWC") in ("NCHW", "NCDHW")
        self.order = [0, *range(2, self._rank), 1] if is_first else list(range(self._rank))
        self.strides = self.spatial(strides or b.attributes["strides"])
        self.dilations = self.spatial(
            b.attributes.get("dilations") or b.attributes.get("rates") or [1] * self._rank
        )
        self.padding = "SAME" if b.attributes.choice("padding", "VALID SAME EXPLICIT") == "SAME" else "VALID"
        listed = b.attributes.get("explicit_paddings") or [0, 0] * self._rank
        self.widths = [(item_at(listed, 2 * axis), item_at(listed, 2 * axis + 1)) for axis in self.order]

    def spatial(self, sizes: Sequence[int]) -> list[int]:
        if len(sizes) != self._rank or min(sizes) < 1:
            raise CannotBuild("its window does not have a positive size and step for each axis")
        batch, *spatial, channels = (sizes[axis] for axis in self.order)
        if (batch, channels) != (1, 1):
            raise CannotBuild("its window moves over the batch or the channels, which no builtin's does")
        return spatial

    def channels_last(self, x: Value) -> Value:
        return self._b.transpose(x, self.order)

    def restored(self, x: Value) -> Value:
        return self._b.transpose(x, [self.order.index(axis) for axis in range(self._rank)])

    def options(self, dilated: bool = True) -> dict[str, Any]:
        options: dict[str, Any] = {"padding": self.padding}
        for axis, stride, dilation in zip("dhw"[5 - self._rank :], self.strides, self.dilations, strict=True):
            options |= {f"stride_{axis}": stride} | ({f"dilation_{axis}_factor": dilation} if dilated else {})
        return options

    def margins(self, x: Value, extents: Sequence[int]) -> Sequence[Sequence[Length]]:
        """The padding of each axis, after which the window stays inside."""
        if self.padding == "VALID":
            return self.widths
        b, widths = self._b, []
        for axis, (extent, stride, gap) in enumerate(
            zip(extents, self.strides, self.dilations, strict=True), 1
        ):
            last = b.binary(Op.FLOOR_MOD, b.sub(b.size(x, axis), 1) if stride > 1 else b.scalar(0), stride)
            total = b.maximum(b.sub((extent - 1) * gap, last), 0)
            widths.append((before := b.binary(Op.FLOOR_DIV, total, 2), b.sub(total, before)))
        return [(0, 0), *widths, (0, 0)]

    def taps(self, padded: Value, axis: int, extent: int) -> list[Value]:
        """For each place in the window along one axis, the elements that pass under it."""
        if extent > _MOST_TAPS:
            raise CannotBuild(f"its window is wider than {_MOST_TAPS}")
        stride, gap = self.strides[axis - 1], self.dilations[axis - 1]
        return [
            self._b.cut(padded, axis, tap * gap, (tap + 1 - extent) * gap or None, stride)
            for tap in range(extent)
        ]


# Convolutions. TensorFlow's filters have their output channels last, and the builtins' have them first.


def _no_bias(b: Builder, channels: Value) -> Value:
    """The kernels of convolutions need one."""
    return (
        b.filled([channels], b.constant(0))
        if fixed(channels) == -1
        else b.constant(np.zeros(fixed(channels)))
    )


@rounded("Conv2D _FusedConv2D")
def convolve(b: Builder, x: Value, filter: Value, *fused: Value) -> Value:
    window, filter = Window(b), b.ranked(filter, 4)
    x = _padded(b, window, window.channels_last(x), filter)
    weights = b.transpose(filter, [3, 0, 1, 2])
    channels, filters = b.size(x, 3), b.size(weights, 0)
    if fixed(channels) == -1 and weights.is_constant:
        # XNNPACK keeps its first number of groups when the channels change, but refuses a computed bias.
        bias = b.filled([filters], b.cast(b.minimum(channels, 0), DType.FLOAT32))
    else:
        bias = _no_bias(b, filters)
    y = b.op(Op.CONV_2D, x, weights, bias, shape=_open(x, weights, 0), **window.options())
    return window.restored(with_fused_ops(b, y, fused))


def _padded(b: Builder, window: Window, x: Value, filter: Value) -> Value:
    """Where a stride can step over the input's end, XNNPACK 2.18 gets SAME wrong, so it is padded here."""
    extents = list((filter.signature or ())[:2])
    sides = zip(extents, window.strides, window.dilations, strict=True)
    if -1 in extents or extents == [1, 1] or all(step <= (taps - 1) * gap + 1 for taps, step, gap in sides):
        return b.padded(x, window.widths)
    x = b.ranked(x, 4)
    x = b.padded(x, window.margins(x, extents))
    window.padding = "VALID"
    return x


def _open(x: Value, weights: Value, channels: int) -> list[int] | None:
    """The output's shape where the input's is unknown."""
    return [-1] * (weights.rank - 1) + [(weights.signature or ())[channels]] if not x.is_static else None


@rounded("DepthwiseConv2dNative _FusedDepthwiseConv2dNative")
def convolve_depthwise(b: Builder, x: Value, filter: Value, *fused: Value) -> Value:
    window, filter = Window(b), b.ranked(filter, 4)
    x = _padded(b, window, window.channels_last(x), filter)
    height, width, channels, multiplier = b.sizes(filter)
    weights = b.reshaped(filter, [1, height, width, total := b.mul(channels, multiplier)])
    options: dict[str, Any] = {
        "depth_multiplier": max(fixed(multiplier), 0),
        "shape": _open(x, weights, 3),
        **window.options(),
    }
    y = b.op(Op.DEPTHWISE_CONV_2D, x, weights, _no_bias(b, total), **options)
    return window.restored(with_fused_ops(b, y, fused))


@rounded("Conv3D _FusedConv3D")
def convolve_3d(b: Builder, x: Value, filter: Value, *fused: Value) -> Value:
    window, filter = Window(b, 3), b.ranked(filter, 5)
    x = window.channels_last(x)
    depth, channels = fixed(b.size(filter, 3)), fixed(b.size(x, 4))
    if -1 not in (depth, channels) and depth != channels:
        raise CannotBuild("it has groups, which the builtin CONV_3D lacks")
    y = b.op(Op.CONV_3D, x, filter, None, shape=_open(x, filter, 4), **window.options())
    return window.restored(with_fused_ops(b, y, fused))


@rounded("Conv2DBackpropInput Conv3DBackpropInputV2")
def convolve_transposed(b: Builder, shape: Value, filter: Value, x: Value) -> Value:
    axes = 2 if b.name == "Conv2DBackpropInput" else 3
    window, filter, shape = Window(b, axes), b.ranked(filter, axes + 2), b.int32(shape)
    x, channels = window.channels_last(x), b.size(filter, axes)
    if shape.signature == (2,):
        sizes = [b.size(x, 0), b.item(shape, 0), b.item(shape, 1), channels]
    else:
        sizes = [b.item(shape, axis) for axis in window.order]
    if -1 != fixed(sizes[-1]) != fixed(channels) != -1:
        raise CannotBuild("it has groups, which the builtin lacks")
    padded = [
        b.add(n, sum(pair)) if any(pair) else n for n, pair in zip(sizes[:-1], window.widths, strict=False)
    ]
    whole: list[Length] = [*padded, channels]
    if max(window.dilations) > 1:
        raise CannotBuild("it is dilated, which neither the builtin nor the Flex delegate computes")
    op, weights = (
        (Op.TRANSPOSE_CONV, b.transpose(filter, [2, 0, 1, 3]))
        if axes == 2
        else (Op.CONV_3D_TRANSPOSE, filter)
    )
    if x.type != DType.FLOAT32:
        raise CannotBuild(f"the builtin {op} has no kernel for {x.type}")
    y = b.op(
        op, b.vector(whole), weights, x, shape=[fixed(n) for n in whole], **window.options(dilated=False)
    )
    for axis, (before, after) in enumerate(window.widths):
        y = b.cut(y, axis, before, -after or None)
    return window.restored(y)


# Pools, and other ops that look through a window without multiplying.


def _pooled(b: Builder, x: Value, extents: Sequence[int], strides: Sequence[int], padding: str) -> Value:
    if max(*extents, *strides) == 1:
        return x
    op = Op.MAX_POOL_2D if b.name.startswith("Max") else Op.AVERAGE_POOL_2D
    sizes: dict[str, Any] = dict(
        zip(("filter_height", "filter_width", "stride_h", "stride_w"), (*extents, *strides), strict=True)
    )
    return b.op(op, x, padding=padding, shape=None if x.is_static else [-1] * 4, **sizes)


@rounded("MaxPool MaxPoolV2 AvgPool")
def pool(b: Builder, x: Value, *given: Value) -> Value:
    extents, strides = [integers(each, "window") for each in given] or (
        b.attributes[n] for n in ("ksize", "strides")
    )
    if list(extents) == list(strides) == [1, 1, 1, extents[3]] and b.attributes.get("data_format") != "NCHW":
        *leading, channels = b.sizes(b.ranked(x, 4))
        groups = b.reshaped(x, [*leading, b.binary(Op.FLOOR_DIV, channels, extents[3]), extents[3]])
        return b.op(Op.REDUCE_MAX if b.name.startswith("Max") else Op.MEAN, groups, [4])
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
def pool_3d(b: Builder, x: Value) -> Value:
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
def pool_with_argmax(b: Builder, x: Value) -> list[Value]:
    window, x = Window(b), b.ranked(x, 4)
    extents = window.spatial(b.attributes["ksize"])
    margins = window.margins(x, extents)
    padded = b.padded(x, margins, b.constant(lowest(x.type), x.type))
    taps = [tap for row in window.taps(padded, 1, extents[0]) for tap in window.taps(row, 2, extents[1])]
    stacked = b.op(Op.PACK, *taps, values_count=len(taps), axis=4)
    largest, winner = b.op(Op.REDUCE_MAX, stacked, [4]), b.op(Op.ARG_MAX, stacked, 4, output_type=DType.INT32)

    batch, height, width, channels = b.sizes(x)
    places = []
    for axis, op in ((1, Op.FLOOR_DIV), (2, Op.FLOOR_MOD)):
        starts = b.sub(b.mul(b.count_to(b.size(largest, axis)), window.strides[axis - 1]), margins[axis][0])
        within = b.binary(op, winner, extents[1])
        places.append(b.maximum(b.add(within, b.reshape(starts, [-1] + [1] * (3 - axis))), 0))
    row, column = places
    if b.attributes.get("include_batch_in_index"):
        row = b.add(row, b.reshape(b.mul(b.count_to(batch), height), [-1, 1, 1, 1]))
    index = b.add(b.mul(b.add(b.mul(row, width), column), channels), b.count_to(channels))
    return [largest, b.cast(index, item_at(b.node.results, 1).type)]


@exact("ExtractImagePatches")
def patches(b: Builder, x: Value) -> Value:
    window, x = Window(b), b.ranked(x, 4)
    extents = window.spatial(b.attributes["ksizes"])
    x = b.padded(x, window.margins(x, extents))
    side = extents[0]
    if extents == window.strides == [side, side] and window.dilations == [1, 1]:
        for axis in (1, 2):
            x = b.cut(x, axis, 0, b.mul(b.binary(Op.FLOOR_DIV, b.size(x, axis), side), side))
        return b.op(Op.SPACE_TO_DEPTH, x, block_size=side)
    for axis in (2, 1):
        x = b.concat(window.taps(x, axis, extents[axis - 1]), 3)
    return x


@rounded("Dilation2D")
def dilate(b: Builder, x: Value, filter: Value) -> Value:
    window, x = Window(b), b.ranked(x, 4)
    extents = [fixed(size) for size in b.sizes(filter)[:2]]
    if -1 in extents:
        raise NeedsFixedShape("the size of its filter can change")
    x = b.padded(x, window.margins(x, extents), b.constant(lowest(x.type), x.type))
    taps = [tap for row in window.taps(x, 1, extents[0]) for tap in window.taps(row, 2, extents[1])]
    heights = b.reshape(filter, [len(taps), -1])
    return reduce(b.maximum, (b.add(tap, b.gather(heights, b.scalar(n))) for n, tap in enumerate(taps)))


def lowest(type: DType) -> float:
    return of_type(type).low
