"""Questions about all that subgraphs call, answered for a whole model in one pass."""

from collections.abc import Callable

from tflite_partition.facts.state import StateUses, Use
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


class StateOfCalls(StateUses):
    """Works from the innermost call outward, so that each of many nested calls is looked at once."""

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self._subgraphs = model.subgraphs
        self._entered: set[int] = set()
        self._finished: dict[int, Use] = {}

    def of_call(self, subgraph: int) -> Use:
        pending = [] if subgraph in self._entered else [subgraph]
        while pending:
            if (index := pending[-1]) not in self._entered:
                self._entered.add(index)
                called = (each for node in self._subgraphs[index].nodes for each in called_subgraphs(node))
                pending += [each for each in called if each not in self._entered]
            elif pending.pop() not in self._finished:
                uses = self.of_nodes(index)
                states = frozenset().union(*(use.states for use in uses))
                self._finished[index] = Use(states, any(use.writes for use in uses))
        return self._finished.get(subgraph) or super().of_call(subgraph)  # unfinished if it calls itself
