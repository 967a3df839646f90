"""Shape inference on a draft: which sizes are fixed, and which are equal, whatever the model is fed."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from math import prod

from tflite_partition.draft.graph import Draft, DraftNode, Graph, Shape, Value
from tflite_partition.draft.view import DraftView
from tflite_partition.errors import NotKnown, Rejected
from tflite_partition.facts.walk import Shapes, Walker
from tflite_partition.graph.schema import DType, Op
from tflite_partition.graph.types import INDEX_TYPES
from tflite_partition.ops.definition import OpDef
from tflite_partition.ops.inference import check_operands, checked_shapes, output_shapes
from tflite_partition.ops.sizes import (
    LARGEST_SIZE,
    Dims,
    Size,
    Symbol,
    as_size,
    dims_of,
    is_fixed,
    is_shape,
    shape_of,
    signature_of,
    unknown,
)
from tflite_partition.ops.view import MOST_VALUES, Elements

# What else is known of a node's output, given what the rules found: the signature to fill its gaps from.
Promise = Callable[["SymbolicView", Value, Dims | None], Shape | None]


class SymbolicView(DraftView):
    """With a symbol for each size or index that only the running model knows."""

    __slots__ = ("inference",)

    def __init__(self, node: DraftNode, inference: "ShapeInference") -> None:
        self.node, self.inference = node, inference

    def shape(self, position: int = 0) -> Dims:
        return self._dims(self.input(position))

    def output_shape(self) -> Dims:
        return self._dims(self.output())

    def _dims(self, value: Value) -> Dims:
        if (dims := self.inference.dims(value)) is None:
            raise NotKnown("only the running model knows the rank")
        return dims

    def values(self, position: int) -> Elements:
        value = self.input(position)
        if value.is_constant and value not in self.inference.elements:
            return super().values(position)
        return self.inference.computed(value)

    def unknown_size(self) -> Size:
        return unknown()


def output_dims(op: SymbolicView) -> list[Dims]:
    found = output_shapes(op)
    if not all(map(is_shape, found)):
        raise Rejected("no tensor has these sizes")
    return [tuple(map(as_size, sizes)) for sizes in found]


class ShapeInference(Walker[SymbolicView, Graph]):
    """Nothing but types changes in the draft until `commit`, since a loop's first guess may be wrong.

    Without a `promise`, every value's own signature is taken for true, and inference only adds to it.
    With `guesses`, the elements of a small integer tensor that nothing tells about get symbols.
    """

    def __init__(self, promise: Promise | None = None, guesses: bool = True) -> None:
        super().__init__()
        self.sizes: dict[Value, Dims | None] = {}
        self.elements: dict[Value, Elements] = {}
        self._promise, self._guesses = promise, guesses
        self._arguments: dict[Graph, list[Dims | None]] = {}  # what holds for all the calls so far

    def view(self, node: DraftNode) -> SymbolicView:
        return SymbolicView(node, self)

    def dims(self, value: Value) -> Dims | None:
        if value not in self.sizes:
            self.sizes[value] = dims_of(value.signature, value.shape)
        return self.sizes[value]

    def computed(self, value: Value) -> Elements:
        """The elements of a value that is no constant."""
        if value in self.elements:
            return self.elements[value]
        dims = self.dims(value)
        count = prod(dims) if dims is not None and is_fixed(dims) else None
        if count == 0:
            return ()
        if count and 0 < count <= MOST_VALUES and self._guesses and value.type in INDEX_TYPES:
            return self.elements.setdefault(value, [unknown(is_size=False) for _ in range(count)])
        raise NotKnown("only the running model has the values")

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

    def visit(self, node: DraftNode) -> None:
        """One node whose operands have been seen. What it calls is not entered."""
        self.step(self.view(node))

    def set_types(self, op: SymbolicView, types: Sequence[DType]) -> None:
        for value, type in zip(op.node.outputs, types, strict=False):
            if value and not value.is_constant:
                value.type = type

    def _is_final(self, node: DraftNode) -> bool:
        return self._promise is None and all(value.is_static for value in node.results)

    def infer(self, op: SymbolicView, record: OpDef) -> Shapes:
        return () if self._is_final(op.node) else output_dims(op)

    def set_shapes(self, op: SymbolicView, record: OpDef, shapes: Shapes) -> None:
        for place, value in enumerate(() if self._is_final(op.node) else op.node.outputs):
            if value and not value.is_constant:
                found = shapes[place] if place < len(shapes) else None
                dims = None if found is None else tuple(found)
                if not is_fixed(dims) or record.keeps_declared:
                    promised = self._promise(op, value, dims) if self._promise else value.signature
                    dims = _filled(dims, promised, value.shape)
                self.sizes[value] = dims
        for value in op.node.results:
            self.elements.pop(value, None)

    def wants_values(self, op: SymbolicView) -> bool:
        return any(value.type in INDEX_TYPES and not value.quantization for value in op.node.results[:1])

    def set_values(self, op: SymbolicView, values: Elements) -> None:
        if all(isinstance(each, Symbol) or abs(each) <= LARGEST_SIZE for each in values):
            self.elements[op.output()] = values

    def _enter(self, graph: Graph, arguments: Sequence[Dims | None]) -> list[Dims | None]:
        """The outputs, in new symbols: two calls may give different numbers."""
        before = self._arguments.get(graph)
        joined = list(arguments) if before is None else list(map(_join, before, arguments))
        if before is None or list(map(_signature, joined)) != list(map(_signature, before)):
            self._arguments[graph] = joined
            for value, dims in zip(graph.inputs, joined, strict=True):
                if value and not value.is_constant:
                    known = value.signature if self._promise is None else None
                    self.sizes[value] = _filled(_renamed(dims), known, value.shape)
            self.walk(graph, map(self.view, graph.nodes))
        return list(map(_renamed, self._all_dims(graph.outputs)))

    def _all_dims(self, values: Sequence[Value | None]) -> list[Dims | None]:
        return [None if value is None else self.dims(value) for value in values]

    def call(self, op: SymbolicView, first_argument: int) -> Shapes:
        node, arguments = op.node, self._all_dims(op.node.inputs[first_argument:])
        is_callable = all(
            self.can_enter(graph) and len(graph.inputs) == len(arguments) for graph in node.calls
        )
        if not (self._running and node.calls and is_callable):
            return ()
        if node.op == Op.WHILE:
            return self._loop(node, arguments) or ()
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


def check_node(node: DraftNode) -> None:
    """Raises Rejected for a builtin whose kernel would reject it, so that no rewrite has to ask."""
    op = DraftView(node)
    check_operands(op)
    if any(min(value.shape, default=0) < 0 for value in node.operands):
        raise Rejected("a size is negative")
    with suppress(NotKnown):
        if all(value.is_static for value in node.operands):
            checked_shapes(op)
        else:  # the file's sizes may be placeholders that do not fit
            output_dims(ShapeInference().view(node))


def is_valid(node: DraftNode) -> bool:
    try:
        check_node(node)
    except Rejected:
        return False
    return True
