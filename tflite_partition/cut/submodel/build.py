"""From sections to a saved model: their nodes, the subgraphs that they call, and the metadata that holds."""

from collections.abc import Collection, Iterator, Sequence
from typing import BinaryIO, NamedTuple

from tflite_partition.cut.submodel.section import (
    Original,
    Section,
    needed_nodes,
    require_runnable,
    tensors_of,
)
from tflite_partition.draft.graph import Draft, DraftNode, DraftSignature, Graph, Value
from tflite_partition.draft.subset import copy_nodes, copy_values, operands_of
from tflite_partition.errors import ModelError
from tflite_partition.facts.state import State, StateUses
from tflite_partition.format.load.parse import CONTROL_EDGES
from tflite_partition.format.save import Saved
from tflite_partition.format.save.root import BUFFER_LOCATION, RUNTIME_VERSION
from tflite_partition.format.save.storage import DISPATCH_OP, zip_start
from tflite_partition.graph.dataflow import called_subgraphs
from tflite_partition.graph.memory_plan import HEADER_BYTES, METADATA_NAME
from tflite_partition.graph.model import OPTIONAL, Model, Subgraph, Tensor
from tflite_partition.graph.schema import Op

# From sections to the draft of a model: their nodes, the subgraphs that they call, and their values.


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


# Whether the fixed tensor addresses of a microcontroller model hold in a submodel.


def memory_plan_holds(original: Original, part: Submodel) -> bool:
    """Not where it might put two of the submodel's live tensors in one place."""
    if len(original.model.metadata.get(METADATA_NAME, b"")) < HEADER_BYTES:
        return False
    if all(_keeps_lifetimes(original, section) for section in (*part.sections, *part.called)):
        return True
    if any(node.name == "ethos-u" for node in part.nodes()):
        raise ModelError(
            "Vela compiled tensor addresses into the model's ethos-u ops, and this cut would break them; "
            "cut the model before compiling it"
        )
    return False


def _keeps_lifetimes(original: Original, section: Section) -> bool:
    """Inputs now live from the first node on, and outputs until the last."""
    source, order = original.model.subgraphs[section.subgraph], list(section.nodes)
    if (
        not order
        or order != sorted(order)
        or any(section.fed.intersection(source.nodes[n].outputs) for n in order)
    ):
        return False
    values = original.draft.graphs[section.subgraph].listed
    for tensor in tensors_of(section.inputs):
        if (writer := values[tensor].producer) and writer.origin and writer.origin.index >= order[0]:
            return False
    for tensor in set(tensors_of(section.outputs)).difference(source.outputs):
        users = (node.origin for node in (values[tensor].producer, *values[tensor].uses) if node)
        if max((node.index for node in users if node), default=0) < order[-1]:
            return False
    return True


# Which metadata is still true of a submodel.


_FOR_THE_RUNTIME = frozenset({
    RUNTIME_VERSION, "reduced_precision_support", "keep_stablehlo_constant", "vela_version",
})  # fmt: skip
_FOR_COMPILED_CODE = frozenset({"LiteRtStamp", "NPU_BYTE_CODE"})
_OF_THE_INTERFACE = frozenset({"TFLITE_METADATA", "signature_defs_metadata"})
_REMADE = frozenset({BUFFER_LOCATION, CONTROL_EDGES})  # `save` writes them where needed


def kept_metadata(original: Original, part: Submodel, takes_extras: bool) -> dict[str, memoryview]:
    """Extras are the entries that no runtime reads, such as a licence."""

    def is_kept(name: str) -> bool:
        if name == METADATA_NAME:
            return memory_plan_holds(original, part)
        if name in _FOR_COMPILED_CODE:
            return any(node.name == DISPATCH_OP for node in part.nodes())
        if name in _OF_THE_INTERFACE:
            return _has_same_interface(original, part)
        return name in _FOR_THE_RUNTIME or (takes_extras and name not in _REMADE)

    return {name: data for name, data in original.model.metadata.items() if is_kept(name)}


def _has_same_interface(original: Original, part: Submodel) -> bool:
    first, main = part.sections[0], original.model.subgraphs[0]
    ports = tensors_of(first.inputs), tensors_of(first.outputs)
    return first.subgraph == 0 and ports == (main.inputs, main.outputs)


def dropped_metadata(original: Original, kept: Collection[str]) -> list[str]:
    """A warning for each entry that no file of the result has."""
    return [
        f"dropped the metadata {name!r}: "
        + ("it describes other inputs and outputs" if name in _OF_THE_INTERFACE else "it no longer holds")
        for name, data in original.model.metadata.items()
        if data and name not in kept and name not in _REMADE
    ]


# Saving a submodel, and saying what of the original no file of a result has.


def write_submodel(original: Original, part: Submodel, file: BinaryIO, takes_extras: bool = True) -> Saved:
    """Extras are what one file of a result should have: the labels, and metadata that no runtime reads."""
    part.draft.metadata = kept_metadata(original, part, takes_extras)
    return original.saver.save(
        part.draft, file, "copy", takes_extras and _gives_a_main_output(original, part)
    )


def _gives_a_main_output(original: Original, part: Submodel) -> bool:
    outputs = set(original.model.subgraphs[0].outputs)
    return any(
        each.subgraph == 0 and outputs.intersection(tensors_of(each.outputs)) for each in part.sections
    )


def losses(original: Original, files: Sequence[Saved]) -> list[str]:
    """A warning for all that the original has and none of these files does."""
    warnings = dropped_metadata(original, {name for file in files for name in file.metadata})
    if not any(file.has_labels for file in files) and zip_start(original.model.data) is not None:
        warnings.append("dropped the appended ZIP of labels: the outputs that it names are gone")
    return warnings
