"""A node's operands as any delegate's rules read them, and checks of how they relate and what is constant.

Those that read an operand count on an earlier rule, such as one with `complete`, to have demanded it.
They raise Rejected where it is absent.
"""

from collections.abc import Callable, Collection, Sequence
from typing import Any

from tflite_partition.delegates.checks import Check, Operands, by_kinds, each
from tflite_partition.delegates.evidence import Found, not_constant
from tflite_partition.delegates.scope import Scope
from tflite_partition.graph.model import OPTIONAL, Node, Tensor
from tflite_partition.graph.schema import DType
from tflite_partition.ops.sizes import item_at


def operand(node: Node, scope: Scope, position: int) -> Tensor:
    """A required input."""
    return scope.tensors[item_at(node.inputs, position)]


def result(node: Node, scope: Scope) -> Tensor:
    return scope.tensors[item_at(node.outputs, 0)]


def values(node: Node, scope: Scope, position: int) -> tuple[Any, ...]:
    """Nothing for a constant whose buffer is too short for it."""
    return operand(node, scope, position).values or ()


def integers(node: Node, scope: Scope, position: int) -> Sequence[int]:
    """A constant parameter's values; none where it is no small integer constant."""
    tensor = operand(node, scope, position)
    return (tensor.values or ()) if tensor.type in (DType.INT32, DType.INT64) else ()


def padded(shape: Sequence[int], rank: int = 4) -> tuple[int, ...]:
    return (1,) * (rank - len(shape)) + tuple(shape)


def shapes_of(first: Tensor, second: Tensor) -> str:
    return f"shapes are {list(first.shape)} and {list(second.shape)}"


def pair(test: Callable[[Tensor, Tensor], Found], first: int = 0, second: int = 1) -> Check:
    """Test two inputs together."""

    def check(node: Node, scope: Scope) -> Found:
        one, other = scope.input(node, first), scope.input(node, second)
        return test(one, other) if one and other else None

    return check


def at_least(count: int) -> range:
    """For the ops whose surplus operands the delegate ignores."""
    return range(count, 2**32)


def complete(
    input_counts: Collection[int], output_counts: Collection[int], optional: int | None = None
) -> Check:
    """The node has so many operands, and leaves out none but input `optional`."""

    def check(node: Node, scope: Scope) -> Found:
        if len(node.inputs) not in input_counts or len(node.outputs) not in output_counts:
            return f"input count is {len(node.inputs)} and output count is {len(node.outputs)}"
        if OPTIONAL in node.inputs and node.inputs.index(OPTIONAL) != optional:
            return f"input {node.inputs.index(OPTIONAL)} is left out"
        return "an output is left out" if OPTIONAL in node.outputs else None

    return by_kinds(check)


def typed_as_output(operands: Operands) -> Check:
    """These inputs have the type of output 0."""

    def check(node: Node, scope: Scope) -> Found:
        wanted = scope.tensors[node.outputs[0]].type
        for position in operands.inputs or ():
            if (found := scope.tensors[node.inputs[position]].type) != wanted:
                return f"input {position} is {found} and the output is {wanted}"
        return None

    return by_kinds(check)


def stored(operands: Operands) -> Check:
    """Constants, in the model's file or beside it."""
    return by_kinds(each(operands, lambda tensor: None if tensor.is_constant else not_constant()))


def embedded(operands: Operands) -> Check:
    """Constants whose data is in the model's own file."""
    return each(operands, lambda tensor: None if tensor.is_embedded else not_constant())


def known(*positions: int) -> Check:
    """Constants, or computed during Prepare."""

    def check(node: Node, scope: Scope) -> Found:
        for position in positions:
            tensor = scope.input(node, position)
            if tensor and not tensor.is_constant and tensor.index not in scope.known:
                return not_constant(f"input {position} is computed while the model runs")
        return None

    return check


def computed_inputs(node: Node, scope: Scope) -> list[int]:
    """The positions of the inputs that are no constants. What Prepare computes is among them."""
    tensors = scope.tensors
    return [
        at for at, index in enumerate(node.inputs) if index != OPTIONAL and not tensors[index].is_constant
    ]


def computed_at_most(most: int) -> Check:
    def check(node: Node, scope: Scope) -> Found:
        computed = computed_inputs(node, scope) if len(node.inputs) > most else []
        return (
            not_constant(f"inputs {', '.join(map(str, computed))} are not constant")
            if len(computed) > most
            else None
        )

    return by_kinds(check)
