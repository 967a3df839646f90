"""Flex ops that only check or print, and why the ones that no builtin can stand in for have to stay."""

import re
from collections.abc import Collection, Iterator
from functools import partial

from tflite_partition.draft.builder import Builder
from tflite_partition.draft.graph import Draft, DraftNode, Graph, Value
from tflite_partition.draft.new_nodes import CannotBuild
from tflite_partition.graph.schema import DType, Op
from tflite_partition.rewrite.flex.lowering import flex_rewrite, to_float32
from tflite_partition.rewrite.rule import EXACT, Pass, Skip, draft_pass, editable_graphs

_CHECKS = (
    "flex-checks",
    "Flex ops that check become builtins that fail alike, and those that print are dropped.",
)
_IDLE_OPS = frozenset({"FlexNoOp", "FlexPrintV2"})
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


_check = partial(flex_rewrite, *_CHECKS, EXACT)


@_check("Print", any_type=True)
def unprinted(_: Builder, x: Value, *printed: Value) -> Value:
    return x


@_check("CheckNumerics CheckNumericsV2", any_type=True)
def finite(b: Builder, x: Value) -> Value:
    if x.type == DType.FLOAT64:
        raise CannotBuild("no builtin compares float64")
    is_finite = b.binary(Op.LESS, b.op(Op.ABS, to_float32(b, x)), float("inf"))
    b.require_zero(b.op(Op.LOGICAL_NOT, is_finite))
    return x


@_check("EnsureShape", any_type=True)
def ensured(b: Builder, x: Value) -> Value:
    if (sizes := b.attributes["shape"]) is None:
        return x
    if x.signature is None or x.rank != len(sizes):
        b.require_zero(b.sub(b.op(Op.RANK, x, shape=[]), len(sizes)))
    for axis, size in enumerate(sizes):
        if size != -1:
            b.require_zero(b.sub(b.size(x, axis), size))
    return x


def _asserted(draft: Draft, graph: Graph, node: DraftNode) -> None:
    b = Builder(draft, graph, node, node.operands[0].name)
    condition = node.operands[0]
    is_false = (
        b.op(Op.LOGICAL_NOT, condition)
        if condition.array is None
        else b.constant(~condition.array, DType.BOOL)
    )
    b.require_zero(is_false)


def checks_and_reasons(rewritten_ops: Collection[str]) -> Pass:
    @draft_pass(*_CHECKS)
    def edit(draft: Draft) -> Iterator[Value | tuple[DraftNode, Skip]]:
        for graph in editable_graphs(draft):
            for node in reversed(graph.nodes):
                is_read = any(value.uses or value in graph.outputs for value in node.results)
                is_assert = node.name == "FlexAssert" and [x.type for x in node.operands[:1]] == [DType.BOOL]
                if (is_assert or node.name in _IDLE_OPS | _TEXT_OPS) and not is_read:
                    if is_assert:
                        _asserted(draft, graph, node)
                    yield next(iter(node.results + node.operands), Value(DType.BOOL, (), (), node.name))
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
