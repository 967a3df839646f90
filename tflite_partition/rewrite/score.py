"""How good a plan is, and when one is better than another."""

from typing import NamedTuple

from tflite_partition.analysis.report import Report


class Remainder(NamedTuple):
    """What is left once a delegate, and those before it, have taken their part."""

    nodes: int
    macs: int
    share: float  # of the model's MACs


class Score(NamedTuple):
    flex_nodes: int
    faults: int  # nodes that fail to build, or that a delegate computes wrongly
    refusals: int
    remainders: tuple[Remainder, ...]  # for each delegate that should take more
    hazards: int  # that depend on the back end
    partitions: int

    @property
    def is_perfect(self) -> bool:
        left = any(each.nodes for each in self.remainders)
        return not (self.flex_nodes or self.faults or self.refusals or self.hazards or left)

    @property
    def rank(self) -> tuple[object, ...]:
        """The lower, the better."""
        nodes = [each.nodes for each in self.remainders]
        return self.flex_nodes, self.faults, nodes, self.refusals, self.hazards, self.partitions

    def costs_nothing(self, before: "Score") -> bool:
        """No delegate has less of the work, nor the CPU more nodes. Making the model run comes first."""
        if (self.flex_nodes, self.faults) != (before.flex_nodes, before.faults):
            return (self.flex_nodes, self.faults) < (before.flex_nodes, before.faults)
        return self.refusals <= before.refusals and all(
            now.nodes <= then.nodes and (now.macs <= then.macs or now.share <= then.share)
            for now, then in zip(self.remainders, before.remainders, strict=True)
        )


def score_of(report: Report) -> Score:
    totals = report.totals
    nodes, macs, partitions, refusals, remainders = totals.nodes, totals.macs, 0, 0, []
    for outcome, taken in zip(report.plan.outcomes, totals.delegates, strict=True):
        if not outcome.delegate.is_fallback:
            nodes, macs, partitions = nodes - taken.nodes, macs - taken.macs, partitions + taken.partitions
            refusals += outcome.refused is not None
            remainders.append(Remainder(nodes, macs, macs / (totals.macs or 1)))
    wrong = sum(len(hazard.nodes) for hazard in report.hazards if hazard.is_wrong_result)
    hazards = sum(not hazard.is_wrong_result for hazard in report.hazards)
    faults = len(report.failures) + wrong
    return Score(totals.flex_nodes, faults, refusals, tuple(remainders), hazards, partitions)
