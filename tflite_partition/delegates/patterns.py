"""Rules for nodes that a delegate takes and then computes wrongly, and finding them in what it took."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from tflite_partition.delegates.evidence import Found
from tflite_partition.delegates.findings import Hazard
from tflite_partition.delegates.float16 import half_weights
from tflite_partition.delegates.plan import Offer
from tflite_partition.delegates.rule import Effect, Rule, RuleTable, for_ops
from tflite_partition.delegates.scope import Scope
from tflite_partition.graph.model import Node

# It gets the node, its output, and its first inputs, all of which are present.
Test = Callable[..., object]


def wrong_pattern(id: str, ops: str, inputs: int | None, message: str) -> Callable[[Test], RuleTable]:
    """`inputs` is how many the test takes; None for all."""

    def declare(test: Test) -> RuleTable:
        def check(node: Node, scope: Scope) -> Found:
            result = scope.output(node)
            operands = [scope.input(node, at) for at in range(len(node.inputs))][:inputs]
            is_complete = result and inputs in (None, len(operands)) and all(operands)
            return "it has this pattern" if is_complete and test(node, result, *operands) else None

        return for_ops(ops, Rule(f"wrong-{id}", message, check, effect=Effect.WRONG))

    return declare


def pattern_hazards(delegate: str, offer: Offer, rules: RuleTable, source: str) -> Iterator[Hazard]:
    """One hazard for each rule, at the shapes that Prepare gives."""
    scope, index = offer.scope, offer.scope.subgraph.index
    prepared = Scope(scope.model, scope.plan, scope.facts.prepared(index).tensors, (), scope.facts)
    rewired, found = half_weights(scope).rewired, dict[Rule, list[int]]()
    for node in offer.taken:
        seen = replace(node, inputs=rewired[node.index]) if node.index in rewired else node
        for rule in rules.get(node.op, ()):
            if rule.check(seen, prepared):
                found.setdefault(rule, []).append(node.index)
    for rule, nodes in found.items():
        yield Hazard(rule.id, delegate, index, tuple(sorted(nodes)), rule.sentence, source, rule.effect)
