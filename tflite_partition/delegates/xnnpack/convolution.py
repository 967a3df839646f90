"""Convolutions, pooling, resizing and reductions."""

from collections.abc import Sequence

from tflite_partition.delegates import checks
from tflite_partition.delegates.checks import (
    EVERY_OPERAND,
    INPUT,
    INPUT_AND_OUTPUT,
    OUTPUT,
    Operands,
    each,
    inputs,
)
from tflite_partition.delegates.evidence import Found, wrong_shape
from tflite_partition.delegates.operands import operand, values
from tflite_partition.delegates.rule import Rule, RuleTable
from tflite_partition.delegates.scope import Scope
from tflite_partition.delegates.xnnpack.common import (
    FLOAT,
    FLOAT32,
    FLOAT32_OR_8_BIT,
    FLOAT_OR_8_BIT_DATA,
    MAX_RANK,
    ONE_TO_ONE,
    TWO_TO_ONE,
    arity,
    constant_weights,
    data_types,
    parameter_shape,
    parameters,
    same_type,
    shapes,
)
from tflite_partition.delegates.xnnpack.filters import (
    BIAS_SUITS_FILTER,
    bias_rules,
    filter_rules,
    filter_suits_input,
)
from tflite_partition.delegates.xnnpack.options import (
    ACTIVATION,
    DILATIONS,
    STRIDES,
    WINDOW,
    ReadOptions,
    builtin_options,
    known_padding,
    mediapipe_options,
    positive,
)
from tflite_partition.graph.model import Node
from tflite_partition.graph.schema import Op
from tflite_partition.ops.sizes import item_at, of_rank, quotient

# Convolutions, transposed ones included.


def _too_few_channels(node: Node, scope: Scope) -> Found:
    given, wanted = (item_at(operand(node, scope, at).shape, 3) for at in (0, 1))
    return f"input has {given} and filter has {wanted}" if given < wanted else None


def _uneven_multiplier(node: Node, scope: Scope) -> Found:
    channels, multiplier = item_at(operand(node, scope, 1).shape, 3), node.options.get("depth_multiplier", 0)
    is_uneven = multiplier and channels % multiplier
    return f"depth_multiplier is {multiplier} for {channels} channels" if is_uneven else None


def _output_shape(node: Node, scope: Scope) -> Sequence[int]:
    """TRANSPOSE_CONV is told its output's shape, which MediaPipe's op reads from the tensor."""
    declared = scope.tensors[node.outputs[0]].shape
    return declared if node.op == Op.CUSTOM else values(node, scope, 0) or declared


def _mismatched_channels(node: Node, scope: Scope) -> Found:
    weights, source = (of_rank(operand(node, scope, at).shape, 4) for at in (1, 2))
    given = source[3], item_at(_output_shape(node, scope), 3)
    if given == (weights[3], weights[0]):
        return None
    return f"filter maps {weights[3]} channels to {weights[0]}, the node {given[0]} to {given[1]}"


def _transposed_window(input_position: int, read: ReadOptions) -> tuple[Rule, Rule]:
    def output_size(node: Node, scope: Scope) -> Found:
        source, kernel = (of_rank(operand(node, scope, at).shape, 4) for at in (input_position, 1))
        result, options = of_rank(_output_shape(node, scope), 4), read(node)
        if not options:
            return None
        for axis, stride in ((1, options["stride_h"]), (2, options["stride_w"])):
            if options["padding"] == "VALID" and result[axis] < kernel[axis]:
                return f"output size is {result[axis]} and kernel size is {kernel[axis]}"
            if options["padding"] == "SAME" and -quotient(-result[axis], stride) != source[axis]:
                return f"output size is {result[axis]} for input size {source[axis]} and stride {stride}"
        return None

    def gaps(node: Node, scope: Scope) -> Found:
        _, height, width, _ = of_rank(operand(node, scope, 1).shape, 4)
        options = read(node)
        if (
            not options
            or options["padding"] == "VALID"
            or (height >= options["stride_h"] and width >= options["stride_w"])
        ):
            return None
        return f"kernel is {height}x{width} and stride is {options['stride_h']}x{options['stride_w']}"

    return (
        Rule(
            "transposed-output-size",
            "The output covers the kernel (VALID), or strides down to the input's size (SAME).",
            output_size,
        ),
        Rule("transposed-stride", "With SAME padding, the stride is no larger than the kernel.", gaps),
    )


def _forward(channel_dimension: int, mixed: Sequence[tuple[str, str]] = ()) -> Sequence[Rule]:
    return (
        arity((2, 3), optional=2),
        *FLOAT_OR_8_BIT_DATA,
        same_type(INPUT),
        *filter_rules(channel_dimension),
        filter_suits_input(mixed),
        Rule("bias-required", "The node has a bias.", checks.present(2)),
        *bias_rules(2),
        BIAS_SUITS_FILTER,
        constant_weights(1, 2),
        *shapes(Operands((0, 1), (0,)), 4, 4),
        *shapes(inputs(2), 1, 1),
        positive(*STRIDES, *DILATIONS),
        known_padding(),
        ACTIVATION,
    )


