"""Checks that any delegate can put in a `Rule`, beside its own id and sentence. `operands` has more.

An operand that the node lacks passes every check but `present` and `operand_counts`.
"""

from collections.abc import Callable, Collection, Iterable, Sequence
from functools import cache
from typing import Any, NamedTuple

from tflite_partition.delegates.scope import Scope
from tflite_partition.graph.model import OPTIONAL, Node, Tensor

Check = Callable[[Node, Scope], str | None]
TensorTest = Callable[[Tensor], str | None]  # says what is wrong with one tensor: "rank is 5"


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


class TensorKinds:
    """All the types and shapes that a subgraph has."""

    def __init__(self, tensors: Sequence[Tensor]) -> None:
        shapes = {tensor.shape for tensor in tensors}
        self.types, self.ranks = {tensor.type for tensor in tensors}, set(map(len, shapes))
        self.smallest_size = min(map(min, shapes - {()}), default=1)


def can_fail(check: Check, kinds: TensorKinds) -> bool:
    condition = getattr(check, "fails_only_if", None)
    return condition is None or bool(condition(kinds))


def _fails_only_if(condition: Callable[[TensorKinds], bool], check: Check) -> Check:
    vars(check)["fails_only_if"] = condition
    return check


def inputs(*positions: int) -> Operands:
    return Operands(positions)


def either(choices: Iterable[object]) -> str:
    """Write choices for a sentence: `FLOAT32, INT8 or UINT8`."""
    *others, last = map(str, choices)
    return f"{', '.join(others)} or {last}" if others else last


def wrong_shape(tensor: Tensor) -> str:
    return f"shape is {list(tensor.shape)}"


def each(operands: Operands, test: TensorTest, kinds: Collection[str] | None = None) -> Check:
    """Test each of the operands, and name the first that fails: "rank is 5 (input 0)"."""
    sides = [
        (side, at) for side, at in (("input", operands.inputs), ("output", operands.outputs)) if at != ()
    ]

    def check(node: Node, scope: Scope) -> str | None:
        for side, at in sides:
            indices = node.inputs if side == "input" else node.outputs
            for position in at or range(len(indices)):
                if position < len(indices) and (index := indices[position]) != OPTIONAL:
                    tensor = scope.tensors[index]
                    if (kinds is None or tensor.type in kinds) and (found := test(tensor)) is not None:
                        return f"{found} ({side} {position})"
        return None

    return check


def each_of_type(operands: Operands, kinds: Collection[str], test: TensorTest) -> Check:
    """As `each`, for the operands that have one of these types."""
    return _fails_only_if(lambda found: not found.types.isdisjoint(kinds), each(operands, test, kinds))


# The next two run on nearly every node. Each looks over the operands without a call for each,
# and leaves the verdict to `each` only when something stands out.


def types(operands: Operands, allowed: Collection[str]) -> Check:
    exact = each(operands, lambda tensor: None if tensor.type in allowed else f"type is {tensor.type}")
    some_inputs, some_outputs = map(_covering, operands)

    def check(node: Node, scope: Scope) -> str | None:
        for index in node.inputs[some_inputs] + node.outputs[some_outputs]:
            if index != OPTIONAL and scope.tensors[index].type not in allowed:
                return exact(node, scope)
        return None

    return _fails_only_if(lambda found: not found.types.issubset(allowed), check)


def rank(operands: Operands, least: int, most: int) -> Check:
    exact = each(operands, lambda tensor: None if least <= tensor.rank <= most else f"rank is {tensor.rank}")
    some_inputs, some_outputs = map(_covering, operands)

    def check(node: Node, scope: Scope) -> str | None:
        for index in node.inputs[some_inputs] + node.outputs[some_outputs]:
            if index != OPTIONAL and not least <= len(scope.tensors[index].shape) <= most:
                return exact(node, scope)
        return None

    return _fails_only_if(lambda found: not all(least <= each <= most for each in found.ranks), check)


@cache
def _covering(positions: tuple[int, ...] | None) -> slice:
    if positions is None or min(positions, default=0) < 0:
        return slice(None)
    return slice(min(positions, default=0), max(positions, default=-1) + 1)


def not_empty(operands: Operands) -> Check:
    check = each(operands, lambda t: wrong_shape(t) if t.shape and min(t.shape) < 1 else None)
    return _fails_only_if(lambda found: found.smallest_size < 1, check)


def present(*positions: int) -> Check:
    """None of these inputs is missing or left out."""

    def check(node: Node, scope: Scope) -> str | None:
        missing = [position for position in positions if scope.input(node, position) is None]
        return f"input {missing[0]} is absent" if missing else None

    return check


def operand_counts(input_counts: Collection[int], output_counts: Collection[int] = (1,)) -> Check:
    def check(node: Node, scope: Scope) -> str | None:
        if len(node.inputs) not in input_counts:
            return f"input count is {len(node.inputs)}"
        return None if len(node.outputs) in output_counts else f"output count is {len(node.outputs)}"

    return check


def max_version(most: int) -> Check:
    return lambda node, scope: None if node.version <= most else f"version is {node.version}"


def option(name: str, is_allowed: Callable[[Any], bool], absent: object = 0) -> Check:
    """`absent` is the value for a node without an options table, where the runtime uses zeros."""

    def check(node: Node, scope: Scope) -> str | None:
        value = node.options.get(name, absent)
        return None if is_allowed(value) else f"{name} is {value}"

    return check


def first_of(*checks: Check) -> Check:
    """What the first of several checks finds, for a rule whose sentence covers them all."""

    def check(node: Node, scope: Scope) -> str | None:
        for one in checks:
            found = one(node, scope)
            if found is not None:
                return found
        return None

    return check


def when(applies: Callable[[Node, Scope], bool], check: Check) -> Check:
    return _fails_only_if(
        lambda found: can_fail(check, found),
        lambda node, scope: check(node, scope) if applies(node, scope) else None,
    )
