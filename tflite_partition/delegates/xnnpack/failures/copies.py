"""Faults of the ops that only move values, and of their parameters."""

from tflite_partition.delegates import checks
from tflite_partition.delegates.evidence import Found
from tflite_partition.delegates.operands import result, values
from tflite_partition.delegates.rule import RuleTable, merged
from tflite_partition.delegates.scope import Scope
from tflite_partition.delegates.xnnpack.common import MAX_RANK
from tflite_partition.delegates.xnnpack.failures.fault import (
    CONVERT_AGAIN,
    IN_CREATE,
    IN_DEFINE,
    fault,
    faults_for,
)
from tflite_partition.delegates.xnnpack.failures.tensors import RANK, data_inputs
from tflite_partition.delegates.xnnpack.quantization import EIGHT_BIT, scale_and_zero_point
from tflite_partition.delegates.xnnpack.variables import first_values, value_of
from tflite_partition.graph.model import Node, Tensor
from tflite_partition.graph.schema import DType

_SIZE_BOUND = 2**24

TYPES = fault("type-mismatch", "one type for its input and output", IN_DEFINE, CONVERT_AGAIN)
RESCALES = fault(
    "quantization-mismatch",
    "one scale and zero point for the values that it copies",
    IN_DEFINE,
    "Give them the same quantization, with a QUANTIZE beside the op where it has to change",
    "quantized",
)
PERMUTATION = fault("transpose-axes", "each axis once in the permutation", IN_DEFINE, CONVERT_AGAIN)
_RESIZE = fault(
    "resize-size", f"a new height and width from 1 to {_SIZE_BOUND - 1}", IN_DEFINE, "Resize to such a size"
)


def _operands(node: Node, scope: Scope) -> list[Tensor]:
    return [scope.tensors[index] for index in (*data_inputs(node), *node.outputs)]


def other_type(node: Node, scope: Scope) -> Found:
    tensors = scope.tensors
    wanted = tensors[node.outputs[0]].type
    for index in (*data_inputs(node), *node.outputs[1:]):
        if tensors[index].type != wanted:
            return f"tensor {index} is {tensors[index].type} and the output is {wanted}"
    return None


def _differ(first: Tensor, *others: Tensor) -> Found:
    wanted = scale_and_zero_point(first)
    for other in others:
        if (found := scale_and_zero_point(other)) != wanted:
            return "tensor {} has {:.9g} and {}; tensor {} has {:.9g} and {}".format(
                first.index, *wanted, other.index, *found
            )
    return None


def other_quantization(node: Node, scope: Scope) -> Found:
    return _differ(*_operands(node, scope)) if result(node, scope).type in EIGHT_BIT else None


def _variable_quantization(node: Node, scope: Scope) -> Found:
    """The first read or write stands for the variable."""
    value, first = value_of(node, scope), scope.cached(first_values).get(node.inputs[0])
    return _differ(first, value) if first and value and value.type in EIGHT_BIT else None


def is_pointwise(node: Node, scope: Scope) -> bool:
    """The delegate builds such a pool as a clamp."""
    return bool(node.options["filter_height"] == node.options["filter_width"] == 1)


def _is_windowed(node: Node, scope: Scope) -> bool:
    return not is_pointwise(node, scope)


def _is_copy(node: Node, scope: Scope) -> bool:
    """XNNPACK turns a clamp without bounds into a copy."""
    clamps = node.options["fused_activation_function"] in ("RELU", "RELU6", "RELU_N1_TO_1")
    return is_pointwise(node, scope) and not clamps


def _repeats_an_axis(node: Node, scope: Scope) -> Found:
    order = values(node, scope, 1) if scope.tensors[node.inputs[1]].type == DType.INT32 else ()
    axes = sorted(axis + len(order) if axis < 0 else axis for axis in order)
    return None if axes == list(range(len(order))) else f"it is {list(order)}"


def long_shape(node: Node, scope: Scope) -> Found:
    given = scope.input(node, 1)
    rank = given.elements if given else len(node.options.get("new_shape") or ())
    return f"the new shape has rank {rank}" if rank > MAX_RANK else None


def _unusable_size(node: Node, scope: Scope) -> Found:
    size = values(node, scope, 1)
    return None if all(0 < each < _SIZE_BOUND for each in size) else f"the size is {list(size)}"


_COPY = ((TYPES, other_type), (RESCALES, other_quantization))

COMMON: RuleTable = merged(
    faults_for("CONCATENATION DEPTH_TO_SPACE PAD SLICE SPACE_TO_DEPTH STRIDED_SLICE", *_COPY),
    faults_for("MAX_POOL_2D", *((rule, checks.when(_is_windowed, check)) for rule, check in _COPY)),
    faults_for("RESIZE_BILINEAR", (_RESIZE, _unusable_size), (RESCALES, other_quantization)),
    faults_for("RESHAPE", (RANK, long_shape), (TYPES, other_type)),
    faults_for("TRANSPOSE", (PERMUTATION, _repeats_an_axis), (TYPES, other_type)),
)
FAULTS: RuleTable = merged(
    COMMON,
    faults_for("SPLIT", *_COPY),
    faults_for("TRANSPOSE", (RESCALES, other_quantization)),
    faults_for("MAX_POOL_2D", (RESCALES._replace(log=IN_CREATE), checks.when(_is_copy, other_quantization))),
    faults_for("READ_VARIABLE ASSIGN_VARIABLE", (RESCALES, _variable_quantization)),
    faults_for("DIV MAXIMUM MINIMUM PRELU SOFTMAX SQUARED_DIFFERENCE", (TYPES, other_type)),
)
