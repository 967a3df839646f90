"""Replacing one node with nodes that a delegate takes: a search among the fixes, and among theirs in turn."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

from tflite_partition.draft.builder import Builder
from tflite_partition.draft.graph import Draft, DraftNode, Graph, Value
from tflite_partition.draft.inference import check_node
from tflite_partition.draft.new_nodes import CannotBuild
from tflite_partition.draft.replace import fitted, replace_values
from tflite_partition.draft.view import DraftRanges
from tflite_partition.errors import Rejected
from tflite_partition.formatting import shorten
from tflite_partition.graph.schema import Op
from tflite_partition.graph.types import FLOAT32_MAX
from tflite_partition.rewrite.budget import Addition, Allowance, growth
from tflite_partition.rewrite.harm import Harm, Harmful
from tflite_partition.rewrite.rule import ANY_OP, SLOWER, Rewrite, Skip
from tflite_partition.rewrite.verdicts import Obstacle

# Which of these new nodes are not taken, and why. The mapping gives the old values that they will write.
Judge = Callable[[Sequence[DraftNode], Mapping[Value, Value]], Mapping[DraftNode, Obstacle]]

# These stand between a rewritten node and its neighbours, and vanish when the neighbours are rewritten too.
ADAPTER_OPS = frozenset({Op.RESHAPE, Op.CAST})
_MOST_DEPTH = 5
_PREFIX_WIDTH = 120
NO_REWRITE = Skip("no rewrite is known for it")


class Rewritten(NamedTuple):
    fixes: list[Rewrite]  # the node's own, then those for the nodes that it built
    added: list[DraftNode]


class _Candidate(NamedTuple):
    fixes: list[Rewrite]
    added: list[DraftNode]
    replacement: dict[Value, Value]
    refused_adapters: int
    assumed: list[Value]  # it is right only for the sizes that these have now


class Legalizer:
    def __init__(
        self,
        draft: Draft,
        fixes: Sequence[Rewrite],
        allowed: Collection[str],
        judge: Judge,
        budget: Allowance | None = None,
        largest_float: float = FLOAT32_MAX,
    ) -> None:
        self._draft, self._fixes, self._allowed, self._judge = draft, fixes, allowed, judge
        self._ranges = DraftRanges(largest_float)
        self._budget, self._harm = budget, Harm(draft, self._ranges)
        self._by_op: dict[str, list[Rewrite]] = {}
        self._added: list[DraftNode] = []  # by the attempts in progress
        self._assumed: list[Value] = []  # by those of them that were committed
        self._named: set[Value | None] = {value for graph in draft.graphs for value in graph.outputs}
        self._named.update(value for signature in draft.signatures for _, value in signature.outputs)
        self._is_last_resort = False  # nothing exact and cheap removes a fault, so any fix may
        self._was_strict = False  # a fix was passed over for its rounding or its cost
        self.may_leave_adapters = True

    def rewrite(self, node: DraftNode, obstacle: Obstacle) -> Rewritten | Skip:
        self._added, self._assumed = [], []
        self._is_last_resort, self._was_strict = node.is_flex, False
        found = self._rewrite(node, obstacle, ())
        if isinstance(found, Skip) and obstacle.is_fault and self._was_strict:
            self._is_last_resort = True
            found = self._rewrite(node, obstacle, ())
        if isinstance(found, Skip):
            return found
        self._draft.assume_sizes(self._assumed)
        return Rewritten(found, [each for each in self._added if each.graph])

    def _rewrite(
        self, node: DraftNode, obstacle: Obstacle, stack: tuple[tuple[str, str], ...]
    ) -> list[Rewrite] | Skip:
        assert node.graph is not None
        try:
            check_node(node)
        except Rejected as error:
            return Skip(f"its operands or options are not those that the op takes: {error}")
        skips: list[Skip] = []
        best: tuple[int, Rewrite] | None = None
        for fix in self._fixes_for(node, obstacle):
            if (fix.id, node.name) in stack:
                continue
            marks = len(self._added), len(self._assumed)
            found = self._attempt(fix, node, obstacle, stack)
            if isinstance(found, _Candidate):
                if skip := self._needs_consent(found, is_nested=bool(stack)):
                    skips.append(skip)
                elif not found.refused_adapters:
                    return self._commit(node.graph, found, is_nested=bool(stack))
                elif self.may_leave_adapters and (best is None or found.refused_adapters < best[0]):
                    best = found.refused_adapters, fix
            elif found:
                skips.append(found)
            self._take_back(*marks)
        if best and isinstance(found := self._attempt(best[1], node, obstacle, stack), _Candidate):
            return self._commit(node.graph, found, is_nested=bool(stack))
        return min(skips, key=lambda skip: skip.flag is None, default=NO_REWRITE)

    def _fixes_for(self, node: DraftNode, obstacle: Obstacle) -> Iterator[Rewrite]:
        if node.name not in self._by_op:
            self._by_op[node.name] = [fix for fix in self._fixes if node.name in fix.ops or ANY_OP in fix.ops]
        fixes = self._by_op[node.name]
        return (
            fix
            for fix in fixes
            if (fix.cures in obstacle.hazards if fix.cures else not obstacle.is_tolerable)
        )

    def _needs_consent(self, candidate: _Candidate, is_nested: bool) -> Skip | None:
        fixes = candidate.fixes
        if missing := sorted({fix.opt_in for fix in fixes if fix.opt_in and fix.opt_in not in self._allowed}):
            return Skip(f"the rewrite {fixes[0].id} needs your consent", f"--allow {','.join(missing)}")
        if is_nested or self._budget is None or self._is_last_resort:
            return None
        if excess := self._budget.excess(self._growth(candidate)):
            self._was_strict = True
            return Skip(f"the rewrite {fixes[0].id} {excess}", f"--allow {SLOWER}")
        return None

    def _growth(self, candidate: _Candidate) -> Addition:
        results = set(candidate.replacement.values())
        removed = _unread_without(candidate.replacement, self._named | results)
        added = [node for node in candidate.added if node.graph and node not in removed]
        return growth(added, removed, results)

    def _attempt(
        self, fix: Rewrite, node: DraftNode, obstacle: Obstacle, stack: tuple[tuple[str, str], ...]
    ) -> _Candidate | Skip | None:
        mark = len(self._added)
        b = self._builder(fix, node)
        replacement = self._build(fix, node, b, is_nested=bool(stack))
        if not isinstance(replacement, dict):
            return replacement
        is_sized = b.sized or not fix.resizable
        assumed = [*b.sized, *node.operands, *node.results, *replacement] if is_sized else []
        built = [each for each in self._added[mark:] if each.graph]
        harm = self._harm.of_infinities(node, [] if fix.opens_body else built, replacement)
        if not (harm or self._is_last_resort or fix.is_exact(node)):
            harm = self._harm.of_rounding(replacement)
            self._was_strict |= harm is not None
        if harm:
            return harm
        refused = self._judge(built, replacement) if built and not fix.opens_body else {}
        fixes, adapters = [fix], 0
        pending = set(replacement.values()) - self._named
        self._named |= pending  # the fixes of the new nodes must keep these
        self._harm.pending.append(replacement)
        try:
            for new, why in refused.items():
                if new.graph is None:
                    continue
                if new.op in ADAPTER_OPS:
                    adapters += 1
                else:
                    is_deep = len(stack) == _MOST_DEPTH
                    found = NO_REWRITE if is_deep else self._rewrite(new, why, (*stack, (fix.id, node.name)))
                    if isinstance(found, Skip):
                        is_no_news = ANY_OP in fix.ops or (new.name, why.found) == (node.name, obstacle.found)
                        return _needs(new, why.found, found, is_no_news)
                    fixes += found
        finally:
            self._named -= pending
            self._harm.pending.pop()
        return _Candidate(fixes, self._added[mark:], replacement, adapters, assumed)

    def _builder(self, fix: Rewrite, node: DraftNode) -> Builder:
        assert node.graph is not None
        label = node.results[0].name.partition(";")[0] if node.results else ""
        return Builder(
            self._draft, node.graph, node, shorten(label, _PREFIX_WIDTH) or fix.id, node, self._ranges
        )

    def _build(
        self, fix: Rewrite, node: DraftNode, b: Builder, is_nested: bool
    ) -> dict[Value, Value] | Skip | None:
        try:
            result = fix.apply(b)
            if not isinstance(result, dict):
                return result
            if is_nested and not {old.producer for old in result} <= set(self._added):
                return None  # only what an attempt has added can be taken back
            return fitted(result, b, self._named) or None
        except CannotBuild as error:
            return Skip.of(error)
        finally:
            self._added += b.added

    def _commit(self, graph: Graph, candidate: _Candidate, is_nested: bool) -> list[Rewrite]:
        if self._budget and not (is_nested or self._is_last_resort):
            self._budget.spend(self._growth(candidate))
        replace_values(
            graph, candidate.replacement, [node for node in candidate.added if node.graph], self._named
        )
        self._assumed += candidate.assumed
        if not is_nested:
            self._harm.inherit(candidate.replacement)
        return candidate.fixes

    def _take_back(self, added: int, assumed: int) -> None:
        for node in reversed(self._added[added:]):
            if node.graph:
                node.graph.remove(node)
        del self._added[added:], self._assumed[assumed:]


def _unread_without(replaced: Collection[Value], kept: Collection[Value | None]) -> set[DraftNode]:
    """The nodes that go once nothing reads the replaced values."""
    gone: set[DraftNode] = set()
    pending = [value.producer for value in replaced]
    while pending:
        node = pending.pop()
        if node is None or node in gone:
            continue
        if all(v in replaced or (v not in kept and gone >= v.uses.keys()) for v in node.results):
            gone.add(node)
            pending += [value.producer for value in node.operands]
    return gone


def _needs(new: DraftNode, why: str, inner: Skip, is_no_news: bool) -> Skip | None:
    if inner.flag or new.is_flex or isinstance(inner, Harmful):
        return inner
    if is_no_news:
        return None if inner is NO_REWRITE else inner
    return Skip(f"its rewrite needs {new.name}, which is refused too ({why})")
