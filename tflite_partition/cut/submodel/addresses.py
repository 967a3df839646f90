"""Whether the fixed tensor addresses of a microcontroller model hold in a submodel."""

from tflite_partition.cut.submodel.build import Submodel
from tflite_partition.cut.submodel.original import Original
from tflite_partition.cut.submodel.section import Section, tensors_of
from tflite_partition.errors import ModelError
from tflite_partition.graph.memory_plan import HEADER_BYTES, METADATA_NAME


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
