"""Making the bodies of loops and branches static without unrolling them."""

from collections import Counter
from collections.abc import Iterator

from tflite_partition.draft.builder import Builder
from tflite_partition.draft.graph import Draft, DraftNode, Graph, Value
from tflite_partition.draft.inference.context import INDEX_TYPES, Knowledge, NodeContext
from tflite_partition.draft.inference.flow import Flow
from tflite_partition.draft.replace import replace
from tflite_partition.facts.prepare.operands import MOST_VALUES, UNANSWERABLE
from tflite_partition.transforms.fixes.editable import editable_graphs
from tflite_partition.transforms.fixes.rule import draft_pass

_UPDATED_TYPES = ("BOOL", "FLOAT32", "INT32", "INT64", "INT8")


@draft_pass(
    "static-bodies",
    "A loop writes its sequence with DYNAMIC_UPDATE_SLICE, and gets constant sizes as constants of its own.",
)
def static_bodies(draft: Draft) -> Iterator[Value]:
    if len(draft.graphs) == 1:
        return
    callers = [node for graph in editable_graphs(draft) for node in graph.nodes if node.op in ("IF", "WHILE")]
    calls = Counter(called for graph in draft.graphs for node in graph.nodes for called in node.calls)
    calls.update(draft.entry_graphs())
    for node in callers:
        arguments = node.inputs[node.op == "IF" :]
        if len(node.calls) == 2 and all(
            calls[g] == 1 and len(g.inputs) == len(arguments) for g in node.calls
        ):
            yield from _pass_constants(node)
            if node.op == "WHILE":
                yield from _update_in_place(draft, node)


def _pass_constants(node: DraftNode) -> Iterator[Value]:
    body = node.calls[1]
    for place, given in enumerate(node.inputs[node.op == "IF" :]):
        if (
            given is None
            or given.data is None
            or given.is_variable
            or given.type not in (*INDEX_TYPES, "BOOL")
        ):
            continue
        is_kept = node.op == "IF" or body.outputs[place : place + 1] == [body.inputs[place]]
        for graph in node.calls if is_kept and given.elements <= MOST_VALUES else ():
            if (own := graph.inputs[place]) and own.uses:
                graph.replace_uses(own, given.copy())
                yield own


def _update_in_place(draft: Draft, loop: DraftNode) -> Iterator[Value]:
    """The converter writes row i as CONCATENATION(x[:i], row, x[i+1:]), whose slices are dynamic."""
    body, flow = loop.calls[1], Flow()
    joins = [node for node in body.nodes if node.op == "CONCATENATION" and len(node.operands) == 3]
    joins = [node for node in joins if _cuts(node)]
    for node in body.nodes if joins else ():
        flow.step(node)
    counters = _counters(loop, body, flow) if joins else []
    for node in joins:
        try:
            if not _sets_row(node, flow, counters):
                continue
        except UNANSWERABLE:
            continue
        output, (whole, _, lengths) = node.output, _cuts(node)[0].operands
        build = Builder(draft, body, node, output.name)
        updated = build.op(
            "DYNAMIC_UPDATE_SLICE", whole, node.operands[1], build.maximum(lengths, 0), like=output
        )
        replace(body, {output: updated}, build.added, body.outputs)
        yield output


def _cuts(join: DraftNode) -> list[DraftNode]:
    cuts = [value.producer for value in join.operands[::2] if value.producer and value.producer.op == "SLICE"]
    return cuts if len(cuts) == 2 and cuts[0].inputs[0] is cuts[1].inputs[0] else []


def _counters(loop: DraftNode, body: Graph, known: Knowledge) -> list[object]:
    """The symbols of the loop variables that count up from a constant, and so are never negative."""
    found = []
    for first, own, returned in zip(loop.inputs, body.inputs, body.outputs, strict=False):
        if first and own and returned and first.type in INDEX_TYPES and first.elements == 1:
            try:
                if known.values(first)[0] >= 0 and known.values(returned)[0] == known.values(own)[0] + 1:
                    found.append(known.values(own)[0])
            except UNANSWERABLE:
                continue
    return found


def _sets_row(join: DraftNode, known: Knowledge, counters: list[object]) -> bool:
    op, (head, tail) = NodeContext(join, known), (NodeContext(cut, known) for cut in _cuts(join))
    values = [*join.operands, join.output, head.operand(0)]
    if len({(value.type, value.quantization and value.quantization[:2]) for value in values}) > 1:
        return False
    if join.output.type not in _UPDATED_TYPES or head.operand(2).type != "INT32":
        return False
    if op.option("axis") or op.option("fused_activation_function", "NONE") != "NONE" or op.dims(1)[0] != 1:
        return False
    index, rank = head.values(2)[0], len(op.dims(1))
    expected = [[0] * rank, [index] + [-1] * (rank - 1), [index + 1] + [0] * (rank - 1), [-1] * rank]
    return index in counters and expected == [
        list(cut.values(place)) for cut in (head, tail) for place in (1, 2)
    ]
