"""Operands as Vela reads them, the rules that bind every tensor, and those on elementwise ops."""

from collections.abc import Callable, Iterable, Sequence

from tflite_partition.delegates import checks
from tflite_partition.delegates.checks import (
    EVERY_OPERAND,
    EVERY_OUTPUT,
    INPUT,
    Check,
    Operands,
    TensorTest,
    either,
)
from tflite_partition.delegates.evidence import Found, not_constant, wrong_type
from tflite_partition.delegates.operands import operand, padded, result
from tflite_partition.delegates.rule import About, Rule
from tflite_partition.delegates.scope import Scope
from tflite_partition.graph.model import OPTIONAL, Node, Tensor
from tflite_partition.graph.schema import DType, Op

# Operands as Vela reads them: their shapes, and which of them are feature maps.
#
# The `operands` rule comes first for every op, so later rules may take the required operands for granted.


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


# Rules on types, shapes and quantization that most ops share.


INTEGER_TYPES = ("INT8", "UINT8", "INT16", "INT32", "INT64")
_MAX_SCALE = 2.0**32


def _missing_operand(node: Node, scope: Scope) -> Found:
    required = len(ROLES[node.op])
    if len(node.inputs) < required or OPTIONAL in node.inputs[:required]:
        return f"input {(*node.inputs, OPTIONAL).index(OPTIONAL)} is absent"
    return "output 0 is absent" if node.op != Op.ASSIGN_VARIABLE and scope.output(node) is None else None


def _every_tensor(test: TensorTest) -> Check:
    """An LSTM's intermediate tensors count too."""
    operands = checks.each(EVERY_OPERAND, test)

    def intermediates(node: Node, scope: Scope) -> Found:
        for position, index in enumerate(node.intermediates):
            if index != OPTIONAL and (found := test(scope.tensors[index])):
                return f"{found} (intermediate {position})"
        return None

    return lambda node, scope: (
        operands(node, scope) or (intermediates(node, scope) if node.op == LSTM else None)
    )


def feature_map_type(allowed: Sequence[str]) -> Rule:
    check = feature_maps(lambda tensor: None if tensor.type in allowed else wrong_type(tensor.type, allowed))
    return Rule(
        "tensor-type",
        f"Feature maps (data inputs and outputs) are {either(allowed)}.",
        check,
        About.DATA_TYPE,
    )


def _no_feature_map_of(type: str) -> Rule:
    check = feature_maps(lambda tensor: wrong_type(tensor.type) if tensor.type == type else None)
    return Rule(f"no-{type.lower()}", f"No feature map is {type}.", check)


def _dynamic(tensor: Tensor) -> Found:
    return f"shape signature is {list(tensor.shape_signature)}" if min(tensor.shape, default=0) < 0 else None


def _unquantized(tensor: Tensor) -> Found:
    if tensor.type in (DType.INT32, DType.INT64, DType.BOOL) or scales(tensor):
        return None
    return f"{tensor.type} tensor is not quantized"


def _huge_scale(tensor: Tensor) -> Found:
    largest = max(scales(tensor), default=0)
    return f"scale is {largest:g}" if largest >= _MAX_SCALE else None


def _per_axis(tensor: Tensor) -> Found:
    count = max(len(scales(tensor)), len(zero_points(tensor)))
    return f"it has {count} scales" if count > 1 else None


def _zero_point(is_allowed: Callable[[str, int], bool]) -> TensorTest:
    def test(tensor: Tensor) -> Found:
        for point in zero_points(tensor):
            if not is_allowed(tensor.type, point):
                return f"{tensor.type} zero point is {point}"
        return None

    return test


def _fits_u55(type: str, point: int) -> bool:
    return point == 0 if type == DType.INT32 else point >= 0 or type != DType.UINT8


def _fits_u85_input(type: str, point: int) -> bool:
    return -128 <= point <= 127 if type == DType.INT8 else 0 <= point <= (255 if type == DType.UINT8 else 0)


def _fits_u85_output(type: str, point: int) -> bool:
    return 0 <= point <= 255 or point == 32768 if type in (DType.UINT8, DType.BOOL) else -128 <= point <= 127


def _variable_parameter(node: Node, scope: Scope) -> Found:
    for position, role in enumerate(ROLES[node.op]):
        if role == "P" and not scope.tensors[node.inputs[position]].is_embedded:
            return not_constant(f"input {position} is not constant")
    return None


