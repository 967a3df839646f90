"""Loops of a fixed count, written out turn by turn."""

from collections.abc import Iterator, Sequence

from tflite_partition.draft.builder import Builder
from tflite_partition.draft.dead import has_effect, remove_unread
from tflite_partition.draft.graph import Draft, DraftNode, Graph, Value
from tflite_partition.draft.inference import SymbolicView
from tflite_partition.draft.new_nodes import CannotBuild
from tflite_partition.draft.replace import fitted, replace_values
from tflite_partition.errors import NotKnown, Rejected
from tflite_partition.graph.schema import Op
from tflite_partition.graph.types import HEAP_TYPES
from tflite_partition.ops.indexing import slice_ranges
from tflite_partition.ops.sizes import axis_of, is_fixed, per_axis, signature_of
from tflite_partition.rewrite.passes.folder import Folder
from tflite_partition.rewrite.rule import PIN_FLAG, ROUNDING, Skip, draft_pass, editable_graphs

MOST_TURNS = 1024
MOST_NODES = 30_000  # that all the loops of a model may add


@draft_pass(
    "unroll",
    "A loop of a fixed count is written out, with slices and one concatenation for its sequences.",
    error=ROUNDING,
    opt_in="unroll",
)
def unroll(draft: Draft) -> Iterator[Value | tuple[DraftNode, Skip]]:
    for graph in editable_graphs(draft):
        if not any(node.op == Op.WHILE for node in graph.nodes):
            continue
        room = MOST_NODES + sum(len(each.nodes) for each in draft.source.subgraphs)
        room -= sum(len(each.nodes) for each in draft.graphs)
        folder, has_changed = Folder(draft, rounds=True, more=[plain_rows], grows=True), False
        for node in graph.nodes:
            if node.graph and node.op == Op.WHILE and node.results:
                output, loop = node.output, Loop(node, folder)
                if skip := loop.unroll(room):
                    yield node, skip
                else:
                    room, has_changed = room - loop.added, True
                    yield output
            elif node.graph and has_changed:  # the next loop's count may follow from the last one's sizes
                folder.visit(graph, node)
            elif node.graph:
                folder.infer(node)


class Loop:
    def __init__(self, node: DraftNode, folder: Folder) -> None:
        assert node.graph is not None
        self._node, self._folder, self._graph = node, folder, node.graph
        self._build = Builder(folder.draft, node.graph, node, node.output.name)
        self._arguments = [folder.known(value) or value for value in node.operands]
        self._constants: dict[Value, Value] = {}
        self._done: dict[object, Sequence[Value]] = {}  # what does not change between turns is computed once

    @property
    def added(self) -> int:
        return sum(node.graph is not None for node in self._build.added)

    def turns(self) -> int | Skip:
        """Runs only what the condition depends on, and leaves the graph as it was."""
        if skip := self._unfit():
            return skip
        condition, body = self._node.calls
        nodes, variables = _deciding(condition, body), self._arguments
        try:
            for turn in range(MOST_TURNS + 1):
                goes_on = self._run(condition, condition.nodes, variables, turn)[0].array
                if goes_on is None or goes_on.size != 1:
                    is_open = any(-1 in (v.signature or ()) for v in self._folder.draft.graphs[0].inputs if v)
                    return Skip("its count is not known before it runs", PIN_FLAG if is_open else None)
                if not goes_on.item():
                    return turn
                variables = self._run(body, nodes, variables, turn)
                if len(self._build.added) > MOST_NODES:
                    break
            return Skip(f"it turns too often to be unrolled (the limit is {MOST_TURNS:,})")
        finally:
            self._build.roll_back()
            self._done.clear()

    def unroll(self, room: int) -> Skip | None:
        if isinstance(turns := self.turns(), Skip):
            return turns
        body, variables = self._node.calls[1], self._arguments
        nodes = body.nodes
        if turns * len(nodes) > room:
            return Skip(f"its {turns} turns would bring the added nodes above {MOST_NODES:,}")
        for turn in range(turns):
            variables = self._run(body, nodes, variables, turn)
        variables = [flattened(self._build, value) for value in variables]
        named = self._folder.named
        pairs = zip(self._node.results, variables, strict=True)
        try:
            replacement = fitted(
                {old: new for old, new in pairs if old.uses or old in named}, self._build, named
            )
        except CannotBuild as error:
            self._build.roll_back()
            return Skip(str(error))
        self._folder.draft.assume_sizes(self._folder.sized_by(self._node.operands))
        replace_values(self._graph, replacement, [node for node in self._build.added if node.graph], named)
        remove_unread(self._graph, [self._node], named)
        for node in self._build.added:  # the loop's own outputs took over, with their vaguer sizes
            if node.graph:
                self._folder.infer(node)
        return None

    def _unfit(self) -> Skip | None:
        node = self._node
        sides = [node.outputs, *(graph.inputs for graph in node.calls), *(g.outputs for g in node.calls[1:])]
        if len(node.calls) != 2 or any(len(side) != len(node.operands) or None in side for side in sides):
            return Skip("its subgraphs do not fit its operands")
        if len(node.calls[0].outputs) != 1 or None in node.calls[0].outputs:
            return Skip("its subgraphs do not fit its operands")
        if has_effect(node) or any(graph.control_edges for graph in node.calls):
            return Skip("it has state, random numbers or custom ops, which a copy would not share")
        return None

    def _run(
        self, graph: Graph, nodes: Sequence[DraftNode], arguments: Sequence[Value], turn: int
    ) -> list[Value]:
        values = {own: given for own, given in zip(graph.inputs, arguments, strict=True) if own}
        for node in nodes:
            for value in node.operands:
                if value not in values:
                    values[value] = self._constant(value)
            key = (node, *(values[value] for value in node.operands))
            if key not in self._done:
                self._done[key] = self._copied(node, values, turn)
            values.update(zip(node.results, self._done[key], strict=True))
        return [values.get(value) or self._constant(value) for value in graph.outputs if value]

    def _constant(self, value: Value) -> Value:
        if value not in self._constants:
            copied = self._constants[value] = value.copy()
            if value.scale_values:
                copied.scale_values = {
                    field: self._constant(each) for field, each in value.scale_values.items()
                }
        return self._constants[value]

    def _copied(self, node: DraftNode, values: dict[Value, Value], turn: int) -> Sequence[Value]:
        for value in filter(None, node.outputs + node.intermediates):
            values[value] = value.copy()
            values[value].name = f"{value.name}/turn_{turn}"
            if value in self._folder.decisive:
                self._folder.decisive.add(values[value])
        copy = self._build.insert(node.copy(values))
        self._folder.infer(copy)
        mark = self._build.checkpoint()
        if (found := self._folder.simplified(copy, self._build)) is None:
            return copy.results
        self._graph.remove(copy)
        for each in self._build.added[mark:]:
            self._folder.infer(each)
        return found


