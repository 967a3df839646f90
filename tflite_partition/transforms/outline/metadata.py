"""The metadata that names nodes, tensors and subgraphs, as it must read after outlining."""

from collections.abc import Iterator, Sequence

from tflite_partition.errors import ModelError
from tflite_partition.format.load import control_edges
from tflite_partition.graph import memory_plan
from tflite_partition.graph.model import ControlEdges, Model
from tflite_partition.transforms.edition import Edition
from tflite_partition.transforms.outline.layout import Body, Layout


def update_control_edges(edition: Edition, model: Model, layouts: Sequence[Layout]) -> None:
    """Bodies follow the model's own subgraphs, in the order of `layouts`."""
    if control_edges.METADATA_NAME not in model.metadata:
        return
    if model.subgraphs[0].control_edges is None:
        subgraphs = len(edition.entries("subgraphs"))
        if control_edges.parse_control_edges(model.metadata[control_edges.METADATA_NAME], subgraphs):
            raise ModelError("its control edges, which the runtime ignores today, would come into force")
        return
    edges = [subgraph.control_edges or () for subgraph in model.subgraphs]
    for layout in layouts:
        edges[layout.subgraph.index], *in_bodies = _edges_after(layout)
        edges += in_bodies
    edition.replace_control_edges(edges)


def _edges_after(layout: Layout) -> Iterator[ControlEdges]:
    """The parent's edges, then each body's. A node that is in several places counts where it is first."""
    home: dict[int, tuple[int, int]] = {}  # its step, and its position in that step
    for place, step in enumerate(layout.steps):
        for position, node in enumerate(step.nodes if isinstance(step, Body) else (step,)):
            home.setdefault(node, (place, position))
    between: dict[tuple[int, int], None] = {}
    within: dict[int, list[tuple[int, int]]] = {}
    for first, last in layout.subgraph.control_edges or ():
        # An edge can point backward only to a weight's expander, which has no effect to wait for.
        if first in home and last in home and home[first] < home[last]:
            (first_step, first_position), (last_step, last_position) = home[first], home[last]
            if first_step == last_step:
                within.setdefault(first_step, []).append((first_position, last_position))
            else:
                between[first_step, last_step] = None
    yield tuple(between)
    for place, step in enumerate(layout.steps):
        if isinstance(step, Body):
            yield tuple(within.get(place, ()))


def update_memory_plan(
    edition: Edition, model: Model, layouts: Sequence[Layout], sizes: Sequence[int]
) -> None:
    """`sizes` counts each subgraph's tensors. Those that a body touches lose their fixed addresses.

    A composite's inputs and outputs all live at once, so they can no longer share any.
    """
    plans = memory_plan.planned_addresses(model)
    if len(model.metadata.get(memory_plan.METADATA_NAME, b"")) < memory_plan.HEADER_BYTES:
        return
    for layout in layouts:
        for node in (layout.subgraph.nodes[index] for body in layout.bodies for index in body.nodes):
            for tensor in node.inputs + node.outputs:
                plans[layout.subgraph.index].pop(tensor, None)
    plans += [{}] * (len(sizes) - len(plans))
    addresses = [
        plan.get(tensor, memory_plan.UNPLANNED)
        for plan, size in zip(plans, sizes, strict=True)
        for tensor in range(size)
    ]
    edition.replace_metadata(memory_plan.METADATA_NAME, memory_plan.with_addresses(model, addresses))
