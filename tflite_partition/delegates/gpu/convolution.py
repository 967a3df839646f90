"""Convolutions, pooling and resizing."""

from tflite_partition.delegates import checks
from tflite_partition.delegates.checks import INPUT, inputs
from tflite_partition.delegates.evidence import Found
from tflite_partition.delegates.gpu.common import (
    ACTIVATION,
    NOT_ALL_CONSTANT,
    ONE_COMPUTED,
    computed,
    constant_parameters,
    dense,
    known_parameters,
)
from tflite_partition.delegates.gpu.quantization import per_tensor
from tflite_partition.delegates.operands import computed_at_most, computed_inputs
from tflite_partition.delegates.rule import Rule, RuleTable, for_ops, only_if
from tflite_partition.delegates.scope import Scope
from tflite_partition.graph.model import Node

TWO_COMPUTED = Rule("third-computed-input", "At most two inputs are not constants.", computed_at_most(2))


def _channels(node: Node, scope: Scope, position: int) -> int:
    tensor = scope.input(node, position)
    return tensor.shape[-1] if tensor and tensor.shape else 1


def _stated_multiplier(node: Node, scope: Scope) -> Found:
    multiplier = node.options.get("depth_multiplier", 0)
    before, after = _channels(node, scope, 0), _channels(node, scope, 1)
    if before * multiplier == after:
        return None
    return f"depth_multiplier is {multiplier}, from {before} to {after} channels"


def _multiplied_channels(node: Node, scope: Scope) -> Found:
    multiplier, channels = node.options.get("depth_multiplier", 0), _channels(node, scope, 0)
    return (
        None if 1 in (multiplier, channels) else f"depth_multiplier is {multiplier}, on {channels} channels"
    )


def _computes_one(node: Node, scope: Scope) -> bool:
    return len(computed_inputs(node, scope)) == 1


def _computes_two(node: Node, scope: Scope) -> bool:
    return len(computed_inputs(node, scope)) == 2


_DEPTHWISE = (
    TWO_COMPUTED,
    ACTIVATION,
    Rule(
        "depth-multiplier", "depth_multiplier is the ratio of output to input channels.", _stated_multiplier
    ),
)
_WINDOW = Rule(
    "empty-window",
    "The pooling window is at least 1 by 1.",
    checks.first_of(
        *(checks.option(name, lambda size: size > 0) for name in ("filter_height", "filter_width"))
    ),
)
_SHARED = {
    **for_ops("AVERAGE_POOL_2D MAX_POOL_2D", NOT_ALL_CONSTANT, _WINDOW, ACTIVATION),
    **for_ops("RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR", *ONE_COMPUTED),
}

CLASSIC: RuleTable = {
    **_SHARED,
    "CONV_2D": [TWO_COMPUTED, ACTIVATION],
    "DEPTHWISE_CONV_2D": [
        *_DEPTHWISE,
        Rule(
            "depth-multiplier-channels",
            "depth_multiplier is 1, or the input has 1 channel.",
            _multiplied_channels,
        ),
    ],
    "TRANSPOSE_CONV": [TWO_COMPUTED],
}

LITERT: RuleTable = {
    **_SHARED,
    "CONV_2D": [computed(INPUT), TWO_COMPUTED, ACTIVATION, only_if(_computes_two, per_tensor(inputs(1)))],
    "DEPTHWISE_CONV_2D": [
        NOT_ALL_CONSTANT,
        *_DEPTHWISE,
        only_if(_computes_two, per_tensor(inputs(1))),
        only_if(_computes_one, known_parameters(1)),
        only_if(_computes_one, dense(1)),
    ],
    "TRANSPOSE_CONV": [
        computed(inputs(2)),
        TWO_COMPUTED,
        constant_parameters(3),
        per_tensor(inputs(2)),
        only_if(_computes_two, per_tensor(inputs(1))),
        only_if(_computes_one, dense(1)),
    ],
}
