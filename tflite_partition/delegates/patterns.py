"""Patterns of nodes that a delegate takes and then computes wrongly, and finding them in what it took."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

from tflite_partition.delegates.findings import Hazard
from tflite_partition.delegates.float16 import half_weights
from tflite_partition.graph.model import OPTIONAL, Node, Tensor

if TYPE_CHECKING:
    from tflite_partition.delegates.plan import Offer

# It gets the node, its output, and its first inputs, all of which are present.
Test = Callable[..., object]


class WrongPattern(NamedTuple):
    id: str
    message: str
    ops: str
    inputs: int | None  # how many `test` takes; None for all
    test: Test

    def is_in(self, node: Node, operands: Sequence[Tensor | None], result: Tensor) -> bool:
        first = operands[: self.inputs]
        return self.inputs in (None, len(first)) and all(first) and bool(self.test(node, result, *first))


def wrong_pattern(id: str, ops: str, inputs: int | None, message: str) -> Callable[[Test], WrongPattern]:
    return lambda test: WrongPattern(f"wrong-{id}", message, ops, inputs, test)


def patterns_by_op(*patterns: WrongPattern) -> dict[str, list[WrongPattern]]:
    by_op: dict[str, list[WrongPattern]] = {}
    for pattern in patterns:
        for op in pattern.ops.split():
            by_op.setdefault(op, []).append(pattern)
    return by_op


def pattern_hazards(
    delegate: str, offer: "Offer", patterns: Mapping[str, Sequence[WrongPattern]], source: str
) -> Iterator[Hazard]:
    """One hazard for each pattern, at the shapes that Prepare gives."""
    scope = offer.scope
    tensors = scope.facts.prepared(scope.subgraph.index).tensors
    rewired, found = half_weights(scope).rewired, dict[WrongPattern, list[int]]()
    for node in offer.taken:
        if node.op in patterns:
            seen = replace(node, inputs=rewired[node.index]) if node.index in rewired else node
            operands = [None if index == OPTIONAL else tensors[index] for index in seen.inputs]
            result = tensors[node.outputs[0]] if scope.output(node) else None
            for pattern in patterns[node.op]:
                if result and pattern.is_in(node, operands, result):
                    found.setdefault(pattern, []).append(node.index)
    for pattern, nodes in found.items():
        yield Hazard(
            pattern.id, delegate, scope.subgraph.index, tuple(sorted(nodes)), pattern.message, source
        )
