"""What a model needs besides its sections: the subgraphs that they call, and the tensors of each."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tflite_partition.facts.state import State, StateUses
from tflite_partition.graph.dataflow import called_subgraphs
from tflite_partition.graph.model import OPTIONAL, SCALE_FIELDS, Model, Node, Subgraph
from tflite_partition.transforms.excerpt.original import Original
from tflite_partition.transforms.excerpt.reach import needed_nodes
from tflite_partition.transforms.excerpt.section import Section, require_runnable, tensors_of


class Graph(NamedTuple):
    """One subgraph of the new model. Indices are the original's."""

    source: Subgraph
    nodes: tuple[Node, ...]
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]
    tensors: dict[int, int]  # each kept tensor's new index
    fed: frozenset[int]


class Contents(NamedTuple):
    sections: Sequence[Section]
    graphs: Sequence[Graph]  # one for each section, then those that are called
    called: dict[int, int]  # each called subgraph's new index

    def nodes(self) -> Iterator[Node]:
        return (node for graph in self.graphs for node in graph.nodes)

    @property
    def needs_flex(self) -> bool:
        return any(node.is_flex for node in self.nodes())


def gather(original: Original, sections: Sequence[Section]) -> Contents:
    model, state = original.model, original.state
    graphs = [
        _graph(model.subgraphs[s.subgraph], s.nodes, tensors_of(s.inputs), tensors_of(s.outputs), s.fed)
        for s in sections
    ]
    initialiser, used = _initialiser_and_state(model, sections, state)
    called: dict[int, int] = {}
    for graph in graphs:  # grows
        for index in (index for node in graph.nodes for index in called_subgraphs(node)):
            if index not in called:
                called[index] = len(graphs)
                callee = model.subgraphs[index]
                nodes = (
                    _initialising(callee, used, state) if index == initialiser else range(len(callee.nodes))
                )
                graphs.append(_graph(callee, nodes, callee.inputs, callee.outputs))
    return Contents(sections, graphs, called)


def _initialiser_and_state(
    model: Model, sections: Sequence[Section], state: StateUses
) -> tuple[int | None, set[State]]:
    """The sections' only initialiser (several may depend on each other), and the state that they use."""
    initialisers: set[int] = set()
    used: set[State] = set()
    for section in sections:
        nodes, uses = model.subgraphs[section.subgraph].nodes, state.of_nodes(section.subgraph)
        for index in section.nodes:
            if nodes[index].op == "CALL_ONCE":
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


def _graph(
    source: Subgraph,
    indices: Sequence[int],
    inputs: tuple[int, ...],
    outputs: tuple[int, ...],
    fed: frozenset[int] = frozenset(),
) -> Graph:
    require_runnable(source)
    nodes = tuple(source.nodes[index] for index in indices)
    kept = {
        *inputs,
        *outputs,
        *(t for node in nodes for t in node.inputs + node.outputs + node.intermediates),
    }
    pending = list(kept - {OPTIONAL})
    while pending:
        scales = set(_scale_tensors(source, pending.pop())) - kept
        kept |= scales
        pending += scales
    numbers = {tensor: number for number, tensor in enumerate(sorted(kept - {OPTIONAL}))}
    return Graph(source, nodes, inputs, outputs, numbers, fed)


def _scale_tensors(subgraph: Subgraph, tensor: int) -> list[int]:
    quantization = subgraph.tensors[tensor].quantization
    named = [quantization.details.get(field, OPTIONAL) for field in SCALE_FIELDS] if quantization else []
    return [index for index in named if 0 <= index < len(subgraph.tensors)]
