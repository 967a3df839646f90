"""Nodes that the runtime leaves out because they write one of their own inputs.

Subgraph::AddNodeWithParameters rejects such a node if its op has parsed parameters, and loading goes on.
Later nodes move up, so the runtime's indices differ from the file's. The model cannot be allocated.
"""

from collections.abc import Sequence

from tflite_partition.graph.model import Node

_OPS_WITH_PARAMETERS = """
    ADD ARG_MAX ARG_MIN AVERAGE_POOL_2D BATCH_MATMUL BIDIRECTIONAL_SEQUENCE_LSTM BIDIRECTIONAL_SEQUENCE_RNN
    BUCKETIZE CALL_ONCE CAST CONCATENATION CONV_2D CONV_3D CONV_3D_TRANSPOSE CUMSUM DEPTHWISE_CONV_2D
    DEPTH_TO_SPACE DIV EMBEDDING_LOOKUP_SPARSE FAKE_QUANT FULLY_CONNECTED GATHER GELU HASHTABLE IF
    L2_NORMALIZATION L2_POOL_2D LEAKY_RELU LOCAL_RESPONSE_NORMALIZATION LSH_PROJECTION LSTM MAX_POOL_2D MEAN
    MIRROR_PAD MUL MULTINOMIAL ONE_HOT PACK RANDOM_STANDARD_NORMAL RANDOM_UNIFORM REDUCE_ALL REDUCE_ANY
    REDUCE_MAX REDUCE_MIN REDUCE_PROD REDUCE_WINDOW RESHAPE RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR
    REVERSE_SEQUENCE RNN SHAPE SKIP_GRAM SOFTMAX SPACE_TO_DEPTH SPARSE_TO_DENSE SPLIT SPLIT_V SQUEEZE
    STABLEHLO_CASE STABLEHLO_COMPOSITE STABLEHLO_GATHER STABLEHLO_PAD STABLEHLO_REDUCE_WINDOW
    STABLEHLO_RNG_BIT_GENERATOR STABLEHLO_SCATTER STRIDED_SLICE SUB SUM SVDF TRANSPOSE_CONV
    UNIDIRECTIONAL_SEQUENCE_LSTM UNIDIRECTIONAL_SEQUENCE_RNN UNIQUE UNPACK VAR_HANDLE WHILE
"""


def left_out(nodes: Sequence[Node]) -> tuple[int, ...]:
    overlapping = [
        node
        for node in nodes
        if (
            node.outputs[0] in node.inputs if len(node.outputs) == 1 else set(node.inputs) & set(node.outputs)
        )
    ]
    with_parameters = set(_OPS_WITH_PARAMETERS.split()) if overlapping else ()
    return tuple(node.index for node in overlapping if node.op in with_parameters)
