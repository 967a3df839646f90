"""The control edges of an excerpt: the original's, renumbered, and bridged over the nodes that are gone."""

from tflite_partition.graph.model import ControlEdges
from tflite_partition.transforms.excerpt.contents import Graph


def kept_edges(graph: Graph) -> ControlEdges:
    followers: dict[int, list[int]] = {}
    for before, after in graph.source.control_edges or ():
        followers.setdefault(before, []).append(after)
    numbers = {node.index: number for number, node in enumerate(graph.nodes)}
    edges = []
    for node, number in numbers.items():
        reached = list(dict.fromkeys(followers.get(node, ())))
        seen = set(reached)
        for other in reached:  # grows
            if other in numbers:
                edges.append((number, numbers[other]))
            else:
                further = [each for each in dict.fromkeys(followers.get(other, ())) if each not in seen]
                seen.update(further)
                reached += further
    return tuple(edges)
