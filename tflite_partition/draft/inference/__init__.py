"""The types and shapes of a draft node's outputs, by the same kernel rules that `facts/` uses."""

from collections.abc import Sequence
from typing import NamedTuple

from tflite_partition.draft.graph import DraftNode, Shape
from tflite_partition.draft.inference.context import Knowledge, NodeContext, TypesContext
from tflite_partition.draft.inference.rules import BROADCASTING_OPS, output_dims
from tflite_partition.draft.inference.sizes import shape_of, signature_of
from tflite_partition.facts.prepare.kernels import kernel_of

__all__ = ["BROADCASTING_OPS", "DATA_INPUT", "Sizes", "declared_shape", "output_sizes", "output_types"]

# The input that holds the data, where that is not the first.
DATA_INPUT = {
    "CONV_3D_TRANSPOSE": 2, "EMBEDDING_LOOKUP": 1, "FILL": 1, "ONE_HOT": 2, "SCATTER_ND": 1, "SELECT": 1,
    "SELECT_V2": 1, "SPARSE_TO_DENSE": 2, "SPLIT": 1, "TRANSPOSE_CONV": 2,
}  # fmt: skip
_PARTS = {"COMPLEX64": "FLOAT32", "COMPLEX128": "FLOAT64"}


class Sizes(NamedTuple):
    shape: Shape
    signature: Shape


def output_types(node: DraftNode) -> list[str]:
    context = TypesContext(node, Knowledge())
    if rule := kernel_of(context.node).types:
        return list(rule(context))
    data = node.inputs[DATA_INPUT.get(node.op, 0)] if node.inputs else None
    type = data.type if data else "FLOAT32"
    if node.op == "CAST":
        type = node.options.get("out_data_type", type)
    elif node.op in ("REAL", "IMAG", "COMPLEX_ABS"):
        type = _PARTS.get(type, type)
    elif node.op in ("RANDOM_UNIFORM", "RANDOM_STANDARD_NORMAL"):
        type = "FLOAT32"
    return [type, "INT32"] if node.op in ("TOPK_V2", "UNIQUE") else [type] * len(node.outputs)


def output_sizes(node: DraftNode) -> list[Sizes] | None:
    """None where they depend on values that are not constants, or the kernel would reject the operands."""
    if node.op == "UNIQUE":
        return None
    found = output_dims(NodeContext(node, Knowledge(guesses=False)))
    return [Sizes(shape_of(dims), signature_of(dims)) for dims in found] if found else None


def declared_shape(signature: Sequence[int]) -> Shape:
    """As the converter writes it, with 1 for each unknown size."""
    return tuple(1 if size == -1 else size for size in signature)
