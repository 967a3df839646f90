"""Finding the faults among the nodes that XNNPACK took."""

from collections.abc import Iterator

from tflite_partition.delegates.findings import NodeFailure
from tflite_partition.delegates.plan import Offer
from tflite_partition.delegates.scope import Scope
from tflite_partition.delegates.xnnpack.common import MAX_RANK
from tflite_partition.delegates.xnnpack.failures import scales
from tflite_partition.delegates.xnnpack.failures.fault import IN_DEFINE, Fault
from tflite_partition.graph.model import OPTIONAL, Node


def _too_many_axes(node: Node, scope: Scope) -> str | None:
    for index in (*node.inputs, *node.outputs):
        if index != OPTIONAL and scope.tensors[index].rank > MAX_RANK:
            return f"tensor {index} has rank {scope.tensors[index].rank}"
    return None


_RANK = Fault(
    "tensor-rank",
    f"needs tensors of rank {MAX_RANK} or less",
    IN_DEFINE,
    "Merge axes with a reshape before this op",
    _too_many_axes,
)


def failures(offer: Offer) -> Iterator[NodeFailure]:
    scope = offer.scope
    shared = (_RANK,) if any(len(tensor.shape) > MAX_RANK for tensor in scope.tensors) else ()
    for node in offer.taken:
        for fault in (*shared, *scales.FAULTS.get(node.op, ())):
            if (found := fault.check(node, scope)) is not None:
                yield fault.failure(scope.subgraph.index, node, found)
                break
