"""Nodes that the Core ML delegate takes, and whose builders then get them wrong."""

from tflite_partition.delegates.patterns import wrong_pattern
from tflite_partition.delegates.rule import merged
from tflite_partition.graph.model import OPTIONAL, Node, Tensor


@wrong_pattern("mean-axes", "MEAN", 0, "Core ML averages over both height and width, whatever a MEAN's axes.")
def _mean_axes(_: Node, result: Tensor) -> bool:
    return result.shape[1:3] != (1, 1)


@wrong_pattern(
    "absent-bias",
    "FULLY_CONNECTED",
    0,
    "The Core ML delegate reads a FULLY_CONNECTED's bias even where the file marks it as left out.",
)
def _absent_bias(node: Node, _: Tensor) -> bool:
    return node.inputs[2:3] == (OPTIONAL,)


PATTERNS = merged(_mean_axes, _absent_bias)
SOURCE = (
    "pooling_layer_builder.cc and fully_connected_op_builder.cc in LiteRT's tflite/delegates/coreml/builders"
)
