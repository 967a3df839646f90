"""An estimate of the arena's tail, from the sizes of Micro's structures with TF_LITE_STATIC_MEMORY."""

from collections.abc import Sequence

from tflite_partition.delegates.micro.arena.buffers import aligned
from tflite_partition.delegates.micro.arena.planner import ArenaBuffer
from tflite_partition.delegates.micro.kernels.common import scale_count
from tflite_partition.delegates.micro.requirement import KernelCall
from tflite_partition.delegates.micro.shapes import byte_size
from tflite_partition.delegates.scope import Scope
from tflite_partition.graph.model import Node
from tflite_partition.graph.schema import DType, Op

# Pointers, and words as wide as one.
_FIXED_WORDS, _NODE_WORDS, _TENSOR_WORDS, _VARIABLE_WORDS = 60, 8, 3, 5
_INT16_TABLE_BYTES = 513 * 2

# A node's options, and its kernel's data with 32-bit and with 64-bit pointers.
_STRUCTS = {
    "ABS RSQRT RELU PRELU": (0, 28, 28),
    "ADD SUB": (8, 60, 60),
    "AVERAGE_POOL_2D MAX_POOL_2D L2_POOL_2D": (40, 32, 32),
    "BATCH_MATMUL": (4, 48, 64),
    "CONCATENATION": (8, 48, 72),
    "CONV_2D DEPTHWISE_CONV_2D": (28, 56, 72),
    "DEQUANTIZE QUANTIZE HARD_SWISH": (0, 24, 32),
    "ELU": (0, 256, 256),
    "EQUAL NOT_EQUAL GREATER GREATER_EQUAL LESS LESS_EQUAL": (0, 32, 32),
    "DIV LEAKY_RELU MIRROR_PAD": (4, 28, 28),
    "FULLY_CONNECTED": (16, 48, 64),
    "MEAN SUM REDUCE_MAX REDUCE_MIN REDUCE_ALL MUL": (4, 44, 44),
    "PACK UNPACK SPLIT SPLIT_V SHAPE RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR ARG_MAX ARG_MIN": (8, 0, 0),
    "PAD PADV2": (0, 56, 56),
    "RESHAPE SQUEEZE": (36, 0, 0),
    "SOFTMAX": (4, 56, 80),
    "SQUARED_DIFFERENCE": (0, 104, 112),
    "STRIDED_SLICE": (24, 84, 84),
    "SVDF": (12, 36, 36),
    "TRANSPOSE_CONV": (20, 72, 80),
    "UNIDIRECTIONAL_SEQUENCE_LSTM": (16, 680, 690),
    "CUSTOM": (0, 112, 112),
}
_BY_OP = {op: sizes for ops, sizes in _STRUCTS.items() for op in ops.split()}
_OTHER = (0, 16, 16)
_CHANNEL_AXES = {"CONV_2D": 0, "DEPTHWISE_CONV_2D": 3, "TRANSPOSE_CONV": 0}


def tail_bytes(scopes: Sequence[Scope], buffers: Sequence[ArenaBuffer], pointer: int) -> int:
    main = scopes[0].subgraph
    placed = {(each.subgraph, each.tensor) for each in buffers}
    total = pointer * (_FIXED_WORDS + sum(each.tensor is None for each in buffers))
    for index in main.inputs + main.outputs:  # each has a whole TfLiteTensor
        total += 16 + 7 * pointer + (4 * pointer + 8) * bool(scale_count(main.tensors[index]))
    variables: dict[object, int] = {}
    for scope in scopes:
        inner = {t for at in scope.plan.delegated for t in scope.subgraph.nodes[at].inputs}
        inner.difference_update(t for node in scope.nodes for t in node.inputs)
        total += pointer * (
            _NODE_WORDS * len(scope.plan.steps) + _TENSOR_WORDS * (len(scope.tensors) - len(inner))
        )
        total += sum(_node_bytes(node, scope, pointer) for node in scope.nodes)
        state = (t for t in scope.tensors if t.is_variable and (scope.subgraph.index, t.index) not in placed)
        total += sum(aligned(byte_size(tensor)) for tensor in state)
        variables |= _resource_variables(scope)
    return aligned(total + sum(aligned(size) + _VARIABLE_WORDS * pointer for size in variables.values()))


def planning_bytes(scopes: Sequence[Scope], buffers: Sequence[ArenaBuffer], pointer: int) -> int:
    """A record for each tensor and scratch buffer, the planner's lists, and the scratch requests."""
    scratch = sum(each.tensor is None for each in buffers)
    records = sum(len(scope.tensors) for scope in scopes) + scratch
    return aligned((16 + 2 * pointer) * records + 40 * len(buffers) + (8 + pointer) * (scratch + 12))


def _node_bytes(node: Node, scope: Scope, pointer: int) -> int:
    options, narrow, wide = _BY_OP.get(node.op, _OTHER)
    # Options are packed closely, but the kernel's data that follows is aligned.
    return options + aligned(narrow if pointer == 4 else wide) + _tables(KernelCall(node, scope))


def _tables(call: KernelCall) -> int:
    """What a kernel keeps beside its structure."""
    op, first, second = call.node.op, call.optional(0), call.optional(1)
    if op == Op.SOFTMAX and first and first.type == DType.INT16:
        return 2 * aligned(_INT16_TABLE_BYTES)
    if not (first and second):
        return 0
    if op in _CHANNEL_AXES and second.rank == 4:  # a multiplier and a shift for each, even in float
        return 2 * aligned(4 * max(second.shape[_CHANNEL_AXES[op]], 0))
    if op == Op.FULLY_CONNECTED and scale_count(second) > 1:
        return 2 * aligned(4 * scale_count(second))
    if op == Op.BATCH_MATMUL:
        transposed = [first] * bool(call.option("adj_x")) + [second] * (not call.option("adj_y"))
        return sum(aligned(byte_size(tensor)) + 48 for tensor in transposed)
    return 0


def _resource_variables(scope: Scope) -> dict[object, int]:
    sizes: dict[object, int] = {}
    for node in scope.nodes:
        if node.op == Op.ASSIGN_VARIABLE and (value := scope.input(node, 1)):
            handle = scope.producers.get(node.inputs[0])
            sizes[handle and handle.options.get("shared_name")] = byte_size(value)
    return sizes
