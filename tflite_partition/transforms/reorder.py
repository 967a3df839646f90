"""The same nodes in another order."""

from collections.abc import Mapping

from tflite_partition.analysis.reorder import Order
from tflite_partition.draft.graph import Draft


def reorder(draft: Draft, orders: Mapping[int, Order]) -> None:
    """`orders` are those of `best_order`, for the model that the draft freezes to as it now stands."""
    for index, order in orders.items():
        graph = draft.graphs[index]
        graph.reorder(map(graph.nodes.__getitem__, order))
