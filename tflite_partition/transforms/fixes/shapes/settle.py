"""Giving a draft's values their real types and shapes, and marking the sizes that can change."""

from collections.abc import Mapping

from tflite_partition.draft.graph import Draft, Shape
from tflite_partition.facts.prepare import Preparer


def settle(draft: Draft, input_shapes: Mapping[tuple[int, int], Shape]) -> None:
    """For a fresh draft. `input_shapes` are pinned first, by (subgraph, tensor) of the source."""
    for (subgraph, position), shape in input_shapes.items():
        value = draft.graphs[subgraph].listed[position]
        value.shape = value.signature = shape
    preparer = Preparer(draft.source)
    for index, graph in enumerate(draft.graphs):
        for value, tensor in zip(graph.listed, preparer.subgraph(index).tensors, strict=True):
            if value.producer and value.is_static:
                value.type, value.shape, value.signature = tensor.type, tensor.shape, tensor.shape
