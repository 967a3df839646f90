"""Operands as Vela reads them: their shapes, and which of them are feature maps.

The `operands` rule comes first for every op, so later rules may take the required operands for granted.
"""

from collections.abc import Sequence

from tflite_partition.delegates import checks
from tflite_partition.delegates.checks import Check, Operands, TensorTest
from tflite_partition.delegates.operands import operand, padded
from tflite_partition.delegates.scope import Scope
from tflite_partition.graph.model import OPTIONAL, Node, Tensor

LSTM = "UNIDIRECTIONAL_SEQUENCE_LSTM"

# Each letter is a required input: a Feature map, Weights or a Parameter. Inputs after them are optional.
_SIGNATURES = {
    "F": """ABS AVERAGE_POOL_2D CAST CONCATENATION ELU EXP EXPAND_DIMS GELU HARD_SWISH
        LEAKY_RELU LOG LOGICAL_NOT LOGISTIC MAX_POOL_2D NEG PACK QUANTIZE RELU RELU6 RELU_0_TO_1 RELU_N1_TO_1
        RESHAPE RSQRT SOFTMAX SQUEEZE TANH UNIDIRECTIONAL_SEQUENCE_LSTM UNPACK""",
    "FF": """ADD BATCH_MATMUL DIV EQUAL GATHER GREATER GREATER_EQUAL LESS LESS_EQUAL LOGICAL_AND LOGICAL_OR
        MAXIMUM MINIMUM MUL NOT_EQUAL SQUARED_DIFFERENCE SUB""",
    "FFF": "SELECT SELECT_V2",
    "FFP": "SCATTER_ND",
    "FP": """ARG_MAX MEAN MIRROR_PAD PAD PRELU REDUCE_ALL REDUCE_ANY REDUCE_MAX REDUCE_MIN RESIZE_BILINEAR
        RESIZE_NEAREST_NEIGHBOR REVERSE_V2 SUM TILE TRANSPOSE""",
    "FPP": "PADV2 SLICE SPLIT_V",
    "FPPP": "STRIDED_SLICE",
    "FW": "CONV_2D DEPTHWISE_CONV_2D FULLY_CONNECTED",
    "P": "READ_VARIABLE",
    "PF": "ASSIGN_VARIABLE SPLIT",
    "PWF": "TRANSPOSE_CONV",
}
ROLES = {op: roles for roles, ops in _SIGNATURES.items() for op in ops.split()}
_ALL_FEATURE_MAPS = {"CONCATENATION", "EXPAND_DIMS", "PACK"}  # to Vela, EXPAND_DIMS's axis is one
_FEATURE_MAPS = {
    op: None if op in _ALL_FEATURE_MAPS else tuple(at for at, role in enumerate(roles) if role == "F")
    for op, roles in ROLES.items()
}

# Where the file gives one of these ops' outputs no shape, Vela works it out.
_ELEMENTWISE = frozenset({
    "ABS", "ADD", "DIV", "ELU", "EQUAL", "GELU", "GREATER", "GREATER_EQUAL", "LEAKY_RELU", "LOGICAL_AND",
    "LOGICAL_NOT", "LOGICAL_OR", "MAXIMUM", "MINIMUM", "MUL", "NEG", "NOT_EQUAL", "QUANTIZE", "SUB",
})  # fmt: skip


def as_vela_reads(scope: Scope) -> Scope:
    """The same nodes, with the shapes that Vela gives their tensors."""
    tensors = [_as_read(tensor) for tensor in scope.subgraph.tensors]
    for node in scope.nodes:
        if node.op in _ELEMENTWISE and node.outputs and OPTIONAL not in node.inputs + node.outputs:
            output = tensors[node.outputs[0]]
            if not output.shape and all(shapes := [tensors[index].shape for index in node.inputs[:2]]):
                rank = max(map(len, shapes), default=0)
                sizes = zip(*(padded(shape, rank) for shape in shapes), strict=True)
                tensors[output.index] = output.reshaped(tuple(map(max, sizes)))
    return Scope(scope.model, scope.plan, tensors, facts=scope.facts)


def _as_read(tensor: Tensor) -> Tensor:
    shape = tensor.shape_signature
    if not shape and tensor.is_embedded:
        shape = (1,)
    elif shape and shape[0] == -1:
        shape = (1, *shape[1:])
    return tensor if shape == tensor.shape else tensor.reshaped(shape)


def height_and_width(tensor: Tensor) -> tuple[int, int]:
    height, width, _ = padded(tensor.shape)[-3:]
    return height, width


def source(node: Node, scope: Scope) -> Tensor:
    """The first feature map that the node reads."""
    return operand(node, scope, ROLES[node.op].index("F"))


def feature_maps(test: TensorTest, outputs: bool = True) -> Check:
    """Test each feature map of a node, whatever its op."""
    by_positions = {
        positions: checks.each(Operands(positions, None if outputs else ()), test)
        for positions in set(_FEATURE_MAPS.values())
    }
    return lambda node, scope: by_positions[_FEATURE_MAPS[node.op]](node, scope)


def zero_points(tensor: Tensor) -> Sequence[int]:
    quantization = tensor.quantization
    return quantization.zero_points if quantization else ()


def scales(tensor: Tensor) -> Sequence[float]:
    """Vela ignores scales that come without zero points."""
    quantization = tensor.quantization
    return quantization.scales if quantization and quantization.zero_points else ()
