"""From pieces to the parent's steps: what each body holds, takes and gives."""

from collections.abc import Collection, Container, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import groupby
from typing import NamedTuple

from tflite_partition.facts.constants import Constants
from tflite_partition.graph.model import OPTIONAL, SCALE_FIELDS, Node, Subgraph
from tflite_partition.partitioner.schedule import Scheduler
from tflite_partition.partitioner.subsets import NodeSubset, Step

# From a subgraph's subsets to pieces: runs of nodes that go into one body, or stay in the parent.


Edges = Sequence[tuple[int, int]]

_START = NodeSubset(None, (), (), ())  # a step that stays outside and waits for nothing


class Piece(NamedTuple):
    delegate: str | None
    nodes: Sequence[int]


def keeps_meaning(subgraph: Subgraph, subsets: Sequence[NodeSubset], edges: Edges) -> bool:
    """The runtime's order may pass over state that its partitioner does not see."""
    position = {node: place for place, node in enumerate(node for each in subsets for node in each.nodes)}
    return len(position) == len(subgraph.nodes) and all(position[a] < position[b] for a, b in edges)


def in_file_order(subgraph: Subgraph, subsets: Sequence[NodeSubset], outside: Container[int]) -> list[Piece]:
    owner = {
        node: place
        for place, subset in enumerate(subsets)
        for node in subset.nodes
        if subset.delegate and node not in outside
    }
    runs = groupby(range(len(subgraph.nodes)), owner.get)
    return [Piece(None if place is None else subsets[place].delegate, list(run)) for place, run in runs]


def in_plan_order(
    subgraph: Subgraph, subsets: Sequence[NodeSubset], outside: Collection[int], edges: Edges
) -> Iterator[Piece]:
    """A subset with nodes that stay `outside` is partitioned again, into as few bodies as it can be."""
    followers: dict[int, list[int]] = {}
    for first, last in edges:
        followers.setdefault(first, []).append(last)
    for subset in subsets:
        if not subset.delegate or not any(node in outside for node in subset.nodes):
            yield Piece(subset.delegate, subset.nodes)
            continue
        nodes = sorted(subset.nodes)
        position = {node: place for place, node in enumerate(nodes, 1)}
        inner = [(position[a], position[b]) for a in nodes for b in followers.get(a, ()) if b in position]
        movable = [False, *(node not in outside for node in nodes)]
        steps: list[Step] = [_START, *(subgraph.nodes[node] for node in nodes)]
        for epoch in Scheduler(steps, tuple(inner), False).epochs(movable):
            delegate = subset.delegate if movable[epoch[0]] else None
            yield Piece(delegate, [nodes[place - 1] for place in epoch if place])


class Body(NamedTuple):
    """Indices are the parent's."""

    delegate: str
    nodes: tuple[int, ...]
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]


