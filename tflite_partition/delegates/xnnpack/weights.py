"""Weights that XNNPACK unpacks once, ahead of time: DEQUANTIZE and DENSIFY of constants."""

from collections.abc import Container

from tflite_partition.delegates.evidence import Found
from tflite_partition.delegates.rule import Finding, Rule, RuleTable, finding
from tflite_partition.delegates.scope import Scope
from tflite_partition.delegates.xnnpack.experts import is_experts
from tflite_partition.graph.model import Node, Tensor
from tflite_partition.graph.schema import DType, Op
from tflite_partition.partitioner.subsets import Step

READ_ELSEWHERE = (
    "weights-read-elsewhere",
    "Weights that DEQUANTIZE or DENSIFY unpacks are read only by nodes that XNNPACK takes.",
)
_READS_HALVES = ("FULLY_CONNECTED", "CONV_2D", "DEPTHWISE_CONV_2D")


def unpacked(scope: Scope) -> dict[int, Node]:
    """The node that unpacks each such tensor. These nodes bypass the rules."""
    found: dict[int, Node] = {}
    for node in scope.constants.unpackers.values():
        packed, result = scope.tensors[node.inputs[0]], scope.tensors[node.outputs[0]]
        if _densifies(packed, result) if node.op == Op.DENSIFY else _dequantizes(packed, result, found):
            found[result.index] = node
    return found


def is_sparse(tensor: Tensor) -> bool:
    return tensor.is_constant and tensor.is_sparse


def _densifies(packed: Tensor, result: Tensor) -> bool:
    return (
        packed.type == result.type
        and packed.type in (DType.FLOAT32, DType.FLOAT16, DType.INT8)
        and is_sparse(packed)
    )


def _dequantizes(packed: Tensor, result: Tensor, earlier: Container[int]) -> bool:
    return (
        (packed.is_constant or packed.index in earlier)
        and result.type == DType.FLOAT32
        and (packed.type == DType.FLOAT16 or (packed.type == DType.INT8 and packed.quantization is not None))
        and not is_sparse(packed)
    )


def kept_as_halves(scope: Scope) -> set[int]:
    """The unpacked tensors that stay FLOAT16, as they serve only as filters and biases."""
    halves = {
        tensor
        for tensor, node in scope.cached(unpacked).items()
        if node.op == Op.DEQUANTIZE and scope.tensors[node.inputs[0]].type == DType.FLOAT16
    }
    for step in scope.plan.steps if halves else ():
        reads_halves = isinstance(step, Node) and step.op in _READS_HALVES
        halves.difference_update(step.inputs[:1] if reads_halves else step.inputs)
    return halves


def read_elsewhere(scope: Scope, left: Container[int]) -> dict[int, Finding]:
    """The unpacking nodes that stay on the CPU, since an earlier delegate or a node in `left` needs them."""
    makers = scope.cached(unpacked)
    reasons: dict[int, Finding] = {}
    for step in scope.cached(_readers) if makers else ():
        if not isinstance(step, Node):
            reader = f"a partition of {step.delegate}"
        elif step.index in left and not is_experts(step):
            reader = f"node {step.index} ({step.name})"
        else:
            continue
        for tensor in step.inputs:
            if tensor in makers and makers[tensor].index not in left:
                reasons.setdefault(makers[tensor].index, finding(*READ_ELSEWHERE, f"{reader} reads them"))
    return reasons


def _readers(scope: Scope) -> list[Step]:
    makers = scope.cached(unpacked).keys()
    return [step for step in scope.plan.steps if not makers.isdisjoint(step.inputs)]


def _cannot_densify(node: Node, scope: Scope) -> Found:
    packed, result = scope.input(node, 0), scope.output(node)
    if packed is None or result is None or len(node.inputs) + len(node.outputs) > 2:
        return "it does not have one input and one output"
    if _densifies(packed, result):
        return None
    return f"input is {'sparse' if is_sparse(packed) else 'dense'} {packed.type} and output is {result.type}"


RULES: RuleTable = {
    "DENSIFY": (
        Rule(
            "densify-input",
            "The input is a sparse FLOAT32, FLOAT16 or INT8 constant of the output's type.",
            _cannot_densify,
        ),
    )
}
