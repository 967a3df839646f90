"""One way in which XNNPACK fails to build a node."""

from collections.abc import Callable, Mapping, Sequence
from typing import Literal, NamedTuple

from tflite_partition.delegates.checks import Check
from tflite_partition.delegates.findings import NodeFailure
from tflite_partition.delegates.scope import Scope
from tflite_partition.graph.model import Node, Tensor
from tflite_partition.graph.schema import Op

# What the delegate logs, by the step that fails. XNNPACK's own messages are not in release builds.
IN_DATATYPE = "unsupported datatype ({type}) of tensor {tensor} in XNNPACK delegate"
IN_DEFINE = "failed to delegate {op} node #{node}"
IN_CREATE = "failed to create XNNPACK runtime"
IN_RESHAPE = "XNNPack delegate failed to reshape runtime"

CONVERT_AGAIN = "Convert the model again with a current converter"
QUANTIZE_AGAIN = "Quantize again with representative data on which this layer's values vary"

_LOGGED_AS = {"REDUCE_MAX": "STABLEHLO_CASE", "REDUCE_MIN": "ADD"}  # the delegate mixes up two enums


Trait = Literal["quantized", "empty"]  # of some tensor


class Fault(NamedTuple):
    id: str
    need: str  # completes "XNNPACK cannot build this op, since it needs ..."
    log: str | None  # None where the process crashes
    remedy: str  # a sentence without its full stop
    only_if: Trait | None = None  # a subgraph without this is spared the check

    def failure(self, subgraph: int, node: Node, found: str, tensor: Tensor | None = None) -> NodeFailure:
        op = f"CUSTOM({node.name})" if node.op == Op.CUSTOM else _LOGGED_AS.get(node.op, node.op)
        about = {"tensor": tensor.index, "type": tensor.type} if tensor else {}
        log = self.log and self.log.format(op=op, node=node.index, **about)
        verb = "cannot build" if log else "crashes on"
        message = f"XNNPACK {verb} this {node.name}, since it needs {self.need}: {found}."
        return NodeFailure(
            self.id, "xnnpack", subgraph, node.index, message, log, f"{self.remedy}, or run without XNNPACK."
        )


NodeFault = tuple[Fault, Check]  # a check returns what it found, as a rule's does
FaultTable = Mapping[str, Sequence[NodeFault]]  # by `Node.name`


class FaultBook:
    """The faults of one version of XNNPACK, in the order in which it meets them."""

    def __init__(
        self,
        unclaimed: FaultTable,  # met while the delegate judges a node, which it then would have left
        of_tensor: Callable[[Tensor, Scope], tuple[Fault, str] | None],
        of_node: FaultTable,
        of_input: Fault | None,  # for an input of a partition whose rank grows past the file's, and the limit
        of_shapes: FaultTable,  # checked with the shapes that the kernels work out
    ) -> None:
        self.unclaimed, self.of_tensor, self.of_node = unclaimed, of_tensor, of_node
        self.of_input, self.of_shapes = of_input, of_shapes


def faults_for(ops: str, *faults: NodeFault) -> FaultTable:
    """The same faults for each of the ops, which are separated by spaces."""
    return dict.fromkeys(ops.split(), faults)


def merged(*tables: FaultTable) -> FaultTable:
    """An op has the faults of every table, in turn."""
    result: dict[str, Sequence[NodeFault]] = {}
    for table in tables:
        result.update({op: (*result.get(op, ()), *faults) for op, faults in table.items()})
    return result
