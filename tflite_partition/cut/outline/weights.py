"""Storing weights unpacked, where an outline would put them in the shared buffer of XNNPACK 2.18."""

from tflite_partition.delegates.xnnpack_2_18.hazards import buffered_operands
from tflite_partition.draft.graph import Draft, DraftNode, Value
from tflite_partition.facts.constants import Constants
from tflite_partition.format.save.unknown import UnknownFields
from tflite_partition.graph.model import Subgraph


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