_CONVOLUTION_RULES: RuleTable = {
    "CONV_2D": (
        *_forward(0, mixed=[("FLOAT32", "INT8")]),
        Rule("input-channels", "The input has at least as many channels as the filter.", _too_few_channels),
    ),
    "DEPTHWISE_CONV_2D": (
        *_forward(3),
        positive("depth_multiplier"),
        Rule("depth-multiplier", "The depth multiplier divides the output channels.", _uneven_multiplier),
    ),
    "TRANSPOSE_CONV": (
        arity((3, 4), optional=3),
        *data_types(Operands((2,), (0,)), FLOAT32_OR_8_BIT),
        *parameters(0),
        parameter_shape(each(INPUT, lambda shape: None if shape.shape == (4,) else wrong_shape(shape))),
        *filter_rules(0),
        *bias_rules(3),
        constant_weights(1, 3),
        *shapes(Operands((1, 2), (0,)), 4, 4),
        *shapes(inputs(3), 1, 1),
        Rule(
            "transposed-channels", "The filter's channels match the input and output.", _mismatched_channels
        ),
        positive(*STRIDES),
        known_padding(),
        *_transposed_window(2, builtin_options),
        ACTIVATION,
    ),
    "custom:Convolution2DTransposeBias": (
        arity((3,)),
        *data_types(EVERY_OPERAND, FLOAT32),
        constant_weights(1, 2),
        *shapes(Operands((0, 1), (0,)), 4, 4),
        *shapes(inputs(2), 1, 1),
        positive(*STRIDES, read=mediapipe_options),
        known_padding(mediapipe_options),
        *_transposed_window(0, mediapipe_options),
    ),
}


# Pooling, resizing and reductions.


_WINDOW_AND_STRIDE = "window is {filter_height}x{filter_width} and stride is {stride_h}x{stride_w}"


def _skips_pixels(node: Node, scope: Scope) -> Found:
    options = node.options
    skips = options and any(
        options[stride] > options[size] for stride, size in zip(STRIDES, WINDOW, strict=True)
    )
    return _WINDOW_AND_STRIDE.format_map(options) if skips else None


def _is_not_tiled(node: Node, scope: Scope) -> Found:
    options = mediapipe_options(node)
    differs = any(options[stride] != options[size] for stride, size in zip(STRIDES, WINDOW, strict=True))
    return _WINDOW_AND_STRIDE.format_map(options) if differs else None


def _has_activation(node: Node, scope: Scope) -> Found:
    code = mediapipe_options(node)["activation"]
    return f"activation code is {code}" if code else None


def _is_padded(node: Node, scope: Scope) -> Found:
    return "padding is SAME" if mediapipe_options(node)["padding"] == "SAME" else None


def _no_height(node: Node, scope: Scope) -> Found:
    """The delegate checks the first of the two sizes only."""
    size = values(node, scope, 1)
    return f"size is {list(size)}" if size and size[0] < 1 else None


def _unusable_axes(node: Node, scope: Scope) -> Found:
    source, axes = (scope.tensors[index] for index in node.inputs)
    if not 1 <= axes.elements <= MAX_RANK:
        return f"axis count is {axes.elements}"
    return "it reduces axis 0 of a scalar" if not source.shape and axes.values == (0,) else None


_POOL = (
    positive(*STRIDES, *WINDOW),
    Rule("pool-stride", "The stride is no larger than the window.", _skips_pixels),
    known_padding(),
    ACTIVATION,
)
_MEDIAPIPE_POOL = (
    *data_types(INPUT_AND_OUTPUT, FLOAT32),
    *shapes(EVERY_OPERAND, 4, 4),
    positive(*STRIDES, *WINDOW, read=mediapipe_options),
    Rule("pool-tiling", "The stride equals the window.", _is_not_tiled),
    known_padding(mediapipe_options),
    Rule("pool-activation", "There is no fused activation.", _has_activation),
)
_REDUCTION = (
    TWO_TO_ONE,
    *FLOAT_OR_8_BIT_DATA,
    *parameters(1),
    parameter_shape(each(inputs(1), lambda axes: wrong_shape(axes) if axes.rank > 1 else None)),
    Rule("reduction-axes", f"There are 1 to {MAX_RANK} axes to reduce.", _unusable_axes),
)

_POOLING_RULES: RuleTable = {
    "AVERAGE_POOL_2D": (ONE_TO_ONE, *data_types(INPUT_AND_OUTPUT, FLOAT), *_POOL),
    "MAX_POOL_2D": (ONE_TO_ONE, *data_types(INPUT, FLOAT32_OR_8_BIT), *data_types(OUTPUT), *_POOL),
    "custom:MaxPoolingWithArgmax2D": (arity((1,), (2,)), *_MEDIAPIPE_POOL),
    "custom:MaxUnpooling2D": (
        TWO_TO_ONE,
        *_MEDIAPIPE_POOL,
        Rule("unpool-padding", "The padding is VALID.", _is_padded),
    ),
    "RESIZE_BILINEAR": (
        TWO_TO_ONE,
        *data_types(INPUT, FLOAT32_OR_8_BIT),
        *data_types(OUTPUT),
        *parameters(1),
        parameter_shape(each(inputs(1), lambda size: None if size.shape == (2,) else wrong_shape(size))),
        *shapes(INPUT_AND_OUTPUT, 4, 4),
        Rule("resize-height", "The new height is at least 1.", _no_height),
    ),
    **dict.fromkeys(("MEAN", "REDUCE_MAX", "REDUCE_MIN", "SUM"), _REDUCTION),
}

RULES: RuleTable = {**_CONVOLUTION_RULES, **_POOLING_RULES}
