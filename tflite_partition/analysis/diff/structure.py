"""The nodes and the interface that differ between two exports."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import zip_longest
from typing import NamedTuple

from tflite_partition.analysis.diff.matching import Place, layer_of
from tflite_partition.facts.input_shapes import model_inputs
from tflite_partition.graph.dataflow import CALL_FIELDS
from tflite_partition.graph.model import OPTIONAL, Model, Node, Subgraph, Tensor


class NodeChange(NamedTuple):
    kind: str  # "added", "removed" or "changed"
    op: str
    layer: str
    subgraph: int  # in the new model, or in the old one for a node that is removed
    node: int
    detail: str  # for a changed node: "version 1 → 5"


def node_changes(old: Model, new: Model, partners: Mapping[Place, Place]) -> list[NodeChange]:
    changes, kept = [], set(partners.values())
    for graph in new.subgraphs:
        for node in graph.nodes:
            if (graph.index, node.index) not in partners:
                changes.append(_change("added", graph, node))
                continue
            subgraph, index = partners[graph.index, node.index]
            was = old.subgraphs[subgraph]
            if detail := ", ".join(_differences(was, was.nodes[index], graph, node)):
                changes.append(_change("changed", graph, node, detail))
    return changes + [
        _change("removed", graph, node)
        for graph in old.subgraphs
        for node in graph.nodes
        if (graph.index, node.index) not in kept
    ]


def input_changes(old: Model, new: Model) -> list[str]:
    was, now = ({each.label: _described(each.tensor) for each in model_inputs(model)} for model in (old, new))
    gone, added = [label for label in was if label not in now], [label for label in now if label not in was]
    pairs = [*((label, label) for label in now if label in was), *zip_longest(gone, added, fillvalue="")]
    sides = ((f"{a} {was[a]}" if a else "none", f"{b} {now[b]}" if b else "none") for a, b in pairs)
    return [f"{before} → {after}" for before, after in sides if before != after]


def _change(kind: str, graph: Subgraph, node: Node, detail: str = "") -> NodeChange:
    return NodeChange(kind, node.name, layer_of(graph, node), graph.index, node.index, detail)


def _differences(old_graph: Subgraph, old: Node, new_graph: Subgraph, new: Node) -> Iterator[str]:
    if old.version != new.version:
        yield f"version {old.version} → {new.version}"
    pairs = zip(_tensors(old_graph, old.outputs), _tensors(new_graph, new.outputs), strict=False)
    changed = [(_described(a), _described(b)) for a, b in pairs if (a.type, a.shape) != (b.type, b.shape)]
    if changed:
        yield f"output {changed[0][0]} → {changed[0][1]}"
    else:
        was, now = (
            [each.type.lower() for each in _tensors(*side)]
            for side in ((old_graph, old.inputs), (new_graph, new.inputs))
        )
        if was != now:
            yield f"inputs ({', '.join(was)}) → ({', '.join(now)})"
    if old.options != new.options:
        indices = CALL_FIELDS.get(new.options_type or "", ())
        for name, value in new.options.items():
            if name not in indices and old.options.get(name, value) != value:
                is_plain = isinstance(value, int | float | str)
                yield f"{name} {old.options[name]} → {value}" if is_plain else f"other {name}"


def _tensors(graph: Subgraph, indices: Iterable[int]) -> list[Tensor]:
    return [graph.tensors[index] for index in indices if index != OPTIONAL]


def _described(tensor: Tensor) -> str:
    sizes = ("?" if size < 0 else str(size) for size in tensor.shape_signature)
    return f"{tensor.type.lower()}[{','.join(sizes)}]"
