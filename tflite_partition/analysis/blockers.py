"""What keeps nodes off a delegate, grouped by cause and ranked by partitioning again without it."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from tflite_partition.analysis.costs import SubgraphCosts, plan_costs
from tflite_partition.analysis.coverage import summed
from tflite_partition.delegates.chain import apply_selection
from tflite_partition.delegates.plan import Coverage, Offer, Outcome, Plan
from tflite_partition.delegates.rule import KEPT_OFF, UNSUPPORTED_OP, Reason, op_key
from tflite_partition.graph.model import Node
from tflite_partition.partitioner.schedule import Unschedulable

MAX_CAUSES = 64  # for one delegate; beyond these the rarest are not tried
_COMPILED_OPS = ("ethos-u", "edgetpu-custom-op", "DISPATCH_OP")  # code for an NPU, not for a delegate


class Blocker(NamedTuple):
    delegate: str
    cause: str  # an op for one that is not implemented, or else a rule's id; `--assume-supported` takes it
    reason: Reason  # its first node's
    nodes: list[tuple[int, Node]]  # (subgraph, node)
    before: Coverage
    after: Coverage

    @property
    def ops(self) -> list[tuple[str, int]]:
        return Counter(node.name for _, node in self.nodes).most_common()

    @property
    def what_if(self) -> str:
        return f"{self.delegate}:{self.cause}"


def find_blockers(plan: Plan) -> list[Blocker]:
    """In the order of the delegates, and for each from the largest gain down."""
    blockers = []
    seen = set()
    for outcome in plan.outcomes:
        if outcome.delegate.is_fallback or outcome.delegate.takes_positions:
            continue  # what they leave is not for the model's author to fix
        if outcome.delegate.name not in seen:  # a what-if cannot tell two of one name apart
            seen.add(outcome.delegate.name)
            blockers += sorted(_blockers_of(outcome, plan), key=_rank)
    return blockers


def _rank(blocker: Blocker) -> tuple[int, int, int, str]:
    return -blocker.after.nodes, blocker.after.partitions, len(blocker.nodes), blocker.cause


def _blockers_of(outcome: Outcome, plan: Plan) -> Iterable[Blocker]:
    causes: dict[str, list[tuple[int, Node]]] = {}
    for index, offer in outcome.offers.items():
        for position, reason in offer.rejected.items():
            node = offer.scope.subgraph.nodes[position]
            # Flex ops have advice of their own, and Vela removes some nodes that it would reject.
            is_meant = reason.rule == KEPT_OFF or node.is_flex or node.name in _COMPILED_OPS
            if not is_meant and position not in offer.after.delegated:
                cause = op_key(node) if reason.rule == UNSUPPORTED_OP else reason.rule
                causes.setdefault(cause, []).append((index, node))
    if not causes:
        return
    costs = plan_costs(plan)
    today = {i: costs[i].coverage(macro.nodes for macro in offer.made) for i, offer in outcome.offers.items()}
    before = summed(today.values())
    for cause, nodes in sorted(causes.items(), key=lambda item: -len(item[1]))[:MAX_CAUSES]:
        reason = outcome.offers[nodes[0][0]].rejected[nodes[0][1].index]
        after = _coverage_without(nodes, outcome, today, costs)
        yield Blocker(outcome.delegate.name, cause, reason, nodes, before, after)


def _coverage_without(
    fixed: list[tuple[int, Node]],
    outcome: Outcome,
    today: Mapping[int, Coverage],
    costs: Sequence[SubgraphCosts],
) -> Coverage:
    by_subgraph: dict[int, set[int]] = {}
    for index, node in fixed:
        by_subgraph.setdefault(index, set()).add(node.index)
    parts = []
    skipped: set[int] = set()
    for index, offer in outcome.offers.items():
        if index in skipped:  # the body of a composite that is now taken, and that does its work
            parts.append(Coverage(0, 0, sum(costs[index].node_macs)))
        elif index not in by_subgraph:
            parts.append(today[index])
        else:
            try:
                parts.append(_select_again(offer, outcome, by_subgraph[index], skipped, costs[index]))
            except Unschedulable:
                return Coverage(0, 0)
    return summed(parts)


def _select_again(
    offer: Offer, outcome: Outcome, fixed: set[int], skipped: set[int], costs: SubgraphCosts
) -> Coverage:
    selection = outcome.delegate.select(offer.scope, offer.rejected.keys() - fixed, outcome.limits)
    skipped.update(selection.skipped_subgraphs)
    if len(selection.claims) == 1 and not selection.rewired:  # the usual case needs no boundary tensors
        [claim] = selection.claims
        return Coverage(len(claim), offer.scope.plan.count_partitions(claim), costs.macs(claim))
    made = apply_selection(offer.scope.plan, selection, outcome.delegate.name).macros_since(offer.scope.plan)
    return costs.coverage(macro.nodes for macro in made)
