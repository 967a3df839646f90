"""The commands that would help a model, the most work first."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

from tflite_partition.analysis.coverage import REAL_SHARE, summed
from tflite_partition.analysis.invocation import command_line
from tflite_partition.delegates.delegate import Delegate
from tflite_partition.delegates.plan import Coverage
from tflite_partition.delegates.registry import BUILT_IN

if TYPE_CHECKING:
    from tflite_partition.analysis.fixable import FixPlan
    from tflite_partition.analysis.report import Report

_OUTLINE_COST = 0.1  # of the work: outlining leaves the blockers, and the hand-overs around them
_REAL_PARTITIONS = 4  # fewer; each costs a hand-over


class Action(NamedTuple):
    kind: str  # fix, reorder or outline
    command: str
    delegate: str | None
    before: Coverage
    after: Coverage  # for fix only an estimate, to rank by
    fix: "FixPlan | None" = None

    @property
    def makes_it_run(self) -> bool:
        return self.fix is not None and bool(self.fix.removes_flex or self.fix.faults)

    def is_worthwhile(self, total_macs: int) -> bool:
        return self.makes_it_run or is_real_gain(self.before, self.after, total_macs)


def is_real_gain(before: Coverage, after: Coverage, total_macs: int) -> bool:
    if after.macs == before.macs and not (total_macs and before.nodes):
        return after.nodes > before.nodes
    gain = after.macs - before.macs
    fewer = before.partitions - after.partitions
    return gain > REAL_SHARE * total_macs or (gain >= 0 and fewer >= _REAL_PARTITIONS)


def is_compiler(delegate: Delegate) -> bool:
    """It reads the file ahead of time, and is not known to look into the subgraphs of an outline."""
    return delegate.host is None and delegate.full_name in BUILT_IN


def find_actions(report: "Report") -> list[Action]:
    """Even those that gain little. None for a what-if, whose plan no command starts from."""
    flags = report.invocation.delegate_flags([outcome.delegate for outcome in report.plan.outcomes])
    if flags is None or report.options.what_if.flags or report.is_compiled:
        return []
    found = [*_fix(report, flags), *_rearrangements(report, flags)]

    def merit(action: Action) -> tuple[bool, float]:
        cost = _OUTLINE_COST * report.totals.macs * (action.kind == "outline")
        return action.makes_it_run, action.after.macs - action.before.macs - cost

    return sorted(found, key=merit, reverse=True)


def uncertain_fix(report: "Report") -> str | None:
    """The command for a model where no rewrite is sure to help, but `fix` may still find one."""
    from tflite_partition.analysis.rewritten import is_locked

    delegates = [outcome.delegate for outcome in report.plan.outcomes]
    flags = report.invocation.delegate_flags(delegates)
    if flags is None or report.options.what_if.flags or report.is_compiled or is_locked(report.model):
        return None
    if any(each.takes_positions for each in delegates) or any(each.fix for each in report.actions):
        return None
    return command_line("fix", report.model.path, [*flags, *report.invocation.shape_flags], "fixed")


def _fix(report: "Report", flags: Sequence[str]) -> Iterator[Action]:
    if not report.may_need_fix:
        return
    from tflite_partition.analysis.fixable import plan_fix

    if plan := plan_fix(report):
        command = command_line("fix", report.model.path, [*flags, *plan.flags], "fixed")
        place = report.target
        name = None if place is None else report.plan.outcomes[place].delegate.name
        before = Coverage(0, 0) if place is None else report.totals.delegates[place]
        yield Action("fix", command, name, before, plan.estimate or before, plan)


def _rearrangements(report: "Report", flags: Sequence[str]) -> Iterator[Action]:
    options, path = report.options, report.model.path
    flags = [*flags, *["--preserve-order"] * options.preserve_order]
    flags += [] if options.min_nodes is None else ["--min-nodes", str(options.min_nodes)]
    if found := report.reordering:
        limit = [] if options.max_partitions is None else ["--max-partitions", str(options.max_partitions)]
        command = command_line("", path, [*flags, *limit, "--reorder"], "reordered")
        yield Action("reorder", command, found.delegate, found.before, found.after)
    if report.outlining.nodes:
        outcome, before = next(
            (outcome, coverage)
            for outcome, coverage in zip(report.plan.outcomes, report.totals.delegates, strict=True)
            if any(offer.selection.dropped for offer in outcome.offers.values())
        )
        if is_compiler(outcome.delegate):
            return
        command = command_line("", path, [*flags, "--max-partitions", "0"], "outlined")
        yield Action("outline", command, outcome.delegate.name, before, summed([before, report.outlining]))
