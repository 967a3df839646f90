"""Which subgraphs a rewrite may change."""

from tflite_partition.draft.graph import Draft, Graph

# Other kernels look at the op in the subgraph that they call, in place of running it.
_CALLS_THAT_RUN = frozenset({"IF", "WHILE", "CALL_ONCE", "STABLEHLO_COMPOSITE"})


def editable_graphs(draft: Draft) -> list[Graph]:
    if len(draft.graphs) == 1:
        return list(draft.graphs)
    calls = (node for graph in draft.graphs for node in graph.nodes if node.op not in _CALLS_THAT_RUN)
    inspected = {graph for node in calls for graph in node.calls}
    return [g for g in draft.graphs if g not in inspected and not (g.origin and g.origin.is_validation)]
