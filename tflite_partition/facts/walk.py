"""The walk through a subgraph's nodes that carries types, shapes and small values from inputs to outputs.

Three questions use it: what Prepare leaves (`prepare.py`), what a resize breaks (`resize_check.py`), and
which sizes of a draft are fixed (`draft/inference.py`). They differ in what they keep, and in how they join
the results of a call.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Generic, TypeVar

from tflite_partition.errors import NoAnswer, NotKnown
from tflite_partition.graph.model import OPTIONAL, Node, Subgraph
from tflite_partition.graph.schema import DType
from tflite_partition.ops.definition import OpDef, definition
from tflite_partition.ops.inference import output_types, output_values
from tflite_partition.ops.sizes import Size, is_shape
from tflite_partition.ops.traits import BROADCASTS, READS_SHAPE
from tflite_partition.ops.view import MOST_VALUES, Elements, FrozenView, View

V = TypeVar("V", bound=View)
G = TypeVar("G")  # names a subgraph
Shapes = Sequence[Sequence[Size] | None]  # of a node's outputs or a subgraph's arguments; None is unknown
_MOST_DEPTH = 40  # of calls within calls


class Walker(ABC, Generic[V, G]):
    def __init__(self) -> None:
        self._running: list[G] = []

    def walk(self, subgraph: G, nodes: Iterable[V]) -> None:
        self._running.append(subgraph)
        for op in nodes:
            self.step(op)
        self._running.pop()

    def can_enter(self, subgraph: G) -> bool:
        return subgraph not in self._running and len(self._running) <= _MOST_DEPTH

    def step(self, op: V) -> None:
        """One node whose operands have been seen."""
        record = definition(op.node)
        if record.sets_types:
            try:  # noqa: SIM105 - `suppress` would cost as much as the rule
                self.set_types(op, output_types(op))
            except NoAnswer:
                pass
        shapes: Shapes = ()
        try:
            first = record.first_argument
            shapes = self.infer(op, record) if first is None else self.call(op, first)
        except NoAnswer as error:
            self.unanswered(op, error)
        self.set_shapes(op, record, shapes)
        if record.values and self.wants_values(op):
            with suppress(NoAnswer):
                self.set_values(op, output_values(op))

    def unanswered(self, op: V, error: NoAnswer) -> None:
        """No shapes were found for the node."""
        return

    @abstractmethod
    def infer(self, op: V, record: OpDef) -> Shapes: ...
    @abstractmethod
    def call(self, op: V, first_argument: int) -> Shapes: ...
    @abstractmethod
    def set_types(self, op: V, types: Sequence[DType]) -> None: ...
    @abstractmethod
    def set_shapes(self, op: V, record: OpDef, shapes: Shapes) -> None: ...
    @abstractmethod
    def wants_values(self, op: V) -> bool: ...
    @abstractmethod
    def set_values(self, op: V, values: Elements) -> None: ...


class WalkState:
    """The tensors of a loaded subgraph, part of the way through its nodes."""

    def __init__(self, subgraph: Subgraph) -> None:
        self.subgraph, self.tensors = subgraph, list(subgraph.tensors)
        self.known: set[int] = set()  # the kernels computed these
        self.values: dict[int, Elements] = {}  # stored, or following from constants and shapes
        self.unsized: set[int] = set()  # only Invoke gives their shapes, so they keep the file's

    def resize(self, indices: Sequence[int], shapes: Shapes) -> None:
        tensors = self.tensors
        for index, sizes in zip(indices, shapes, strict=False):
            if index == OPTIONAL or sizes is None or tuple(sizes) == tensors[index].shape:
                continue
            if is_shape(sizes) and not tensors[index].is_constant:
                tensors[index] = tensors[index].reshaped(tuple(map(int, sizes)))


S = TypeVar("S", bound=WalkState)


class WalkedView(FrozenView, Generic[S]):
    """A node of a loaded model, with all that the walk has found before it."""

    __slots__ = ("state",)

    def __init__(self, node: Node, state: S) -> None:
        self.node, self.tensors, self.state = node, state.tensors, state

    def is_fixed(self, position: int) -> bool:
        tensor = self.input(position)
        return tensor.is_constant or tensor.index in self.state.known

    def values(self, position: int) -> Elements:
        tensor, found = self.input(position), self.state.values
        if tensor.index not in found:
            if tensor.elements > MOST_VALUES:
                raise NotKnown(f"input {position} holds data")
            found[tensor.index] = super().values(position)
        return found[tensor.index]


class FrozenWalker(Walker[WalkedView[S], int]):
    def set_types(self, op: WalkedView[S], types: Sequence[DType]) -> None:
        tensors = op.state.tensors
        for index, type in zip(op.node.outputs, types, strict=False):
            if index != OPTIONAL and type != tensors[index].type and not tensors[index].is_constant:
                tensors[index] = replace(tensors[index], type=type)

    def wants_values(self, op: WalkedView[S]) -> bool:
        return may_have_values(op.node, op.state) and op.node.outputs[0] not in op.state.unsized

    def set_values(self, op: WalkedView[S], values: Elements) -> None:
        if not op.output().is_embedded:
            op.state.values[op.node.outputs[0]] = values


def may_have_values(node: Node, state: WalkState) -> bool:
    """A rule needs its first input's values, and one that broadcasts needs both inputs'."""
    if not node.outputs or node.outputs[0] == OPTIONAL:
        return False
    for index in node.inputs[: 2 if node.op in BROADCASTS else 1]:
        is_fixed = index == OPTIONAL or state.tensors[index].is_constant
        if not (is_fixed or index in state.values or index in state.known):
            return node.op in READS_SHAPE
    return True
