"""Convolutions and pools in the forms that a delegate takes."""

from functools import reduce

import numpy as np

from tflite_partition.draft.arrays import real_array
from tflite_partition.draft.builder import Builder
from tflite_partition.draft.graph import DraftNode, Value
from tflite_partition.graph.model import Quantization
from tflite_partition.transforms.fixes.arithmetic.elementwise import without_infinities
from tflite_partition.transforms.fixes.arithmetic.operands import (
    along,
    clamp_of,
    is_float32,
    is_weights,
    redone,
)
from tflite_partition.transforms.fixes.arithmetic.quantized import scale_of
from tflite_partition.transforms.fixes.arithmetic.scales import bias_scales
from tflite_partition.transforms.fixes.rule import ROUNDING, Skip, always, fix

_BIAS = "bias", "A missing bias becomes zeros, and a computed one becomes an ADD."
_CHANNELS = (
    "convolution-groups",
    "A depth multiplier becomes repeated channels, and groups become convolutions.",
)
_POOLS = "pool", "A pool that the delegate refuses becomes a depthwise convolution or another pool."
_MOST_PARTS = 32


def _zero_bias(build: Builder, x: Value, weights: Value, channels: int) -> Value:
    if not (x.is_quantized and x.quantization and weights.quantization):
        return build.constant(np.zeros(channels))
    type = "INT64" if x.type == "INT16" else "INT32"
    return build.constant(np.zeros(channels), type, bias_scales(x.quantization, weights.quantization))


@fix(*_BIAS, ops=["CONV_2D", "DEPTHWISE_CONV_2D"], error=ROUNDING, resizable=True, exact_for=always)
def missing_bias(node: DraftNode, build: Builder) -> Value | None:
    if len(node.operands) != 2:
        return None
    x, weights = node.operands
    channels = weights.shape[0 if node.op == "CONV_2D" else -1]
    return build.again(node, x, weights, _zero_bias(build, x, weights, channels))


@fix(*_BIAS, ops=["CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED"], error=ROUNDING, resizable=True)
def separate_bias(node: DraftNode, build: Builder) -> Value | None:
    if len(node.operands) != 3 or not is_float32(node):
        return None
    _, weights, bias = node.operands
    is_matrix = node.op == "FULLY_CONNECTED"
    if is_weights(bias) and (weights.is_constant or not is_matrix):
        return None
    zeros = None if is_matrix else build.constant(np.zeros(bias.elements))
    (product,) = redone(build, node, {2: zeros}, fused_activation_function="NONE")
    return build.add(product, build.reshape(bias, [-1]), fused_activation_function=clamp_of(node))


@fix(*_CHANNELS, ops=["DEPTHWISE_CONV_2D"], error=ROUNDING, resizable=True, rank=-1, exact_for=always)
def stated_multiplier(node: DraftNode, build: Builder) -> list[Value] | None:
    """The CPU kernel works it out from the shapes, so a file can state another."""
    x, weights = node.operands[:2]
    multiplier = weights.shape[-1] // x.shape[-1]
    is_right = multiplier == node.options.get("depth_multiplier") or not x.signature or x.signature[-1] < 0
    return None if is_right else redone(build, node, {}, depth_multiplier=multiplier)


@fix(*_CHANNELS, ops=["DEPTHWISE_CONV_2D"], error=ROUNDING, rank=1)
def repeated_channels(node: DraftNode, build: Builder) -> list[Value] | None:
    x, weights = node.operands[:2]
    (batch, height, width, channels), multiplier = x.shape, weights.shape[-1] // x.shape[-1]
    if not 1 < multiplier <= _MOST_PARTS or x.is_float != weights.is_float:
        return None
    copies = build.concat([build.reshape(x, (batch, height, width * channels, 1))] * multiplier, 3)
    return redone(build, node, {0: build.reshape(copies, (batch, height, width, -1))}, depth_multiplier=1)