def _deciding(condition: Graph, body: Graph) -> list[DraftNode]:
    """The body's nodes on which the condition depends, in this turn or a later one."""
    returned = dict(zip(body.inputs, body.outputs, strict=True))
    pending = [
        body.outputs[place] for place, value in enumerate(condition.inputs) if _is_read(value, condition)
    ]
    seen: set[Value | None] = set()
    while pending:
        if (value := pending.pop()) is not None and value not in seen:
            seen.add(value)
            pending += value.producer.operands if value.producer else [returned.get(value)]
    return [node for node in body.nodes if not seen.isdisjoint(node.results)]


def _is_read(value: Value | None, graph: Graph) -> bool:
    return value is not None and (bool(value.uses) or value in graph.outputs)


# In an unrolled loop, rows are read and written at known places: slices and one concatenation do it all.

_MOST_ROWS = 4096


def plain_rows(op: SymbolicView, b: Builder) -> Value | None:
    rule, node = _ROW_RULES.get(op.node.op), op.node
    if rule is None or node.output.type in HEAP_TYPES:
        return None
    if any(value.is_variable or not _has_scale_of(value, node.output) for value in node.data):
        return None
    return rule(op, b)


def _has_scale_of(value: Value, other: Value) -> bool:
    return value.type == other.type and (value.is_float or value.quantization == other.quantization)


def _size(value: Value, axis: int) -> int:
    if value.signature is None or value.signature[axis] == -1:
        raise NotKnown("only Invoke knows the size")
    return value.signature[axis]


def _parts(value: Value, axis: int) -> Sequence[Value]:
    node = value.producer
    if node is None or node.op != Op.CONCATENATION or axis_of(node.option("axis"), value.rank) != axis:
        return [value]
    is_plain = node.activation == "NONE" and all(
        each.signature and each.signature[axis] != -1 and not each.is_variable and _has_scale_of(each, value)
        for each in node.operands
    )
    return node.operands if is_plain else [value]


def _rows(b: Builder, value: Value, axis: int, start: int, stop: int) -> list[Value]:
    if not 0 <= start <= stop <= _size(value, axis):
        raise Rejected("the kernel would fail")
    found, pending = [], [(value, start, stop)]
    while pending:
        whole, first, last = pending.pop()
        parts, end = _parts(whole, axis), whole.shape[axis]
        if last - first == end and end:
            found.append(whole)
        elif first < last and len(parts) == 1:
            found.append(_cut(b, parts[0], axis, first, last))
        else:
            for part in reversed(parts) if first < last else ():
                size = part.shape[axis]
                end -= size
                if first < end + size and end < last:
                    pending.append((part, max(first - end, 0), min(last - end, size)))
    return found


def flattened(b: Builder, value: Value) -> Value:
    """One concatenation for those that the turns have nested, which kept each turn's work constant."""
    if value.producer is None or value.producer.op != Op.CONCATENATION or not value.signature:
        return value
    axis, pending = value.producer.options.get("axis", 0) % value.rank, [value]
    leaves: list[Value] = []
    while pending and len(leaves) + len(pending) <= _MOST_ROWS:
        if (parts := _parts(whole := pending.pop(), axis)) == [whole]:
            leaves.append(whole)
        else:
            pending += reversed(parts)
    return value if pending or leaves in ([value], value.producer.operands) else b.concat(leaves, axis)


