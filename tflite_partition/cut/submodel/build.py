"""From sections to the draft of a model: their nodes, the subgraphs that they call, and their values."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tflite_partition.cut.submodel.original import Original
from tflite_partition.cut.submodel.reach import needed_nodes
from tflite_partition.cut.submodel.section import Section, require_runnable, tensors_of
from tflite_partition.draft.graph import Draft, DraftNode, DraftSignature, Graph, Value
from tflite_partition.draft.subset import copy_nodes, copy_values, operands_of
from tflite_partition.facts.state import State, StateUses
from tflite_partition.graph.dataflow import called_subgraphs
from tflite_partition.graph.model import OPTIONAL, Model, Subgraph, Tensor
from tflite_partition.graph.schema import Op


class Submodel(NamedTuple):
    sections: Sequence[Section]
    called: Sequence[Section]  # they have no key and no names
    draft: Draft  # a graph for each of both, in that order; its metadata is chosen when it is saved

    def nodes(self) -> Iterator[DraftNode]:
        return (node for graph in self.draft.graphs for node in graph.nodes)

    @property
    def needs_flex(self) -> bool:
        return any(node.is_flex for node in self.nodes())


def submodel(original: Original, sections: Sequence[Section]) -> Submodel:
    called, draft = _called(original, sections), Draft(original.model, [], [], {})
    for section in sections:
        graph = _graph(original, section)
        inputs, outputs = (
            [(name, value) for (name, _), value in zip(ports, values, strict=True) if value]
            for ports, values in ((section.inputs, graph.inputs), (section.outputs, graph.outputs))
        )
        draft.graphs.append(graph)
        draft.signatures.append(DraftSignature(section.key, graph, inputs, outputs))
    copies = {original.draft.graphs[each.subgraph]: _graph(original, each) for each in called}
    draft.graphs += copies.values()
    result = Submodel(sections, called, draft)
    for node in result.nodes():
        node.calls = tuple(copies[graph] for graph in node.calls)
    return result


def _called(original: Original, sections: Sequence[Section]) -> list[Section]:
    model, state = original.model, original.state
    initialiser, used = _initialiser_and_state(model, sections, state)
    reached, seen = list(sections), set()
    for section in reached:  # grows
        nodes = model.subgraphs[section.subgraph].nodes
        for index in (index for node in section.nodes for index in called_subgraphs(nodes[node])):
            if index not in seen:
                seen.add(index)
                callee = model.subgraphs[index]
                kept = (
                    _initialising(callee, used, state) if index == initialiser else range(len(callee.nodes))
                )
                inputs, outputs = (tuple(("", t) for t in side) for side in (callee.inputs, callee.outputs))
                reached.append(Section("", index, tuple(kept), inputs, outputs))
    return reached[len(sections) :]


def _initialiser_and_state(
    model: Model, sections: Sequence[Section], state: StateUses
) -> tuple[int | None, set[State]]:
    """The sections' only initialiser (several may depend on each other), and the state that they use."""
    initialisers: set[int] = set()
    used: set[State] = set()
    for section in sections:
        nodes, uses = model.subgraphs[section.subgraph].nodes, state.of_nodes(section.subgraph)
        for index in section.nodes:
            if nodes[index].op == Op.CALL_ONCE:
                initialisers.update(called_subgraphs(nodes[index]))
            else:
                used |= uses[index].states
    return initialisers.pop() if len(initialisers) == 1 else None, used


def _initialising(subgraph: Subgraph, used: set[State], state: StateUses) -> Sequence[int]:
    """The nodes that fill the state in use, and those whose effect is unknown."""
    uses = state.of_nodes(subgraph.index)
    roots = [
        node.index
        for node, use in zip(subgraph.nodes, uses, strict=True)
        if (not use.states.isdisjoint(used) if use.states else not node.outputs)
    ]
    return needed_nodes(subgraph, uses, subgraph.outputs, roots)


def _graph(original: Original, section: Section) -> Graph:
    source, whole = original.model.subgraphs[section.subgraph], original.draft.graphs[section.subgraph]
    require_runnable(source)
    nodes = [original.nodes[section.subgraph][index] for index in section.nodes]
    inputs, outputs = (
        [None if tensor == OPTIONAL else whole.listed[tensor] for tensor in tensors_of(ports)]
        for ports in (section.inputs, section.outputs)
    )
    values = copy_values(sorted(operands_of(nodes, inputs + outputs), key=original.indices.__getitem__))
    for value, copy in values.items():
        copy.address = value.address
    graph = Graph(source.name, source)
    graph.listed = list(values.values())
    graph.inputs, graph.outputs = ([value and values[value] for value in side] for side in (inputs, outputs))
    copies = copy_nodes(nodes, values, graph)
    graph.control_edges = [(copies.get(a, a), copies.get(b, b)) for a, b in whole.control_edges]
    for tensor in sorted(section.fed):
        _spare_input(graph, values[whole.listed[tensor]])
    for tensor in set(tensors_of(section.inputs)).difference(source.inputs):
        _make_input(values[whole.listed[tensor]], original.preparer.subgraph(source.index).tensors[tensor])
    return graph


def _spare_input(graph: Graph, value: Value) -> None:
    """A node that is kept for another result must not write over a value that is now an input."""
    writers = [node for node in graph.nodes if value in node.outputs] if value.producer else []
    spare = value.copy()
    spare.name = ""
    for node in writers:
        graph.set_outputs(node, [spare if each is value else each for each in node.outputs])


def _make_input(value: Value, prepared: Tensor) -> None:
    """Kernels overrule what a file declares of their results, but nothing overrules an input."""
    value.data, value.external_buffer, value.sparsity = None, 0, None
    if not prepared.type.startswith("UNKNOWN"):
        value.type = prepared.type
    shape, declared = prepared.shape, value.signature
    if shape != value.shape and all(0 <= size < 1 << 31 for size in shape):
        sizes = zip(declared if declared and len(declared) == len(shape) else shape, shape, strict=True)
        value.shape, value.signature = shape, tuple(-1 if old == -1 else new for old, new in sizes)
