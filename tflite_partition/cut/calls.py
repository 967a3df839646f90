"""Questions about all that subgraphs call, answered for a whole model in one pass."""

from collections.abc import Callable

from tflite_partition.graph.dataflow import called_subgraphs
from tflite_partition.graph.model import Model, Node


def subgraphs_reaching(model: Model, is_wanted: Callable[[Node], bool]) -> set[int]:
    """Those that hold such a node, or call one that does."""
    found = {subgraph.index for subgraph in model.subgraphs if any(map(is_wanted, subgraph.nodes))}
    callers: dict[int, set[int]] = {}
    for subgraph in model.subgraphs if found else ():
        for called in (index for node in subgraph.nodes for index in called_subgraphs(node)):
            callers.setdefault(called, set()).add(subgraph.index)
    pending = list(found)
    while pending:
        new = callers.pop(pending.pop(), set()) - found
        found |= new
        pending += new
    return found
