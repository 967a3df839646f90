"""Rules on the filter (input 1) and the bias, which convolutions and matrix products share."""

from collections.abc import Collection, Sequence

from tflite_partition.delegates import checks
from tflite_partition.delegates.checks import each_of_type, either, inputs
from tflite_partition.delegates.evidence import Found
from tflite_partition.delegates.rule import About, Rule
from tflite_partition.delegates.scope import Scope
from tflite_partition.delegates.xnnpack.common import FLOAT, FLOAT_OR_8_BIT, valid_quantization
from tflite_partition.delegates.xnnpack.quantization import (
    EIGHT_BIT,
    affine,
    describe,
    not_per_channel,
    not_per_tensor,
)
from tflite_partition.delegates.xnnpack.weights import kept_as_halves
from tflite_partition.graph.model import Node, Tensor
from tflite_partition.graph.schema import DType

FILTER = inputs(1)
_BIAS_TYPES = (*FLOAT, "INT32")

FILTER_TYPE = Rule(
    "filter-type",
    f"The filter is {either(FLOAT_OR_8_BIT)}.",
    checks.types(FILTER, FLOAT_OR_8_BIT),
    About.OTHER_TYPE,
)


def filter_quantization(check: checks.Check) -> Rule:
    sentence = "An integer filter has one scale or, unless it is UINT8, one for each output channel."
    return Rule("filter-quantization", sentence, check, About.OTHER_TYPE)


def misquantized(tensor: Tensor, channel_dimension: int) -> Found:
    return (
        not_per_tensor(tensor) if tensor.type == DType.UINT8 else not_per_channel(tensor, channel_dimension)
    )


def filter_rules(channel_dimension: int) -> Sequence[Rule]:
    check = each_of_type(FILTER, EIGHT_BIT, lambda tensor: misquantized(tensor, channel_dimension))
    return FILTER_TYPE, filter_quantization(check), valid_quantization(FILTER)


def filter_suits_input(mixed: Collection[tuple[str, str]] = ()) -> Rule:
    """`mixed` has the pairs of input and filter types that the op takes beside equal ones."""

    def check(node: Node, scope: Scope) -> Found:
        pair = scope.tensors[node.inputs[0]].type, scope.tensors[node.inputs[1]].type
        return None if pair[0] == pair[1] or pair in mixed else f"input is {pair[0]} and filter is {pair[1]}"

    return Rule(
        "mixed-types",
        "The op has a kernel for this pair of input and filter types.",
        checks.by_kinds(check),
        About.DATA_TYPE,
    )


def bias_rules(position: int) -> Sequence[Rule]:
    bias = inputs(position)
    return (
        Rule(
            "bias-type",
            f"The bias is {either(_BIAS_TYPES)}.",
            checks.types(bias, _BIAS_TYPES),
            About.OTHER_TYPE,
        ),
        Rule(
            "bias-quantization",
            "An INT32 bias is quantized along dimension 0.",
            each_of_type(bias, ["INT32"], _unscaled_bias),
            About.OTHER_TYPE,
        ),
        valid_quantization(bias),
    )


def _unscaled_bias(tensor: Tensor) -> Found:
    found = affine(tensor)
    return None if found and found.dimension == 0 else describe(tensor)


def _unsuited_bias(node: Node, scope: Scope) -> Found:
    weights, bias = scope.tensors[node.inputs[1]], scope.input(node, 2)
    if bias is None or weights.type not in FLOAT or (bias.is_constant and bias.type == DType.FLOAT32):
        return None
    halves = scope.cached(kept_as_halves)
    filter_type, bias_type = ("FLOAT16" if one.index in halves else one.type for one in (weights, bias))
    return (
        None
        if bias_type in (filter_type, DType.FLOAT32)
        else f"filter is {filter_type} and bias is {bias_type}"
    )


BIAS_SUITS_FILTER = Rule(
    "bias-suits-filter",
    "A float filter's bias is FLOAT32 or of the filter's type, as stored before any DEQUANTIZE.",
    _unsuited_bias,
)
