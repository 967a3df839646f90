"""Keeping clear of a fault in the runtime's memory planner (`ArenaPlanner::IdentifyInPlaceTensors`).

A RESHAPE's output is a view of its input's memory, and an op such as ADD may write over its input. Among
tensors that share memory in these ways, the planner counts the readers of only the first and the last.
Another reader of one between them then gets the overwritten values.
"""

from tflite_partition.draft.graph import DraftNode, Graph, Value

_VIEWS = frozenset({"BITCAST", "EXPAND_DIMS", "RESHAPE", "SQUEEZE"})
_IN_PLACE = frozenset({"ADD", "DIV", "DYNAMIC_UPDATE_SLICE", "MUL", "SOFTMAX", "SUB"})


def protect_shared_views(graph: Graph) -> None:
    """Repeat the nodes that lead to such an op. Their input then has two readers, and is left alone."""
    for writer in graph.nodes:
        for value in _overwritable(graph, writer):
            chain = _sharing_memory(graph, value)
            shared = [place for place, node in enumerate(chain) if len(node.output.uses) > 1]
            if shared:
                _repeat(graph, chain[shared[0] :], chain[shared[0] - 1])


def _overwritable(graph: Graph, node: DraftNode) -> list[Value]:
    if node.op not in _IN_PLACE or not node.results:
        return []
    result = node.results[0]
    return [
        value
        for value in node.operands
        if value.producer
        and len(value.uses) == 1
        and (value.elements == result.elements or not (value.is_static and result.is_static))
        and result not in graph.outputs
    ]


def _sharing_memory(graph: Graph, value: Value) -> list[DraftNode]:
    """The views before a value, nearest first, and an op in place before those. Empty if that is safe."""
    views: dict[DraftNode, None] = {}
    while (node := value.producer) and node.op in _VIEWS and node.operands and node not in views:
        views[node] = None
        value = node.operands[0]
    if views and node and _overwritable(graph, node):
        return [*views, node]
    return list(views) if node and len(value.uses) == 1 else []


def _repeat(graph: Graph, nodes: list[DraftNode], reader: DraftNode) -> None:
    copies = {value: value.copy() for node in nodes for value in node.results}
    for node in reversed(nodes):
        graph.insert(node.copy(copies), nodes[0])
    graph.set_inputs(reader, [copies[nodes[0].output], *reader.inputs[1:]])
