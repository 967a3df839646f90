"""Delegates that take what the user lists: `ops:CONV_2D,ADD` and `nodes:0-5,9`."""

from tflite_partition.delegates.delegate import Delegate
from tflite_partition.delegates.rule import Finding, RuleBook, finding, unsupported_op
from tflite_partition.delegates.scope import Scope
from tflite_partition.delegates.selectors import NodeRanges, OpNames
from tflite_partition.graph.model import Model

_NOT_LISTED = finding("not-listed", "The node is a listed node of subgraph 0.", "it is not listed")


class ListedOps(Delegate):
    name = "ops"
    summary = "Takes the listed ops, in every subgraph"
    rules = RuleBook({})

    def __init__(self, listed: str) -> None:
        self._ops = OpNames(listed.split(","))

    def judge(self, scope: Scope) -> dict[int, Finding]:
        return {node.index: unsupported_op(node) for node in scope.nodes if node not in self._ops}


class ListedNodes(Delegate):
    name = "nodes"
    summary = "Takes the listed nodes of subgraph 0"
    takes_positions = True
    rules = RuleBook({}, afterwards=[(_NOT_LISTED.rule, _NOT_LISTED.sentence)])

    def __init__(self, listed: str) -> None:
        self._nodes = NodeRanges(listed.split(","))

    def judge(self, scope: Scope) -> dict[int, Finding]:
        is_main = scope.subgraph.index == 0
        return {
            node.index: _NOT_LISTED for node in scope.nodes if not (is_main and node.index in self._nodes)
        }

    def assumptions(self, model: Model) -> list[str]:
        count = len(model.subgraphs[0].nodes)
        if self._nodes.last < count:
            return []
        return [f"Subgraph 0 has no node {self._nodes.last}; listed nodes from {count} up were ignored."]
