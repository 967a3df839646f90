"""TensorLists become plain tensors. A list is rewritten in all of its subgraphs, or in none."""

from collections.abc import Callable, Iterator
from itertools import compress

from tflite_partition.draft.builder import Builder, Length, fixed
from tflite_partition.draft.graph import Draft, DraftNode, Graph, Value
from tflite_partition.draft.inference import ShapeInference
from tflite_partition.draft.new_nodes import CannotBuild
from tflite_partition.draft.replace import replace_values
from tflite_partition.draft.view import DraftView
from tflite_partition.errors import NoAnswer
from tflite_partition.graph.schema import DType, Op
from tflite_partition.ops.sizes import declared_shape
from tflite_partition.rewrite.flex.indexing import overwrite_rows
from tflite_partition.rewrite.flex.list_form import (
    COPYING_OPS,
    LIST_MAKERS,
    ListFlow,
    ListForm,
    form_of,
    list_flows,
    short_name,
)
from tflite_partition.rewrite.flex.lowering import HALF_TYPES
from tflite_partition.rewrite.rule import Skip, draft_pass, editable_graphs, operand_counts


def stored_type(form: ListForm) -> DType:
    return DType.FLOAT32 if form.type in HALF_TYPES else form.type


class ListOps:
    def __init__(self, b: Builder, form: ListForm) -> None:
        self._b, self._form, self._rank = b, form, len(form.element)

    def reserve(self, shape: Value, count: Length) -> Value:
        b = self._b
        sizes: list[Length] = [1 if size == -1 else size for size in self._form.element]
        if shape.array is None and shape.signature == (self._rank,):
            given = [b.item(b.int32(shape), axis) for axis in range(self._rank)]
            sizes = [
                b.op(Op.ABS, n) if size == -1 else size
                for n, size in zip(given, self._form.element, strict=True)
            ]
        rows = b.add(b.scalar(count), 1) if self._form.spare else count
        return b.filled([rows, *sizes], b.constant(0, stored_type(self._form)))

    def empty(self, shape: Value, _: Value) -> Value:
        return self.reserve(shape, 0)

    def from_tensor(self, x: Value, _: Value) -> Value:
        return self._longer(self._stored(x, 1), self._form.spare)

    def length(self, items: Value) -> Value:
        return self._b.sub(self._b.size(items, 0), 1) if self._form.spare else self._b.size(items, 0)

    def get(self, items: Value, indices: Value, shape: Value) -> Value:
        if self._form.spare:  # otherwise GATHER itself rejects the index
            self._b.require_within(indices, self.length(items))
        return self._read(self._b.gather(self._as_stated(items, shape), indices))

    def set(self, items: Value, index: Value, item: Value) -> Value:
        b, row = self._b, self._b.expanded(self._stored(item, 0), 0)
        if b.attributes.get("resize_if_index_out_of_bounds"):
            items = self._at_least(items, b.add(index, 1))
        b.require_within(index, self.length(items))  # DYNAMIC_UPDATE_SLICE would write the nearest row
        return self._written(items, index, row)

    def push(self, items: Value, item: Value) -> Value:
        return self._written(
            self._longer(items, 1), self.length(items), self._b.expanded(self._stored(item, 0), 0)
        )

    def pop(self, items: Value, shape: Value) -> list[Value]:
        last = self._b.sub(self.length(items), 1)
        return [self.resize(items, last), self.get(items, last, shape)]

    def resize(self, items: Value, count: Value) -> Value:
        b = self._b
        return self._longer(b.cut(self._at_least(items, count), 0, 0, count), 1)

    def stack(self, items: Value, shape: Value | None = None) -> Value:
        items = self._as_stated(items, shape) if shape else items
        return self._read(self._b.cut(items, 0, 0, -1) if self._form.spare else items)

    def concat(self, items: Value, *_: Value) -> list[Value]:
        b = self._b
        count, first, *rest = b.sizes(stacked := self.stack(items), 2)
        return [
            b.reshaped(stacked, [b.mul(count, first), *rest]),
            b.filled([count], b.cast(first, DType.INT64)),
        ]

    def scatter(self, x: Value, indices: Value, shape: Value, count: Value | None = None) -> Value:
        b = self._b
        needed = b.add(b.maximum(b.op(Op.REDUCE_MAX, indices, [0]), -1), 1)
        return self._scattered(self.reserve(shape, b.maximum(needed, count) if count else needed), x, indices)

    def scatter_into(self, items: Value, x: Value, indices: Value) -> Value:
        needed = self._b.add(self._b.maximum(self._b.op(Op.REDUCE_MAX, indices, [0]), -1), 1)
        return self._scattered(self._at_least(items, needed), x, indices)

    def element_shape(self, items: Value) -> Value:
        if -1 in self._form.element:
            raise CannotBuild("it asks for the sizes that were unknown when its list was made")
        return self._b.constant(self._form.element, self._b.result.type)

    def _scattered(self, items: Value, x: Value, indices: Value) -> Value:
        rows = self._stored(x, 1)
        self._b.require_zero(self._b.minimum(indices, 0))
        return (
            overwrite_rows(self._b, self._widened(items, rows), indices, rows)
            if self._form.is_read
            else items
        )

    def _written(self, items: Value, index: Value, row: Value) -> Value:
        if not self._form.is_read:
            return items
        if self._form.length == 1:
            return row
        start = self._b.vector([index, *[0] * self._rank])
        return self._b.op(Op.DYNAMIC_UPDATE_SLICE, self._widened(items, row), row, start)

    def _widened(self, items: Value, rows: Value) -> Value:
        """The zeros that a list begins with take their open sizes from the first element that is written."""
        if -1 not in self._form.element:
            return items
        sizes = [self._b.size(items, 0), *self._b.sizes(rows)[1:]]
        return self._b.op(
            Op.BROADCAST_TO, items, self._b.vector(sizes), shape=[fixed(size) for size in sizes]
        )

    def _as_stated(self, items: Value, shape: Value) -> Value:
        """A reader may state the shape of elements that were never written."""
        b = self._b
        if shape.array is not None or shape.signature != (self._rank,) or -1 not in self._form.element:
            return items
        count, *own = b.sizes(items)
        sizes = [count, *(b.maximum(size, b.item(b.int32(shape), axis)) for axis, size in enumerate(own))]
        return b.op(Op.BROADCAST_TO, items, b.vector(sizes), shape=items.signature)

    def _at_least(self, items: Value, count: Value) -> Value:
        return self._longer(items, self._b.maximum(self._b.sub(count, self.length(items)), 0))

    def _longer(self, items: Value, by: Length) -> Value:
        return self._b.padded(items, [(0, by), *[(0, 0)] * self._rank])

    def _stored(self, x: Value, leading: int) -> Value:
        return self._b.cast(self._b.ranked(x, self._rank + leading), stored_type(self._form))

    def _read(self, x: Value) -> Value:
        return self._b.cast(x, self._form.type)


