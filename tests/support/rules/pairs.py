"""A delegate's (op, rule) pairs, and what deleting one does to a case."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from copy import copy
from enum import IntEnum
from functools import cache
from typing import NamedTuple

from tests.support.oracles.prediction import plans_of
from tests.support.sweep.notation import build
from tflite_partition.delegates.chain import apply_chain
from tflite_partition.delegates.delegate import Delegate
from tflite_partition.delegates.plan import Plan
from tflite_partition.delegates.registry import resolve
from tflite_partition.delegates.rule import Finding, op_key
from tflite_partition.delegates.scope import Scope
from tflite_partition.format.load.sources import load_one
from tflite_partition.graph.model import Model


class Pair(NamedTuple):
    op: str
    rule: str

    def __str__(self) -> str:
        return f"{self.op} {self.rule}"


class Effect(IntEnum):
    """What changes in a case when a pair is deleted."""

    UNBROKEN = 0  # nothing: the case does not break the rule
    MASKED = 1  # nothing: another rule that the node breaks hides it
    REASON = 2  # the node stays on the CPU, for another rule
    PLAN = 3


delegate_named = cache(resolve)


@cache
def model_of(text: str) -> Model:
    return load_one(build(text))


def plan_of(text: str, delegate: Delegate) -> Plan:
    return apply_chain(model_of(text), [delegate])


def pairs_of(delegate: Delegate) -> set[Pair]:
    book = delegate.rules
    return {Pair(op, rule.id) for op, own in book.ops.items() for rule in (*own, *book.every_op)}


def blamed(plan: Plan) -> set[Pair]:
    """The op and the reason of each node that the delegate rejects."""
    return {
        pair for offer in plan.outcomes[0].offers.values() for pair in _pairs(offer.scope, offer.rejected)
    }


def _pairs(scope: Scope, rejected: Mapping[int, Finding]) -> set[Pair]:
    return {Pair(op_key(node), rejected[node.index].rule) for node in scope.nodes if node.index in rejected}


@cache
def without(delegate: Delegate, pair: Pair) -> Delegate:
    return _keeping(delegate, pair.op, lambda rule: rule != pair.rule)


@cache
def _with_only(delegate: Delegate, pair: Pair) -> Delegate:
    return _keeping(delegate, pair.op, lambda rule: rule == pair.rule)


def _keeping(delegate: Delegate, op: str, keeps: Callable[[str], bool]) -> Delegate:
    book, changed = delegate.rules, copy(delegate)
    ops = {each: (*own, *book.every_op) for each, own in book.ops.items()}
    ops[op] = tuple(rule for rule in ops[op] if keeps(rule.id))
    changed.rules = book._replace(ops=ops, every_op=())
    return changed


def breaks(pair: Pair, plan: Plan) -> bool:
    """Also where the node's reason is another rule."""
    alone = _with_only(plan.outcomes[0].delegate, pair)
    for offer in plan.outcomes[0].offers.values():
        with suppress(Exception):  # the rule relies on an earlier one, which the node breaks
            if offer.rejected and pair in _pairs(offer.scope, alone.judge(offer.scope)):
                return True
    return False


def effect_of_deleting(pair: Pair, plan: Plan) -> Effect:
    if pair not in blamed(plan):
        return Effect.MASKED if breaks(pair, plan) else Effect.UNBROKEN
    try:
        after = apply_chain(plan.model, [without(plan.outcomes[0].delegate, pair)])
    except Exception:  # a later rule relies on this one
        return Effect.REASON
    if plans_of(after) != plans_of(plan):
        return Effect.PLAN
    return Effect.MASKED if pair in blamed(after) else Effect.REASON
