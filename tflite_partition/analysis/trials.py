"""What a delegate would take if it supported some of the nodes that it rejects."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from tflite_partition.cost.coverage import Coverage, SubgraphCosts, summed
from tflite_partition.cost.estimate import cpu_profile
from tflite_partition.delegates.chain import apply_selection
from tflite_partition.delegates.plan import Outcome
from tflite_partition.partitioner.schedule import Unschedulable

NodeKey = tuple[int, int]  # (subgraph, node)


class Trial(NamedTuple):
    coverage: Coverage
    unused_nodes: int = 0  # in the bodies of composites that it now takes whole


class Trials:
    """Each selection is made once, however many blockers and steps ask for it."""

    def __init__(self, outcome: Outcome, costs: Sequence[SubgraphCosts]) -> None:
        self.outcome, self._costs = outcome, costs
        self._selections: dict[tuple[int, frozenset[int]], tuple[Coverage, list[int]]] = {}
        offers = outcome.offers.items()
        self._today = {i: costs[i].coverage([macro.nodes for macro in offer.made]) for i, offer in offers}

    def cpu_time(self, nodes: Iterable[NodeKey]) -> float:
        by_subgraph = _by_subgraph(nodes).items()
        return self.relief(summed(self._costs[index].coverage_of(found) for index, found in by_subgraph))

    def relief(self, taken: Coverage) -> float:
        """The CPU's time for what the delegate takes."""
        return taken.work(cpu_profile([self.outcome.delegate]))

    def supporting(self, nodes: Iterable[NodeKey]) -> Trial:
        by_subgraph = _by_subgraph(nodes)
        parts, unused = [], 0
        skipped: set[int] = set()
        for index, today in self._today.items():
            if index in skipped:  # the composite that is now taken does its body's work
                parts.append(Coverage(0, 0, sum(self._costs[index].node_macs)))
                unused += len(self._costs[index].node_macs)
            elif index not in by_subgraph:
                parts.append(today)
            else:
                key = index, frozenset(by_subgraph[index])
                try:
                    coverage, bodies = self._selections[key] = self._selections.get(key) or self._select(*key)
                except Unschedulable:
                    return Trial(Coverage(0, 0))
                parts.append(coverage)
                skipped.update(bodies)
        return Trial(summed(parts), unused)

    def _select(self, index: int, supported: frozenset[int]) -> tuple[Coverage, list[int]]:
        delegate, offer, costs = self.outcome.delegate, self.outcome.offers[index], self._costs[index]
        selection = delegate.select(offer.scope, offer.rejected.keys() - supported, self.outcome.limits)
        before, bodies = offer.scope.plan, list(selection.skipped_subgraphs)
        if len(selection.claims) == 1 and not selection.rewired:  # the usual case needs no boundary tensors
            [claim] = selection.claims
            return costs.coverage_of(claim, before.count_partitions(claim)), bodies
        made = apply_selection(before, selection, delegate.name).macros_since(before)
        return costs.coverage(macro.nodes for macro in made), bodies


def _by_subgraph(nodes: Iterable[NodeKey]) -> dict[int, list[int]]:
    found = defaultdict(list)
    for index, node in nodes:
        found[index].append(node)
    return found
