"""How much of a model, or of one signature, runs where."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from tflite_partition.analysis.costs import SubgraphCosts, unused_subgraphs
from tflite_partition.delegates.plan import Coverage, Outcome, Plan
from tflite_partition.partitioner.subsets import NodeSubset

__all__ = ["Coverage", "Totals", "summed", "totals", "unused_subgraphs"]

REAL_SHARE = 0.01  # of the work: moving less is not worth a change


class Totals(NamedTuple):
    nodes: int
    macs: int
    flex_nodes: int
    delegates: list[Coverage]  # in the chain's order
    cpu: Coverage


def summed(parts: Iterable[Coverage]) -> Coverage:
    found = list(parts)
    return found[0] if len(found) == 1 else Coverage(*map(sum, zip((0, 0, 0, 0), *found, strict=True)))


def totals(plan: Plan, costs: Sequence[SubgraphCosts], subgraphs: Iterable[int]) -> Totals:
    unused = unused_subgraphs(plan)
    counted = [index for index in subgraphs if index not in unused]
    delegates = [_coverage(_made_by(outcome, counted), costs) for outcome in plan.outcomes]
    on_cpu = [(index, [s for s in plan.subsets[index] if s.delegate is None]) for index in counted]
    cpu = _coverage(on_cpu, costs)
    return Totals(
        cpu.nodes + sum(share.nodes for share in delegates),
        cpu.macs + sum(share.macs for share in delegates),
        len([node for index in counted for node in plan.model.subgraphs[index].nodes if node.is_flex]),
        delegates,
        cpu,
    )


def _made_by(outcome: Outcome, subgraphs: list[int]) -> list[tuple[int, Sequence[NodeSubset]]]:
    return [(index, outcome.offers[index].made) for index in subgraphs if index in outcome.offers]


def _coverage(
    subsets: Sequence[tuple[int, Sequence[NodeSubset]]], costs: Sequence[SubgraphCosts]
) -> Coverage:
    nodes = partitions = macs = boundary_bytes = 0
    for index, found in subsets:
        if found:
            members = [node for subset in found for node in subset.nodes]
            nodes += len(members)
            partitions += len(found)
            macs += costs[index].macs(members)
            boundary_bytes += costs[index].crossing_bytes([t for s in found for t in s.inputs + s.outputs])
    return Coverage(nodes, partitions, macs, boundary_bytes)
