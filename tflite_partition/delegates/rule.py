"""Rules, and the reasons that they give for leaving a node on the CPU."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

from tflite_partition.delegates import checks
from tflite_partition.delegates.scope import Scope
from tflite_partition.facts.prepare.operands import UNANSWERABLE
from tflite_partition.graph.model import Node


class Reason(NamedTuple):
    """Why a delegate leaves a node: a rule's id, its sentence, and what was found in the model."""

    rule: str
    sentence: str
    found: str

    @property
    def is_version(self) -> bool:
        """The node's op version is newer than the delegate takes."""
        return self.found.startswith("version is ")


class Rule(NamedTuple):
    """`check` returns what it found ("rank is 5") if the node breaks the rule, and None if not."""

    id: str
    sentence: str
    check: Callable[[Node, Scope], str | None]

    def reason(self, found: str) -> Reason:
        return Reason(self.id, self.sentence, found)


RuleTable = Mapping[str, Sequence[Rule]]  # by `op_key`


def for_ops(ops: str, *rules: Rule) -> dict[str, Sequence[Rule]]:
    """The same rules for each of the ops, which are separated by spaces."""
    return dict.fromkeys(ops.split(), rules)


def only_if(applies: Callable[[Node, Scope], bool], rule: Rule) -> Rule:
    return rule._replace(check=checks.when(applies, rule.check))


# Reasons that every delegate shares.
UNSUPPORTED_OP = "unsupported-op"
PARTITION_LIMIT = "partition-limit"
TOO_FEW_NODES = "too-few-nodes"
KEPT_OFF = "kept-off"
REFUSED = "delegate-refused"
REMOVED = "delegate-removed"
SKIPPED_SUBGRAPH = "skipped-subgraph"

_WORTH_NARROWING = 32  # nodes


def unsupported_op(node: Node) -> Reason:
    return _unsupported(node.name)


@lru_cache(maxsize=256)
def _unsupported(name: str) -> Reason:
    return Reason(UNSUPPORTED_OP, "The op is one that the delegate implements.", f"op is {name}")


def op_key(node: Node) -> str:
    """A custom op is `custom:NAME`, so that it cannot pass for a builtin of the same name."""
    return f"custom:{node.name}" if node.op == "CUSTOM" else node.op


class RuleBook(NamedTuple):
    """What a delegate takes. `tflite-partition delegates NAME` and the docs print it."""

    ops: RuleTable  # the first rule that a node breaks is its reason
    every_op: Sequence[Rule] = ()  # checked after an op's own
    afterwards: Sequence[tuple[str, str]] = ()  # (id, sentence) of reasons that no single node's check gives

    def narrowed(self, scope: Scope) -> "RuleBook":
        """A quicker book with the same verdicts here: it lacks the rules that no tensor can break."""
        if len(scope.nodes) < _WORTH_NARROWING:
            return self
        kinds = checks.TensorKinds(scope.tensors)
        ops = self.ops.keys() & {node.op if node.op != "CUSTOM" else op_key(node) for node in scope.nodes}
        return RuleBook(
            {
                op: [r for r in (*self.ops[op], *self.every_op) if checks.can_fail(r.check, kinds)]
                for op in ops
            }
        )

    def judge(self, node: Node, scope: Scope) -> Reason | None:
        return self.rejected([node], scope).get(node.index)

    def rejected(self, nodes: Iterable[Node], scope: Scope) -> dict[int, Reason]:
        """For each node that breaks a rule, the first one."""
        reasons, ops, every_op = {}, self.ops, self.every_op
        for node in nodes:
            if (own := ops.get(node.op if node.op != "CUSTOM" else op_key(node))) is None:
                reasons[node.index] = unsupported_op(node)
                continue
            for rule in (*own, *every_op) if every_op else own:
                if (found := rule.check(node, scope)) is not None:
                    reasons[node.index] = rule.reason(found)
                    break
        return reasons

    def broken(self, node: Node, scope: Scope) -> list[Reason]:
        """Every rule that the node breaks, each id once, from the one that `judge` gives."""
        own = self.ops.get(op_key(node))
        if own is None:
            return [unsupported_op(node)]
        reasons: dict[str, Reason] = {}
        for rule in (*own, *self.every_op):
            try:
                found = rule.check(node, scope)
            except (*UNANSWERABLE, AttributeError, AssertionError):
                if not reasons:
                    raise
                continue  # a rule may count on what an earlier one demands, and then has no answer
            if found is not None:
                reasons.setdefault(rule.id, rule.reason(found))
        return list(reasons.values())
