"""What would give a delegate more of a model: its blockers, the route, another order, or an outline."""

from functools import cached_property

from tflite_partition.analysis.actions import Action, find_actions
from tflite_partition.analysis.blockers import Blocker, Trials, find_blockers
from tflite_partition.analysis.entry import JsonObject
from tflite_partition.analysis.fix_advice import KnownRewrites
from tflite_partition.analysis.outlining import outlining_gain
from tflite_partition.analysis.report import Report
from tflite_partition.analysis.route.source_changes import source_change
from tflite_partition.analysis.route.steps import Route, find_route
from tflite_partition.cost.coverage import Coverage
from tflite_partition.cut.reorder import Reordering, best_order


class Remedies:
    def __init__(self, report: Report) -> None:
        self._report, self.plan = report, report.plan

    @cached_property
    def blockers(self) -> list[Blocker]:
        accelerators = [each for each in self.plan.outcomes if not each.delegate.is_fallback]
        if not any(offer.rejected for each in accelerators for offer in each.offers.values()):
            return []
        return find_blockers(self._trials)

    @cached_property
    def _trials(self) -> list[Trials]:
        return [Trials(outcome, self._report.costs) for outcome in self.plan.outcomes]

    @cached_property
    def route(self) -> Route | None:
        """For the target. None where it rejects nothing, or where changing nodes would not help."""
        if self._report.target is None or self._report.is_compiled:
            return None
        outcome = self.plan.outcomes[self._report.target]
        rejects = any(offer.rejected for offer in outcome.offers.values())
        if outcome.delegate.takes_positions or not (rejects or outcome.dynamic_subgraph is not None):
            return None
        return find_route(
            self.plan,
            self._report.options,
            self._report.target,
            self._trials[self._report.target],
            self._report.totals,
        )

    @cached_property
    def reordering(self) -> Reordering | None:
        offers = [offer for outcome in self.plan.outcomes for offer in outcome.offers.values()]
        if not any(offer.is_divided for offer in offers):
            return None
        return best_order(self._report)

    @cached_property
    def outlining(self) -> Coverage:
        """How much more is delegated once every candidate partition is outlined."""
        return outlining_gain(self._report)

    def to_dict(self) -> JsonObject:
        report = self._report
        return {
            "blockers": [_blocker(report, blocker) for blocker in self.blockers],
            "route": _route(report),
            "advice": [_action(action) for action in find_actions(report)],
            "reorder": _reorder(report),
            "outline_gain": self.outlining.nodes,
        }


def _blocker(report: Report, blocker: Blocker) -> JsonObject:
    return {
        "delegate": blocker.delegate,
        **blocker.reason.to_dict(),
        "nodes": [{"subgraph": subgraph, "node": node.index} for subgraph, node in blocker.nodes],
        "ops": dict(blocker.ops),
        "layers": report.layers((subgraph, node.index) for subgraph, node in blocker.nodes),
        "before": _coverage(blocker.before),
        "after": _coverage(blocker.after),
        "assume_supported": blocker.what_if,
    }


def _route(report: Report) -> JsonObject | None:
    if not (route := report.route):
        return None
    steps = [
        {
            "cause": step.root.id,
            "nodes": [report.place(*key) | {"rule": why.rule} for key, why in step.nodes.items()],
            "after": _coverage(step.after),
            "source_change": change._asdict() if (change := source_change(report.model, step)) else None,
        }
        for step in route.steps
    ]
    return {"delegate": route.delegate.name, "steps": steps, "what_if": route.what_if}


def _action(action: Action) -> JsonObject:
    known = action.fix if isinstance(action.fix, KnownRewrites) else KnownRewrites([], [], [], 0)
    return {
        "action": action.kind,
        "command": action.command,
        "is_worthwhile": action.is_worthwhile,
        "steps": known.steps,
        "flex_nodes": len(known.flex_nodes),
        "faults": known.faults,
        "after": None if action.fix else _coverage(action.after),
    }


def _reorder(report: Report) -> JsonObject | None:
    if not (found := report.reordering):
        return None
    return {"delegate": found.delegate, "before": _coverage(found.before), "after": _coverage(found.after)}


def _coverage(coverage: Coverage) -> JsonObject:
    return {"nodes": coverage.nodes, "partitions": coverage.partitions, "macs": coverage.macs}
