"""Faults of the ops that have a filter (input 1), and of attention."""

from tflite_partition.delegates.evidence import Found
from tflite_partition.delegates.operands import operand, result
from tflite_partition.delegates.rule import RuleTable, merged
from tflite_partition.delegates.scope import Scope
from tflite_partition.delegates.xnnpack.common import FLOAT
from tflite_partition.delegates.xnnpack.failures.fault import (
    CONVERT_AGAIN,
    IN_CREATE,
    IN_DEFINE,
    fault,
    faults_for,
)
from tflite_partition.delegates.xnnpack.quantization import (
    EIGHT_BIT,
    affine,
    ratio,
    scale,
    scale_and_zero_point,
    single,
)
from tflite_partition.delegates.xnnpack.weights import unpacked
from tflite_partition.graph.model import Node, Tensor
from tflite_partition.graph.schema import DType, Op

_BOUND, _MATMUL_BOUND = 256, 255

REQUANTIZATION = fault(
    "requantization-scale",
    f"input scale times filter scale over output scale to be below {_BOUND}",
    IN_CREATE,
    "Quantize again with representative data on which this layer's output is not always zero",
    "quantized",
)
ZERO_POINT = fault(
    "filter-zero-point",
    "an INT8 filter to have zero point 0",
    IN_DEFINE,
    "Quantize the weights symmetrically",
    "quantized",
)
BIAS = fault(
    "bias-mismatch",
    "a float bias for float data, and else an INT32 bias that is per channel just if the filter is",
    IN_DEFINE,
    CONVERT_AGAIN,
    "quantized",
)
_TYPES = fault(
    "type-mismatch", "a kernel for the types of input, filter and output", IN_DEFINE, CONVERT_AGAIN
)
_HEADS = fault(
    "attention-heads",
    "operands of rank 4, and the key's heads to divide the query's",
    "(TfLiteXNNPackDelegate) failed to prepare",
    "Export attention as plain ops",
)
_GROUPS = fault("filter-groups", "the groups to divide the filter's channels", IN_DEFINE, CONVERT_AGAIN)


def data_input(node: Node, scope: Scope) -> Tensor:
    return scope.tensors[node.inputs[2 if node.op == Op.TRANSPOSE_CONV else 0]]


def _requantization(node: Node, scope: Scope) -> float | None:
    """The largest over the channels, in the runtime's single precision."""
    source = data_input(node, scope)
    if source.type not in EIGHT_BIT or not (weights := affine(operand(node, scope, 1))):
        return None
    return ratio(single(scale(source) * max(weights.scales)), scale(result(node, scope)))


def _described(found: float, node: Node, scope: Scope) -> str:
    return f"it is {found:g}, with an output scale of {scale(result(node, scope)):g}"


def large_requantization(node: Node, scope: Scope) -> Found:
    found = _requantization(node, scope)
    return _described(found, node, scope) if found is not None and found >= _BOUND else None


def _matmul_requantization(node: Node, scope: Scope) -> Found:
    found, weights = _requantization(node, scope), operand(node, scope, 1)
    if found is None or 0 < found <= _MATMUL_BOUND:
        return None
    is_constant = weights.is_constant or weights.index in scope.cached(unpacked)
    return _described(found, node, scope) if is_constant and weights.elements else None


def asymmetric_filter(node: Node, scope: Scope) -> Found:
    weights = scope.tensors[node.inputs[1]]
    point = scale_and_zero_point(weights)[1] if weights.type == DType.INT8 else 0
    return f"it has {point}" if point and data_input(node, scope).type not in FLOAT else None


def _per(tensor: Tensor) -> str:
    found = affine(tensor)
    return "per channel" if found and len(found.scales) > 1 else "per tensor"


def unsuited_bias_type(node: Node, scope: Scope) -> Found:
    bias = scope.input(node, 3 if node.op == Op.TRANSPOSE_CONV else 2)
    if bias is None:
        return None
    source, weights = data_input(node, scope), scope.tensors[node.inputs[1]]
    if source.type in EIGHT_BIT:
        fits = bias.type == DType.INT32
    else:  # a rule has compared a float filter with its bias, except in a transposed convolution
        is_compared = weights.type in FLOAT and node.op != Op.TRANSPOSE_CONV
        fits = is_compared or bias.type in (DType.FLOAT32, weights.type)
    return None if fits else f"the input is {source.type}, the filter {weights.type} and the bias {bias.type}"


def unsuited_bias(node: Node, scope: Scope) -> Found:
    bias = scope.input(node, 3 if node.op == Op.TRANSPOSE_CONV else 2)
    if (wrong := unsuited_bias_type(node, scope)) or bias is None or bias.type != DType.INT32:
        return wrong
    filter_is, bias_is = _per(operand(node, scope, 1)), _per(bias)
    return None if filter_is == bias_is else f"the filter is quantized {filter_is} and the bias {bias_is}"


def _unsuited_matrix_bias(node: Node, scope: Scope) -> Found:
    """The delegate spreads a signed filter's scale over the channels, and then either bias will do."""
    return (unsuited_bias if operand(node, scope, 1).type == DType.UINT8 else unsuited_bias_type)(node, scope)


def _unsuited_types(node: Node, scope: Scope) -> Found:
    """The rules of these ops let some mixes through."""
    source, weights, output = (
        data_input(node, scope).type,
        operand(node, scope, 1).type,
        result(node, scope).type,
    )
    if source in FLOAT:
        fits = output in FLOAT and weights != "UINT8"
    else:
        fits = source == weights == output and (source, node.op) != (DType.UINT8, Op.BATCH_MATMUL)
    return None if fits else f"they are {source}, {weights} and {output}"


def _uneven_groups(node: Node, scope: Scope) -> Found:
    source, weights = scope.tensors[node.inputs[0]].shape, scope.tensors[node.inputs[1]].shape
    groups = source[3] // weights[3]
    return f"there are {groups} groups and {weights[0]} channels" if weights[0] % groups else None


def _unusable_heads(node: Node, scope: Scope) -> Found:
    query, key = (scope.tensors[index].shape for index in node.inputs[:2])
    is_usable = len(query) == len(key) == 4 and key[2] and query[2] % key[2] == 0
    return None if is_usable else f"the query is {list(query)} and the key {list(key)}"


ATTENTION = faults_for("STABLEHLO_COMPOSITE odml.scaled_dot_product_attention", (_HEADS, _unusable_heads))
CONVOLUTIONS: RuleTable = merged(
    faults_for("CONV_2D", (_GROUPS, _uneven_groups)),
    faults_for("TRANSPOSE_CONV", (_TYPES, _unsuited_types)),
    faults_for(
        "CONV_2D DEPTHWISE_CONV_2D TRANSPOSE_CONV",
        (ZERO_POINT, asymmetric_filter),
        (BIAS, unsuited_bias),
        (REQUANTIZATION, large_requantization),
    ),
)
MATRICES: RuleTable = merged(
    faults_for("FULLY_CONNECTED", (BIAS, _unsuited_matrix_bias), (REQUANTIZATION, large_requantization)),
    faults_for(
        "BATCH_MATMUL",
        (_TYPES, _unsuited_types),
        (
            REQUANTIZATION._replace(
                sentence="input scale times filter scale over output scale "
                f"above 0 and at most {_MATMUL_BOUND}"
            ),
            _matmul_requantization,
        ),
    ),
)
