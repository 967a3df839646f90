"""Custom ops: MediaPipe's, and those of older language models."""

from struct import unpack_from

from tflite_partition.delegates.checks import INPUT, Operands
from tflite_partition.delegates.evidence import Found, wrong_shape
from tflite_partition.delegates.gpu import composites
from tflite_partition.delegates.gpu.common import (
    ACTIVATION,
    attributes,
    computed,
    computed_count,
    constant_parameters,
    dense,
    four_axes,
    int32_parameters,
    operand_counts,
    output_count,
)
from tflite_partition.delegates.gpu.tensor_types import narrow
from tflite_partition.delegates.operands import pair, shapes_of
from tflite_partition.delegates.rule import About, Rule, RuleTable, for_ops
from tflite_partition.delegates.scope import Scope
from tflite_partition.graph.model import Node, Tensor

# The custom op `moe`: a mixture of experts.
#
# Its inputs are the data, the chosen experts' weights and indices, three matrices (each followed by its
# scales if it is quantized), and one scale for each expert.


_FLOAT_INPUTS, _QUANTIZED_INPUTS = 7, 10
_ACTIVATIONS = (b"gelu", b"gelu_tanh", b"silu", b"swish")
_SIZES = ("num_experts", "num_active_experts", "model_dim", "hidden_dim")


def _matrix_positions(node: Node) -> tuple[int, ...]:
    return (3, 4, 5) if len(node.inputs) == _FLOAT_INPUTS else (3, 5, 7)


def _unknown_options(node: Node, scope: Scope) -> Found:
    """Without any options, the sizes are read from the shapes."""
    options, gate = attributes(node), scope.input(node, 3)
    if not node.custom_options:
        return None
    kind = b"fp32" if len(node.inputs) == _FLOAT_INPUTS else gate and gate.type.lower().encode()
    allowed = {
        "weight_type": (kind,),
        "activation": (None, *_ACTIVATIONS),
        "renormalized_top_weights": (None, True),
    }
    wrong = [name for name in _SIZES if name not in options]
    wrong += [name for name, values in allowed.items() if options.get(name) not in values]
    return f"{wrong[0]} is {options.get(wrong[0], 'missing')}" if wrong else None


def _inconsistent_shapes(node: Node, scope: Scope) -> Found:
    data, indices, gate = (scope.input(node, position) for position in (0, 2, 3))
    if not (data and indices and gate):
        return "an input is left out"
    (_, _, steps, width), (hidden, count, _, _) = four_axes(data), four_axes(gate)
    options = attributes(node)
    seen = (count, four_axes(indices)[3], width, hidden)
    count, active, width, hidden = (options.get(name, size) for name, size in zip(_SIZES, seen, strict=True))
    chosen, up, down = (1, 1, steps, active), (hidden, count, 1, width), (width, count, 1, hidden)
    expected = {0: (1, 1, steps, width), 1: chosen, 2: chosen, len(node.inputs) - 1: (1, 1, 1, count)}
    expected.update(zip(_matrix_positions(node), (up, up, down), strict=True))
    for position, shape in expected.items():
        if (tensor := scope.input(node, position)) and four_axes(tensor) != shape:
            return wrong_shape(tensor).at("input", position)
    return None


def _asymmetric(node: Node, scope: Scope) -> Found:
    for position in _matrix_positions(node) if len(node.inputs) == _QUANTIZED_INPUTS else ():
        matrix = scope.input(node, position)
        if matrix and (matrix.quantization is None or any(matrix.quantization.zero_points)):
            return f"input {position} is not"
    return None


RULES = (
    narrow(Operands((0, 1), None)),
    operand_counts((_FLOAT_INPUTS, 1), (_QUANTIZED_INPUTS, 1)),
    int32_parameters(2),
    constant_parameters(*range(3, _QUANTIZED_INPUTS)),
    Rule(
        "experts-options",
        "The options give four sizes and the weights' type, with renormalized weights and GELU or SiLU.",
        _unknown_options,
    ),
    Rule(
        "experts-shapes",
        "The batch is 1, and the shapes agree with the sizes.",
        _inconsistent_shapes,
        About.SHAPE,
    ),
    Rule("experts-zero-points", "Quantized experts are symmetric.", _asymmetric),
)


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
    "custom:moe": RULES,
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