OPERANDS = Rule(
    "operands", "The node has the operands that its op requires.", _missing_operand, About.OPERANDS
)
STATIC_SHAPE = Rule(
    "static-shape",
    "No dimension but the first is -1 in an operand's shape signature.",
    _every_tensor(_dynamic),
    About.SHAPE,
)
HAS_SHAPE = Rule(
    "has-shape",
    "Operands that are not constant have a shape: they are neither scalars nor of unknown rank.",
    _every_tensor(lambda tensor: None if tensor.shape else "shape is []"),
    About.SHAPE,
)
QUANTIZED = Rule(
    "quantized",
    "8-bit and 16-bit feature maps have a scale and a zero point.",
    feature_maps(_unquantized),
    About.OTHER_TYPE,
)
QUANTIZED_WEIGHTS = Rule(
    "quantized-weights",
    "The weights have scales and zero points.",
    checks.each(checks.inputs(1), lambda tensor: None if scales(tensor) else "they are not quantized"),
    About.OTHER_TYPE,
)
SCALE_RANGE = Rule("scale-range", "Scales are below 2^32.", _every_tensor(_huge_scale), About.OTHER_TYPE)
PER_TENSOR = Rule("per-tensor", "No operand is quantized per axis.", _every_tensor(_per_axis))
CONSTANT_PARAMETERS = Rule(
    "constant-parameters",
    "Parameters (axes, paddings, bounds, permutations, shapes) are constant.",
    _variable_parameter,
)
NO_INT32 = _no_feature_map_of("INT32")
NO_INT64 = _no_feature_map_of("INT64")
U55_ZERO_POINTS = Rule(
    "zero-point",
    "A feature map's zero point is 0 for INT32, and not negative for UINT8.",
    feature_maps(_zero_point(_fits_u55)),
)
U85_ZERO_POINTS = (
    Rule(
        "input-zero-point",
        "An input's zero point fits its type if that is INT8 or UINT8, and is 0 otherwise.",
        feature_maps(_zero_point(_fits_u85_input), outputs=False),
    ),
    Rule(
        "output-zero-point",
        "An output's zero point is -128 to 127 for a signed type; otherwise 0 to 255, or 32768.",
        checks.each(EVERY_OUTPUT, _zero_point(_fits_u85_output)),
    ),
)


# Rules on elementwise ops, and on the LSTM.


def _input_type(id: str, *allowed: str) -> Rule:
    return Rule(id, f"The input is {either(allowed)}.", checks.types(INPUT, allowed), About.DATA_TYPE)


def _other_type(node: Node, scope: Scope) -> Found:
    before, after = source(node, scope).type, result(node, scope).type
    return None if before == after else f"input is {before}, output is {after}"


def _other_shape(node: Node, scope: Scope) -> Found:
    before, after = source(node, scope).shape, result(node, scope).shape
    return None if before == after else f"input is {list(before)}, output is {list(after)}"


def _quantization(tensor: Tensor) -> str:
    """Nine digits tell any two float32 values apart."""
    return f"scale {scales(tensor)[0]:.9g}, zero point {zero_points(tensor)[0]}" if scales(tensor) else "none"


def _other_quantization(node: Node, scope: Scope) -> Found:
    wanted = _quantization(result(node, scope))
    for position in (0, 1):
        if (found := _quantization(operand(node, scope, position))) != wanted:
            return f"input {position} has {found}; the output has {wanted}"
    return None


def _absent(positions: Iterable[int]) -> Check:
    def check(node: Node, scope: Scope) -> Found:
        return next((f"input {at} is present" for at in positions if scope.input(node, at) is not None), None)

    return check


INT8_INPUT = _input_type("int8-input", "INT8")
SIGNED_INPUT = _input_type("signed-input", "INT8", "INT16")
EIGHT_BIT_INPUT = _input_type("eight-bit-input", "INT8", "UINT8")
SAME_TYPE = Rule("same-type", "Input and output have the same type.", _other_type, About.DATA_TYPE)
SAME_SHAPE = Rule("same-shape", "Input and output have the same shape.", _other_shape, About.SHAPE)
SAME_QUANTIZATION = Rule(
    "same-quantization",
    "Both inputs have the output's scale and zero point.",
    _other_quantization,
    About.OTHER_TYPE,
)
LSTM_VARIANT = (
    Rule("lstm-gates", "All four gates have weights (no CIFG).", checks.present(*range(1, 9))),
    Rule("lstm-peephole", "There are no peephole weights.", _absent(range(9, 12))),
    Rule("lstm-projection", "There is no projection.", _absent(range(16, 18))),
    Rule("lstm-normalization", "There is no layer normalization.", _absent(range(20, 24))),
)
