"""A draft's node as the kernel rules of `facts/` see one, with symbols for what only Invoke knows."""

from typing import Any, cast

from tflite_partition.draft.graph import DraftNode, Value
from tflite_partition.draft.inference.sizes import Dims, dims_of, is_fixed, unknown
from tflite_partition.facts.prepare.operands import MOST_VALUES, Elements, KernelContext
from tflite_partition.graph.model import Tensor

INDEX_TYPES = ("INT32", "INT64")


class Knowledge:
    """The sizes and the elements of values, where they say more than the values themselves do."""

    def __init__(self, guesses: bool = True) -> None:
        self.sizes: dict[Value, Dims | None] = {}
        self.elements: dict[Value, Elements] = {}
        self._guesses = guesses  # whether elements that nothing tells about get symbols

    def dims(self, value: Value) -> Dims | None:
        if value not in self.sizes:
            self.sizes[value] = dims_of(value.signature, value.shape)
        return self.sizes[value]

    def values(self, value: Value) -> Elements:
        if value in self.elements:
            return self.elements[value]
        if value.is_constant and not value.is_variable and value.elements <= MOST_VALUES:
            if (array := value.array) is not None:
                return cast(Elements, array.ravel().tolist())
        elif (count := self._count(value)) == 0:
            return ()
        elif count and count <= MOST_VALUES and self._guesses and value.type in INDEX_TYPES:
            return self.elements.setdefault(value, [unknown(is_size=False) for _ in range(count)])
        raise LookupError("only Invoke has the operand's values")

    def _count(self, value: Value) -> int | None:
        dims = self.dims(value)
        return _view(value, dims).elements if is_fixed(dims) else None


class NodeContext(KernelContext):
    """A draft's node has the fields that the rules read of a frozen one."""

    __slots__ = ("knowledge", "source")

    def __init__(self, node: DraftNode, knowledge: Knowledge) -> None:
        self.node, self.source, self.knowledge = cast(Any, node), node, knowledge

    def operand(self, position: int) -> Value:
        if (value := self.source.inputs[position]) is None:
            raise LookupError("the operand is left out")
        return value

    def dims(self, position: int = 0) -> Dims:
        if (dims := self.knowledge.dims(self.operand(position))) is None:
            raise LookupError("only Invoke knows the operand's rank")
        return dims

    def input(self, position: int) -> Tensor:
        return _view(self.operand(position), self.dims(position))

    def output(self, position: int = 0) -> Tensor:
        value = self.source.results[position]
        return _view(value, self.knowledge.sizes.get(value, value.shape))

    def shape(self, position: int = 0) -> tuple[int, ...]:
        return cast(tuple[int, ...], self.dims(position))

    def shapes(self) -> list[tuple[int, ...]]:
        return [self.shape(position) for position in range(len(self.source.inputs))]

    def is_fixed(self, position: int) -> bool:
        return self.operand(position).is_constant

    def values(self, position: int) -> Elements:
        return self.knowledge.values(self.operand(position))


class TypesContext(NodeContext):
    """Types can be told even where ranks cannot."""

    __slots__ = ()

    def input(self, position: int) -> Tensor:
        return _view(self.operand(position), ())


def _view(value: Value, dims: Dims | None) -> Tensor:
    return Tensor(0, value.type, cast(Any, dims), False, False, 0, 0, cast(Any, None))
