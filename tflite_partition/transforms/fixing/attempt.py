"""One run of the rewrites over a fresh draft. To undo a rewrite, the search runs again without it."""

from collections.abc import Collection, Hashable
from functools import partial
from typing import NamedTuple

from tflite_partition.analysis.report import Report
from tflite_partition.delegates.chain import apply_chain
from tflite_partition.draft.dead import remove_dead
from tflite_partition.draft.freeze import Frozen, freeze
from tflite_partition.draft.graph import DraftNode, Value
from tflite_partition.draft.read import draft_of
from tflite_partition.graph.model import Model
from tflite_partition.lazy import cached_property
from tflite_partition.transforms.fixes.catalog import FIXES, FLEX_RULES, PASSES
from tflite_partition.transforms.fixes.editable import editable_graphs
from tflite_partition.transforms.fixes.rule import Fix, Pass, Skip
from tflite_partition.transforms.fixes.shapes.settle import settle
from tflite_partition.transforms.fixing.request import FixRequest
from tflite_partition.transforms.fixing.rewriter import NO_REWRITE, Rewriter
from tflite_partition.transforms.fixing.score import Score, score_of
from tflite_partition.transforms.fixing.tidy import tidy
from tflite_partition.transforms.fixing.verdicts import (
    FLEX_OP,
    UNLIMITED,
    Obstacle,
    obstacles,
    refused_by,
    refused_flex,
)

BLOCKERS = "blockers"  # in `omitted`, it stands for every site
_MOST_ROUNDS = 8  # one rewrite opens the way for another, as a fold does for an unrolling
_MOST_SWEEPS = 4


class RewriteStep(NamedTuple):
    """One node's replacement, or one run of a pass."""

    uses: list[tuple[Fix | Pass, str]]  # each rewrite, with the name of the tensor where it was made
    site: int | None = None  # for a blocker: the node that it goes back to, by its place before any sweep


class Attempt:
    """`omitted` holds sites, and ids of passes and hazards. `most_steps` stops it early, for `blame`."""

    def __init__(
        self,
        model: Model,
        request: FixRequest,
        omitted: Collection[Hashable] = (),
        most_steps: int | None = None,
    ) -> None:
        self.request, self.omitted, self._most_steps = request, frozenset(omitted), most_steps
        self.draft = draft_of(model)
        self.steps: list[RewriteStep] = []
        self.skips: dict[DraftNode, Skip] = {}
        self.sites: dict[DraftNode, int] = {}  # of every node that a sweep saw or made
        self.touching: list[tuple[int, int]] = []  # sites whose nodes were neighbours
        self._moved: set[int] = set()

        settle(self.draft, request.input_shapes)
        self._run_passes()
        for place, delegate in enumerate(request.delegates):
            if not (delegate.is_fallback or BLOCKERS in self.omitted):
                self._sweep_until_settled(place)
        tidy(self.draft)

    @cached_property
    def frozen(self) -> Frozen:
        return freeze(self.draft)

    @cached_property
    def report(self) -> Report:
        options = self.request.options
        return Report(apply_chain(self.frozen.model, self.request.delegates, options), options)

    @cached_property
    def score(self) -> Score:
        return score_of(self.report)

    @property
    def _has_stopped(self) -> bool:
        return len(self.steps) == self._most_steps

    def _run_passes(self) -> None:
        allowed = self.request.allowed | {None}
        passes = [each for each in PASSES if each.id not in self.omitted and each.opt_in in allowed]
        for _ in range(_MOST_ROUNDS):
            count = len(self.steps)
            self._remove_flex()
            for each in passes:
                self._run_pass(each)
            if len(self.steps) == count:
                break
            remove_dead(self.draft)

    def _run_pass(self, rule: Pass) -> None:
        uses: list[tuple[Fix | Pass, str]] = []
        for event in () if self._has_stopped else rule.edit(self.draft):
            if isinstance(event, Value):
                uses.append((rule, event.name))
            else:
                self.skips[event[0]] = event[1]
        self.steps += [RewriteStep(uses)] if uses else []

    def _remove_flex(self) -> None:
        if nodes := [node for graph in editable_graphs(self.draft) for node in graph.nodes if node.is_flex]:
            fixes = [fix for fix in FIXES if fix.id in FLEX_RULES]
            rewriter = Rewriter(self.draft, fixes, self.request.allowed, refused_flex)
            for node in nodes:
                self._rewrite(rewriter, node, FLEX_OP, None)

    def _sweep_until_settled(self, place: int) -> None:
        judge = partial(refused_by, self.request.delegates[place], self.draft.source)
        fixes = [fix for fix in FIXES if fix.id not in FLEX_RULES]
        rewriter = Rewriter(self.draft, fixes, self.request.allowed, judge)
        for sweep in range(_MOST_SWEEPS):
            count = len(self.steps)
            rewriter.may_leave_adapters = sweep < _MOST_SWEEPS - 2
            for node, obstacle in self._blocked(place):
                is_given_up = obstacle.is_tolerable and self.omitted.issuperset(obstacle.hazards)
                if self.sites[node] not in self.omitted and not is_given_up:
                    self._rewrite(rewriter, node, obstacle, self.sites[node])
            if len(self.steps) == count:
                break
            remove_dead(self.draft)

    def _blocked(self, place: int) -> list[tuple[DraftNode, Obstacle]]:
        frozen, editable = freeze(self.draft), set(editable_graphs(self.draft))
        for nodes in frozen.nodes:
            for node in nodes:
                self.sites.setdefault(node, len(self.sites))
        # An earlier delegate keeps its limits: what it drops is for this one to take.
        options = (
            UNLIMITED if self.request.targets[0] is self.request.delegates[place] else self.request.options
        )
        outcome = apply_chain(frozen.model, self.request.delegates[: place + 1], options).outcomes[place]
        found = sorted(obstacles(outcome).items())
        blocked = [(frozen.nodes[index][node], obstacle) for (index, node), obstacle in found]
        return [(node, obstacle) for node, obstacle in blocked if node.graph in editable and not node.is_flex]

    def _rewrite(self, rewriter: Rewriter, node: DraftNode, obstacle: Obstacle, site: int | None) -> None:
        if node.graph is None or self._has_stopped:
            return
        name = node.results[0].name if node.results else ""
        sources = [self.sites.get(value.producer) for value in node.operands if value.producer]
        found = rewriter.rewrite(node, obstacle)
        if isinstance(found, Skip):
            if found is not NO_REWRITE or node not in self.skips:
                self.skips[node] = found
            return
        self.steps.append(RewriteStep([(fix, name) for fix in dict.fromkeys(found.fixes)], site))
        if site is not None:
            self.sites.update(dict.fromkeys(found.added, site))
            self.touching += [
                (site, other) for other in sources if other in self._moved and other is not None
            ]
            self._moved.add(site)
