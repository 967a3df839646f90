"""What the CPU kernels' Prepare step does to a model, worked out without running it.

The runtime (Subgraph::PrepareOpsStartingAt) stops at the first dynamic tensor. This goes on, to find the
others and the shapes behind them.
"""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

from tflite_partition.errors import NoAnswer, Rejected
from tflite_partition.facts.walk import FrozenWalker, Shapes, WalkedView, WalkState, may_have_values
from tflite_partition.graph.dataflow import called_subgraphs
from tflite_partition.graph.model import OPTIONAL, Model, Node, Subgraph
from tflite_partition.graph.schema import DType, Op
from tflite_partition.graph.types import HEAP_TYPES
from tflite_partition.ops.definition import DEFINITIONS, DynamicCause, DynamicKind, OpDef
from tflite_partition.ops.inference import output_shapes
from tflite_partition.ops.sizes import Dims, broadcast
from tflite_partition.ops.traits import BROADCASTS, DECIDES, ELEMENTWISE, SETS_TYPE

Arguments = tuple[tuple[int, ...], ...]  # the shapes that a caller gives a subgraph's inputs
_MOST_VARIANTS = 8  # of one subgraph, by the shapes of its arguments


class ReplacedNodes(NamedTuple):
    """What earlier delegates took of a subgraph. Those nodes' CPU kernels are not prepared."""

    nodes: frozenset[int] = frozenset()
    outputs: frozenset[int] = frozenset()  # the tensors that leave their macro nodes


class DynamicTensor(NamedTuple):
    tensor: int
    node: int
    cause: DynamicCause


class PreparedSubgraph(WalkState):
    """`tensors` have the shapes and types that Prepare gives them, and `known` are kTfLitePersistentRo."""

    def __init__(self, subgraph: Subgraph, replaced: ReplacedNodes) -> None:
        super().__init__(subgraph)
        self.replaced = replaced
        self.dynamic: list[
            DynamicTensor
        ] = []  # those that a node's kernel leaves dynamic, in execution order
        self.dynamic_outputs: list[int] = []  # dynamic by their type, though no node makes them so
        self.on_heap = {t.index for t in subgraph.tensors if t.type in HEAP_TYPES and not t.is_constant}


_PreparedView = WalkedView[PreparedSubgraph]


class _Returned(NamedTuple):
    """What a caller learns from preparing a subgraph."""

    shapes: Sequence[tuple[int, ...]]  # of its outputs
    cause: DynamicCause | None  # why the caller's outputs are dynamic, if they are


class Preparer(FrozenWalker[PreparedSubgraph]):
    """Prepares each subgraph when it is first asked for, in the order in which delegates are offered them."""

    def __init__(self, model: Model, replaced: Mapping[int, ReplacedNodes] | None = None) -> None:
        super().__init__()
        self._model, self._replaced = model, replaced or {}
        self._in_order: list[PreparedSubgraph] = []
        self._variants: dict[int, dict[Arguments, tuple[PreparedSubgraph, _Returned]]] = {}
        self._last_called: dict[int, PreparedSubgraph] = {}
        self._call_cause: DynamicCause | None = None  # of the call that was just prepared

    def subgraph(self, index: int) -> PreparedSubgraph:
        """A body has the shapes that its last caller in an earlier subgraph gave it."""
        for next_index in range(len(self._in_order), index + 1):
            self._in_order.append(self._last_called.get(next_index) or self._prepare(next_index, None))
        return self._in_order[index]

    def why_dynamic(self, index: int) -> str | None:
        """A sentence on the subgraph's first dynamic tensor, if it has one."""
        return describe_dynamic(self._model.subgraphs[index], self.subgraph(index))

    def _prepare(self, index: int, arguments: Arguments | None) -> PreparedSubgraph:
        subgraph = self._model.subgraphs[index]
        state = PreparedSubgraph(subgraph, self._replaced.get(index, ReplacedNodes()))
        state.resize(subgraph.inputs, arguments or ())
        self.walk(
            index, (WalkedView(node, state) for node in subgraph.nodes if not _is_unchanged(node, state))
        )
        excepted = {each.tensor for each in state.dynamic} | {OPTIONAL}
        if arguments is not None:  # a caller lends its own memory to a string argument
            excepted.update(
                t for t in subgraph.inputs if t != OPTIONAL and state.tensors[t].type == DType.STRING
            )
        state.dynamic_outputs = [t for t in subgraph.outputs if t not in excepted and t in state.on_heap]
        return state

    def infer(self, op: _PreparedView, record: OpDef) -> Shapes:
        if record.keeps_declared and record.keeps_declared(op):
            return [op.output().shape]
        return output_shapes(op) if record.shape or record.shapes else ()

    def set_shapes(self, op: _PreparedView, record: OpDef, shapes: Shapes) -> None:
        node, state = op.node, op.state
        cause, self._call_cause = self._call_cause, None
        try:
            cause = record.dynamic(op) if record.dynamic else cause
            if record.folds and may_have_values(node, state) and record.folds(op):
                state.known.update(() if node.index in state.replaced.nodes else node.outputs[:1])
        except NoAnswer:
            pass
        if (cause and not shapes) or (state.unsized and not state.unsized.isdisjoint(node.inputs)):
            state.unsized.update(index for index in node.outputs if index != OPTIONAL)
        else:
            state.resize(node.outputs, shapes)
        if cause or not state.on_heap.isdisjoint(node.outputs):
            _note_dynamic(node, state, cause, record.static_output)

    def call(self, op: _PreparedView, first_argument: int) -> Shapes:
        """One dynamic tensor anywhere in a body makes all the caller's outputs dynamic."""
        arguments = tuple(op.input(at).shape for at in range(first_argument, len(op.node.inputs)))
        bodies = [self._called(index, arguments) for index in called_subgraphs(op.node)]
        if len(bodies) != 2 if op.node.op == Op.WHILE else not bodies:
            raise Rejected("it does not name its subgraphs")
        returned = _after_loop(arguments, bodies[1]) if op.node.op == Op.WHILE else _after_branches(bodies)
        self._call_cause = returned.cause
        return returned.shapes

    def _called(self, index: int, arguments: Arguments) -> _Returned:
        if index < 0 or not self.can_enter(index):
            raise Rejected("the call leads nowhere")
        variants = self._variants.setdefault(index, {})
        if arguments not in variants:
            if len(variants) == _MOST_VARIANTS:  # the caller keeps the file's shapes
                return next(iter(variants.values()))[1]._replace(shapes=())
            prepared = self._prepare(index, arguments)
            variants[arguments] = prepared, _returned(prepared)
        self._last_called[index], returned = variants[arguments]
        return returned


