"""From a plan to the outlined draft."""

from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from tflite_partition.cut.outline.bodies import Body
from tflite_partition.cut.outline.composites import make_composites
from tflite_partition.cut.outline.layout import Layout, lay_out
from tflite_partition.delegates.plan import Plan
from tflite_partition.delegates.xnnpack_2_18.delegate import buffered_operands
from tflite_partition.draft.freeze import freeze
from tflite_partition.draft.graph import Draft, DraftNode, Value
from tflite_partition.draft.read import draft_of
from tflite_partition.errors import ModelError
from tflite_partition.facts.constants import Constants
from tflite_partition.format.load.validate import MAX_SUBGRAPHS
from tflite_partition.format.save.operators import UnknownFields
from tflite_partition.formatting import counted, ranges
from tflite_partition.graph.model import Model, Subgraph
from tflite_partition.partitioner.subsets import NodeSubset

# Where an outline differs from the reported partition, in sentences.


_MOST_RANGES = 8


def differences(layout: Layout, subsets: Sequence[NodeSubset]) -> Iterator[str]:
    where, bodies = f"subgraph {layout.subgraph.index}", layout.bodies
    in_bodies = {node for body in bodies for node in body.nodes}
    groups: dict[tuple[bool, str], list[int]] = {}
    for node, why in sorted(layout.outside.items()):
        groups.setdefault((node in in_bodies, why), []).append(node)
    for (is_inside_too, why), nodes in groups.items():
        what = "repeated outside the composite" if is_inside_too else "kept outside"
        yield f"{where}: {_named(layout.subgraph, nodes)} {what}, because {why}"

    owner = {node: place for place, subset in enumerate(subsets) for node in subset.nodes}
    cloned = {node for body in bodies for node in body.nodes if owner[node] != owner[body.nodes[-1]]}
    if cloned:
        named = _named(layout.subgraph, sorted(cloned))
        yield f"{where}: {named} copied into each body that reads their weights"

    planned = sum(subset.delegate is not None for subset in subsets)
    if len(bodies) > planned:
        why = "state needs the file's order" if layout.is_in_file_order else "nodes outside lie between them"
        yield f"{where}: {counted(planned, 'partition')} became {len(bodies):,} composites, because {why}"


def _unpacked_note(subgraph: Subgraph, nodes: Sequence[int]) -> str:
    why = "XNNPACK in TensorFlow 2.18 would read other weights in their place"
    return (
        f"subgraph {subgraph.index}: {_named(subgraph, nodes)} replaced by float32 constants, because {why}"
    )


def _named(subgraph: Subgraph, nodes: Sequence[int]) -> str:
    ops = list(dict.fromkeys(subgraph.nodes[node].name for node in nodes))
    shown = ", ".join(ops[:3]) + (", ..." if len(ops) > 3 else "")
    noun, verb = ("node", "is") if len(nodes) == 1 else ("nodes", "are")
    return f"{noun} {ranges(nodes, _MOST_RANGES)} ({shown}) {verb}"


# Storing weights unpacked, where an outline would put them in the shared buffer of XNNPACK 2.18.


def store_unpacked(draft: Draft, subgraph: Subgraph, unknown: UnknownFields) -> list[int]:
    """Let the endangered readers read float32 constants. Return the nodes that unpacked those before.

    `subgraph` is one of the draft's source. Nodes keep their places.
    """
    graph, constants = draft.graphs[subgraph.index], Constants.for_rewriting(subgraph)
    nodes = graph.nodes if constants.unpacked else []
    stored: dict[int, Value | None] = {}
    for node, reader in zip(subgraph.nodes, nodes, strict=False):
        for place in () if unknown.in_node(node) else buffered_operands(node, constants):
            unpacker = constants.unpacked[node.inputs[place]].index
            if unpacker not in stored:
                stored[unpacker] = _as_constant(nodes[unpacker])
            if value := stored[unpacker]:
                graph.set_inputs(reader, (*reader.inputs[:place], value, *reader.inputs[place + 1 :]))
    graph.listed += filter(None, stored.values())
    return sorted(index for index, value in stored.items() if value)


def _as_constant(unpacker: DraftNode) -> Value | None:
    from tflite_partition.draft.arrays import stored_unpacked  # numpy takes more memory than all else

    return stored_unpacked(unpacker.output)


class Outline(NamedTuple):
    draft: Draft  # to be saved behind a new root, which keeps unknown fields
    bodies: Sequence[Body]
    differences: Sequence[str]  # from the plan; empty if nothing is delegated


def outline(plan: Plan, composite_name: str | None = None) -> Outline:
    model = plan.model
    _require_room(model, sum(subset.delegate is not None for own in plan.subsets for subset in own))
    draft, unknown = draft_of(model), UnknownFields(model)
    layouts, found = lay_out(model, model, plan.subsets), []
    if _spreads_weights(model, layouts):
        stored = {
            each.index: store_unpacked(draft, each, unknown) for each in model.subgraphs if not each.left_out
        }
        found = [_unpacked_note(model.subgraphs[index], nodes) for index, nodes in stored.items() if nodes]
        if found:  # with other constants, other nodes run during Prepare
            named = {value for signature in draft.signatures for _, value in signature.outputs}
            layouts = [
                _without_unread(draft, layout, stored.get(layout.subgraph.index, ()), named)
                for layout in lay_out(model, freeze(draft).model, plan.subsets)
            ]
    found += [each for layout in layouts for each in differences(layout, plan.subsets[layout.subgraph.index])]
    bodies = [body for layout in layouts for body in layout.bodies]
    _require_room(model, len(bodies))
    make_composites(draft, layouts, composite_name)
    return Outline(draft, bodies, found)


def _require_room(model: Model, bodies: int) -> None:
    if len(model.subgraphs) + bodies > MAX_SUBGRAPHS:
        raise ModelError(
            f"the outline needs a new subgraph for each of {counted(bodies, 'partition')}, "
            f"and this tool's limit is {MAX_SUBGRAPHS:,} in a model; "
            "keep fewer with --max-partitions or --min-nodes"
        )


def _spreads_weights(model: Model, layouts: Sequence[Layout]) -> bool:
    """Whether the outline has several subgraphs that unpack weights, one of them new."""
    unpackers = [Constants(each.tensors, each.nodes).unpackers.keys() for each in model.subgraphs]
    parents, bodies = [bool(own) for own in unpackers], 0
    for layout in layouts:
        own = unpackers[layout.subgraph.index]
        parents[layout.subgraph.index] = any(step in own for step in layout.steps if isinstance(step, int))
        bodies += sum(not own.isdisjoint(body.nodes) for body in layout.bodies)
    return bodies > 0 and bodies + sum(parents) > 1


def _without_unread(draft: Draft, layout: Layout, unpackers: Collection[int], named: set[Value]) -> Layout:
    graph = draft.graphs[layout.subgraph.index]
    nodes, outputs = graph.nodes, set(graph.outputs)
    results = {index: nodes[index].output for index in unpackers}
    gone = {
        index for index, value in results.items() if not (value.uses or value in outputs or value in named)
    }
    return layout._replace(
        steps=[step for step in layout.steps if isinstance(step, Body) or step not in gone],
        outside={node: why for node, why in layout.outside.items() if node not in gone},
    )
