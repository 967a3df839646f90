"""Applying delegates one after another, as Interpreter::ModifyGraphWithDelegate does."""

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from tflite_partition.delegates.delegate import Delegate, Selection
from tflite_partition.delegates.plan import Offer, Outcome, Plan
from tflite_partition.delegates.rule import REFUSED, SKIPPED_SUBGRAPH, Reason
from tflite_partition.delegates.scope import Scope
from tflite_partition.delegates.what_if import WhatIf
from tflite_partition.graph.model import Model, Node, Subgraph
from tflite_partition.partitioner.schedule import Unschedulable
from tflite_partition.partitioner.selection import Limits
from tflite_partition.partitioner.subsets import ExecutionPlan

if TYPE_CHECKING:
    from tflite_partition.facts.prepare import Preparer

_OFFERED = "The runtime offers the subgraph to delegates."
_APPLIED = "The runtime can apply the delegate to the model."


class Options(NamedTuple):
    max_partitions: int | None = None  # None keeps each delegate's default, and 0 lifts the limit
    min_nodes: int | None = None
    preserve_order: bool = False
    what_if: WhatIf = WhatIf()

    def limits(self, delegate: Delegate) -> Limits:
        return Limits(
            delegate.limits.max_partitions if self.max_partitions is None else self.max_partitions or None,
            delegate.limits.min_nodes if self.min_nodes is None else max(self.min_nodes, 1),
        )


def apply_chain(model: Model, delegates: Sequence[Delegate], options: Options | None = None) -> Plan:
    chain = _Chain(model, options or Options())
    for delegate in delegates:
        chain.apply(delegate)
    return Plan(model, chain.outcomes, [plan.subsets() for plan in chain.plans], frozenset(chain.skipped))


def apply_selection(plan: ExecutionPlan, selection: Selection, name: str) -> ExecutionPlan:
    plan = plan.rewired(selection.rewired)
    for claimed in selection.claims:
        plan = plan.replace(claimed, name)
    return plan


class _Chain:
    def __init__(self, model: Model, options: Options) -> None:
        self.model, self.options = model, options
        self.plans = self.original_plans()
        self.outcomes: list[Outcome] = []
        self.prepared: set[int] = set()  # subgraphs that a static-only delegate had prepared
        self.skipped = {
            subgraph.index: Reason(SKIPPED_SUBGRAPH, _OFFERED, 'its name begins with "VALIDATION:"')
            for subgraph in model.subgraphs
            if subgraph.is_validation
        }

    @cached_property
    def preparer(self) -> "Preparer":
        """First needed by the first static-only delegate, which finds what earlier ones took."""
        from tflite_partition.facts.prepare import Delegated, Preparer

        delegated = {}
        for index, plan in enumerate(self.plans):
            outputs = {t for step in plan.steps if not isinstance(step, Node) for t in step.outputs}
            delegated[index] = Delegated(plan.delegated, outputs)
        return Preparer(self.model, delegated)

    def original_plans(self) -> list[ExecutionPlan]:
        return [ExecutionPlan(subgraph, self.options.preserve_order) for subgraph in self.model.subgraphs]

    def apply(self, delegate: Delegate) -> None:
        if why := delegate.unneeded([each.delegate for each in self.outcomes], not self.plans[0].nodes):
            passed_over = dict.fromkeys(range(len(self.plans)), Reason(SKIPPED_SUBGRAPH, _OFFERED, why))
            self.outcomes.append(self.outcome(delegate, {}, None)._replace(passed_over=passed_over))
            return
        offers: dict[int, Offer] = {}
        refused = None
        for subgraph in self.model.subgraphs:
            if subgraph.index in self.skipped:
                continue
            if delegate.static_only and (refused := self.prepare(subgraph)):
                # Earlier subgraphs stay delegated.
                outcome = self.outcome(delegate, offers, refused)
                self.outcomes.append(outcome._replace(dynamic_subgraph=subgraph.index))
                return
            try:
                offers[subgraph.index] = self.offer(delegate, subgraph)
            except Unschedulable as cause:
                refused = f"subgraph {subgraph.index} cannot be partitioned: {cause}"
                offers = {}
                self.undo(f"the runtime removes it when {delegate.name} fails")
                break
        self.outcomes.append(self.outcome(delegate, offers, refused))

    def outcome(self, delegate: Delegate, offers: dict[int, Offer], refused: str | None) -> Outcome:
        refusal = Reason(REFUSED, _APPLIED, refused or "")
        passed_over = {i: self.skipped.get(i, refusal) for i in range(len(self.plans)) if i not in offers}
        limits = self.options.limits(delegate)
        return Outcome(delegate, limits, offers, passed_over, refused, delegate.assumptions(self.model))

    def prepare(self, subgraph: Subgraph) -> str | None:
        """Return why a static-only delegate is refused here, if it is."""
        if subgraph.index in self.prepared:
            return None
        if (why := self.preparer.why_dynamic(subgraph.index)) and not self.options.what_if.static:
            return f"it needs static shapes, and {why}"
        self.prepared.add(subgraph.index)
        return None

    def offer(self, delegate: Delegate, subgraph: Subgraph) -> Offer:
        index, before = subgraph.index, self.plans[subgraph.index]
        tensors = self.preparer.subgraph(index).tensors if index in self.prepared else subgraph.tensors
        known = self.preparer.subgraph(index).known if index in self.prepared else ()
        scope = Scope(self.model, before, tensors, known)
        rejected = self.options.what_if.apply(delegate, scope, delegate.judge(scope))
        selection = delegate.select(scope, rejected, self.options.limits(delegate))
        after = self.plans[index] = apply_selection(before, selection, delegate.name)
        for skipped in selection.skipped_subgraphs:
            found = f"it is the body of a composite that {delegate.name} takes"
            self.skipped[skipped] = Reason(SKIPPED_SUBGRAPH, _OFFERED, found)
        return Offer(scope, rejected, selection, after.macros_since(before), after)

    def undo(self, why: str) -> None:
        """A delegate that fails takes all earlier ones with it."""
        self.plans = self.original_plans()
        self.prepared.clear()
        self.outcomes = [
            self.outcome(each.delegate, {}, each.refused or why)
            if any(offer.made for offer in each.offers.values())
            else each
            for each in self.outcomes
        ]
