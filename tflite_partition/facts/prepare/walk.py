"""Preparing one subgraph's nodes in order, as Subgraph::PrepareOpsStartingAt does.

The runtime stops at the first dynamic tensor. This goes on, to find the others and the shapes behind them.
"""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import NamedTuple, TypeVar

from tflite_partition.facts.prepare.allocation import STATIC_OUTPUTS
from tflite_partition.facts.prepare.calls import SELECTORS, Callee, prepare_call
from tflite_partition.facts.prepare.kernels import Kernel, kernel_of
from tflite_partition.facts.prepare.operands import UNANSWERABLE, KernelContext, Shape, WalkState, broadcast
from tflite_partition.facts.prepare.output_types import KEEPS_TYPE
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
        # The type that the file declares decides.
        self._on_heap = {t.index for t in subgraph.tensors if t.type in HEAP_TYPES and not t.is_constant}

    def run(self, arguments: Sequence[Shape] | None) -> PreparedSubgraph:
        """`arguments` are the shapes that a caller gives the inputs."""
        subgraph, state = self._subgraph, self._state
        self._resize(subgraph.inputs, arguments or ())
        for node in subgraph.nodes:
            kernel = kernel_of(node)
            if not (kernel.elementwise and self._is_settled(node, kernel)):
                self._prepare(KernelContext(node, state), kernel)
        excepted = {each.tensor for each in self._dynamic} | {OPTIONAL}
        if arguments is not None:  # a caller lends its own memory to a string argument
            excepted.update(t for t in subgraph.inputs if t != OPTIONAL and state.tensors[t].type == "STRING")
        outputs = [index for index in subgraph.outputs if index not in excepted and index in self._on_heap]
        return PreparedSubgraph(state, self._dynamic, outputs)

    def _prepare(self, op: KernelContext, kernel: Kernel) -> None:
        """Every report runs this for every node, so it spares calls where the file is right already."""
        node, state = op.node, op.state
        outputs, tensors, unsized = node.outputs, state.tensors, state.unsized
        shapes = cause = None
        if node.op in SELECTORS:
            shapes, cause = _ask(lambda op: prepare_call(op, self._callee), op) or (None, None)
        else:
            try:
                if kernel.shapes:
                    shapes = kernel.shapes(op)
            except UNANSWERABLE:
                pass
            if kernel.cause:
                cause = _ask(kernel.cause, op)
        if (cause and not shapes) or (unsized and not unsized.isdisjoint(node.inputs)):
            unsized.update(index for index in outputs if index != OPTIONAL)
        elif shapes and (
            len(outputs) != 1 or outputs[0] < 0 or tuple(shapes[0]) != tensors[outputs[0]].shape
        ):
            self._resize(outputs, shapes)
        if kernel.types:
            self._retype(outputs, _ask(kernel.types, op) or ())
        if (kernel.folds or kernel.values) and self._may_have_values(node, kernel):
            self._evaluate(op, kernel)
        if cause or not self._on_heap.isdisjoint(outputs):
            self._note_dynamic(node, cause)

    def _is_settled(self, node: Node, kernel: Kernel) -> bool:
        """Whether it is elementwise, and so like its inputs that Prepare has nothing to change."""
        inputs, outputs, state = node.inputs, node.outputs, self._state
        if len(outputs) != 1 or len(inputs) != kernel.elementwise or OPTIONAL in inputs or outputs[0] < 0:
            return False
        tensors = state.tensors
        first, last, output = tensors[inputs[0]], tensors[inputs[-1]], tensors[outputs[0]]
        shape = output.shape
        return (
            (first.shape == shape == last.shape or _broadcast(first.shape, last.shape) == shape)
            and (
                not kernel.types
                or (node.op in KEEPS_TYPE and first.type == last.type == output.type)
                or (node.op == "DEQUANTIZE" and output.type == "FLOAT32")
            )
            and (not state.unsized or state.unsized.isdisjoint(inputs))
            and outputs[0] not in self._on_heap
            and not (kernel.values and self._may_have_values(node, kernel))
        )

    def _may_have_values(self, node: Node, kernel: Kernel) -> bool:
        """But for SHAPE and RANK, a kernel needs its first input's values, and an elementwise one each's."""
        if not node.outputs or node.outputs[0] == OPTIONAL:
            return False
        state = self._state
        for index in node.inputs[: kernel.elementwise or 1]:
            is_fixed = index == OPTIONAL or state.tensors[index].is_constant
            if not (is_fixed or index in state.values or index in state.known):
                return node.op in ("SHAPE", "RANK")
        return True

    def _resize(self, indices: Sequence[int], shapes: Sequence[Shape]) -> None:
        tensors = self._state.tensors
        for index, sizes in zip(indices, shapes, strict=False):
            shape = tuple(sizes)
            if index != OPTIONAL and shape != tensors[index].shape and _can_be_shape(shape):
                tensor = tensors[index]
                tensors[index] = tensor if tensor.is_constant else tensor.reshaped(shape)

    def _retype(self, indices: Sequence[int], types: Sequence[str]) -> None:
        tensors = self._state.tensors
        for index, type in zip(indices, types, strict=False):
            if index != OPTIONAL and type != tensors[index].type and not tensors[index].is_constant:
                tensors[index] = tensors[index].replace(type=type)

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
            elif index in self._on_heap and node.op != "VAR_HANDLE":
                why = f"an output of type {self._subgraph.tensors[index].type} has no fixed size"
                self._dynamic.append(DynamicTensor(index, node.index, why))


def _ask(rule: Callable[[KernelContext], T] | None, op: KernelContext) -> T | None:
    try:
        return rule(op) if rule else None
    except UNANSWERABLE:
        return None


@lru_cache(maxsize=1024)
def _broadcast(first: tuple[int, ...], second: tuple[int, ...]) -> Shape | None:
    try:
        return broadcast(first, second)
    except ValueError:
        return None


def _can_be_shape(sizes: Shape) -> bool:
    return len(sizes) <= _MOST_AXES and all(type(size) is int and size in _SIZES for size in sizes)
