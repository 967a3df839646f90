"""Tensors that XNNPACK cannot hold, whatever the op."""

from collections.abc import Sequence

from tflite_partition.delegates.evidence import Found
from tflite_partition.delegates.rule import Rule, RuleTable, merged
from tflite_partition.delegates.scope import Scope
from tflite_partition.delegates.xnnpack.common import FLOAT, MAX_RANK
from tflite_partition.delegates.xnnpack.failures.fault import (
    CONVERT_AGAIN,
    IN_DATATYPE,
    IN_DEFINE,
    QUANTIZE_AGAIN,
    fault,
    faults_for,
)
from tflite_partition.delegates.xnnpack.quantization import (
    BLOCKWISE,
    EIGHT_BIT,
    ZERO_POINTS,
    affine,
    invalid_parameters,
    invalid_scale,
    not_per_tensor,
)
from tflite_partition.graph.model import Node, Tensor
from tflite_partition.graph.schema import DType, Op

_ZERO_POINTS = {**ZERO_POINTS, "INT4": range(-8, 8), "INT2": range(-2, 2)}

# The other inputs of these ops are read as parameters, and XNNPACK never holds them.
_FIRST_INPUT_ONLY = "MEAN PAD REDUCE_MAX REDUCE_MIN RESHAPE RESIZE_BILINEAR SLICE STRIDED_SLICE SUM TRANSPOSE"
_DATA_INPUTS = {
    **dict.fromkeys(_FIRST_INPUT_ONLY.split(), slice(1)),
    **dict.fromkeys(("SPLIT", "TRANSPOSE_CONV", "READ_VARIABLE", "ASSIGN_VARIABLE"), slice(1, None)),
}

RANK = fault(
    "tensor-rank",
    f"tensors of rank {MAX_RANK} or less",
    IN_DEFINE,
    "Merge axes with a reshape before this op",
)
TYPE = fault("tensor-type", "tensors that are float or quantized", IN_DATATYPE, CONVERT_AGAIN)
PARAMETERS = fault(
    "quantization-parameters",
    "positive, normal scales and zero points that fit the type (0 for a bias or per channel)",
    IN_DATATYPE,
    QUANTIZE_AGAIN,
)


def data_inputs(node: Node) -> Sequence[int]:
    return node.inputs[_DATA_INPUTS[node.op]] if node.op in _DATA_INPUTS else node.inputs


def rank_fault(node: Node, scope: Scope) -> Rule:
    """With float data and a quantized filter, the delegate first fails to quantize the data."""
    keeps_rank = node.op == Op.BATCH_MATMUL or (
        node.op == Op.FULLY_CONNECTED and node.options.get("keep_num_dims")
    )
    if keeps_rank:
        source, weights = (scope.tensors[index] for index in node.inputs[:2])
        if source.type in FLOAT and weights.type not in FLOAT and source.rank > MAX_RANK:
            return RANK._replace(log="failed to create XNNPACK Value for tensor -1")
    return RANK


def tensor_fault(tensor: Tensor, scope: Scope) -> tuple[Rule, str] | None:
    if tensor.type not in FLOAT and tensor.type != DType.RESOURCE:
        found = tensor.quantization
        if tensor.type == DType.INT4 and found and found.details_type == BLOCKWISE:
            wrong = _unusable_blocks(tensor, found.details["scales"], found.details["block_size"], scope)
        elif tensor.type in _ZERO_POINTS and affine(tensor):
            wrong = _unusable_parameters(tensor)
        else:
            return TYPE, f"tensor {tensor.index} is {tensor.type} without scales of its own"
        if wrong:
            return PARAMETERS, f"{wrong} (tensor {tensor.index})"
    return (RANK, f"tensor {tensor.index} has rank {tensor.rank}") if len(tensor.shape) > MAX_RANK else None


def _unusable_parameters(tensor: Tensor) -> Found:
    found = affine(tensor)
    assert found
    if wrong := invalid_scale(found.scales):
        return wrong
    if len(found.scales) == 1:
        point = found.zero_points[0]
        return None if point in _ZERO_POINTS[tensor.type] else f"zero point is {point}"
    if tensor.type == DType.UINT8:
        return f"scale count is {len(found.scales)}"
    if not any(found.zero_points):
        return None
    others = set(found.zero_points) - ({0, 8} if tensor.type == DType.INT4 else {0})
    return f"zero point is {min(others)}" if others else None


def _unusable_blocks(tensor: Tensor, scales: int, block_size: int, scope: Scope) -> Found:
    count = scope.tensors[scales].elements if 0 <= scales < len(scope.tensors) else 0
    if not count or tensor.elements // count != block_size:
        return f"{count} scales are for {tensor.elements} values in blocks of {block_size}"
    stored = scope.tensors[scales]
    data = stored.data if stored.type == DType.FLOAT16 else None
    # The high byte of a positive, finite half is below 0x7C. Millions of scales take no Python loop this way.
    if data is not None and bytes(data[1::2]).translate(None, bytes(range(0x7C))):
        return "a block's scale is negative or not finite"
    return "a block's scale is 0" if data is not None and _has_zero(bytes(data)) else None


def _has_zero(halves: bytes) -> bool:
    at = halves.find(b"\0\0")
    while at > 0 and at % 2:
        at = halves.find(b"\0\0", at + 1)
    return at >= 0


def _crashes(tensors: Sequence[Tensor]) -> Found:
    """The delegate logs this to a context that it does not have yet. Earlier rules keep it from there."""
    quantized = [each for each in tensors if each.type not in FLOAT]
    if any(each.type not in EIGHT_BIT or not_per_tensor(each) for each in quantized):
        return None
    wrong = (f"{found} (tensor {each.index})" for each in quantized if (found := invalid_parameters(each)))
    return next(wrong, None)


def _quantize_crashes(node: Node, scope: Scope) -> Found:
    source, result = scope.input(node, 0), scope.output(node)
    is_judged = source and len(source.shape) <= MAX_RANK and min(source.shape, default=1) > 0
    return _crashes([source, result]) if source and result and is_judged else None


def _matmul_crashes(node: Node, scope: Scope) -> Found:
    source = scope.input(node, 0)
    return _crashes([source]) if source else None


_CRASH = PARAMETERS.crashing()
QUANTIZE_CRASH: RuleTable = faults_for("QUANTIZE", (_CRASH, _quantize_crashes))
CRASHES: RuleTable = merged(QUANTIZE_CRASH, faults_for("BATCH_MATMUL", (_CRASH, _matmul_crashes)))