class BodyMaker:
    def __init__(self, subgraph: Subgraph, constants: Constants, named: Iterable[int]) -> None:
        """A signature may have `named` a tensor that is not among its subgraph's outputs."""
        self.subgraph, self.constants = subgraph, constants
        self.results = {*subgraph.outputs, *named}
        self.folded = {node.index for node in constants.foldable.values()}

    def steps(self, pieces: Sequence[Piece], runs_flex: bool) -> list[int | Body]:
        """Unpackers leave their places, and come before their first reader in each subgraph."""
        steps: list[int | Body] = []
        present: set[int] = set()
        for piece in pieces:
            nodes = [self.subgraph.nodes[index] for index in piece.nodes]
            own = [node for node in nodes if node.index not in self.constants.unpackers]
            if piece.delegate:
                body, own = self.body(piece.delegate, own)
                steps += [body] if body else []
            for node in own:
                steps += self.with_unpackers(node, present)
        for tensor, unpacker in self.constants.unpacked.items():
            is_wanted = tensor in self.results or tensor not in self.readers
            if is_wanted and unpacker.index not in present:
                present.add(unpacker.index)
                steps += self.with_unpackers(unpacker, present)
        if runs_flex:
            # Resizing makes Flex outputs dynamic. Weights that are unpacked after one would then get other
            # places in memory, and are not written again.
            steps.sort(key=lambda step: isinstance(step, Body) or step not in self.constants.unpackers)
        return steps

    def body(self, delegate: str, nodes: list[Node]) -> tuple[Body | None, list[Node]]:
        """Return the body, and the nodes that follow it in the parent to compute known values again."""
        members, folded = {node.index for node in nodes}, self.folded
        wanted_outside = {
            tensor
            for node in nodes
            for tensor in node.outputs
            if tensor in self.results or not members.issuperset(self.readers.get(tensor, ()))
        }
        wanted_inside: set[int] = set()
        inside, after = [], []
        for node in reversed(nodes):
            is_inside = node.index not in folded or not wanted_inside.isdisjoint(node.outputs)
            if is_inside:
                inside.append(node)
                wanted_inside.update(node.inputs)
            if node.index in folded and not (is_inside and wanted_outside.isdisjoint(node.outputs)):
                after.append(node)
                wanted_outside.update(node.inputs)
        present: set[int] = set()
        order = [index for node in reversed(inside) for index in self.with_unpackers(node, present)]
        if any(node.is_flex for node in inside):  # as one partition, whose outputs all turn dynamic at once
            order.sort(key=lambda index: index not in self.constants.unpackers)
        exported = {t for node in inside if node.index not in folded for t in node.outputs} & wanted_outside
        body = Body(delegate, tuple(order), self.arguments(order), tuple(sorted(exported - {OPTIONAL})))
        return body if order else None, after[::-1]

    def arguments(self, order: Sequence[int]) -> tuple[int, ...]:
        """Weights go inside. Variable tensors are arguments: a body's own are reset at each invoke."""
        nodes = [self.subgraph.nodes[index] for index in order]
        read = {tensor for node in nodes for tensor in self.reads(node)}
        written = {tensor for node in nodes for tensor in node.outputs}
        return tuple(sorted((read & self.has_value) - written))

    def with_unpackers(self, node: Node, present: set[int]) -> list[int]:
        """The node, after the unpackers that it needs and that are not yet `present`. They join that set."""
        needed = [node]
        for reader in needed:  # grows
            for tensor in reader.inputs:
                if (unpacker := self.constants.unpacked.get(tensor)) and unpacker.index not in present:
                    present.add(unpacker.index)
                    needed.append(unpacker)
        return [*sorted(each.index for each in needed[1:]), node.index]

    def reads(self, node: Node) -> tuple[int, ...]:
        """The node's inputs, and the tensors that quantize its operands."""
        if not self.scales:
            return node.inputs
        found = dict.fromkeys(node.inputs)
        pending = [*node.inputs, *node.outputs, *node.intermediates]
        while pending:
            new = [each for each in self.scales.get(pending.pop(), ()) if each not in found]
            found.update(dict.fromkeys(new))
            pending += new
        return tuple(found)

    @cached_property
    def scales(self) -> dict[int, list[int]]:
        tensors = self.subgraph.tensors
        return {
            tensor.index: [
                t for field in SCALE_FIELDS if 0 <= (t := details.get(field, OPTIONAL)) < len(tensors)
            ]
            for tensor in tensors
            if (quantization := tensor.quantization) and (details := quantization.details)
        }

    @cached_property
    def readers(self) -> dict[int, list[int]]:
        readers: dict[int, list[int]] = {}
        for node in self.subgraph.nodes:
            for tensor in self.reads(node):
                readers.setdefault(tensor, []).append(node.index)
        return readers

    @cached_property
    def has_value(self) -> set[int]:
        """The tensors that the caller, a node or an earlier invoke fills."""
        filled = {*self.subgraph.inputs, *(tensor for node in self.subgraph.nodes for tensor in node.outputs)}
        filled.update(tensor.index for tensor in self.subgraph.tensors if tensor.is_variable)
        weights = {tensor.index for tensor in self.subgraph.tensors if tensor.is_constant}
        return filled - weights - {OPTIONAL}
