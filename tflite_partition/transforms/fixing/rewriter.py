"""Replacing one node with nodes that a delegate takes: a search among the fixes, and among theirs in turn."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

from tflite_partition.draft.builder import Builder
from tflite_partition.draft.emitter import CannotBuild
from tflite_partition.draft.graph import Draft, DraftNode, Graph, Value
from tflite_partition.draft.replace import fitted, replace
from tflite_partition.facts.prepare.operands import UNANSWERABLE
from tflite_partition.formatting import shorten
from tflite_partition.transforms.fixes.rule import ANY_OP, PIN_FLAG, Fix, Skip
from tflite_partition.transforms.fixing.verdicts import Obstacle

# Which of these new nodes are not taken, and why. The mapping gives the old values that they will write.
Judge = Callable[[Sequence[DraftNode], Mapping[Value, Value]], Mapping[DraftNode, Obstacle]]

# These stand between a rewritten node and its neighbours, and vanish when the neighbours are rewritten too.
ADAPTER_OPS = frozenset({"RESHAPE", "CAST"})
_MOST_DEPTH = 5
_PREFIX_WIDTH = 120
NO_REWRITE = Skip("no rewrite is known for it")


class Rewritten(NamedTuple):
    fixes: list[Fix]  # the node's own, then those for the nodes that it built
    added: list[DraftNode]


class _Candidate(NamedTuple):
    fixes: list[Fix]
    added: list[DraftNode]
    replacement: dict[Value, Value]
    refused_adapters: int


class Rewriter:
    def __init__(self, draft: Draft, fixes: Sequence[Fix], allowed: Collection[str], judge: Judge) -> None:
        self._draft, self._fixes, self._allowed, self._judge = draft, fixes, allowed, judge
        self._by_op: dict[str, list[Fix]] = {}
        self._added: list[DraftNode] = []  # by the attempts in progress
        self._named: set[Value | None] = {value for graph in draft.graphs for value in graph.outputs}
        self._named.update(value for signature in draft.signatures for _, value in signature.outputs)
        self.may_leave_adapters = True

    def rewrite(self, node: DraftNode, obstacle: Obstacle) -> Rewritten | Skip:
        self._added = []
        found = self._rewrite(node, obstacle, ())
        return found if isinstance(found, Skip) else Rewritten(found, [n for n in self._added if n.graph])

    def _rewrite(
        self, node: DraftNode, obstacle: Obstacle, stack: tuple[tuple[str, str], ...]
    ) -> list[Fix] | Skip:
        assert node.graph is not None
        skips: list[Skip] = []
        best: tuple[int, Fix] | None = None
        for fix in self._fixes_for(node, obstacle):
            if (fix.id, node.name) in stack:
                continue
            mark = len(self._added)
            found = self._attempt(fix, node, obstacle, stack)
            if isinstance(found, _Candidate):
                if flag := self._missing_flag(found.fixes):
                    skips.append(Skip(f"the rewrite {fix.id} needs your consent", flag))
                elif not found.refused_adapters:
                    return self._commit(node.graph, found)
                elif self.may_leave_adapters and (best is None or found.refused_adapters < best[0]):
                    best = found.refused_adapters, fix
            elif found:
                skips.append(found)
            self._take_back(mark)
        if best and isinstance(found := self._attempt(best[1], node, obstacle, stack), _Candidate):
            return self._commit(node.graph, found)
        return min(skips, key=lambda skip: skip.flag is None, default=NO_REWRITE)

    def _fixes_for(self, node: DraftNode, obstacle: Obstacle) -> Iterator[Fix]:
        if node.name not in self._by_op:
            self._by_op[node.name] = [fix for fix in self._fixes if node.name in fix.ops or ANY_OP in fix.ops]
        fixes = self._by_op[node.name]
        return (
            fix
            for fix in fixes
            if (fix.cures in obstacle.hazards if fix.cures else not obstacle.is_tolerable)
        )

    def _missing_flag(self, fixes: Sequence[Fix]) -> str | None:
        missing = sorted({fix.opt_in for fix in fixes if fix.opt_in and fix.opt_in not in self._allowed})
        return f"--allow {','.join(missing)}" if missing else None

    def _attempt(
        self, fix: Fix, node: DraftNode, obstacle: Obstacle, stack: tuple[tuple[str, str], ...]
    ) -> _Candidate | Skip | None:
        if not fix.resizable and not all(value.is_static for value in node.operands + node.results):
            return None if ANY_OP in fix.ops else Skip("its shapes can change while the app runs", PIN_FLAG)
        mark = len(self._added)
        replacement = self._build(fix, node, is_nested=bool(stack))
        if not isinstance(replacement, dict):
            return replacement
        fixes, adapters = [fix], 0
        pending = set(replacement.values()) - self._named
        self._named |= pending  # the fixes of the new nodes must keep these
        try:
            built = [each for each in self._added[mark:] if each.graph]
            refused = self._judge(built, replacement) if built and not fix.opens_body else {}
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
        return _Candidate(fixes, self._added[mark:], replacement, adapters)

    def _build(self, fix: Fix, node: DraftNode, is_nested: bool) -> dict[Value, Value] | Skip | None:
        assert node.graph is not None
        label = node.results[0].name.partition(";")[0] if node.results else ""
        build = Builder(self._draft, node.graph, node, shorten(label, _PREFIX_WIDTH) or fix.id)
        try:
            result = fix.rewrite(node, build)
            if result is None or isinstance(result, Skip):
                return result
            if not isinstance(result, Mapping):
                result = dict(
                    zip(node.results, [result] if isinstance(result, Value) else result, strict=True)
                )
            if is_nested and not {old.producer for old in result} <= set(self._added):
                return None  # only what an attempt has added can be taken back
            return fitted(result, build, self._named) or None
        except CannotBuild as error:
            return Skip(str(error))
        except UNANSWERABLE:
            return Skip("its operands or options are not those that the op takes")
        finally:
            self._added += build.added

    def _commit(self, graph: Graph, candidate: _Candidate) -> list[Fix]:
        replace(graph, candidate.replacement, [node for node in candidate.added if node.graph], self._named)
        return candidate.fixes

    def _take_back(self, mark: int) -> None:
        for node in reversed(self._added[mark:]):
            if node.graph:
                node.graph.remove(node)
        del self._added[mark:]


def _needs(new: DraftNode, why: str, inner: Skip, is_no_news: bool) -> Skip | None:
    if inner.flag or new.is_flex:
        return inner
    if is_no_news:
        return None if inner is NO_REWRITE else inner
    return Skip(f"its rewrite needs {new.name}, which is refused too ({why})")