def _cut(b: Builder, value: Value, axis: int, start: int, stop: int) -> Value:
    def along(here: int, elsewhere: Sequence[int]) -> list[int]:
        return [here if each == axis else size for each, size in enumerate(elsewhere)]

    if axis == 0 and value.data and value.array is not None and not value.is_quantized:  # without a copy
        shape, step = (stop - start, *value.shape[1:]), value.array[:1].nbytes
        return Value(value.type, shape, shape, value.name, data=value.data[start * step : stop * step])
    zeros = [0] * value.rank
    if value.is_static:
        return b.slice(value, along(start, zeros), along(stop - start, value.shape))
    others = (1 << value.rank) - 1 - (1 << axis)  # SLICE would make a resizable tensor dynamic
    bounds = along(start, zeros), along(stop, zeros), [1] * value.rank
    return b.op(Op.STRIDED_SLICE, value, *bounds, begin_mask=others, end_mask=others)


def _joined(b: Builder, parts: Sequence[Value], axis: int) -> Value | None:
    return b.concat(parts, axis) if parts else None


def _shaped(op: SymbolicView, b: Builder, value: Value | None) -> Value | None:
    signature = op.node.output.signature
    return None if value is None or signature is None else b.reshape(value, signature)


def _concatenation(op: SymbolicView, b: Builder) -> Value | None:
    if op.node.activation != "NONE":
        return None
    axis, operands = axis_of(op.option("axis"), len(op.shape())), op.node.operands
    parts = [value for value in operands if _size(value, axis)]
    return None if parts == operands else _joined(b, parts, axis)


def _gather(op: SymbolicView, b: Builder) -> Value | None:
    indices, axis = op.values(1), axis_of(op.option("axis"), len(op.shape()))
    if len(indices) != 1 or not is_fixed(indices) or op.option("batch_dims"):
        return None
    return _shaped(op, b, _joined(b, _rows(b, op.input(0), axis, indices[0], indices[0] + 1), axis))


def _slice_of_rows(op: SymbolicView, b: Builder) -> Value | None:
    sizes, bounds = op.shape(), per_axis(op.values(1), op.values(2), op.shape())
    picks = [(begin, size if length == -1 else begin + length) for begin, length, size in bounds]
    cut = [axis for axis, pick in enumerate(picks) if pick != (0, sizes[axis])]
    if len(cut) != 1 or not is_fixed(picks[cut[0]]):
        return None
    return _from_parts(op, b, cut[0], *signature_of(picks[cut[0]]))


def _strided_rows(op: SymbolicView, b: Builder) -> Value | None:
    ranges = slice_ranges(op)
    cut = [axis for axis, size in enumerate(op.shape()) if ranges[axis] != range(size)]
    if len(cut) != 1 or ranges[cut[0]].step != 1:
        return None
    return _shaped(op, b, _from_parts(op, b, cut[0], ranges[cut[0]].start, ranges[cut[0]].stop))


def _from_parts(op: SymbolicView, b: Builder, axis: int, start: int, stop: int) -> Value | None:
    source = op.input(0)
    if source.is_static and len(_parts(source, axis)) == 1:
        return None
    return _joined(b, _rows(b, source, axis, start, stop), axis)


def _update(op: SymbolicView, b: Builder) -> Value | None:
    whole, part = op.input(0), op.input(1)
    sizes, lengths = signature_of(op.shape(0)), signature_of(op.shape(1))
    cut = [axis for axis in range(whole.rank) if sizes[axis] != lengths[axis]]
    same = [op.shape(0)[axis] == op.shape(1)[axis] for axis in range(whole.rank) if axis not in cut]
    if len(cut) > 1 or not all(same):
        return None
    if not cut:
        return part
    (axis,) = cut
    size, length = _size(whole, axis), _size(part, axis)
    start = min(max(op.values(2)[axis], 0), size - length)
    before, after = _rows(b, whole, axis, 0, start), _rows(b, whole, axis, start + length, size)
    return _joined(b, list(filter(None, [_joined(b, before, axis), part, _joined(b, after, axis)])), axis)


def _as_reshape(op: SymbolicView, b: Builder) -> Value | None:
    return _shaped(op, b, op.input(0))


def _second_reshape(op: SymbolicView, b: Builder) -> Value | None:
    producer = op.input(0).producer
    return _as_reshape(op, b) if producer and producer.op == Op.RESHAPE else None


_ROW_RULES = {
    "CONCATENATION": _concatenation,
    "DYNAMIC_UPDATE_SLICE": _update,
    "EXPAND_DIMS": _as_reshape,
    "GATHER": _gather,
    "RESHAPE": _second_reshape,
    "SLICE": _slice_of_rows,
    "SQUEEZE": _as_reshape,
    "STRIDED_SLICE": _strided_rows,
}