LIST_OPS: dict[str, Callable[..., Value | list[Value]]] = {
    "Reserve": ListOps.reserve, "EmptyTensorList": ListOps.empty, "FromTensor": ListOps.from_tensor,
    "Length": ListOps.length, "GetItem": ListOps.get, "Gather": ListOps.get, "SetItem": ListOps.set,
    "PushBack": ListOps.push, "PopBack": ListOps.pop, "Resize": ListOps.resize, "Stack": ListOps.stack,
    "Concat": ListOps.concat, "ConcatV2": ListOps.concat, "Scatter": ListOps.scatter,
    "ScatterV2": ListOps.scatter, "ScatterIntoExistingList": ListOps.scatter_into,
    "ElementShape": ListOps.element_shape,
}  # fmt: skip


_MOST_WAVES = 16  # each goes through the whole model

OPS = frozenset({*LIST_MAKERS, *(f"FlexTensorList{name}" for name in LIST_OPS)})


@draft_pass("flex-tensor-list", "A TensorList becomes a plain tensor, which the same loops carry.")
def tensor_lists(draft: Draft) -> Iterator[Value | tuple[DraftNode, Skip]]:
    if not (flows := list(list_flows(draft))):
        return
    editable = set(editable_graphs(draft))
    interface = {value for graph in draft.entry_graphs() for value in graph.inputs + graph.outputs}
    for flow in _in_waves(draft, flows):
        nodes = [node for node in flow.nodes if node.is_flex]
        named = [node.results[0] for node in nodes if node.results]
        try:
            if not (skip := _obstacle(flow, editable, interface)):
                _rewrite(draft, flow)
        except (CannotBuild, NoAnswer) as error:
            skip = Skip.of(error)
        yield from ((node, skip) for node in nodes) if skip else named


