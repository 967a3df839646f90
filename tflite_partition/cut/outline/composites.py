"""Moving nodes into bodies. The parent keeps its tensors, so their indices and the signatures stay."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from tflite_partition.cut.outline.bodies import Body
from tflite_partition.cut.outline.layout import Layout
from tflite_partition.draft.graph import Draft, DraftNode, Graph, Value
from tflite_partition.draft.subset import copy_nodes, copy_values, operands_of
from tflite_partition.graph.schema import DType, Op

NAME_PREFIX = "tflite_partition."
COMPOSITE = Op.STABLEHLO_COMPOSITE
_EMPTY_MAP = bytes([0, 0, 1, 0, 0, 36, 1])  # a FlexBuffer; the runtime refuses a composite without one
_UNUSED_DATA = memoryview(bytes(4))


class _Home(NamedTuple):
    """Where a node has gone."""

    place: tuple[int, int]  # its step in the parent, and its position in that step
    step: DraftNode  # itself, or its composite
    node: DraftNode


def make_composites(draft: Draft, layouts: Iterable[Layout], composite_name: str | None) -> None:
    """The layouts' indices are those of the draft as it stands."""
    taken_names = {graph.name for graph in draft.graphs}
    for layout in layouts:
        if layout.bodies:
            _Parent(draft, draft.graphs[layout.subgraph.index], composite_name, taken_names).outline(
                layout.steps
            )


class _Parent:
    def __init__(self, draft: Draft, graph: Graph, composite_name: str | None, taken_names: set[str]) -> None:
        self.draft, self.graph, self.composite_name, self.taken_names = (
            draft,
            graph,
            composite_name,
            taken_names,
        )
        self.nodes = graph.nodes
        self.indices = {value: index for index, value in enumerate(graph.listed)}
        self.homes: dict[DraftNode, _Home] = {}  # a node that is in several places counts where it is first
        self.unused = _unused_value(_UNUSED_DATA)

    def outline(self, steps: Sequence[int | Body]) -> None:
        for node in self.nodes:
            self.graph.remove(node)
        for place, step in enumerate(steps):
            if isinstance(step, Body):
                self.graph.insert(self.composite(step, place))
            else:
                node = self.graph.insert(self.nodes[step])
                self.homes.setdefault(node, _Home((place, 0), node, node))
        self.move_control_edges()

    def composite(self, body: Body, place: int) -> DraftNode:
        graph, nodes = self.draft.add_graph(self.new_name(body)), [self.nodes[index] for index in body.nodes]
        inputs, outputs = ([self.graph.listed[t] for t in side] for side in (body.inputs, body.outputs))
        inner = copy_values(sorted(operands_of(nodes), key=self.indices.__getitem__))
        graph.listed = list(inner.values())
        graph.inputs = [inner[value] for value in inputs] or [_unused_value(None)]
        graph.outputs = [inner[value] for value in outputs]
        for value in inner:  # a composite's inputs and outputs all live at once, so they can share no address
            value.address = None
        options = {
            "name": self.composite_name or NAME_PREFIX + body.delegate,
            "composite_attributes": _EMPTY_MAP,
        }
        call = DraftNode(
            COMPOSITE, tuple(inputs or [self.unused]), tuple(outputs), options, "StableHLOCompositeOptions",
            version=1, calls=(graph,),
        )  # fmt: skip
        for position, (node, copy) in enumerate(copy_nodes(nodes, inner, graph).items()):
            self.homes.setdefault(node, _Home((place, position), call, copy))
        return call

    def move_control_edges(self) -> None:
        between: dict[tuple[DraftNode, DraftNode], None] = {}
        for edge in self.graph.control_edges:
            first, last = map(self.homes.get, edge)
            # An edge can point backward only to a node that unpacks weights, which has no effect to wait for.
            if first and last and first.place < last.place:
                if first.step is last.step:
                    first.step.calls[0].control_edges.append((first.node, last.node))
                else:
                    between[first.step, last.step] = None
        self.graph.control_edges = list(between)

    def new_name(self, body: Body) -> str:
        """Viewers tell subgraphs apart by name."""
        name = f"{NAME_PREFIX}{body.delegate}.{len(self.draft.graphs)}"
        while name in self.taken_names:
            name += "_"
        return name


def _unused_value(data: memoryview | None) -> Value:
    """A composite needs an input, so one that reads only weights gets this one."""
    return Value(DType.FLOAT32, (1,), (1,), NAME_PREFIX + "unused", data=data)
