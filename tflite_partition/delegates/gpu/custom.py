"""Custom ops: MediaPipe's, and those of older language models."""

from struct import unpack_from

from tflite_partition.delegates.checks import INPUT
from tflite_partition.delegates.evidence import Found
from tflite_partition.delegates.gpu import composites, experts
from tflite_partition.delegates.gpu.common import (
    ACTIVATION,
    computed,
    computed_count,
    constant_parameters,
    dense,
    output_count,
)
from tflite_partition.delegates.operands import pair, shapes_of
from tflite_partition.delegates.rule import About, Rule, RuleTable, for_ops
from tflite_partition.delegates.scope import Scope
from tflite_partition.graph.model import Node, Tensor

_POOL_ACTIVATION, _SIGN_BIT = slice(20, 24), (5).to_bytes(4, "little")


def _window(sizes: int) -> Rule:
    """MediaPipe's options are a C struct of ints: the padding, two strides, and then a pool's two sizes."""

    def check(node: Node, _: Scope) -> Found:
        if len(node.custom_options) < 4 * (1 + sizes):
            return "it has no options"
        values = unpack_from(f"<{sizes}i", node.custom_options, 4)
        return None if min(values) > 0 else f"they are {list(values)}"

    return Rule("custom-window", "The custom options give positive strides and window sizes.", check)


def _warp_shape(image: Tensor, warp: Tensor) -> Found:
    fits = image.rank == warp.rank == 4 and image.shape[0] == warp.shape[0] and warp.shape[3] >= 2
    return None if fits else shapes_of(image, warp)


def _sign_bit(node: Node, _: Scope) -> Found:
    activation = bytes(node.custom_options[_POOL_ACTIVATION])
    return "fused_activation_function is SIGN_BIT" if activation == _SIGN_BIT else None


_TWO_IMAGES = (computed_count(2), output_count(1))
_SHARED = {
    "custom:MaxPoolingWithArgmax2D": [
        computed_count(1),
        output_count(2),
        _window(4),
        Rule(ACTIVATION.id, ACTIVATION.sentence, _sign_bit),
    ],
    "custom:MaxUnpooling2D": [*_TWO_IMAGES, _window(4)],
}

CLASSIC: RuleTable = {
    **_SHARED,
    "custom:Convolution2DTransposeBias": [_window(2)],
    "custom:Resampler": _TWO_IMAGES,
}

LITERT: RuleTable = {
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
        Rule(
            "resampler-shapes",
            "The inputs are [B, H, W, C] and [B, Y, X, 2 or more].",
            pair(_warp_shape),
            About.SHAPE,
        ),
    ],
}
