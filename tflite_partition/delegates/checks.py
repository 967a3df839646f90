"""Checks that any delegate can put in a `Rule`, beside its own id and sentence. `operands` has more.

An operand that the node lacks passes every check but `present` and `operand_counts`.
"""

from collections.abc import Callable, Collection, Iterable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from tflite_partition.delegates.evidence import (
    Found,
    as_evidence,
    wrong_option,
    wrong_rank,
    wrong_shape,
    wrong_type,
    wrong_version,
)
from tflite_partition.delegates.scope import Scope
from tflite_partition.graph.model import OPTIONAL, Node, Tensor

Check = Callable[[Node, Scope], Found]
TensorTest = Callable[[Tensor], Found]  # says what is wrong with one tensor: "rank is 5"


class Operands(NamedTuple):
    """Some of a node's inputs and outputs, by position. None stands for all of them."""

    inputs: tuple[int, ...] | None = ()
    outputs: tuple[int, ...] | None = ()


EVERY_OPERAND = Operands(None, None)
EVERY_INPUT = Operands(None, ())
EVERY_OUTPUT = Operands((), None)
INPUT = Operands((0,), ())
OUTPUT = Operands((), (0,))
INPUT_AND_OUTPUT = Operands((0,), (0,))


def operand_kinds(tensors: Sequence[Tensor]) -> list[str]:
    """Each tensor's type, rank, constness and emptiness. Index -1 gives the kind of an operand left out."""
    return [*[_kind(tensor.type, tensor.shape, tensor.is_constant) for tensor in tensors], ""]


@lru_cache(maxsize=4096)
def _kind(type: str, shape: tuple[int, ...], is_constant: bool) -> str:
    """A string, since that keeps its hash."""
    return f"{type} {len(shape)} {is_constant} {min(shape, default=1) < 1}"


def by_kinds(check: Check, holds: Callable[[Node, Scope], bool] = lambda node, scope: True) -> Check:
    """Promise that if a node passes and `holds`, so does each node whose operands are of the same kinds."""
    vars(check)["is_settled"] = holds
    return check


def is_settled(check: Check, passed: Node, scope: Scope) -> bool:
    """Whether that promise was made for a node that has passed."""
    holds = getattr(check, "is_settled", None)
    return holds is not None and holds(passed, scope)


def inputs(*positions: int) -> Operands:
    return Operands(positions)


def either(choices: Iterable[object]) -> str:
    """Write choices for a sentence: `FLOAT32, INT8 or UINT8`."""
    *others, last = map(str, choices)
    return f"{', '.join(others)} or {last}" if others else last


def each(operands: Operands, test: TensorTest, kinds: Collection[str] | None = None) -> Check:
    """Test each of the operands, and name the first that fails: "rank is 5 (input 0)"."""
    sides = [
        (side, at) for side, at in (("input", operands.inputs), ("output", operands.outputs)) if at != ()
    ]

    def check(node: Node, scope: Scope) -> Found:
        for side, at in sides:
            indices = node.inputs if side == "input" else node.outputs
            for position in at or range(len(indices)):
                if position < len(indices) and (index := indices[position]) != OPTIONAL:
                    tensor = scope.tensors[index]
                    if (kinds is None or tensor.type in kinds) and (found := test(tensor)) is not None:
                        return as_evidence(found).at(side, position)
        return None

    return check


def each_of_type(operands: Operands, kinds: Collection[str], test: TensorTest) -> Check:
    """As `each`, for the operands that have one of these types."""
    finds_one = each(operands, lambda tensor: tensor.type, kinds)
    return by_kinds(each(operands, test, kinds), lambda node, scope: not finds_one(node, scope))


def types(operands: Operands, allowed: Collection[str]) -> Check:
    return by_kinds(each(operands, lambda t: None if t.type in allowed else wrong_type(t.type, allowed)))


def rank(operands: Operands, least: int, most: int) -> Check:
    return by_kinds(
        each(
            operands,
            lambda t: None if least <= len(t.shape) <= most else wrong_rank(t.rank, range(least, most + 1)),
        )
    )


def not_empty(operands: Operands) -> Check:
    return by_kinds(each(operands, lambda t: wrong_shape(t) if t.shape and min(t.shape) < 1 else None))


def present(*positions: int) -> Check:
    """None of these inputs is missing or left out."""

    def check(node: Node, scope: Scope) -> Found:
        missing = [position for position in positions if scope.input(node, position) is None]
        return f"input {missing[0]} is absent" if missing else None

    return by_kinds(check)


def operand_counts(input_counts: Collection[int], output_counts: Collection[int] = (1,)) -> Check:
    def check(node: Node, scope: Scope) -> Found:
        if len(node.inputs) not in input_counts:
            return f"input count is {len(node.inputs)}"
        return None if len(node.outputs) in output_counts else f"output count is {len(node.outputs)}"

    return by_kinds(check)


def max_version(most: int) -> Check:
    return lambda node, scope: None if node.version <= most else wrong_version(node, range(1, most + 1))


def option(name: str, is_allowed: Callable[[Any], bool], absent: object = 0) -> Check:
    """`absent` is the value for a node without an options table, where the runtime uses zeros."""

    def check(node: Node, scope: Scope) -> Found:
        value = node.options.get(name, absent)
        return None if is_allowed(value) else wrong_option(name, value)

    return check


def first_of(*checks: Check) -> Check:
    """What the first of several checks finds, for a rule whose sentence covers them all."""

    def check(node: Node, scope: Scope) -> Found:
        for one in checks:
            found = one(node, scope)
            if found is not None:
                return found
        return None

    return check


def when(applies: Callable[[Node, Scope], bool], check: Check) -> Check:
    return lambda node, scope: check(node, scope) if applies(node, scope) else None
