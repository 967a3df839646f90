"""Values that a kernel computes once and keeps to itself. They never come out of a body."""

from tflite_partition.facts.ordering import RANDOM_OPS
from tflite_partition.graph.model import OPTIONAL, Node, Subgraph

_EXPANDERS = frozenset({"DEQUANTIZE", "DENSIFY"})
_OF_SHAPES = frozenset({"SHAPE", "RANK"})
_NEVER_FOLDED = frozenset({"CUSTOM", "IF", "WHILE", "STABLEHLO_COMPOSITE", "READ_VARIABLE", *RANDOM_OPS})


class Derived:
    """Both map a tensor to the node that writes it.

    `expanded` are weights after DEQUANTIZE or DENSIFY, which write only during the first invoke.
    `known` are computed during Prepare. Which kernels do that depends on the runtime's version, so it
    holds all that could be.
    """

    def __init__(self, subgraph: Subgraph, overwritten: set[int]) -> None:
        self.expanded: dict[int, Node] = {}
        self.known: dict[int, Node] = {}
        weights = {tensor.index for tensor in subgraph.tensors if tensor.is_constant}
        fixed = weights | {OPTIONAL}
        for node in subgraph.nodes:
            if (
                not node.inputs
                or OPTIONAL in node.outputs
                or not overwritten.isdisjoint(node.inputs + node.outputs)
            ):
                continue
            if node.op in _EXPANDERS and weights.issuperset(node.inputs) and len(node.outputs) == 1:
                self.expanded[node.outputs[0]] = node
                weights.add(node.outputs[0])
            elif node.op in _OF_SHAPES or (node.op not in _NEVER_FOLDED and fixed.issuperset(node.inputs)):
                self.known.update(dict.fromkeys(node.outputs, node))
                fixed.update(node.outputs)
        self.expanders = {node.index for node in self.expanded.values()}
        self.folded = {node.index for node in self.known.values()}

    def with_expanders(self, node: Node, present: set[int]) -> list[int]:
        """The node, after the expanders that it needs and that are not yet `present`. They join that set."""
        needed = [node]
        for reader in needed:
            for tensor in reader.inputs:
                if (expander := self.expanded.get(tensor)) and expander.index not in present:
                    present.add(expander.index)
                    needed.append(expander)
        return [*sorted(each.index for each in needed[1:]), node.index]
