"""All that `diff` has to say of two models."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from tflite_partition.analysis.diff.matching import (
    NodeChange,
    Place,
    input_changes,
    layer_of,
    match_models,
    node_changes,
)
from tflite_partition.analysis.report import Report
from tflite_partition.cost.coverage import Coverage
from tflite_partition.delegates.plan import Outcome
from tflite_partition.delegates.rule import PARTITION_LIMIT, UNSUPPORTED_OP, op_key
from tflite_partition.graph.model import Model

# How each delegate's part of a model changed between two exports, and what caused a loss.


_MOST_CAUSES = 32  # each costs a new selection


class LossCause(NamedTuple):
    """Something that stands in the delegate's way in the new model, and did not in the old."""

    kind: str  # "failure", "refusal", "flex", "blocker" or "partitions"
    message: str
    ops: list[str]
    layers: list[str]
    origin: str  # "added", or what changed in the first of its nodes; empty where neither is so
    nodes_at_stake: int = 0  # what the delegate would take more without it
    macs_at_stake: int = 0


class DelegateChange(NamedTuple):
    name: str
    is_fallback: bool
    before: Coverage
    after: Coverage
    lost: list[Place]  # nodes of both models, by their places in the new one
    gained: list[Place]
    causes: list[LossCause]  # the gravest first


def delegate_changes(
    old: Report, new: Report, partners: Mapping[Place, Place], changes: list[NodeChange]
) -> list[DelegateChange]:
    origins = {
        (each.subgraph, each.node): each.detail or each.kind for each in changes if each.kind != "removed"
    }
    found = []
    for place, (was, now) in enumerate(zip(old.plan.outcomes, new.plan.outcomes, strict=True)):
        had, has = _taken(was), _taken(now)
        lost = [node for node, partner in sorted(partners.items()) if partner in had and node not in has]
        gained = [node for node, partner in sorted(partners.items()) if partner not in had and node in has]
        causes = list(_Causes(new, now, was, partners, origins).find())
        moved_ahead = set().union(*map(_taken, new.plan.outcomes[:place]))
        if not causes and not now.delegate.is_fallback and not moved_ahead.issuperset(lost):
            new_in_kept = [node for node in sorted(has) if origins.get(node) == "added"]
            message = _why_dropped(now, [node for node in lost if node not in moved_ahead], bool(new_in_kept))
            causes.append(_cause("partitions", message, new.model, new_in_kept, origins))
        coverage = old.totals.delegates[place], new.totals.delegates[place]
        found.append(
            DelegateChange(now.delegate.name, now.delegate.is_fallback, *coverage, lost, gained, causes)
        )
    return found


def _taken(outcome: Outcome) -> set[Place]:
    return {
        (index, node)
        for index, offer in outcome.offers.items()
        for macro in offer.made
        for node in macro.nodes
    }


def _why_dropped(outcome: Outcome, lost: list[Place], has_grown: bool) -> str:
    reason = next(filter(None, (outcome.reason(*node) for node in lost)), None)
    if reason and reason.rule == PARTITION_LIMIT:
        how = "they make another partition larger" if has_grown else "the partitions' sizes changed"
        return f"{how}, and the delegate keeps only those with the most nodes"
    return f"no new node is refused. {reason.sentence if reason else ''}".strip()


def _cause(
    kind: str, message: str, model: Model, places: list[Place], origins: Mapping[Place, str]
) -> LossCause:
    nodes = [(model.subgraphs[index], model.subgraphs[index].nodes[node]) for index, node in places]
    layers = list(filter(None, dict.fromkeys(layer_of(*each) for each in nodes)))
    origin = next((origins[place] for place in places if place in origins), "")
    return LossCause(kind, message, [node.name for _, node in nodes], layers, origin)