def _is_unchanged(node: Node, state: PreparedSubgraph) -> bool:
    """Whether the node is elementwise, and so like its inputs that Prepare has nothing to change.

    Most nodes are, and every report prepares them all.
    """
    inputs, outputs, tensors = node.inputs, node.outputs, state.tensors
    count = 2 if node.op in BROADCASTS else 1 if node.op in ELEMENTWISE else -1
    if len(inputs) != count or len(outputs) != 1 or OPTIONAL in inputs or outputs[0] == OPTIONAL:
        return False
    first, last, output = tensors[inputs[0]], tensors[inputs[-1]], tensors[outputs[0]]
    is_float = output.type == DType.FLOAT32 and (
        node.op == Op.DEQUANTIZE or first.type == last.type == DType.FLOAT32
    )
    return (
        (first.shape == output.shape == last.shape or _broadcasts_to(first.shape, last.shape, output.shape))
        and (node.op not in SETS_TYPE or (is_float and node.op not in DECIDES))
        and (not state.unsized or state.unsized.isdisjoint(inputs))
        and outputs[0] not in state.on_heap
        and not (DEFINITIONS[node.op].values and may_have_values(node, state))
    )


@lru_cache(maxsize=1024)
def _broadcasts_to(first: Dims, second: Dims, result: Dims) -> bool:
    try:
        return broadcast(first, second) == result
    except Rejected:
        return False


def _note_dynamic(
    node: Node, state: PreparedSubgraph, cause: DynamicCause | None, static: int | None
) -> None:
    # A Flex node's cause holds for every output of its macro node, so it counts inside one too.
    is_replaced = node.index in state.replaced.nodes and not (cause and node.is_flex)
    for position, index in enumerate(node.outputs):
        is_hidden = is_replaced and index not in state.replaced.outputs
        if index == OPTIONAL or is_hidden or index in state.known:
            continue
        if cause and not is_replaced and position != static:
            state.dynamic.append(DynamicTensor(index, node.index, cause))
        elif index in state.on_heap and node.op != Op.VAR_HANDLE:
            type = state.subgraph.tensors[index].type
            kind = DynamicKind.LIST if type == DType.VARIANT else DynamicKind.OTHER
            why = DynamicCause(kind, f"an output of type {type} has no fixed size")
            state.dynamic.append(DynamicTensor(index, node.index, why))


def _returned(prepared: PreparedSubgraph) -> _Returned:
    subgraph = prepared.subgraph
    where = f"subgraph {subgraph.index}, which it calls,"
    if prepared.dynamic:
        _, position, cause = prepared.dynamic[0]
        if cause.kind is DynamicKind.CALLEE:  # it names the innermost culprit already
            return _Returned((), cause)
        culprit = f"{subgraph.nodes[position].name} at node {position} of {where}"
        text = f"{culprit} has a dynamic output: {cause.text}"
    elif prepared.dynamic_outputs:
        text = f"{where} has an output of type {subgraph.tensors[prepared.dynamic_outputs[0]].type}"
    else:
        return _Returned([() if t == OPTIONAL else prepared.tensors[t].shape for t in subgraph.outputs], None)
    return _Returned((), DynamicCause(DynamicKind.CALLEE, text))


def _after_loop(arguments: Arguments, body: _Returned) -> _Returned:
    """The condition may be as dynamic as it likes."""
    if body.cause or all(map(_keeps_shape, arguments, body.shapes)):
        return body
    return _Returned((), DynamicCause(DynamicKind.OTHER, "its body changes the shape of a loop variable"))


def _keeps_shape(before: Sequence[int], after: Sequence[int]) -> bool:
    """The kernel lets a scalar become a vector of one, and so any pair whose first sizes add up to one."""
    return before == after or sum(before[:1]) + sum(after[:1]) == 1


def _after_branches(branches: Sequence[_Returned]) -> _Returned:
    dynamic = next((each for each in branches if each.cause), None)
    if dynamic or all(each.shapes == branches[0].shapes for each in branches):
        return dynamic or branches[0]
    return _Returned((), DynamicCause(DynamicKind.OTHER, "its branches return different shapes"))


def describe_dynamic(subgraph: Subgraph, prepared: PreparedSubgraph) -> str | None:
    """A sentence on the subgraph's first dynamic tensor, if it has one."""
    if prepared.dynamic:
        index, position, cause = prepared.dynamic[0]
        why = f"{subgraph.nodes[position].name} at node {position} makes it so, because {cause.text}"
    elif prepared.dynamic_outputs:
        index = prepared.dynamic_outputs[0]
        why = f"it is an output of type {prepared.tensors[index].type}"
    else:
        return None
    return f"tensor {index} ({subgraph.tensors[index].name}) of subgraph {subgraph.index} is dynamic: {why}"
