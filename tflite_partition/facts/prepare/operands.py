"""A node's operands, as far as they are settled when its kernel prepares."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

from tflite_partition.graph.model import OPTIONAL, Node, Subgraph, Tensor

Shape = Sequence[int]
Elements = Sequence[Any]  # a tensor's elements, row by row
T = TypeVar("T")

MOST_VALUES = 256  # a larger tensor holds data, and no shapes or axes

# What a rule raises on operands that its kernel would reject, or on a value that only Invoke computes.
UNANSWERABLE = (LookupError, ValueError, ArithmeticError, TypeError)


class WalkState:
    """One subgraph's tensors, part of the way through its nodes."""

    def __init__(self, subgraph: Subgraph) -> None:
        self.tensors = list(subgraph.tensors)
        self.known: set[int] = set()  # the kernels computed these
        self.values: dict[int, Elements] = {}  # follow from constants and shapes, whether known or not
        self.stored_values: dict[int, Elements | None] = {}  # of the constants read so far
        self.unsized: set[int] = set()  # only Invoke gives their shapes, so they keep the file's


class KernelContext:
    __slots__ = ("node", "state")

    def __init__(self, node: Node, state: WalkState) -> None:
        self.node, self.state = node, state

    def input(self, position: int) -> Tensor:
        if (index := self.node.inputs[position]) == OPTIONAL:
            raise LookupError("the operand is left out")
        return self.state.tensors[index]

    def output(self, position: int = 0) -> Tensor:
        return self._tensor(self.node.outputs[position])

    def _tensor(self, index: int) -> Tensor:
        if index == OPTIONAL:
            raise LookupError("the operand is left out")
        return self.state.tensors[index]

    def shape(self, position: int = 0) -> tuple[int, ...]:
        if (index := self.node.inputs[position]) == OPTIONAL:
            raise LookupError("the operand is left out")
        return self.state.tensors[index].shape

    def shapes(self) -> list[tuple[int, ...]]:
        return [self._tensor(index).shape for index in self.node.inputs]

    def option(self, name: str, default: Any = 0) -> Any:
        return self.node.options.get(name) or default

    def is_fixed(self, position: int) -> bool:
        """Constant, or computed by an earlier kernel's Prepare."""
        tensor = self.input(position)
        return tensor.is_constant or tensor.index in self.state.known

    def values(self, position: int) -> Elements:
        tensor = self.input(position)
        if not tensor.is_embedded:
            values = self.state.values.get(tensor.index)
        elif (
            values := self.state.stored_values.get(tensor.index)
        ) is None and tensor.elements <= MOST_VALUES:
            values = self.state.stored_values[tensor.index] = tensor.values
        if values is None:
            raise LookupError("only Invoke has the operand's values")
        return values

    def scalar(self, position: int) -> Any:
        return self.values(position)[0]


ShapeRule = Callable[[KernelContext], Shape]  # the shape of every output
ShapesRule = Callable[[KernelContext], Sequence[Shape]]  # one shape for each output


def by_op(table: Mapping[str, T]) -> dict[str, T]:
    """Spread a table whose keys each name several ops."""
    return {op: entry for ops, entry in table.items() for op in ops.split()}


def axis_of(axis: int, rank: int) -> int:
    """A negative axis counts from the end."""
    return range(rank)[axis]


def replaced(shape: Shape, axis: int, *sizes: int) -> Shape:
    """`shape` with `sizes` in place of one axis."""
    axis = axis_of(axis, len(shape))
    return (*shape[:axis], *sizes, *shape[axis + 1 :])


def broadcast(*shapes: Shape) -> Shape:
    result = shapes[0]
    for shape in shapes[1:]:
        if shape != result:
            rank = max(len(shape), len(result))
            result = tuple(map(_broadcast_size, with_rank(result, rank), with_rank(shape, rank)))
    return result


def fits_signature(shape: Sequence[int], signature: Sequence[int]) -> bool:
    """Whether a tensor with this shape signature, in which -1 is any size, can have the shape."""
    return len(shape) == len(signature) and all(
        fixed in (-1, size) for size, fixed in zip(shape, signature, strict=True)
    )


def with_rank(shape: Shape, rank: int) -> Shape:
    return (1,) * (rank - len(shape)) + tuple(shape)


def _broadcast_size(first: int, second: int) -> int:
    if first != second and 1 not in (first, second):
        raise ValueError("the shapes do not broadcast")
    return second if first == 1 else first
