"""What LiteRT does around any plugin: it reads the model, opens composites, and groups the chosen nodes."""

from collections.abc import Collection

from tflite_partition.delegates.checks import either
from tflite_partition.delegates.delegate import Delegate, Selection
from tflite_partition.delegates.evidence import Found
from tflite_partition.delegates.plugins.loading import why_unreadable
from tflite_partition.delegates.profile import NPU
from tflite_partition.delegates.rule import Rule, RuleBook, unsupported_op
from tflite_partition.delegates.scope import Scope
from tflite_partition.facts.model_facts import Facts
from tflite_partition.graph.dataflow import called_subgraphs
from tflite_partition.graph.model import Model, Node
from tflite_partition.partitioner.selection import Limits
from tflite_partition.partitioner.subsets import ExecutionPlan

COMPOSITE = "STABLEHLO_COMPOSITE"
_NPU_CALL, _CPU_CALL = "odml.npu_call", "odml.cpu_call"
_INLINING = (
    "LiteRT inlines a composite that the plugin has no kernel for. Here it counts as one node where the "
    "plugin takes all of its body. Otherwise its body is partitioned by itself, which can add partitions."
)


class Plugin(Delegate):
    host = "CompiledModel"
    grouping = "runs"
    profile = NPU

    def refusal(self, facts: Facts) -> str | None:
        return why_unreadable(facts.model)

    def select(self, scope: Scope, rejected: Collection[int], limits: Limits) -> Selection:
        selection = super().select(scope, rejected, limits)
        taken = frozenset(selection.claims[0])
        calls = [node for node in scope.nodes if node.op == COMPOSITE and _is_final(node, taken)]
        return selection._replace(
            skipped_subgraphs=[body for node in calls for body in called_subgraphs(node)]
        )

    def assumptions(self, model: Model) -> list[str]:
        has_composites = any(op == COMPOSITE for op, _, _ in model.operator_codes)
        return [_INLINING] * has_composites


def _is_final(composite: Node, taken: Collection[int]) -> bool:
    """Its body is offered to no plugin."""
    return composite.index in taken or composite.options.get("name") == _CPU_CALL


def rule_book(ops: Collection[str], composites: Collection[str], *every_op: Rule, **own: Rule) -> RuleBook:
    """`own` gives a rule for some of the ops."""
    table = {op: (own[op],) if op in own else () for op in sorted(ops)}
    plain = RuleBook(table, every_op)

    def check(node: Node, scope: Scope) -> Found:
        name = node.options.get("name")
        if name in composites or name == _NPU_CALL:
            return None
        return f"it is {name}" if name == _CPU_CALL else _refused_in_body(node, scope, plain)

    sentence = f"A composite is {either([*composites, _NPU_CALL])}, or the plugin takes all of its body."
    return RuleBook({**table, COMPOSITE: (Rule("composite", sentence, check),)}, every_op)


def _refused_in_body(composite: Node, scope: Scope, rules: RuleBook) -> Found:
    bodies = [index for index in called_subgraphs(composite) if 0 <= index < len(scope.model.subgraphs)]
    for body in (scope.model.subgraphs[index] for index in bodies):
        inner = Scope(scope.model, ExecutionPlan(body), body.tensors, (), scope.facts)
        for node in body.nodes:
            if reason := unsupported_op(node) if node.op == COMPOSITE else rules.judge(node, inner):
                return f"node {node.index} of its body is refused: {reason.found}"
    return None if bodies else "it has no body"
