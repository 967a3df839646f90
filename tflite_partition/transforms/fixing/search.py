"""Keeping what pays: make every rewrite, partition again, then leave out each group that gains nothing."""

from collections import Counter
from collections.abc import Callable, Hashable

from tflite_partition.graph.model import Model
from tflite_partition.transforms.fixes.catalog import FLEX_RULES, PASSES
from tflite_partition.transforms.fixes.rule import Fix, Pass
from tflite_partition.transforms.fixing.attempt import BLOCKERS, Attempt
from tflite_partition.transforms.fixing.request import FixRequest
from tflite_partition.transforms.fixing.score import Score
from tflite_partition.transforms.fixing.verdicts import is_wrong_result

# Each trial rewrites the whole model again. Trials of single groups may cover this many nodes in all,
# so that time stays linear; a large model's groups are only tried together.
_NODE_BUDGET = 20_000


class Search:
    def __init__(
        self, model: Model, request: FixRequest, before: Score, progress: Callable[[str], None]
    ) -> None:
        self._model, self._request, self._progress = model, request, progress
        self._floor = before
        self._trials = 0

    def best(self) -> Attempt:
        best = self._attempt(frozenset())
        cured = {rule.cures for step in best.steps for rule, _ in step.uses if isinstance(rule, Fix)}
        remaining = {hazard.id for hazard in best.report.hazards if not is_wrong_result(hazard)}
        if self._floor.flex_nodes or self._request.input_shapes:  # these change whether or not they pay
            needed = frozenset({BLOCKERS, *(each.id for each in PASSES if each.id not in FLEX_RULES)})
            self._floor = self._floor if best.score.is_perfect else self._attempt(needed).score
        if cured & remaining:  # one node that keeps a hazard makes the others' cures idle
            best = self._without(best, frozenset(cured & remaining))
        for rule in reversed(dict.fromkeys(rule for step in best.steps for rule, _ in step.uses)):
            if isinstance(rule, Pass) and rule.id not in FLEX_RULES and self._may_be_idle(rule, best):
                best = self._without(best, {rule.id}, is_wanted=self._is_wanted(rule))
        if not best.score.is_perfect:
            best = self._without_idle_sites(best)
        if not best.score.costs_nothing(self._floor):
            best = self._without(best, {BLOCKERS})
        if not best.score.costs_nothing(self._floor):
            best = self._attempt(frozenset({BLOCKERS, *(e.id for e in PASSES if e.id not in FLEX_RULES)}))
        return best

    def _is_wanted(self, rule: Pass) -> bool:
        """The user who pins shapes expects them to be folded, unless that does harm."""
        return bool(self._request.input_shapes) and rule.opt_in is None

    def _may_be_idle(self, rule: Pass, best: Attempt) -> bool:
        return not (best.score.is_perfect and self._is_wanted(rule))

    def _without_idle_sites(self, best: Attempt) -> Attempt:
        groups = _groups(best)
        if not groups:
            return best
        taken, left = _placement(best)
        off = [group for group in groups if not any(taken[site] for site in group)]
        off = [group for group in off if any(left[site] for site in group)]
        no_fewer = [group for group in groups if sum(left[site] for site in group) >= len(group)]
        for suspects in dict.fromkeys(frozenset().union(*each) for each in (groups, no_fewer, off)):
            if not suspects <= best.omitted:
                best = self._without(best, suspects)
        size = sum(map(len, best.frozen.nodes))
        groups.sort(key=lambda group: -sum(left[site] for site in group))
        for group in [each for each in groups if not each <= best.omitted][: _NODE_BUDGET // max(size, 1)]:
            best = self._without(best, group)
        return best

    def _without(
        self, best: Attempt, items: set[Hashable] | frozenset[Hashable], is_wanted: bool = False
    ) -> Attempt:
        """The better of `best` and an attempt that omits these too; of two that are as good, the plainer."""
        other = self._attempt(best.omitted | items)
        new, old = ((not each.score.costs_nothing(self._floor), each.score.rank) for each in (other, best))
        return other if new < old or (new == old and not is_wanted) else best

    def _attempt(self, omitted: frozenset[Hashable]) -> Attempt:
        self._trials += 1
        self._progress(
            "Rewriting" if self._trials == 1 else f"Undoing what gains nothing (trial {self._trials})"
        )
        return Attempt(self._model, self._request, omitted)


def _groups(attempt: Attempt) -> list[frozenset[int]]:
    """The rewritten sites, with neighbours together: their adapters cancel, so they pay only as one."""
    neighbours: dict[int, list[int]] = {step.site: [] for step in attempt.steps if step.site is not None}
    for one, other in attempt.touching:
        neighbours[one].append(other)
        neighbours[other].append(one)
    groups = []
    while neighbours:
        group, pending = set(), [next(reversed(neighbours))]
        while pending:
            group.add(site := pending.pop())
            pending += neighbours.pop(site, ())
        groups.append(frozenset(group))
    return groups


def _placement(attempt: Attempt) -> tuple[Counter[int | None], Counter[int | None]]:
    """For each site, how many of its nodes are delegated, and how many are not."""
    taken: Counter[int | None] = Counter()
    left: Counter[int | None] = Counter()
    for nodes, subsets in zip(attempt.frozen.nodes, attempt.report.plan.subsets, strict=True):
        for subset in subsets:
            (taken if subset.delegate else left).update(attempt.sites.get(nodes[n]) for n in subset.nodes)
    return taken, left
