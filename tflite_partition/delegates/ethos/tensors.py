"""Rules on types, shapes and quantization that most ops share."""

from collections.abc import Callable, Sequence

from tflite_partition.delegates import checks
from tflite_partition.delegates.checks import EVERY_OPERAND, EVERY_OUTPUT, Check, TensorTest, either
from tflite_partition.delegates.ethos.roles import LSTM, ROLES, feature_maps, scales, zero_points
from tflite_partition.delegates.evidence import Found, not_constant, wrong_type
from tflite_partition.delegates.rule import About, Rule
from tflite_partition.delegates.scope import Scope
from tflite_partition.graph.model import OPTIONAL, Node, Tensor
from tflite_partition.graph.schema import DType, Op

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
