"""One way in which XNNPACK fails to build a node."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from tflite_partition.delegates.checks import Check
from tflite_partition.delegates.findings import NodeFailure
from tflite_partition.graph.model import Node

# What the delegate logs, by the step that fails. XNNPACK's own messages are not in release builds.
IN_DEFINE = "failed to delegate {op} node #{node}"
IN_CREATE = "failed to create XNNPACK runtime"
IN_RESHAPE = "XNNPack delegate failed to reshape runtime"

WITHOUT_XNNPACK = "turn XNNPACK off in the interpreter's options"


class Fault(NamedTuple):
    """`check` returns what it found, as a rule's does."""

    id: str
    cause: str  # a clause that follows the op's name
    log: str
    remedy: str  # a clause that begins a sentence
    check: Check

    def failure(self, subgraph: int, node: Node, found: str) -> NodeFailure:
        message = f"{node.name} {self.cause}: {found}."
        log = self.log.format(op=node.name, node=node.index)
        return NodeFailure(
            self.id, "xnnpack", subgraph, node.index, message, log, f"{self.remedy}, or {WITHOUT_XNNPACK}."
        )


FaultTable = Mapping[str, Sequence[Fault]]  # by `op_key`
