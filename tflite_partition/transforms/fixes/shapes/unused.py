"""Subgraphs that nothing runs, and that a delegate is still offered."""

import re
from collections.abc import Iterator

from tflite_partition.draft.graph import Draft, Value
from tflite_partition.graph.dataflow import called_subgraphs
from tflite_partition.transforms.fixes.rule import draft_pass

_LOOP_FUNCTION = re.compile(r"while_(body|cond)_\d")  # as TensorFlow names them


@draft_pass("unused-loops", "Unused copies of a loop's subgraphs, which old converters leave behind, go.")
def unused_loops(draft: Draft) -> Iterator[Value]:
    """Other subgraphs that nothing calls stay, since an app or a custom op may invoke them by index."""
    if not any(_LOOP_FUNCTION.search(graph.name) for graph in draft.graphs):
        return
    nodes = [node for subgraph in draft.source.subgraphs for node in subgraph.nodes]
    if any(node.op == "CUSTOM" and not node.is_flex for node in nodes):
        return
    called, entries = {index for node in nodes for index in called_subgraphs(node)}, draft.entry_graphs()
    unused = dict.fromkeys(
        graph
        for graph in draft.graphs
        if graph.origin and graph.origin.index not in called
        if graph not in entries and _LOOP_FUNCTION.search(graph.name) and any(graph.outputs[:1])
    )
    draft.graphs = [graph for graph in draft.graphs if graph not in unused]
    yield from filter(None, (graph.outputs[0] for graph in unused))
