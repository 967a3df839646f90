"""Matrix products, and the LSTM that is made of them."""

from tflite_partition.delegates import checks
from tflite_partition.delegates.checks import EVERY_INPUT, INPUT, inputs
from tflite_partition.delegates.evidence import Found, wrong_shape, wrong_type
from tflite_partition.delegates.gpu.common import (
    ACTIVATION,
    computed,
    computed_count,
    dense,
    float_constants,
    known_parameters,
)
from tflite_partition.delegates.gpu.convolution import TWO_COMPUTED
from tflite_partition.delegates.gpu.quantization import PACKED_WEIGHTS, computed_per_tensor
from tflite_partition.delegates.operands import pair, shapes_of
from tflite_partition.delegates.rule import About, Rule, RuleTable, only_if
from tflite_partition.delegates.scope import Scope
from tflite_partition.graph.model import Node, Tensor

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

CLASSIC: RuleTable = {
    "BATCH_MATMUL": [],
    "FULLY_CONNECTED": _FULLY_CONNECTED,
    "LSTM": _LSTM,
}

LITERT: RuleTable = {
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
