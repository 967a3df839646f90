"""Convolutions, pooling, resizing and matrix products."""

from tflite_partition.delegates import checks
from tflite_partition.delegates.checks import EVERY_INPUT, INPUT, inputs
from tflite_partition.delegates.evidence import Found, wrong_shape, wrong_type
from tflite_partition.delegates.gpu.common import (
    ACTIVATION,
    NOT_ALL_CONSTANT,
    ONE_COMPUTED,
    computed,
    computed_count,
    constant_parameters,
    dense,
    float_constants,
    known_parameters,
)
from tflite_partition.delegates.gpu.tensor_types import PACKED_WEIGHTS, computed_per_tensor, per_tensor
from tflite_partition.delegates.operands import computed_at_most, computed_inputs, pair, shapes_of
from tflite_partition.delegates.rule import About, Rule, RuleTable, for_ops, only_if
from tflite_partition.delegates.scope import Scope
from tflite_partition.graph.model import Node, Tensor

# Convolutions, pooling and resizing.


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

_CONVOLUTION_CLASSIC: RuleTable = {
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

_CONVOLUTION_LITERT: RuleTable = {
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


# Matrix products, and the LSTM that is made of them.


_GATE_PARAMETERS = (*range(1, 16), *range(20, 24))  # of a full LSTM: all but data, projection and state
_FORGET_GATE_NORM = 21


def _weight_type(weights: Tensor) -> Found:
    if weights.type in PACKED_WEIGHTS or weights.quantization is None or not weights.quantization.scales:
        return None
    return wrong_type(weights.type, remark=", with scales")


def _batch_broadcast(left: Tensor, right: Tensor) -> Found:
    if right.is_constant and right.rank == 2:
        return None
    batches = [(1, 1, *tensor.shape[:-2])[-2:] for tensor in (left, right)]
    return None if batches[0] == batches[1] else shapes_of(left, right)


def _is_basic(node: Node, _: Scope) -> bool:
    return node.options.get("kernel_type") == "BASIC"


def _is_full(node: Node, scope: Scope) -> bool:
    return not _is_basic(node, scope)


_FULLY_CONNECTED = (
    computed(INPUT),
    TWO_COMPUTED,
    Rule(
        "weights-format",
        "The weights are not shuffled.",
        checks.option("weights_format", lambda name: name == "DEFAULT", "DEFAULT"),
    ),
)
_LSTM = (
    Rule(
        "lstm-activation",
        "The LSTM's activation is TANH.",
        checks.option("fused_activation_function", lambda name: name == "TANH", "NONE"),
    ),
    Rule(
        "basic-lstm-clip",
        "A basic LSTM clips neither cell nor projection.",
        checks.when(
            _is_basic,
            checks.first_of(
                *(checks.option(name, lambda clip: clip == 0) for name in ("cell_clip", "proj_clip"))
            ),
        ),
    ),
    only_if(_is_basic, computed_count(3)),
)

_MATRICES_CLASSIC: RuleTable = {
    "BATCH_MATMUL": [],
    "FULLY_CONNECTED": _FULLY_CONNECTED,
    "LSTM": _LSTM,
}

_MATRICES_LITERT: RuleTable = {
    "BATCH_MATMUL": [
        computed(INPUT),
        Rule(
            "empty-matrix",
            "No input is empty.",
            checks.each(EVERY_INPUT, lambda tensor: None if tensor.elements else wrong_shape(tensor)),
        ),
        Rule(
            "batch-broadcast",
            "The batch dimensions of the two inputs are equal, or the second is a constant of rank 2.",
            pair(_batch_broadcast),
            About.SHAPE,
        ),
        computed_per_tensor(inputs(1)),
        float_constants(1),
        dense(1),
    ],
    "FULLY_CONNECTED": [
        *_FULLY_CONNECTED,
        Rule(
            "quantized-weights-type",
            f"Quantized weights are {checks.either(PACKED_WEIGHTS)}.",
            checks.each(inputs(1), _weight_type),
            About.DATA_TYPE,
        ),
        ACTIVATION,
    ],
    "LSTM": [
        *_LSTM,
        only_if(_is_basic, known_parameters(2)),
        Rule(
            "lstm-layer-norm",
            "A full LSTM has layer normalization.",
            checks.when(_is_full, checks.present(_FORGET_GATE_NORM)),
        ),
        only_if(_is_full, known_parameters(*_GATE_PARAMETERS)),
        only_if(_is_full, float_constants(*_GATE_PARAMETERS)),
    ],
}

CLASSIC: RuleTable = {**_CONVOLUTION_CLASSIC, **_MATRICES_CLASSIC}

LITERT: RuleTable = {**_CONVOLUTION_LITERT, **_MATRICES_LITERT}
