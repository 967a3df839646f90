"""Preparing one subgraph's nodes in order, as Subgraph::PrepareOpsStartingAt does.

The runtime stops at the first dynamic tensor. This goes on, to find the others and the shapes behind them.
"""

from collections.abc import Callable, Sequence
from typing import TypeVar

from tflite_partition.graph.model import OPTIONAL, Node, Subgraph
from tflite_partition.graph.prepare import allocation, layer_shapes, layout_shapes
from tflite_partition.graph.prepare.calls import SELECTORS, Callee, prepare_call
from tflite_partition.graph.prepare.operands import UNANSWERABLE, Operands, Shape, State
from tflite_partition.graph.prepare.output_types import TYPES
from tflite_partition.graph.prepare.result import HEAP_TYPES, DynamicTensor, PreparedSubgraph
from tflite_partition.graph.prepare.values import MOST_VALUES, VALUES, values_of

T = TypeVar("T")

_SHAPE = layer_shapes.SHAPE | layout_shapes.SHAPE
_SHAPES = layer_shapes.SHAPES | layout_shapes.SHAPES
_MOST_AXES = 32
_SIZES = range(2**31)


def _ask(rule: Callable[[Operands], T] | None, op: Operands) -> T | None:
    try:
        return rule(op) if rule else None
    except UNANSWERABLE:
        return None


class Walk:
    def __init__(self, subgraph: Subgraph, callee: Callee) -> None:
        self._subgraph, self._callee = subgraph, callee
        self._state = State(subgraph)
        self._dynamic: list[DynamicTensor] = []

    def run(self, arguments: Sequence[Shape] | None) -> PreparedSubgraph:
        """`arguments` are the shapes that a caller gives the inputs."""
        subgraph, state = self._subgraph, self._state
        self._resize(subgraph.inputs, arguments or ())
        for node in subgraph.nodes:
            self._prepare(node)
        excepted = {each.tensor for each in self._dynamic} | {OPTIONAL}
        if arguments is not None:  # a caller lends its own memory to a string argument
            excepted.update(t for t in subgraph.inputs if t != OPTIONAL and state.tensors[t].type == "STRING")
        outputs = [index for index in subgraph.outputs if index not in excepted and self._is_on_heap(index)]
        return PreparedSubgraph(state.tensors, frozenset(state.known), self._dynamic, outputs)

    def _is_on_heap(self, index: int) -> bool:
        tensor = self._state.tensors[index]
        return tensor.type in HEAP_TYPES and not tensor.is_weight

    def _prepare(self, node: Node) -> None:
        op, state = Operands(node, self._state), self._state
        if node.op == "CUSTOM" and node.name.isupper():  # it must not pass for the builtin of that name
            shapes, cause = None, None
        elif node.op in SELECTORS:
            shapes, cause = _ask(lambda op: prepare_call(op, self._callee), op) or (None, None)
        else:
            shapes = _ask(self._shapes, op)
            cause = _ask(allocation.FLEX if node.is_flex else allocation.CAUSES.get(node.name), op)
        if (cause and not shapes) or (state.unsized and not state.unsized.isdisjoint(node.inputs)):
            state.unsized.update(node.outputs)
            state.unsized.discard(OPTIONAL)
        elif shapes:
            self._resize(node.outputs, shapes)
        if node.outputs and node.outputs[0] != OPTIONAL:
            self._settle_first_output(op)
        self._note_dynamic(node, cause)

    @staticmethod
    def _shapes(op: Operands) -> Sequence[Shape] | None:
        name = op.node.name
        if allocation.keeps_declared_shape(op):
            return None
        if name in _SHAPE:
            return [_SHAPE[name](op)] * len(op.node.outputs)
        return _SHAPES[name](op) if name in _SHAPES else None

    def _resize(self, indices: Sequence[int], shapes: Sequence[Shape]) -> None:
        tensors = self._state.tensors
        for index, sizes in zip(indices, shapes, strict=False):
            shape = tuple(sizes)
            if index != OPTIONAL and shape != tensors[index].shape and _can_be_shape(shape):
                tensor = tensors[index]
                tensors[index] = tensor if tensor.is_weight else tensor._replace(shape=shape)

    def _settle_first_output(self, op: Operands) -> None:
        """Its type, and its values."""
        state, kind, output = self._state, op.node.op, op.output()
        if (type := _ask(TYPES.get(kind), op)) and type != output.type and not output.is_weight:
            state.tensors[output.index] = output._replace(type=type)
        if _ask(allocation.FOLDS.get(kind), op):
            state.known.add(output.index)
        if kind in VALUES and output.elements <= MOST_VALUES and output.index not in state.unsized:
            values = _ask(lambda op: values_of(op, VALUES[kind]), op)
            if values is not None:
                state.values[output.index] = values

    def _note_dynamic(self, node: Node, cause: str | None) -> None:
        state = self._state
        for position, index in enumerate(node.outputs):
            if index == OPTIONAL or index in state.known:
                continue
            if cause and position != allocation.STATIC_OUTPUTS.get(node.op):
                self._dynamic.append(DynamicTensor(index, node.index, cause))
            elif self._is_on_heap(index) and node.op != "VAR_HANDLE":
                why = f"an output of type {state.tensors[index].type} has no fixed size"
                self._dynamic.append(DynamicTensor(index, node.index, why))


def _can_be_shape(sizes: Shape) -> bool:
    return len(sizes) <= _MOST_AXES and all(type(size) is int and size in _SIZES for size in sizes)
