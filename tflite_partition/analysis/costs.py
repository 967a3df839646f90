"""What a group of nodes costs: work, weights, and the bytes that cross its boundary."""

from collections.abc import Iterable, Sequence
from itertools import chain
from typing import NamedTuple

from tflite_partition.delegates.plan import Coverage, Plan
from tflite_partition.facts.model_facts import Facts
from tflite_partition.graph.dataflow import called_subgraphs
from tflite_partition.graph.model import OPTIONAL, Tensor, dense_bytes
from tflite_partition.graph.schema import Op
from tflite_partition.partitioner.subsets import NodeSubset


class Cost(NamedTuple):
    macs: int
    weight_bytes: int
    input_bytes: int
    output_bytes: int


class SubgraphCosts:
    """With the shapes that Prepare gives."""

    def __init__(self, facts: Facts, index: int) -> None:
        self.subgraph, self.tensors = facts.model.subgraphs[index], facts.prepared(index).tensors
        self.node_macs = list(facts.macs(index))
        self._stored = facts.constants(index).weights

    def absorb_bodies(self, body_macs: dict[int, int]) -> None:
        """Count a composite's work on the composite itself, where a delegate runs it without its body."""
        for node in self.subgraph.nodes:
            if node.op == Op.STABLEHLO_COMPOSITE:
                self.node_macs[node.index] = sum(body_macs.get(body, 0) for body in called_subgraphs(node))

    def macs(self, nodes: Iterable[int]) -> int:
        return sum(map(self.node_macs.__getitem__, nodes))

    def coverage(self, partitions: Iterable[Sequence[int]]) -> Coverage:
        """Of these groups of nodes."""
        groups = list(partitions)
        return Coverage(sum(map(len, groups)), len(groups), self.macs(chain.from_iterable(groups)))

    def crossing(self, indices: Iterable[int]) -> list[Tensor]:
        """Constants and variable tensors stay where they are."""
        tensors, stored = self.tensors, self._stored
        return [tensors[index] for index in indices if index not in stored and not tensors[index].is_variable]

    def crossing_bytes(self, indices: Iterable[int]) -> int:
        return sum([dense_bytes(tensor.type, tensor.shape) for tensor in self.crossing(indices)])

    def weight_bytes(self, inputs: Iterable[int]) -> int:
        stored = [self._stored[index] for index in inputs if index in self._stored]
        return sum({(t.buffer, t.external_buffer): t.stored_bytes for t in stored}.values())

    def of(self, subset: NodeSubset) -> Cost:
        return Cost(
            self.macs(subset.nodes),
            self.weight_bytes(subset.inputs),
            self.crossing_bytes(subset.inputs),
            self.crossing_bytes(subset.outputs),
        )

    def as_subsets(self, groups: Sequence[Sequence[int]], delegate: str) -> list[NodeSubset]:
        """The boundaries that these disjoint groups of nodes would have as partitions."""
        group_of = {node: place for place, nodes in enumerate(groups) for node in nodes}
        nodes = self.subgraph.nodes
        writer = {tensor: group_of[node] for node in group_of for tensor in nodes[node].outputs}
        inputs: list[set[int]] = [set() for _ in groups]
        outputs: list[set[int]] = [set() for _ in groups]
        reads = [(group_of.get(node.index), tensor) for node in nodes for tensor in node.inputs]
        for reader, tensor in reads + [(None, tensor) for tensor in self.subgraph.outputs]:
            source = writer.get(tensor)
            if source != reader and tensor != OPTIONAL:
                if reader is not None:
                    inputs[reader].add(tensor)
                if source is not None:
                    outputs[source].add(tensor)
        return [
            NodeSubset(delegate, tuple(group), tuple(sorted(read)), tuple(sorted(written)))
            for group, read, written in zip(groups, inputs, outputs, strict=True)
        ]


def unused_subgraphs(plan: Plan) -> set[int]:
    """Those that inference never runs: they count for neither side."""
    return {index for index in plan.skipped if not any(subset.delegate for subset in plan.subsets[index])}


def plan_costs(plan: Plan) -> list[SubgraphCosts]:
    costs = [SubgraphCosts(plan.facts, subgraph.index) for subgraph in plan.model.subgraphs]
    if body_macs := {index: sum(costs[index].node_macs) for index in unused_subgraphs(plan)}:
        for each in costs:
            each.absorb_bodies(body_macs)
    return costs
