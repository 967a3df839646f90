"""The last touches to a rewritten draft."""

from tflite_partition.draft.dead import remove_dead
from tflite_partition.draft.graph import Draft, DraftNode, Graph, Value
from tflite_partition.transforms.fixes.editable import editable_graphs
from tflite_partition.transforms.fixing.views import protect_shared_views


def tidy(draft: Draft) -> None:
    named: set[Value | None] = {value for graph in draft.graphs for value in graph.inputs + graph.outputs}
    named.update(value for signature in draft.signatures for _, value in signature.outputs)
    for graph in editable_graphs(draft):
        for node in graph.nodes:
            if node.origin is None and node.op == "RESHAPE":
                _drop_if_idle(graph, node, named)
        for value in graph.listed:  # the plan was made for other lifetimes
            value.address = None
    remove_dead(draft)
    for graph in editable_graphs(draft):
        protect_shared_views(graph)


def _drop_if_idle(graph: Graph, reshape: DraftNode, named: set[Value | None]) -> None:
    source, result = reshape.operands[0], reshape.output
    if source.signature is None or source.signature.count(-1) > 1 or source.signature != result.signature:
        return
    if result not in named:
        graph.replace_uses(result, source)
    elif source.producer and source not in named and source.producer.op not in ("DEQUANTIZE", "DENSIFY"):
        graph.remove(reshape)
        graph.hand_over(source, result)
