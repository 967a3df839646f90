"""Which node of one export is which of another. Indices shift, and converters renumber layers too."""

from collections import deque
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from itertools import zip_longest
from typing import NamedTuple

from tflite_partition.facts.input_shapes import model_inputs
from tflite_partition.facts.layers import layer_name
from tflite_partition.graph.dataflow import CALL_FIELDS, called_subgraphs, consumers, producers
from tflite_partition.graph.model import OPTIONAL, Model, Node, Subgraph, Tensor

Place = tuple[int, int]  # (subgraph, node)


class Export:
    """One subgraph, with what identifies each of its nodes."""

    def __init__(self, subgraph: Subgraph) -> None:
        self.nodes, tensors = subgraph.nodes, subgraph.tensors
        self._writers, self._readers = producers(self.nodes), consumers(self.nodes)
        self.layers = [layer_of(subgraph, node) for node in self.nodes]
        self.shapes = [
            tuple(tensors[index].shape for index in node.inputs + node.outputs if index != OPTIONAL)
            for node in self.nodes
        ]

    def before(self, node: Node) -> list[Node]:
        return [self._writers[index] for index in node.inputs if index in self._writers]

    def after(self, node: Node) -> list[Node]:
        return [reader for index in node.outputs for reader in self._readers.get(index, ())]


Key = Callable[[Export, Node], Hashable]


def layer_of(subgraph: Subgraph, node: Node) -> str:
    return next((layer_name(subgraph.tensors[index].name) for index in node.outputs if index != OPTIONAL), "")


def match_models(old: Model, new: Model) -> dict[Place, Place]:
    """For each node of `new` that `old` has too, its place there."""
    by_key = {signature.key: signature.subgraph for signature in old.signatures}
    pending = deque((by_key[each.key], each.subgraph) for each in new.signatures if each.key in by_key)
    pending.append((0, 0))
    places: dict[Place, Place] = {}
    old_done, new_done = set(), set()
    while pending:
        was, now = pending.popleft()
        if was in old_done or now in new_done:
            continue
        old_done.add(was)
        new_done.add(now)
        for node, partner in _Matcher(old.subgraphs[was], new.subgraphs[now]).pairs().items():
            places[now, node] = was, partner
            called = (
                called_subgraphs(m.subgraphs[g].nodes[n])
                for m, g, n in ((old, was, partner), (new, now, node))
            )
            pending += zip(*called, strict=False)
    return places


class _Matcher:
    def __init__(self, old: Subgraph, new: Subgraph) -> None:
        self._old, self._new = Export(old), Export(new)
        self._partners: dict[int, int] = {}  # the old node of each new one
        self._taken: set[int] = set()

    def pairs(self) -> dict[int, int]:
        """From the surest evidence to the weakest. Each match then spreads to its neighbours."""
        keys: list[tuple[Key, Key, bool]] = [
            (_by_layer_and_shapes, _by_shapes, True),
            (_by_shapes, _by_shapes, True),
            (_by_layer_and_shapes, _by_shapes, False),
            (_by_layer, _by_op, False),
            (_by_shapes, _by_op, False),
        ]
        for key, neighbours_key, only_unique in keys:
            found = self._pair(self._old.nodes, self._new.nodes, key, only_unique)
            self._spread(found if neighbours_key is _by_shapes else self._all_pairs(), neighbours_key)
        return self._partners

    def _all_pairs(self) -> list[tuple[Node, Node]]:
        return [(self._old.nodes[was], self._new.nodes[now]) for now, was in self._partners.items()]

    def _pair(
        self, olds: Iterable[Node], news: Iterable[Node], key: Key, only_unique: bool = False
    ) -> list[tuple[Node, Node]]:
        """Unmatched nodes with equal keys, in their order."""
        was = _grouped(self._old, (node for node in olds if node.index not in self._taken), key)
        now = _grouped(self._new, (node for node in news if node.index not in self._partners), key)
        found: list[tuple[Node, Node]] = []
        for each, nodes in now.items():
            partners = was.get(each, ()) if each is not None else ()
            if not only_unique or len(nodes) == len(partners) == 1:
                found += zip(partners, nodes, strict=False)
        self._partners.update((new.index, old.index) for old, new in found)
        self._taken.update(old.index for old, _ in found)
        return found

    def _spread(self, found: list[tuple[Node, Node]], key: Key) -> None:
        for old, new in found:  # grows
            found += self._pair(self._old.before(old), self._new.before(new), key)
            found += self._pair(self._old.after(old), self._new.after(new), key)


def _grouped(export: Export, nodes: Iterable[Node], key: Key) -> dict[Hashable, Sequence[Node]]:
    groups: dict[Hashable, dict[int, Node]] = {}
    for node in nodes:
        groups.setdefault(key(export, node), {})[node.index] = node
    return {each: list(group.values()) for each, group in groups.items()}


def _by_op(_: Export, node: Node) -> Hashable:
    return node.name


def _by_shapes(export: Export, node: Node) -> Hashable:
    return node.name, export.shapes[node.index]


def _by_layer(export: Export, node: Node) -> Hashable:
    return (node.name, layer) if (layer := export.layers[node.index]) else None


def _by_layer_and_shapes(export: Export, node: Node) -> Hashable:
    return (key, export.shapes[node.index]) if (key := _by_layer(export, node)) else None


# The nodes and the interface that differ between two exports.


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
