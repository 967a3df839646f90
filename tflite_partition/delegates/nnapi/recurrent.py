"""LSTMs, RNNs, SVDF and LSH_PROJECTION."""

from tflite_partition.delegates import checks
from tflite_partition.delegates.checks import INPUT_AND_OUTPUT
from tflite_partition.delegates.evidence import Found
from tflite_partition.delegates.nnapi.common import (
    EIGHT_BIT,
    FLOAT,
    UINT8,
    constant_weights,
    input_count,
    not_hybrid,
    scale_and_zero_point,
    version,
)
from tflite_partition.delegates.nnapi.levels import SupportTable, only_at, ops, since, until
from tflite_partition.delegates.rule import About, Rule, only_if
from tflite_partition.delegates.scope import Scope
from tflite_partition.graph.model import Node, Tensor

_BASIC_INPUTS, _NORMALIZED_INPUTS = 5, 24


def _is_basic(node: Node, _: Scope) -> bool:
    return len(node.inputs) == _BASIC_INPUTS


def _is_full(node: Node, _: Scope) -> bool:
    return len(node.inputs) != _BASIC_INPUTS


def _weights_type(types: tuple[str, ...], position: int) -> Rule:
    sentence = f"The weights are {checks.either(types)}."
    return Rule("filter-type", sentence, checks.types(checks.inputs(position), types), About.OTHER_TYPE)


def _wrong_activation_range(tensor: Tensor) -> Found:
    scale, zero_point = scale_and_zero_point(tensor)
    return (
        None
        if (scale, zero_point) == (1 / 128, 128)
        else f"scale is {scale:g} and zero point is {zero_point}"
    )


def _wrong_state_range(tensor: Tensor) -> Found:
    scale, zero_point = scale_and_zero_point(tensor)
    return (
        None if scale == 1 / 2048 or zero_point == 0 else f"scale is {scale:g} and zero point is {zero_point}"
    )


def _is_sparse(node: Node, _: Scope) -> bool:
    return bool(node.options.get("type") == "SPARSE")


_BASIC_LSTM = Rule(
    "basic-lstm-quantization",
    "A basic LSTM has UINT8 weights, and its input and output have the scale 1/128 and the zero point 128.",
    checks.first_of(
        checks.types(checks.inputs(2), UINT8),
        checks.each(INPUT_AND_OUTPUT, _wrong_activation_range),
        checks.each(checks.Operands((), (1,)), _wrong_state_range),
    ),
    About.OTHER_TYPE,
)
_NO_LAYER_NORM = Rule(
    "layer-norm-inputs",
    "The op has 20 inputs, without the four for layer normalization.",
    lambda node, _: f"input count is {len(node.inputs)}" if len(node.inputs) == _NORMALIZED_INPUTS else None,
)
_DENSE = Rule(
    "sparse-projection", "The projection is dense.", checks.option("type", lambda kind: kind != "SPARSE")
)
_UNWEIGHTED = Rule("weighted-projection", "A sparse projection has no weights.", input_count(2))

RECURRENT: SupportTable = {
    **ops(
        "LSTM",
        28,
        version(3),
        only_at(28, only_if(_is_full, not_hybrid(2))),
        only_at(28, _NO_LAYER_NORM),
        only_if(_is_basic, _BASIC_LSTM),
        only_if(_is_basic, constant_weights(2, 3)),
        until(29, only_if(_is_full, _weights_type(FLOAT + UINT8, 4))),
        since(30, only_if(_is_full, _weights_type(FLOAT + EIGHT_BIT, 4))),
    ),
    **ops("UNIDIRECTIONAL_SEQUENCE_LSTM", 29, version(2), not_hybrid(2)),
    **ops("BIDIRECTIONAL_SEQUENCE_LSTM", 29, version(1), not_hybrid(2)),
    **ops("UNIDIRECTIONAL_SEQUENCE_RNN", 29, version(1), not_hybrid(1)),
    **ops("RNN", 27, version(1), _weights_type(FLOAT, 1)),
    **ops("SVDF", 28, version(1), _weights_type(FLOAT, 1)),
    **ops("LSH_PROJECTION", 27, version(1), until(28, _DENSE), since(29, only_if(_is_sparse, _UNWEIGHTED))),
}
