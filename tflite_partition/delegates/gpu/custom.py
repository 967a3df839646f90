"""Custom ops: MediaPipe's, and those of older language models."""

from struct import unpack_from

from tflite_partition.delegates.checks import EVERY_INPUT, INPUT
from tflite_partition.delegates.gpu import composites, experts
from tflite_partition.delegates.gpu.operands import (
    Table,
    computed,
    constant_parameters,
    dense,
    for_ops,
    operand_counts,
    pair,
    shapes_of,
)
from tflite_partition.delegates.rule import Rule
from tflite_partition.delegates.scope import Scope
from tflite_partition.graph.model import Node, Tensor


def _window(sizes: int) -> Rule:
    """MediaPipe's options are a C struct of ints: the padding, two strides, and then a pool's two sizes."""

    def check(node: Node, _: Scope) -> str | None:
        if len(node.custom_options) < 4 * (1 + sizes):
            return "it has no options"
        values = unpack_from(f"<{sizes}i", node.custom_options, 4)
        return None if min(values) > 0 else f"they are {list(values)}"

    return Rule("custom-window", "The custom options give positive strides and window sizes.", check)


def _warp_shape(image: Tensor, warp: Tensor) -> str | None:
    fits = image.rank == warp.rank == 4 and image.shape[0] == warp.shape[0] and warp.shape[3] >= 2
    return None if fits else shapes_of(image, warp)


_TWO_IMAGES = (operand_counts((2, 1)), computed(EVERY_INPUT))
_SHARED = {
    "custom:MaxPoolingWithArgmax2D": [operand_counts((1, 2)), computed(INPUT), _window(4)],
    "custom:MaxUnpooling2D": [*_TWO_IMAGES, _window(4)],
}

CLASSIC: Table = {
    **_SHARED,
    "custom:Convolution2DTransposeBias": [_window(2)],
    "custom:Resampler": _TWO_IMAGES,
}

LITERT: Table = {
    **_SHARED,
    **for_ops("custom:custom_call.GroupNorm custom:custom_call.LayerNorm", *composites.norm_weights(1, 2)),
    "custom:custom_call.RmsNorm": composites.norm_weights(1),
    "custom:custom_call.PixelShuffle": [],
    "custom:custom_call.absolute_positional_embedding": composites.ABSOLUTE_POSITIONS,
    "custom:custom_call.rotary_positional_embedding": composites.ROTARY_POSITIONS,
    "custom:moe": experts.RULES,
    "custom:Convolution2DTransposeBias": [_window(2), computed(INPUT), constant_parameters(1, 2), dense(1)],
    "custom:Resampler": [
        *_TWO_IMAGES,
        Rule("resampler-shapes", "The inputs are [B, H, W, C] and [B, Y, X, 2 or more].", pair(_warp_shape)),
    ],
}