def _in_waves(draft: Draft, flows: list[ListFlow]) -> Iterator[ListFlow]:
    """With static inputs, one layer's list tells the sizes of the next one's, which then keeps its shape."""
    is_static = all(value.is_static for graph in draft.entry_graphs() for value in graph.inputs if value)
    for _ in range(_MOST_WAVES if is_static else 0):
        sizes = ShapeInference()
        sizes.run(draft)
        sizes.commit()
        sized = [_is_sized(flow) for flow in flows]
        if all(sized) or not any(sized):
            break
        yield from compress(flows, sized)
        flows = [flow for flow, is_done in zip(flows, sized, strict=True) if not is_done]
    yield from flows


def _is_sized(flow: ListFlow) -> bool:
    try:
        return all(_has_operands(n) for n in flow.nodes if n.name in OPS) and -1 not in form_of(flow).element
    except (CannotBuild, NoAnswer):
        return False


def _obstacle(flow: ListFlow, editable: set[Graph], interface: set[Value | None]) -> Skip | None:
    if not interface.isdisjoint(flow.values):
        return Skip("its list is an input or output of the model")
    for node in flow.nodes:
        if node.name not in OPS | COPYING_OPS | {Op.WHILE, Op.IF} or node.graph not in editable:
            return Skip(f"its list passes through {node.name}, for which no rewrite is known")
        if (node.name in OPS or node.op == Op.WHILE) and not _has_operands(node):
            return Skip(f"its list passes through a {node.name} that lacks inputs or outputs")
    return None


def _has_operands(node: DraftNode) -> bool:
    if node.op == Op.WHILE:
        return len(node.calls) == 2
    counts = operand_counts(LIST_OPS[short_name(node)])
    return len(node.operands) in counts and len(node.results) == (
        2 if "Pop" in node.name or "Concat" in node.name else 1
    )


def _rewrite(draft: Draft, flow: ListFlow) -> None:
    form = form_of(flow)
    described = [(value, value.type, value.shape, value.signature) for value in flow.values]
    for value in flow.values:
        value.type, value.shape, value.signature = (
            stored_type(form),
            declared_shape(form.signature),
            form.signature,
        )
    builders = [
        Builder(draft, node.graph, node, DraftView(node).output().name, node)
        for node in flow.nodes
        if node.graph and not node.calls
    ]
    try:
        replacements = [_replacement(b, form) for b in builders]
    except (CannotBuild, NoAnswer):
        for b in builders:
            b.roll_back()
        for value, *description in described:
            value.type, value.shape, value.signature = description  # type: ignore[assignment]
        raise
    draft.assume_sizes(value for b in builders for value in b.node.operands + b.node.results)
    # Backwards, since a node's result may be its own operand, which an earlier node's result then replaces.
    for b, replacement in reversed(list(zip(builders, replacements, strict=True))):
        replace_values(b.graph, replacement, b.added, b.graph.outputs)


def _replacement(b: Builder, form: ListForm) -> dict[Value, Value]:
    node = b.node
    if node.name in COPYING_OPS:
        results: Value | list[Value] = node.operands[: len(node.results)]
    else:
        results = LIST_OPS[short_name(node)](ListOps(b, form), *node.operands)
    pairs = zip(node.results, [results] if isinstance(results, Value) else results, strict=True)
    return {
        old: b.copy(new) if old in b.graph.outputs and new.producer not in b.added else new
        for old, new in pairs
    }
