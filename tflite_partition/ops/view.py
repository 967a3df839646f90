"""One view of a node, whether its graph is frozen or a draft. Every rule of an op reads a node through it."""

from collections.abc import Mapping, Sequence
from typing import Any, Generic, Protocol, TypeVar

from tflite_partition.errors import NotKnown, Rejected
from tflite_partition.graph.model import OPTIONAL, Node, Quantization, Tensor
from tflite_partition.graph.options import option_of
from tflite_partition.graph.schema import DType, Op
from tflite_partition.graph.types import INTEGER_TYPES
from tflite_partition.ops.sizes import Dims, Size, item_at, of_rank

Elements = Sequence[Any]  # a tensor's elements, row by row
MOST_VALUES = 256  # a larger tensor holds data, and no shapes or axes


class AnyNode(Protocol):
    @property
    def op(self) -> Op: ...
    @property
    def name(self) -> str: ...
    @property
    def is_flex(self) -> bool: ...
    @property
    def inputs(self) -> Sequence[object]: ...
    @property
    def outputs(self) -> Sequence[object]: ...
    @property
    def options(self) -> Mapping[str, Any]: ...
    @property
    def custom_options(self) -> memoryview | None: ...


class AnyTensor(Protocol):
    @property
    def type(self) -> DType: ...
    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def rank(self) -> int: ...
    @property
    def elements(self) -> int: ...
    @property
    def quantization(self) -> Quantization | None: ...
    @property
    def is_constant(self) -> bool: ...
    @property
    def is_variable(self) -> bool: ...
    @property
    def is_static(self) -> bool: ...


N = TypeVar("N", bound=AnyNode, covariant=True)
T = TypeVar("T", bound=AnyTensor, covariant=True)


class NodeView(Generic[N, T]):
    """It raises Rejected where the node lacks what is asked for, and NotKnown where only a run has it."""

    __slots__ = ("node",)
    node: N

    def optional(self, position: int) -> T | None:
        """An input, or None where the node leaves it out."""
        raise NotImplementedError

    def output(self, position: int = 0) -> T:
        raise NotImplementedError

    def values(self, position: int) -> Elements:
        """The elements of a small input."""
        raise NotImplementedError

    def writer(self, position: int) -> "NodeView[N, T] | None":
        """The node that writes an input."""
        raise NotImplementedError

    def is_fixed(self, position: int) -> bool:
        """The kernel has the input's values when it prepares."""
        return self.input(position).is_constant

    def unknown_size(self) -> Size:
        """For a size that the data decides. Only shape inference on a draft can go on with one."""
        raise NotKnown("the size depends on the data")

    def input(self, position: int = 0) -> T:
        if (tensor := self.optional(position)) is None:
            raise Rejected(f"it has no input {position}")
        return tensor

    @property
    def inputs(self) -> dict[int, T]:
        """Those that are present, by position."""
        return {at: tensor for at in range(len(self.node.inputs)) if (tensor := self.optional(at))}

    def shape(self, position: int = 0) -> Dims:
        return self.input(position).shape

    def output_shape(self) -> Dims:
        return self.output().shape

    def shapes(self) -> list[Dims]:
        """Of all inputs, and there is at least one."""
        return [self.shape(position) for position in range(len(self.node.inputs) or 1)]

    def ranked(self, position: int, rank: int) -> Dims:
        """The shape of an input that has to have this rank."""
        if len(shape := self.shape(position)) != rank:
            raise Rejected(f"input {position} does not have rank {rank}")
        return shape

    def size(self, position: int, axis: Size) -> Size:
        return item_at(self.shape(position), axis)

    def integers(self, position: int) -> Sequence[Size]:
        if self.input(position).type not in INTEGER_TYPES:
            raise Rejected(f"input {position} does not hold integers")
        return self.values(position)

    def integer(self, position: int) -> Size:
        return item_at(self.integers(position), 0)

    def option(self, name: str) -> Any:
        return option_of(self.node.op, self.node.options, name)


View = NodeView[AnyNode, AnyTensor]


class FrozenView(NodeView[Node, Tensor]):
    """A node of a loaded model, with the values that its file stores."""

    __slots__ = ("tensors",)

    def __init__(self, node: Node, tensors: Sequence[Tensor]) -> None:
        self.node, self.tensors = node, tensors

    def optional(self, position: int) -> Tensor | None:
        inputs = self.node.inputs
        return (
            self.tensors[inputs[position]]
            if position < len(inputs) and inputs[position] != OPTIONAL
            else None
        )

    def input(self, position: int = 0) -> Tensor:
        inputs = self.node.inputs
        if position >= len(inputs) or inputs[position] == OPTIONAL:
            raise Rejected(f"it has no input {position}")
        return self.tensors[inputs[position]]

    def output(self, position: int = 0) -> Tensor:
        outputs = self.node.outputs
        if position >= len(outputs) or outputs[position] == OPTIONAL:
            raise Rejected(f"it has no output {position}")
        return self.tensors[outputs[position]]

    def ranked(self, position: int, rank: int) -> tuple[int, ...]:
        return of_rank(self.input(position).shape, rank)

    @property
    def outputs(self) -> dict[int, Tensor]:
        """Those that are present, by position."""
        return {at: self.tensors[index] for at, index in enumerate(self.node.outputs) if index != OPTIONAL}

    def values(self, position: int) -> Elements:
        tensor = self.input(position)
        if not tensor.is_embedded or (values := tensor.values) is None:
            raise NotKnown(f"input {position} is computed while the model runs")
        return values
