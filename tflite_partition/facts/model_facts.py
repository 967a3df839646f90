"""What holds of a model whatever the delegates, worked out once for rules, costs and any number of plans."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, TypeVar

from tflite_partition.facts.constants import Constants
from tflite_partition.facts.prepare import PreparedSubgraph, Preparer, ReplacedNodes
from tflite_partition.facts.ranges import FileRanges
from tflite_partition.graph.model import OPTIONAL, Model, Node, Tensor, dense_bytes
from tflite_partition.graph.types import FLOAT32_MAX
from tflite_partition.ops.definition import definition
from tflite_partition.ops.inference import macs, moved_bytes
from tflite_partition.ops.view import FrozenView

T = TypeVar("T")


class Facts:
    """Each answer is worked out when it is first asked for. Subgraphs are named by index."""

    def __init__(self, model: Model) -> None:
        self.model, self.preparer = model, Preparer(model)
        self._preparers = {frozenset[tuple[int, ReplacedNodes]](): self.preparer}
        self._constants: dict[int, Constants] = {}
        self._macs: dict[int, list[int]] = {}
        self._moved_bytes: dict[int, list[int]] = {}
        self._ranges: dict[tuple[int, float], FileRanges] = {}
        self._cache: dict[Hashable, Any] = {}

    def cached(self, compute: Callable[..., T], *arguments: Hashable) -> T:
        """`compute(model, *arguments)`, worked out once: for what later stages find out about the model."""
        key = compute, arguments
        if key not in self._cache:
            self._cache[key] = compute(self.model, *arguments)
        found: T = self._cache[key]
        return found

    def prepared(self, subgraph: int) -> PreparedSubgraph:
        return self.preparer.subgraph(subgraph)

    def preparer_after(self, replaced: Mapping[int, ReplacedNodes]) -> Preparer:
        """For a model of which delegates have taken these nodes, by subgraph."""
        key = frozenset((index, each) for index, each in replaced.items() if each.nodes)
        if key not in self._preparers:
            self._preparers[key] = Preparer(self.model, replaced)
        return self._preparers[key]

    def constants(self, subgraph: int) -> Constants:
        if subgraph not in self._constants:
            prepared, nodes = self.prepared(subgraph), self.model.subgraphs[subgraph].nodes
            self._constants[subgraph] = Constants(prepared.tensors, nodes, prepared.known)
        return self._constants[subgraph]

    def ranges(self, subgraph: int, largest: float = FLOAT32_MAX) -> FileRanges:
        """Of the prepared tensors, on a target whose floats overflow beyond `largest`."""
        if (subgraph, largest) not in self._ranges:
            nodes, tensors = self.model.subgraphs[subgraph].nodes, self.prepared(subgraph).tensors
            self._ranges[subgraph, largest] = FileRanges(nodes, tensors, largest)
        return self._ranges[subgraph, largest]

    def macs(self, subgraph: int) -> Sequence[int]:
        """For each node, at each invoke. Weights are unpacked only once, so that counts for nothing."""
        if subgraph not in self._macs:
            tensors, once = self.prepared(subgraph).tensors, self.constants(subgraph).unpackers
            nodes = self.model.subgraphs[subgraph].nodes
            self._macs[subgraph] = [0 if node.index in once else _macs(node, tensors) for node in nodes]
        return self._macs[subgraph]

    def moved_bytes(self, subgraph: int) -> Sequence[int]:
        """The memory traffic of each node, likewise."""
        if subgraph not in self._moved_bytes:
            tensors, once = self.prepared(subgraph).tensors, self.constants(subgraph).unpackers
            size = [
                *(dense_bytes(each.type, each.shape) for each in tensors),
                0,
            ].__getitem__  # -1 is no tensor
            self._moved_bytes[subgraph] = [
                0
                if node.index in once
                else moved_bytes(node.op, sum(map(size, node.inputs)), sum(map(size, node.outputs)))
                for node in self.model.subgraphs[subgraph].nodes
            ]
        return self._moved_bytes[subgraph]


def _macs(node: Node, tensors: Sequence[Tensor]) -> int:
    """Most ops have no rule for their work, and need no view."""
    if not definition(node).work and len(node.outputs) == 1 and node.outputs[0] != OPTIONAL:
        return tensors[node.outputs[0]].elements
    return macs(FrozenView(node, tensors))