class _Causes:
    def __init__(
        self,
        report: Report,
        now: Outcome,
        was: Outcome,
        partners: Mapping[Place, Place],
        origins: Mapping[Place, str],
    ) -> None:
        self._report, self._now, self._was, self._partners, self._origins = (
            report,
            now,
            was,
            partners,
            origins,
        )

    def find(self) -> Iterator[LossCause]:
        now, was = self._now, self._was
        failed = {(each.subgraph, each.node) for each in was.failures}
        failing: dict[str, list[Place]] = {}
        for failure in now.failures:
            if self._partners.get((failure.subgraph, failure.node)) not in failed:
                failing.setdefault(failure.message, []).append((failure.subgraph, failure.node))
        yield from (self._cause("failure", message, places) for message, places in failing.items())
        if now.refused and not was.refused:
            index = now.dynamic_subgraph
            dynamic = () if index is None else self._report.plan.facts.prepared(index).dynamic[:1]
            yield self._cause("refusal", now.refused, [(index or 0, each.node) for each in dynamic])
        if now.delegate.is_fallback:
            had = _taken(was)
            if added := [place for place in sorted(_taken(now)) if self._partners.get(place) not in had]:
                yield self._cause("flex", "the app now needs this delegate for them", added)
        else:
            yield from sorted(
                self._blockers(), key=lambda cause: (-cause.macs_at_stake, -cause.nodes_at_stake)
            )

    def _cause(self, kind: str, message: str, places: list[Place]) -> LossCause:
        return _cause(kind, message, self._report.model, places, self._origins)

    def _blockers(self) -> Iterator[LossCause]:
        groups: dict[str, list[Place]] = {}
        for index, offer in self._now.offers.items():
            for node, reason in offer.rejected.items():
                if node not in offer.after.delegated and not self._was_rejected((index, node)):
                    key = (
                        op_key(offer.scope.subgraph.nodes[node])
                        if reason.rule == UNSUPPORTED_OP
                        else reason.rule
                    )
                    groups.setdefault(key, []).append((index, node))
        for places in sorted(groups.values(), key=len, reverse=True)[:_MOST_CAUSES]:
            reason = self._now.offers[places[0][0]].rejected[places[0][1]]
            is_missing = reason.rule == UNSUPPORTED_OP
            message = (
                "the delegate does not implement the op"
                if is_missing
                else f"{reason.found}. {reason.sentence}"
            )
            nodes, macs = self._at_stake(places)
            yield self._cause("blocker", message, places)._replace(nodes_at_stake=nodes, macs_at_stake=macs)

    def _was_rejected(self, place: Place) -> bool:
        """A node that the old model never offered to the delegate is no news either."""
        if place not in self._partners:
            return False
        subgraph, node = self._partners[place]
        return subgraph not in self._was.offers or node in self._was.offers[subgraph].rejected

    def _at_stake(self, places: list[Place]) -> tuple[int, int]:
        nodes = macs = 0
        for index in {subgraph for subgraph, _ in places}:
            offer, costs = self._now.offers[index], self._report.costs[index]
            still_rejected = offer.rejected.keys() - {node for subgraph, node in places if subgraph == index}
            selection = self._now.delegate.select(offer.scope, still_rejected, self._now.limits)
            would_take = [node for claim in selection.claims for node in claim]
            takes = [node for macro in offer.made for node in macro.nodes]
            nodes, macs = (
                nodes + len(would_take) - len(takes),
                macs + costs.macs(would_take) - costs.macs(takes),
            )
        return max(nodes, 0), max(macs, 0)


class ModelDifference(NamedTuple):
    old: Report
    new: Report
    inputs: list[str]
    ops: dict[str, tuple[int, int]]  # the counts before and after, of the ops whose count changed
    nodes: list[NodeChange]
    delegates: list[DelegateChange]


def difference(old: Report, new: Report) -> ModelDifference:
    """Both reports are of the same chain of delegates."""
    partners = match_models(old.model, new.model)
    changes = node_changes(old.model, new.model, partners)
    was, now = (
        Counter(node.name for graph in each.model.subgraphs for node in graph.nodes) for each in (old, new)
    )
    ops = {op: (was[op], now[op]) for op in sorted(was | now) if was[op] != now[op]}
    inputs = input_changes(old.model, new.model)
    return ModelDifference(old, new, inputs, ops, changes, delegate_changes(old, new, partners, changes))
