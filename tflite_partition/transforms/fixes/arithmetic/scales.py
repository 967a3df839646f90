"""8-bit constants under other scales, which give the same results."""

from math import frexp

import numpy as np

from tflite_partition.draft.arrays import DTYPES
from tflite_partition.draft.builder import Builder
from tflite_partition.draft.graph import DraftNode, Value
from tflite_partition.graph.model import Quantization
from tflite_partition.transforms.fixes.arithmetic.operands import clamp_of, redone
from tflite_partition.transforms.fixes.arithmetic.quantized import scale_of
from tflite_partition.transforms.fixes.rule import ROUNDING, Skip, fix

_SATURATING = 255.5  # output steps for one unit of the sum: past the 8-bit range, and below XNNPACK's 256


def bias_scales(x: Quantization, weights: Quantization) -> Quantization:
    scales = tuple(float(np.float32(x.scales[0] * each)) for each in weights.scales)
    return Quantization(scales, (0,) * len(scales), 0, None, {})


def _rescaled(constant: Value, quantization: Quantization) -> Value:
    copy = constant.copy()
    copy.quantization = quantization
    return copy


@fix(
    "channel-scales",
    "A dynamic-range FULLY_CONNECTED with a scale for each channel gets one scale, and a MUL for the rest.",
    ops=["FULLY_CONNECTED"],
    error=ROUNDING,
    resizable=True,
)
def channel_scales(node: DraftNode, build: Builder) -> Value | None:
    """It stays a hybrid op that rounds its input as before, which float weights would not."""
    x, weights, bias = (*node.inputs, None)[:3]
    if not (x and weights and x.type == "FLOAT32" and weights.type == "INT8" and weights.data is not None):
        return None
    found = weights.quantization
    if not found or len(found.scales) < 2 or found.dimension or found.details_type or any(found.zero_points):
        return None
    largest = max(found.scales)
    even = _rescaled(weights, found._replace(scales=(largest,), zero_points=(0,)))
    # Without its place for a bias the node would need a later version.
    product = build.again(node, x, even, None, fused_activation_function="NONE")
    ratios, activation = np.array(found.scales) / largest, clamp_of(node)
    if bias is None:
        return build.mul(product, ratios, fused_activation_function=activation)
    return build.add(build.mul(product, ratios), bias, fused_activation_function=activation)


def _can_overflow(node: DraftNode, weights: Value, bias: Value | None, ratio: float) -> bool:
    """The kernel shifts its 32-bit sum left by the ratio's exponent."""
    stored, addends = weights.array, bias.array if bias else np.zeros(1)
    if stored is None or addends is None or not weights.quantization:
        return True
    sizes = abs(stored.astype(np.int16) - weights.quantization.zero_points[0])
    channels = np.moveaxis(sizes, -1 if node.op == "DEPTHWISE_CONV_2D" else 0, 0)
    largest = 255 * channels.reshape(len(channels), -1).sum(1).max() + abs(addends.astype(float)).max()
    return bool(largest * 2.0 ** frexp(ratio)[1] >= 2**31)


@fix(
    "layer-scales",
    "An 8-bit layer's bias gets the scales that its kernel uses, and a filter scale that saturates every "
    "output is lowered to one that still does.",
    ops=["CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED", "TRANSPOSE_CONV"],
    resizable=True,
    rank=-2,
)
def layer_scales(node: DraftNode, build: Builder) -> list[Value] | Skip | None:
    """A layer that was always 0 during calibration has a tiny output scale."""
    data, place = (2, 3) if node.op == "TRANSPOSE_CONV" else (0, 2)
    x, weights, bias = node.operands[data], node.operands[1], (*node.inputs, None)[place]
    before, after, found = scale_of(x), scale_of(node.output), weights.quantization
    if not (before and after and found and x.quantization and found.scales and weights.is_constant):
        return None
    limit = float(np.float32(_SATURATING * after[0] / before[0]))
    capped = found._replace(scales=tuple(min(scale, limit) for scale in found.scales))
    if capped != found and _can_overflow(node, weights, bias, before[0] * max(found.scales) / after[0]):
        return Skip("at these scales the CPU kernel's arithmetic can overflow too, which no rewrite imitates")
    inputs = {} if capped == found else {1: _rescaled(weights, capped)}
    if bias and (inputs or not bias.quantization or len(bias.quantization.scales) != len(found.scales)):
        if not bias.is_constant or bias.type != "INT32":
            return None
        inputs[place] = _rescaled(bias, bias_scales(x.quantization, capped))
    return redone(build, node, inputs) if inputs else None


@fix(
    "addend-scale",
    "An 8-bit constant too small to change an ADD or SUB's result, such as an epsilon, becomes a 0.",
    ops=["ADD", "SUB"],
    resizable=True,
    rank=-2,
)
def addend_scale(node: DraftNode, build: Builder) -> list[Value] | None:
    """No sum may lie so near a half step that the constant, or the kernel's own rounding, would tip it."""
    place = int(node.operands[1].is_constant)
    constant, x = node.operands[place], node.operands[1 - place]
    small, before, after = scale_of(constant), scale_of(x), scale_of(node.output)
    if not (small and before and after and small[0] < before[0] / 256) or constant.array is None:
        return None
    reach = abs(constant.array.astype(int) - small[1]).max(initial=0) * small[0] / after[0]
    limits, ratio = np.iinfo(DTYPES[x.type]), before[0] / after[0]
    steps = (np.arange(limits.min, limits.max + 1) - before[1]) * ratio
    if abs(steps % 1 - 0.5).min() <= reach + ratio * 2.0**-17:
        return None
    zeros = build.constant(np.full(constant.shape, before[1]), constant.type, x.quantization)
    return redone(build, node, {place: zeros})
