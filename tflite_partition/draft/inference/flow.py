"""Carrying sizes through a whole draft: from its inputs, into called subgraphs, and round loops."""

from collections.abc import Callable, Sequence
from contextlib import suppress

from tflite_partition.draft.graph import Draft, DraftNode, Graph, Shape, Value
from tflite_partition.draft.inference.context import INDEX_TYPES, Knowledge, NodeContext, TypesContext
from tflite_partition.draft.inference.elements import output_values
from tflite_partition.draft.inference.rules import output_dims
from tflite_partition.draft.inference.sizes import Dims, Symbol, dims_of, is_fixed, shape_of, signature_of
from tflite_partition.facts.prepare.calls import SELECTORS
from tflite_partition.facts.prepare.kernels import kernel_of
from tflite_partition.facts.prepare.operands import UNANSWERABLE

# What else is known of a node's output, given what the rules found: the signature to fill its gaps from.
Promise = Callable[[NodeContext, Value, Dims | None], Shape | None]

_MOST_DEPTH = 40  # of calls within calls


def own_signature(op: NodeContext, value: Value, found: Dims | None) -> Shape | None:
    """In a settled draft every signature is true, so inference only adds to it."""
    return value.signature


class Flow(Knowledge):
    """Nothing but types changes in the draft until `commit`, since a loop's first guess may be wrong."""

    def __init__(self, promise: Promise = own_signature) -> None:
        super().__init__()
        self._promise = promise
        self._arguments: dict[Graph, list[Dims | None]] = {}  # what holds for all the calls so far
        self._running: list[Graph] = []

    def run(self, draft: Draft) -> None:
        called = {graph for each in draft.graphs for node in each.nodes for graph in node.calls}
        entries = set(draft.entry_graphs())
        for graph in draft.graphs:
            if graph in entries or graph not in called:
                self._enter(graph, self._all_dims(graph.inputs))
        for graph in draft.graphs:
            if graph not in self._arguments:
                self._enter(graph, self._all_dims(graph.inputs))

    def commit(self, values: Sequence[Value] | None = None) -> list[Value]:
        """Write the sizes into the values, and return those that changed."""
        changed = []
        for value in self.sizes if values is None else values:
            dims = self.dims(value)
            if dims == value.shape == value.signature or value.is_constant:
                continue
            signature = None if dims is None else signature_of(dims)
            if signature != value.signature:
                changed.append(value)
            value.shape, value.signature = (
                value.shape if dims is None else shape_of(dims, value.shape),
                signature,
            )
        return changed

    def step(self, node: DraftNode) -> None:
        """One node whose operands have been seen. What it calls is not entered."""
        self._record(NodeContext(node, self), None)

    def _record(self, op: NodeContext, returned: Sequence[Dims | None] | None) -> None:
        node = op.source
        if rule := kernel_of(op.node).types:
            with suppress(*UNANSWERABLE):
                for value, type in zip(node.outputs, rule(TypesContext(node, self)), strict=False):
                    if value and not value.is_constant:
                        value.type = type
        is_settled = self._promise is own_signature and all(value.is_static for value in node.results)
        found = () if is_settled else returned or output_dims(op) or ()
        for place, value in enumerate(() if is_settled else node.outputs):
            if value and not value.is_constant:
                dims = found[place] if place < len(found) else None
                if not is_fixed(dims) or node.op in ("SLICE", "SELECT", "SELECT_V2"):
                    dims = _filled(dims, self._promise(op, value, dims), value.shape)
                self.sizes[value] = dims
        for value in node.results:
            if value.type in INDEX_TYPES:
                self.elements.pop(value, None)
                if value is node.output and (values := output_values(op)) is not None:
                    self.elements[value] = values

    def _enter(self, graph: Graph, arguments: Sequence[Dims | None]) -> list[Dims | None]:
        """The outputs, in new symbols: two calls may give different numbers."""
        before = self._arguments.get(graph)
        joined = list(arguments) if before is None else list(map(_join, before, arguments))
        if before is None or list(map(_signature, joined)) != list(map(_signature, before)):
            self._arguments[graph] = joined
            for value, dims in zip(graph.inputs, joined, strict=True):
                if value and not value.is_constant:
                    known = value.signature if self._promise is own_signature else None
                    self.sizes[value] = _filled(_renamed(dims), known, value.shape)
            self._running.append(graph)
            for node in graph.nodes:
                self._record(NodeContext(node, self), self._call(node) if node.calls else None)
            self._running.pop()
        return list(map(_renamed, self._all_dims(graph.outputs)))

    def _all_dims(self, values: Sequence[Value | None]) -> list[Dims | None]:
        return [None if value is None else self.dims(value) for value in values]

    def _call(self, node: DraftNode) -> list[Dims | None] | None:
        if node.op not in SELECTORS or len(self._running) > _MOST_DEPTH:
            return None
        arguments = self._all_dims(node.inputs[SELECTORS[node.op] :])
        if any(graph in self._running or len(graph.inputs) != len(arguments) for graph in node.calls):
            return None
        if node.op == "WHILE":
            return self._loop(node, arguments)
        first, *others = (self._enter(graph, arguments) for graph in node.calls)
        for other in others:
            first = list(map(_join, first, other))
        return first

    def _loop(self, node: DraftNode, variables: list[Dims | None]) -> list[Dims | None] | None:
        condition, body = node.calls
        if len(body.outputs) != len(variables):
            return None
        while True:  # each turn opens a size, so it ends
            returned = self._enter(body, variables)
            joined = [
                old if given is kept else _join(old, new)
                for old, new, given, kept in zip(variables, returned, body.inputs, body.outputs, strict=True)
            ]
            if list(map(_signature, joined)) == list(map(_signature, variables)):
                self._enter(condition, joined)
                return joined
            variables = joined


def _signature(dims: Dims | None) -> Shape | None:
    return None if dims is None else signature_of(dims)


def _renamed(dims: Dims | None) -> Dims | None:
    return dims and dims_of(signature_of(dims), shape_of(dims))


def _join(first: Dims | None, second: Dims | None) -> Dims | None:
    """What is true of both."""
    if first is None or second is None or len(first) != len(second):
        return None
    pairs = zip(signature_of(first), signature_of(second), strict=True)
    return dims_of(tuple(one if one == other else -1 for one, other in pairs), shape_of(first))


def _filled(dims: Dims | None, promised: Shape | None, shape: Shape) -> Dims | None:
    if dims is None:
        return dims_of(promised, shape)
    if promised is None:
        return dims
    if -1 not in promised:
        return promised
    if len(promised) != len(dims):
        return dims
    return tuple(
        known if isinstance(size, Symbol) and known != -1 else size
        for size, known in zip(dims, promised, strict=True)
    )
