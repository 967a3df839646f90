"""From a plan to the outlined draft."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from tflite_partition.cut.outline.bodies import Body
from tflite_partition.cut.outline.composites import make_composites
from tflite_partition.cut.outline.differences import differences, stored_unpacked
from tflite_partition.cut.outline.layout import Layout, lay_out
from tflite_partition.cut.outline.weights import store_unpacked
from tflite_partition.delegates.plan import Plan
from tflite_partition.draft.freeze import freeze
from tflite_partition.draft.graph import Draft, Value
from tflite_partition.draft.read import draft_of
from tflite_partition.errors import ModelError
from tflite_partition.facts.constants import Constants
from tflite_partition.format.load.limits import MAX_SUBGRAPHS
from tflite_partition.format.save.unknown import UnknownFields
from tflite_partition.formatting import counted
from tflite_partition.graph.model import Model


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
        found = [stored_unpacked(model.subgraphs[index], nodes) for index, nodes in stored.items() if nodes]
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
