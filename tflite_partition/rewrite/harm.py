"""Where a small change of a value can become another answer.

A *decision* makes a discrete answer of real numbers, as a CAST to integers does: 8.9999 becomes 8.
An angle counts too, since it leaps from π to -π.
A *test for infinity* tells infinity and NaN from large numbers, which the CPU kernel of ADD does not.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from tflite_partition.draft.arrays import real_array
from tflite_partition.draft.graph import Draft, DraftNode, Value
from tflite_partition.draft.view import DraftRanges
from tflite_partition.graph.schema import DType, Op
from tflite_partition.ops.definition import definition
from tflite_partition.ops.traits import CLAMPS_INFINITY, COMPARES, DECIDES, SATURATES
from tflite_partition.rewrite.rule import Skip

_BOUNDED_OPS = frozenset({*SATURATES, "FlexRelu6", "FlexSigmoid", "FlexTanh"})
_COMPARISONS = frozenset({*COMPARES, *(f"Flex{op.title().replace('_', '')}" for op in COMPARES)})
_FLEX_TESTS = frozenset(
    {"FlexCheckNumerics", "FlexCheckNumericsV2", "FlexIsFinite", "FlexIsInf", "FlexIsNan"}
)
_DECIDING_OPS = _COMPARISONS | DECIDES
# Parts of the names of Flex and custom ops that decide, in lower case and without underscores.
_DECIDING_WORDS = (
    "angle", "argmax", "argmin", "atan2", "bound", "bucketize", "ceil", "decode", "detection", "floor", "mod",
    "nms", "nonmax", "rint", "round", "sign", "topk", "unique", "where",
)  # fmt: skip
_CASTS = frozenset({Op.CAST, "FlexCast", Op.STABLEHLO_CONVERT})
_NEAR_LARGEST = 1e38
_MOST_READ = 1 << 16  # elements of a constant that a value is compared with


class Upstream(NamedTuple):
    """The values that lead to a node of one kind, each with the name of that node's op."""

    is_end: Callable[[DraftNode], bool]
    ends: dict[Value, str]


def before_decisions(draft: Draft) -> Upstream:
    return _leading_to(draft, _decides, lambda _: False)


def before_infinity_tests(draft: Draft) -> Upstream:
    """Not past the model's own ops that clamp, which hide an infinity as it is."""

    def hides(node: DraftNode) -> bool:
        return node.name in _BOUNDED_OPS or (node.op in CLAMPS_INFINITY and node.origin is not None)

    return _leading_to(draft, _tests_for_infinity, hides)


def is_real(value: Value) -> bool:
    """It holds numbers that a rewrite can round otherwise, or it is a list or variable that may."""
    return value.is_quantized or not (value.type in (DType.BOOL, DType.STRING) or "INT" in value.type)


def _decides(node: DraftNode) -> bool:
    if node.name in _CASTS:
        return not all(map(is_real, node.results))
    name = node.custom_name.lower().replace("_", "")
    return node.name in _DECIDING_OPS or bool(name and any(word in name for word in _DECIDING_WORDS))


def _tests_for_infinity(node: DraftNode) -> bool:
    """Converters write the test as `x - x == 0`, as `x != x`, or as a comparison with infinity."""
    is_with_itself = len(node.inputs) == 2 and node.inputs[0] is node.inputs[1]
    if node.name in _COMPARISONS:
        return is_with_itself or any(map(_is_huge, node.operands))
    return node.name in _FLEX_TESTS or (is_with_itself and node.name in ("SUB", "FlexSub"))


def _is_huge(value: Value) -> bool:
    array = real_array(value) if value.is_float and value.elements <= _MOST_READ else None
    return array is not None and bool((np.abs(array.astype(float)) >= _NEAR_LARGEST).any())


