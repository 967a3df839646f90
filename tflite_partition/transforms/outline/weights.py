"""Weights that must be stored unpacked, for the XNNPACK delegate of TensorFlow 2.18.

It unpacks a subgraph's weights into one buffer, and uses that buffer again for the next subgraph. By then it
has copied the filters and biases, but its other kernels read their constants from the buffer at each invoke.
"""

from collections.abc import Iterator

from tflite_partition.draft.graph import Draft, DraftNode, Value
from tflite_partition.facts.constants import Constants
from tflite_partition.format.save.unknown import UnknownFields
from tflite_partition.graph.model import Node, Subgraph

# The operands that it copies, the filter first.
_COPIED = {
    "BATCH_MATMUL": (1,), "CONV_2D": (1, 2), "DEPTHWISE_CONV_2D": (1, 2), "FULLY_CONNECTED": (1, 2),
    "PRELU": (1,), "TRANSPOSE_CONV": (1, 3),
}  # fmt: skip
_DELEGATED = frozenset({
    *_COPIED, "ABS", "ADD", "ASSIGN_VARIABLE", "AVERAGE_POOL_2D", "CEIL", "CONCATENATION", "DEPTH_TO_SPACE",
    "DIV", "ELU", "FLOOR", "GELU", "HARD_SWISH", "LEAKY_RELU", "LOGISTIC", "MAX_POOL_2D", "MAXIMUM", "MEAN",
    "MINIMUM", "MUL", "NEG", "PAD", "QUANTIZE", "RELU", "RELU6", "RELU_N1_TO_1", "RESHAPE", "RESIZE_BILINEAR",
    "ROUND", "RSQRT", "SLICE", "SOFTMAX", "SPACE_TO_DEPTH", "SPLIT", "SQRT", "SQUARE", "SQUARED_DIFFERENCE",
    "STRIDED_SLICE", "SUB", "SUM", "TANH", "TRANSPOSE",
})  # fmt: skip


def store_unpacked(draft: Draft, subgraph: Subgraph, unknown: UnknownFields) -> list[int]:
    """Let the endangered readers read float32 constants. Return the DEQUANTIZE nodes that they read before.

    `subgraph` is one of the draft's source. Nodes keep their places.
    """
    graph, constants = draft.graphs[subgraph.index], Constants.for_rewriting(subgraph)
    nodes = graph.nodes if constants.unpacked else []
    stored: dict[int, Value | None] = {}
    for node, reader in zip(subgraph.nodes, nodes, strict=False):
        for place in () if unknown.in_node(node) else _endangered(node, constants):
            unpacker = constants.unpacked[node.inputs[place]].index
            if unpacker not in stored:
                stored[unpacker] = _as_constant(nodes[unpacker])
            if value := stored[unpacker]:
                graph.set_inputs(reader, (*reader.inputs[:place], value, *reader.inputs[place + 1 :]))
    graph.listed += filter(None, stored.values())
    return sorted(index for index, value in stored.items() if value)


def _endangered(node: Node, constants: Constants) -> Iterator[int]:
    copied = _COPIED.get(node.op, ())
    if not any(tensor in constants.weights for tensor in node.inputs[1:2]):  # the bias of a changing filter
        copied = ()
    for place, tensor in enumerate(node.inputs if node.op in _DELEGATED else ()):
        if tensor in constants.unpacked and place not in copied:
            yield place


def _as_constant(unpacker: DraftNode) -> Value | None:
    from tflite_partition.draft.arrays import constant, real_array  # numpy takes more memory than all else

    if unpacker.op != "DEQUANTIZE" or unpacker.output.type != "FLOAT32":
        return None
    array = real_array(unpacker.output)
    return None if array is None else constant(array, "FLOAT32", name=unpacker.output.name + "/stored")
