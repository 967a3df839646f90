"""From a subgraph's subsets to pieces: runs of nodes that go into one body, or stay in the parent."""

from collections.abc import Collection, Container, Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from tflite_partition.graph.model import Subgraph
from tflite_partition.partitioner.schedule import Scheduler
from tflite_partition.partitioner.subsets import NodeSubset, Step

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