def _leading_to(
    draft: Draft, is_end: Callable[[DraftNode], bool], stops: Callable[[DraftNode], bool]
) -> Upstream:
    nodes = [node for graph in draft.graphs for node in graph.nodes]
    pending = [(value, node.name) for node in nodes if is_end(node) for value in node.operands]
    sources: dict[Value | None, list[Value | None]] = {}
    for value, source in _links(nodes) if pending else ():
        sources.setdefault(value, []).append(source)
    ends: dict[Value, str] = {}
    while pending:
        value, name = pending.pop()
        if value not in ends and is_real(value):
            ends[value], node = name, value.producer
            operands = (
                node.operands
                if node and not (definition(node).first_argument is not None or stops(node))
                else ()
            )
            pending += [(each, name) for each in (*operands, *sources.get(value, ())) if each]
    return Upstream(is_end, ends)


def _links(nodes: Sequence[DraftNode]) -> Iterator[tuple[Value | None, Value | None]]:
    """Pairs of a value and one that it comes from, through a call or a variable."""
    stored = [value for node in nodes if "ASSIGN" in node.name.upper() for value in node.operands[1:]]
    any_variable = Value(DType.RESOURCE, (), ())
    yield from ((any_variable, value) for value in stored)
    for node in nodes:
        if node.name in ("READ_VARIABLE", "FlexReadVariableOp"):
            yield from ((value, any_variable) for value in node.results)
        elif node.op == Op.WHILE and len(node.calls) == 2:
            for readers in (node.outputs, *(graph.inputs for graph in node.calls)):
                yield from zip(readers, node.inputs, strict=False)
                yield from zip(readers, node.calls[1].outputs, strict=False)
        elif definition(node).first_argument is not None:
            for graph in node.calls:
                yield from zip(graph.inputs, node.inputs[definition(node).first_argument :], strict=False)
                yield from zip(node.outputs, graph.outputs, strict=False)


class Harmful(Skip):
    """A reason that also explains the rewrite around the one that it stopped."""


class Harm:
    """For one sweep over a draft. Each method gives the reason not to make a replacement, if there is one."""

    def __init__(self, draft: Draft, ranges: DraftRanges) -> None:
        self._ranges = ranges
        self._decisions, self._tests = before_decisions(draft), before_infinity_tests(draft)
        self.pending: list[Mapping[Value, Value]] = []  # the replacements whose new nodes are being rewritten

    def of_rounding(self, replaced: Iterable[Value]) -> Skip | None:
        if op := self._reached(self._decisions, replaced):
            return Harmful(f"its rewrite rounds differently, and a later {op} could then give another answer")
        return None

    def of_infinities(
        self, node: DraftNode, built: Sequence[DraftNode], replaced: Iterable[Value]
    ) -> Skip | None:
        clamping = [each for each in built if each.op in CLAMPS_INFINITY and each.output.is_float]
        if not clamping or node.op in CLAMPS_INFINITY or not (op := self._reached(self._tests, replaced)):
            return None
        if all(self._ranges.is_finite(each.output) for each in clamping):
            return None
        return Harmful(f"its rewrite can lose an infinity or NaN, which a later {op} tests for")

    def inherit(self, replacement: Mapping[Value, Value]) -> None:
        """Once a replacement is made, its new values lead where the old ones did."""
        for upstream in (self._decisions, self._tests):
            for old, new in replacement.items():
                if old in upstream.ends:
                    upstream.ends[new] = upstream.ends[old]

    def _reached(self, upstream: Upstream, values: Iterable[Value]) -> str | None:
        """A new value is followed through the replacement in progress, to the old values that it writes."""
        pending, seen = [(value, len(self.pending)) for value in values], set[Value]()
        while pending:
            value, depth = pending.pop()
            if value in upstream.ends:
                return upstream.ends[value]
            if not depth or value in seen or not is_real(value):
                continue
            seen.add(value)
            pending += [(old, depth - 1) for old, new in self.pending[depth - 1].items() if new is value]
            for reader in value.uses:
                if upstream.is_end(reader):
                    return reader.name
                pending += [(result, depth) for result in reader.results]
        return None
