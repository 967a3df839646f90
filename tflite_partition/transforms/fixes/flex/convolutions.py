"""Convolutions. TensorFlow's filters have their output channels last, and the builtins' have them first."""

import numpy as np

from tflite_partition.draft.emitter import CannotBuild
from tflite_partition.draft.graph import Value
from tflite_partition.transforms.fixes.flex.lowering import FlexBuilder, rounded
from tflite_partition.transforms.fixes.flex.products import with_fused_ops
from tflite_partition.transforms.fixes.flex.sizes import Size, fixed
from tflite_partition.transforms.fixes.flex.windows import Window


def _no_bias(b: FlexBuilder, channels: Value) -> Value:
    """The kernels of convolutions need one."""
    return (
        b.filled([channels], b.constant(0))
        if fixed(channels) == -1
        else b.constant(np.zeros(fixed(channels)))
    )


@rounded("Conv2D _FusedConv2D")
def convolve(b: FlexBuilder, x: Value, filter: Value, *fused: Value) -> Value:
    window, filter = Window(b), b.ranked(filter, 4)
    x = _padded(b, window, window.channels_last(x), filter)
    weights = b.transpose(filter, [3, 0, 1, 2])
    channels, filters = b.size(x, 3), b.size(weights, 0)
    if fixed(channels) == -1 and weights.is_constant:
        # XNNPACK keeps its first number of groups when the channels change, but refuses a computed bias.
        bias = b.filled([filters], b.cast(b.minimum(channels, 0), "FLOAT32"))
    else:
        bias = _no_bias(b, filters)
    y = b.op("CONV_2D", x, weights, bias, shape=_open(x, weights, 0), **window.options())
    return window.restored(with_fused_ops(b, y, fused))


def _padded(b: FlexBuilder, window: Window, x: Value, filter: Value) -> Value:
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
def convolve_depthwise(b: FlexBuilder, x: Value, filter: Value, *fused: Value) -> Value:
    window, filter = Window(b), b.ranked(filter, 4)
    x = _padded(b, window, window.channels_last(x), filter)
    height, width, channels, multiplier = b.sizes(filter)
    weights = b.reshaped(filter, [1, height, width, total := b.mul(channels, multiplier)])
    options = {
        "depth_multiplier": max(fixed(multiplier), 0),
        "shape": _open(x, weights, 3),
        **window.options(),
    }
    y = b.op("DEPTHWISE_CONV_2D", x, weights, _no_bias(b, total), **options)
    return window.restored(with_fused_ops(b, y, fused))


@rounded("Conv3D _FusedConv3D")
def convolve_3d(b: FlexBuilder, x: Value, filter: Value, *fused: Value) -> Value:
    window, filter = Window(b, 3), b.ranked(filter, 5)
    x = window.channels_last(x)
    depth, channels = fixed(b.size(filter, 3)), fixed(b.size(x, 4))
    if -1 not in (depth, channels) and depth != channels:
        raise CannotBuild("it has groups, which the builtin CONV_3D lacks")
    y = b.op("CONV_3D", x, filter, None, shape=_open(x, filter, 4), **window.options())
    return window.restored(with_fused_ops(b, y, fused))


@rounded("Conv2DBackpropInput Conv3DBackpropInputV2")
def convolve_transposed(b: FlexBuilder, shape: Value, filter: Value, x: Value) -> Value:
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
    whole: list[Size] = [*padded, channels]
    if max(window.dilations) > 1:
        raise CannotBuild("it is dilated, which neither the builtin nor the Flex delegate computes")
    op, weights = (
        ("TRANSPOSE_CONV", b.transpose(filter, [2, 0, 1, 3])) if axes == 2 else ("CONV_3D_TRANSPOSE", filter)
    )
    if x.type != "FLOAT32":
        raise CannotBuild(f"the builtin {op} has no kernel for {x.type}")
    y = b.op(
        op, b.vector(whole), weights, x, shape=[fixed(n) for n in whole], **window.options(dilated=False)
    )
    for axis, (before, after) in enumerate(window.widths):
        y = b.cut(y, axis, before, -after or None)
    return window.restored(y)
