"""Pairs of nodes that XNNPACK runs as one kernel, which rounds differently from the two."""

from collections.abc import Iterator

from tflite_partition.graph.dataflow import producers
from tflite_partition.graph.model import Node, Subgraph
from tflite_partition.graph.schema import DType, Op

_FUSED_OPERAND = {"SUM": 0, "MEAN": 0, "BATCH_MATMUL": 1}


def fused_pairs(subgraph: Subgraph) -> Iterator[set[int]]:
    """A sum of squares, and a product with a matrix that is dequantized at each invoke."""
    writers = producers(subgraph.nodes)
    for node in subgraph.nodes:
        place = _FUSED_OPERAND.get(node.op, len(node.inputs))
        first = writers.get(node.inputs[place]) if place < len(node.inputs) else None
        if first is None or not subgraph.tensors[node.inputs[place]].type.startswith("FLOAT"):
            continue
        if _dequantizes(first, subgraph) if node.op == Op.BATCH_MATMUL else _squares(first):
            yield {first.index, node.index}


def _squares(node: Node) -> bool:
    return node.op == Op.SQUARE or (node.op == Op.MUL and len(set(node.inputs)) == 1)


def _dequantizes(node: Node, subgraph: Subgraph) -> bool:
    sources = [subgraph.tensors[tensor] for tensor in node.inputs if tensor >= 0]
    return node.op == Op.DEQUANTIZE and any(
        each.type == DType.INT8 and not each.is_constant for each in sources
    )