@fix(*_CHANNELS, ops=["CONV_2D"], error=ROUNDING, rank=1)
def separate_groups(node: DraftNode, build: Builder) -> Value | Skip | None:
    x, *parameters = node.operands
    filters, *_, depth = parameters[0].shape
    groups = x.shape[-1] // depth
    if groups < 2 or any(each.type != "FLOAT32" for each in node.operands):
        return None
    if groups > _MOST_PARTS:
        return Skip(f"it has more than {_MOST_PARTS} groups")
    count = filters // groups
    parts = [
        [
            along(build, x, 3, group * depth, depth),
            *(along(build, v, 0, group * count, count) for v in parameters),
        ]
        for group in range(groups)
    ]
    return build.concat([build.again(node, *operands) for operands in parts], 3)


def _has_one_tap(pool: DraftNode) -> bool:
    return bool(pool.options["filter_height"] == pool.options["filter_width"] == 1)


@fix(*_POOLS, ops=["AVERAGE_POOL_2D", "MAX_POOL_2D"], error=ROUNDING, rank=1, exact_for=_has_one_tap)
def pool_as_convolution(node: DraftNode, build: Builder) -> Value | None:
    x, options = node.operands[0], node.options
    window = options["filter_height"], options["filter_width"]
    shape = (1, *window, x.shape[-1])
    if window == (1, 1) and scale_of(x) and scale_of(x) == scale_of(node.output):
        weights = build.constant(np.ones(shape), x.type, Quantization((1.0,), (0,), 0, None, {}))
    elif is_float32(node) and (
        window == (1, 1) or (node.op, options["padding"]) == ("AVERAGE_POOL_2D", "VALID")
    ):
        weights = build.constant(np.full(shape, 1 / (window[0] * window[1])))
        x = without_infinities(build, x)  # XNNPACK pads a filter with zeros, and multiplies by those too
    else:
        return None
    kept = {name: options[name] for name in ("padding", "stride_h", "stride_w", "fused_activation_function")}
    bias = _zero_bias(build, x, weights, x.shape[-1])
    return build.op("DEPTHWISE_CONV_2D", x, weights, bias, like=node.output, depth_multiplier=1, **kept)


@fix(*_POOLS, ops=["L2_POOL_2D"], error=ROUNDING, resizable=True)
def l2_pool(node: DraftNode, build: Builder) -> Value | None:
    (x,), activation = node.operands, clamp_of(node)
    if not is_float32(node):
        return None
    mean = build.op(
        "AVERAGE_POOL_2D", build.op("SQUARE", x), **{**node.options, "fused_activation_function": "NONE"}
    )
    root = build.op("SQRT", mean)
    return build.op(activation, root) if activation.startswith("RELU") else root


@fix("conv-3d", "CONV_3D becomes a CONV_2D for each plane of its filter.", ops=["CONV_3D"], error=ROUNDING)
def conv_3d(node: DraftNode, build: Builder) -> Value | Skip | None:
    """The planes of the volume are the convolutions' batch."""
    (x, weights, *bias), options = node.operands, node.options
    filters = real_array(weights)
    if filters is None or not is_float32(node):
        return None
    if len(filters) > _MOST_PARTS:
        return Skip(f"its filter has more than {_MOST_PARTS} planes")
    (batch, depth, height, width, channels), count = x.shape, node.output.shape[1]
    stride, dilation = options["stride_d"], options.get("dilation_d_factor", 1)
    reach = (count - 1) * stride + 1
    planes = build.reshape(x, (batch, depth, height * width, channels))
    if missing := max(reach + (len(filters) - 1) * dilation - depth, 0):
        planes = build.op("PAD", planes, [[0, 0], [missing // 2, missing - missing // 2], [0, 0], [0, 0]])
    names = ("padding", "stride_h", "stride_w", "dilation_h_factor", "dilation_w_factor")
    flat, terms = {name: options[name] for name in names}, []
    for at, plane in enumerate(filters):
        seen = along(build, planes, 1, at * dilation, reach)
        if stride > 1:
            seen = build.op("STRIDED_SLICE", seen, [0] * 4, seen.shape, [1, stride, 1, 1])
        images = build.reshape(seen, (batch * count, height, width, channels))
        addend = bias[0] if bias and not at else build.constant(np.zeros(plane.shape[-1]))
        terms.append(build.op("CONV_2D", images, build.constant(plane.transpose(3, 0, 1, 2)), addend, **flat))
    total, activation = reduce(build.add, terms), clamp_of(node)
    total = build.op(activation, total) if activation.startswith("RELU") else total
    return build.reshape(total, node.output.shape)
