"""Writing a model with the same nodes in another order."""

from collections.abc import Mapping
from typing import BinaryIO

from tflite_partition.analysis.reorder import Order, moved_edges
from tflite_partition.graph.model import Model
from tflite_partition.transforms.edition import Edition, old_tables


def write_reordered(model: Model, orders: Mapping[int, Order], file: BinaryIO) -> None:
    edition = Edition(model)
    prefix, subgraphs = edition.prefix, edition.prefix.root.columns("subgraphs")
    for index, order in orders.items():
        operators = old_tables(subgraphs[index], "operators")
        reordered = prefix.tables([operators[node] for node in order])
        edition.entries("subgraphs")[index] = prefix.rebuilt(subgraphs[index], operators=reordered)
    if any(model.subgraphs[index].control_edges for index in orders):
        edition.replace_control_edges(
            [moved_edges(each.control_edges or (), orders.get(each.index, ())) for each in model.subgraphs]
        )
    edition.write(file)
