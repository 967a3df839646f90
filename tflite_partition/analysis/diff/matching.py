"""Which node of one export is which of another. Indices shift, and converters renumber layers too."""

from collections import deque
from collections.abc import Callable, Hashable, Iterable, Sequence

from tflite_partition.facts.layers import layer_name
from tflite_partition.graph.dataflow import called_subgraphs, consumers, producers
from tflite_partition.graph.model import OPTIONAL, Model, Node, Subgraph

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
