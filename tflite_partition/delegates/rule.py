"""Rules, and the reasons that they give for leaving a node on the CPU."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Final, NamedTuple

from tflite_partition.delegates import checks
from tflite_partition.delegates.scope import Scope
from tflite_partition.graph.model import Node
from tflite_partition.graph.schema import Op


class Reason(NamedTuple):
    """Why a delegate leaves a node: a rule's id, its sentence, and what was found in the model."""

    rule: str
    sentence: str
    found: str

    @property
    def is_version(self) -> bool:
        """The node's op version is newer than the delegate takes."""
        return self.found.startswith("version is ")


class Rule:
    """`check` returns what it found ("rank is 5") if the node breaks the rule, and None if not."""

    def __init__(self, id: str, sentence: str, check: checks.Check) -> None:
        self.id: Final = id
        self.sentence: Final = sentence
        self.check: Final = check

    def reason(self, found: str) -> Reason:
        return Reason(self.id, self.sentence, found)


RuleTable = Mapping[str, Sequence[Rule]]  # by `op_key`


def for_ops(ops: str, *rules: Rule) -> dict[str, Sequence[Rule]]:
    """The same rules for each of the ops, which are separated by spaces."""
    return dict.fromkeys(ops.split(), rules)


def only_if(applies: Callable[[Node, Scope], bool], rule: Rule) -> Rule:
    return Rule(rule.id, rule.sentence, checks.when(applies, rule.check))


# Reasons that every delegate shares.
UNSUPPORTED_OP = "unsupported-op"
PARTITION_LIMIT = "partition-limit"
TOO_FEW_NODES = "too-few-nodes"
KEPT_OFF = "kept-off"
REFUSED = "delegate-refused"
REMOVED = "delegate-removed"
SKIPPED_SUBGRAPH = "skipped-subgraph"

_WORTH_COMPARING = 32  # nodes


def unsupported_op(node: Node) -> Reason:
    return _unsupported(node.name)


@lru_cache(maxsize=256)
def _unsupported(name: str) -> Reason:
    return Reason(UNSUPPORTED_OP, "The op is one that the delegate implements.", f"op is {name}")


def op_key(node: Node) -> str:
    """A custom op is `custom:NAME`, so that it cannot pass for a builtin of the same name."""
    return f"custom:{node.name}" if node.op == Op.CUSTOM else node.op


def _first_broken(rules: Iterable[Rule], node: Node, scope: Scope) -> Reason | None:
    for rule in rules:
        if (found := rule.check(node, scope)) is not None:
            return rule.reason(found)
    return None


class RuleBook(NamedTuple):
    """What a delegate takes. `tflite-partition delegates NAME` and the docs print it."""

    ops: RuleTable  # the first rule that a node breaks is its reason
    every_op: Sequence[Rule] = ()  # checked after an op's own
    afterwards: Sequence[tuple[str, str]] = ()  # (id, sentence) of reasons that no single node's check gives

    def judge(self, node: Node, scope: Scope) -> Reason | None:
        own = self.ops.get(op_key(node))
        return unsupported_op(node) if own is None else _first_broken((*own, *self.every_op), node, scope)

    def rejected(self, nodes: Sequence[Node], scope: Scope) -> dict[int, Reason]:
        """As `judge` on each. A node that is like an earlier one skips the rules which that one settled."""
        if len(nodes) < _WORTH_COMPARING:
            return {node.index: reason for node in nodes if (reason := self.judge(node, scope))}
        kind_of, reasons = checks.operand_kinds(scope.tensors).__getitem__, {}
        unsettled: dict[tuple[object, ...], list[Rule]] = {}
        for node in nodes:
            likeness = node.op, node.name, len(node.inputs), *map(kind_of, node.inputs + node.outputs)
            rules = unsettled.get(likeness)
            if reason := self.judge(node, scope) if rules is None else _first_broken(rules, node, scope):
                reasons[node.index] = reason
            elif rules is None:
                passed = (*self.ops[op_key(node)], *self.every_op)
                unsettled[likeness] = [r for r in passed if not checks.is_settled(r.check, node, scope)]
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
            except (LookupError, ValueError, ArithmeticError, AttributeError, AssertionError):
                if not reasons:
                    raise
                continue  # a rule may count on what an earlier one demands, and then has no answer
            if found is not None:
                reasons.setdefault(rule.id, rule.reason(found))
        return list(reasons.values())
