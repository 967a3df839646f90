"""Pooling, resizing and reductions."""

from tflite_partition.delegates.checks import EVERY_OPERAND, INPUT, INPUT_AND_OUTPUT, OUTPUT, each, inputs
from tflite_partition.delegates.evidence import Found, wrong_shape
from tflite_partition.delegates.operands import values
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
    data_types,
    parameter_shape,
    parameters,
    shapes,
)
from tflite_partition.delegates.xnnpack.options import (
    ACTIVATION,
    STRIDES,
    WINDOW,
    known_padding,
    mediapipe_options,
    positive,
)
from tflite_partition.graph.model import Node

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

RULES: RuleTable = {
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
