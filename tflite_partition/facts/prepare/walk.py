"""Preparing one subgraph's nodes in order, as Subgraph::PrepareOpsStartingAt does.

The runtime stops at the first dynamic tensor. This goes on, to find the others and the shapes behind them.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

from tflite_partition.facts.prepare.allocation import STATIC_OUTPUTS
from tflite_partition.facts.prepare.calls import SELECTORS, Callee, prepare_call
from tflite_partition.facts.prepare.kernels import Kernel, kernel_of
from tflite_partition.facts.prepare.operands import UNANSWERABLE, KernelContext, Shape, WalkState
from tflite_partition.facts.prepare.result import HEAP_TYPES, DynamicTensor, PreparedSubgraph
from tflite_partition.facts.prepare.values import values_of
from tflite_partition.graph.model import OPTIONAL, Node, Subgraph

T = TypeVar("T")

_MOST_AXES = 32
_SIZES = range(2**31)


class ReplacedNodes(NamedTuple):
    """What earlier delegates took of a subgraph. Those nodes' CPU kernels are not prepared."""

    nodes: frozenset[int] = frozenset()
    outputs: frozenset[int] = frozenset()  # the tensors that leave their macro nodes


class Walk:
    def __init__(self, subgraph: Subgraph, delegated: ReplacedNodes, callee: Callee) -> None:
        self._subgraph, self._delegated, self._callee = subgraph, delegated, callee
        self._state = WalkState(subgraph)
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
        return PreparedSubgraph(
            state.tensors, frozenset(state.known), self._dynamic, outputs, frozenset(state.unsized)
        )

    def _is_on_heap(self, index: int) -> bool:
        tensor = self._subgraph.tensors[index]  # the type that the file declares decides
        return tensor.type in HEAP_TYPES and not tensor.is_constant

    def _prepare(self, node: Node) -> None:
        op, kernel, unsized = KernelContext(node, self._state), kernel_of(node), self._state.unsized
        if node.op in SELECTORS:
            shapes, cause = _ask(lambda op: prepare_call(op, self._callee), op) or (None, None)
        else:
            shapes, cause = _ask(kernel.shapes, op), _ask(kernel.cause, op)
        if (cause and not shapes) or (unsized and not unsized.isdisjoint(node.inputs)):
            unsized.update(index for index in node.outputs if index != OPTIONAL)
        elif shapes:
            self._resize(node.outputs, shapes)
        if kernel.types:
            self._retype(node.outputs, _ask(kernel.types, op) or ())
        if (kernel.folds or kernel.values) and node.outputs and node.outputs[0] != OPTIONAL:
            self._evaluate(op, kernel)
        self._note_dynamic(node, cause)

    def _resize(self, indices: Sequence[int], shapes: Sequence[Shape]) -> None:
        tensors = self._state.tensors
        for index, sizes in zip(indices, shapes, strict=False):
            shape = tuple(sizes)
            if index != OPTIONAL and shape != tensors[index].shape and _can_be_shape(shape):
                tensor = tensors[index]
                tensors[index] = tensor if tensor.is_constant else tensor._replace(shape=shape)

    def _retype(self, indices: Sequence[int], types: Sequence[str]) -> None:
        tensors = self._state.tensors
        for index, type in zip(indices, types, strict=False):
            if index != OPTIONAL and type != tensors[index].type and not tensors[index].is_constant:
                tensors[index] = tensors[index]._replace(type=type)

    def _evaluate(self, op: KernelContext, kernel: Kernel) -> None:
        state, output = self._state, op.output()
        if _ask(kernel.folds, op) and op.node.index not in self._delegated.nodes:
            state.known.add(output.index)
        if kernel.values and (values := values_of(op, kernel.values)) is not None:
            state.values[output.index] = values

    def _note_dynamic(self, node: Node, cause: str | None) -> None:
        # A Flex node's cause holds for every output of its macro node, so it counts inside one too.
        is_replaced = node.index in self._delegated.nodes and not (cause and node.is_flex)
        cause = None if is_replaced else cause
        for position, index in enumerate(node.outputs):
            is_hidden = is_replaced and index not in self._delegated.outputs
            if index == OPTIONAL or is_hidden or index in self._state.known:
                continue
            if cause and position != STATIC_OUTPUTS.get(node.op):
                self._dynamic.append(DynamicTensor(index, node.index, cause))
            elif self._is_on_heap(index) and node.op != "VAR_HANDLE":
                why = f"an output of type {self._subgraph.tensors[index].type} has no fixed size"
                self._dynamic.append(DynamicTensor(index, node.index, why))


def _ask(rule: Callable[[KernelContext], T] | None, op: KernelContext) -> T | None:
    try:
        return rule(op) if rule else None
    except UNANSWERABLE:
        return None


def _can_be_shape(sizes: Shape) -> bool:
    return len(sizes) <= _MOST_AXES and all(type(size) is int and size in _SIZES for size in sizes)
