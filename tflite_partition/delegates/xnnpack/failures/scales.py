"""Faults in the scales and zero points of 8-bit nodes."""

from tflite_partition.delegates.checks import Check
from tflite_partition.delegates.scope import Scope
from tflite_partition.delegates.xnnpack.failures.fault import IN_CREATE, Fault, FaultTable
from tflite_partition.delegates.xnnpack.quantization import EIGHT_BIT, affine, ratio, scale, single
from tflite_partition.graph.model import Node

_REQUANTIZATION_BOUND = 256


def _requantization(position: int) -> Check:
    def check(node: Node, scope: Scope) -> str | None:
        tensors = scope.tensors
        source = tensors[node.inputs[position]]
        if source.type not in EIGHT_BIT or not (weights := affine(tensors[node.inputs[1]])):
            return None
        output = scale(tensors[node.outputs[0]])
        found = ratio(single(scale(source) * max(weights.scales)), output)
        return (
            f"it is {found:g}, with an output scale of {output:g}" if found >= _REQUANTIZATION_BOUND else None
        )

    return check


_REQUANTIZATION = Fault(
    "requantization-scale",
    f"needs input scale times filter scale over output scale to be below {_REQUANTIZATION_BOUND}",
    IN_CREATE,
    "Quantize again with representative data on which this layer's output is not always zero",
    _requantization(0),
)

FAULTS: FaultTable = {
    **dict.fromkeys(("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED"), (_REQUANTIZATION,)),
    "TRANSPOSE_CONV": (_REQUANTIZATION._replace(check=_requantization(2)),),
}
