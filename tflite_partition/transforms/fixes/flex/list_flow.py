"""Following a TensorList through the nodes and subgraphs that pass it on."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tflite_partition.draft.graph import Draft, DraftNode, Value

LIST_MAKERS = frozenset(
    {
        "FlexEmptyTensorList",
        *(f"FlexTensorList{name}" for name in ("Reserve", "FromTensor", "Scatter", "ScatterV2")),
    }
)
LIST_CHANGERS = frozenset(
    f"FlexTensorList{name}"
    for name in ("SetItem", "PushBack", "PopBack", "Resize", "ScatterIntoExistingList")
)
COPYING_OPS = frozenset({"FlexIdentity", "FlexStopGradient", "RESHAPE"})


class ListFlow(NamedTuple):
    """The values that hold one list at some time, and the nodes that touch them, in their graphs' order."""

    values: list[Value]
    nodes: list[DraftNode]


def list_flows(draft: Draft) -> Iterator[ListFlow]:
    nodes = [node for graph in draft.graphs for node in graph.nodes]
    starts = [node.output for node in nodes if node.name in LIST_MAKERS and node.results]
    starts += [
        n.operands[0]
        for n in nodes
        if n.name.startswith("FlexTensorList") and n.name not in LIST_MAKERS and n.operands
    ]
    linked: dict[Value, list[Value]] = {}
    for group in (group for node in nodes for group in _links(node)) if starts else ():
        present = [value for value in group if value]
        for value in present:
            linked.setdefault(value, []).extend(present)
    places, seen = {node: place for place, node in enumerate(nodes)}, set[Value]()
    for start in (value for value in starts if value not in seen):
        values = [start]
        seen.add(start)
        for value in values:  # grows
            new = [each for each in dict.fromkeys(linked.get(value, ())) if each not in seen]
            seen.update(new)
            values += new
        touching = {node for value in values for node in (value.producer, *value.uses) if node in places}
        yield ListFlow(values, sorted(filter(None, touching), key=places.__getitem__))


def _links(node: DraftNode) -> Iterator[Sequence[Value | None]]:
    """Groups of values that are one list, if any of them is a list."""
    if node.op == "WHILE" and len(node.calls) == 2:
        condition, body = node.calls
        yield from zip(node.inputs, node.outputs, condition.inputs, body.inputs, body.outputs, strict=False)
    elif node.op == "IF":
        yield from zip(node.inputs[1:], *(branch.inputs for branch in node.calls), strict=False)
        yield from zip(node.outputs, *(branch.outputs for branch in node.calls), strict=False)
    elif node.name in COPYING_OPS:
        yield from zip(node.inputs, node.outputs, strict=False)
    elif node.name in LIST_CHANGERS:
        yield node.inputs[:1] + node.outputs[:1]
