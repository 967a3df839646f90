"""Flex ops that compute nothing, and why the ones that no builtin can stand in for have to stay."""

import re
from collections.abc import Collection, Iterator

from tflite_partition.draft.graph import Draft, DraftNode, Graph, Value
from tflite_partition.transforms.fixes.editable import editable_graphs
from tflite_partition.transforms.fixes.flex.lowering import Family, FlexBuilder
from tflite_partition.transforms.fixes.rule import EXACT, Pass, Skip, draft_pass

_CHECKS = "flex-checks", "Flex ops that only check or print are dropped, as the converter drops them."
_IDLE_OPS = frozenset({"FlexAssert", "FlexNoOp", "FlexPrintV2"})
_TEXT_OPS = frozenset({"FlexStringFormat", "FlexAsString", "FlexStringJoin"})  # they make a check's message
_REASONS = {
    r"Save|Restore|Checkpoint|ReadFile|WriteFile": "it reads or writes files, which no builtin does",
    r"Grad|Backprop|Apply": "it is part of training, which has no builtins",
    r"String|Regex|Unicode|Token|Sentencepiece|UTF8|Substr|Parse.*Example|Join": (
        "it works on text, which no builtin does"
    ),
    r"Stateless": "its numbers follow from its seed, and no builtin draws the same ones",
    r"": "it has no builtin, and no rewrite is known for it",
}


@Family(*_CHECKS, EXACT)("EnsureShape CheckNumerics CheckNumericsV2 Print", any_type=True)
def unchecked(_: FlexBuilder, x: Value, *printed: Value) -> Value:
    return x


def checks_and_reasons(rewritten_ops: Collection[str]) -> Pass:
    @draft_pass(*_CHECKS)
    def edit(draft: Draft) -> Iterator[Value | tuple[DraftNode, Skip]]:
        for graph in editable_graphs(draft):
            for node in reversed(graph.nodes):
                is_read = any(value.uses or value in graph.outputs for value in node.results)
                if node.name in _IDLE_OPS | _TEXT_OPS and not is_read:
                    yield next(iter(node.results + node.operands), Value("BOOL", (), (), node.name))
                    graph.remove(node)
        yield from _reasons(draft, rewritten_ops)

    return edit


def _reasons(draft: Draft, rewritten_ops: Collection[str]) -> Iterator[tuple[DraftNode, Skip]]:
    staying = [n for g in draft.graphs for n in g.nodes if n.is_flex and n.name not in rewritten_ops]
    graphs = {node.graph for node in staying}
    free = (
        [each.key for each in draft.signatures if graphs.isdisjoint(_reached(each.graph))] if staying else []
    )
    advice = f"; `extract` can keep the signatures without such ops: {', '.join(free)}" if free else ""
    for node in staying:
        why = next(why for pattern, why in _REASONS.items() if re.search(pattern, node.name))
        yield node, Skip(why + advice)


def _reached(graph: Graph) -> list[Graph]:
    reached, seen = [graph], {graph}
    for each in reached:  # grows
        called = {other for node in each.nodes for other in node.calls} - seen
        seen |= called
        reached += called
    return reached
