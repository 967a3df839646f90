"""Whether a replacement's small differences would reach a node that makes another answer of them."""

from collections.abc import Iterable, Mapping, Sequence

from tflite_partition.draft.graph import Draft, DraftNode, Value
from tflite_partition.transforms.fixes.arithmetic.ranges import is_finite
from tflite_partition.transforms.fixes.decisions import (
    CLAMPING_OPS,
    Upstream,
    before_decisions,
    before_infinity_tests,
    is_real,
)
from tflite_partition.transforms.fixes.rule import Skip


class Harmful(Skip):
    """A reason that also explains the rewrite around the one that it stopped."""


class Harm:
    """For one sweep over a draft. Each method gives the reason not to make a replacement, if there is one."""

    def __init__(self, draft: Draft) -> None:
        self._decisions, self._tests = before_decisions(draft), before_infinity_tests(draft)
        self.pending: list[Mapping[Value, Value]] = []  # the replacements whose new nodes are being rewritten

    def of_rounding(self, replaced: Iterable[Value]) -> Skip | None:
        if op := self._reached(self._decisions, replaced):
            return Harmful(f"its rewrite rounds differently, and a later {op} could then give another answer")
        return None

    def of_infinities(
        self, node: DraftNode, built: Sequence[DraftNode], replaced: Iterable[Value]
    ) -> Skip | None:
        clamping = [each for each in built if each.op in CLAMPING_OPS and each.output.is_float]
        if not clamping or node.op in CLAMPING_OPS or not (op := self._reached(self._tests, replaced)):
            return None
        if all(is_finite(each.output) for each in clamping):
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
