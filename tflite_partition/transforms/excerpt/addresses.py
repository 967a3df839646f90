"""The fixed tensor addresses of a microcontroller model, as far as they hold in an excerpt."""

from tflite_partition.errors import ModelError
from tflite_partition.graph.dataflow import consumers, producers
from tflite_partition.graph.memory_plan import (
    HEADER_BYTES,
    METADATA_NAME,
    UNPLANNED,
    planned_addresses,
    with_addresses,
)
from tflite_partition.graph.model import Model
from tflite_partition.transforms.excerpt.contents import Contents, Graph


def renumbered_plan(model: Model, contents: Contents) -> bytes | None:
    """None where the plan might put two of the excerpt's live tensors in one place."""
    if len(model.metadata.get(METADATA_NAME, b"")) < HEADER_BYTES:
        return None
    if all(_keeps_lifetimes(graph) for graph in contents.graphs):
        plans = planned_addresses(model)
        kept = [plans[g.source.index].get(tensor, UNPLANNED) for g in contents.graphs for tensor in g.tensors]
        return with_addresses(model, kept)
    if any(node.name == "ethos-u" for node in contents.nodes()):
        raise ModelError(
            "Vela compiled tensor addresses into the model's ethos-u ops, and this cut would break them; "
            "cut the model before compiling it"
        )
    return None


def _keeps_lifetimes(graph: Graph) -> bool:
    """Inputs now live from the first node on, and outputs until the last."""
    order = [node.index for node in graph.nodes]
    if not order or order != sorted(order) or graph.fed & {t for node in graph.nodes for t in node.outputs}:
        return False
    writer, readers = producers(graph.source.nodes), consumers(graph.source.nodes)
    last_use = {tensor: node.index for tensor, node in writer.items()}
    last_use |= {tensor: nodes[-1].index for tensor, nodes in readers.items()}
    return all(tensor not in writer or writer[tensor].index < order[0] for tensor in graph.inputs) and all(
        tensor in graph.source.outputs or last_use.get(tensor, 0) >= order[-1] for tensor in graph.outputs
    )
