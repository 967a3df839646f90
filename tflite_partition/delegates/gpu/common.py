"""The rules that many of the GPU's ops share."""

from collections.abc import Mapping, Sequence
from typing import Any

from tflite_partition.delegates import checks
from tflite_partition.delegates.checks import EVERY_OPERAND, Operands
from tflite_partition.delegates.evidence import Found, wrong_type
from tflite_partition.delegates.operands import computed_at_most, computed_inputs, known, padded, stored
from tflite_partition.delegates.rule import About, Rule, finding
from tflite_partition.delegates.scope import Scope
from tflite_partition.errors import ModelError
from tflite_partition.graph import flexbuffer
from tflite_partition.graph.model import OPTIONAL, Node, Tensor
from tflite_partition.graph.schema import DType, Op

HIGHEST_RANK = 4
FLOATS = ("FLOAT32", "FLOAT16")
NUMBERS = "FLOAT32, FLOAT16, INT32, or quantized INT8, UINT8 or INT4"
_WIDENED_TO_FLOAT = (*FLOATS, "INT32", "INT8", "UINT8", "INT4")


def four_axes(tensor: Tensor) -> tuple[int, ...]:
    """Batch, height, width and channels. The first axis is always the batch."""
    shape = tensor.shape or (1,)
    return (shape[0], *[1] * (HIGHEST_RANK - len(shape)), *shape[1:HIGHEST_RANK])


def broadcast_axes(tensor: Tensor, result: Tensor) -> tuple[int, ...]:
    """The four axes that an operand needs, to line up with the result's."""
    return four_axes(tensor.reshaped(padded(tensor.shape, result.rank)))


def is_misaligned(tensor: Tensor, result: Tensor) -> bool:
    return four_axes(tensor) != broadcast_axes(tensor, result)


def are_computed_and_misaligned(operands: Sequence[Tensor], result: Tensor) -> bool:
    is_computed = not any(each.is_constant for each in operands)
    return is_computed and any(is_misaligned(each, result) for each in operands)


def needs_flattening(data: Tensor, weights: Tensor) -> bool:
    """The rows of a FULLY_CONNECTED are not its input's channels."""
    return four_axes(data)[-1:] != weights.shape[-1:]


def has_computed_groups(data: Tensor, weights: Tensor) -> bool:
    """For a depthwise convolution, a depth multiplier."""
    return not weights.is_constant and data.shape[-1:] != weights.shape[-1:]


def packs_in_place(node: Node, whole: Tensor, part: Tensor) -> bool:
    """The part of a PACK or an UNPACK has the four axes of its place in the whole, so it is not reshaped."""
    axis = node.options.get("axis", 0) % max(whole.rank, 1)
    return four_axes(part) == four_axes(whole.reshaped((*whole.shape[:axis], 1, *whole.shape[axis + 1 :])))


def has_groups(data: Tensor, weights: Tensor, result: Tensor) -> bool:
    """A group for each channel makes it a depthwise convolution."""
    depth = weights.shape[-1:]
    return depth != data.shape[-1:] and not (depth == (1,) and data.shape[-1:] == result.shape[-1:])


def is_row(tensor: Tensor) -> bool:
    return tensor.rank > 0 and all(size == 1 for size in tensor.shape[:-1])


def is_number(constant: Tensor) -> bool:
    quantized = constant.type in (DType.INT8, DType.UINT8, DType.INT4) and constant.quantization is not None
    return quantized or constant.type in (*FLOATS, DType.INT32)


def computed_count(*allowed: int) -> Rule:
    def check(node: Node, scope: Scope) -> Found:
        count = len(computed_inputs(node, scope))
        return None if count in allowed else f"it has {count}, not {checks.either(allowed)}"

    sentence = "The op has as many inputs that are not constants as its GPU kernel expects."
    return Rule("computed-input-count", sentence, check, About.OPERANDS)


def _all_constant(node: Node, scope: Scope) -> Found:
    for index in node.inputs:
        if index != OPTIONAL and not scope.tensors[index].is_constant:
            return None
    return "every input is constant"


def output_count(count: int) -> Rule:
    def check(node: Node, _: Scope) -> Found:
        return None if len(node.outputs) == count else f"it has {len(node.outputs)}, not {count}"

    return Rule("output-count", "The op has as many outputs as its GPU kernel gives.", check, About.OPERANDS)


def operand_counts(*forms: tuple[int, int]) -> Rule:
    """Each form is a number of inputs and the number of outputs that goes with it."""

    def check(node: Node, _: Scope) -> Found:
        if (len(node.inputs), len(node.outputs)) in forms:
            return None
        expected = checks.either(f"{before} to {after}" for before, after in forms)
        return f"it maps {len(node.inputs)} to {len(node.outputs)}, not {expected}"

    return Rule(
        "operand-count",
        "The op has the numbers of inputs and outputs that its GPU kernel expects.",
        check,
        About.OPERANDS,
    )


def _other_type(node: Node, scope: Scope) -> Found:
    data, result = scope.input(node, 0), scope.output(node)
    return (
        f"types are {data.type} and {result.type}" if data and result and data.type != result.type else None
    )


def computed(operands: Operands) -> Rule:
    check = checks.each(operands, lambda tensor: "it is constant" if tensor.is_constant else None)
    return Rule("constant-data", "The data that the op works on is not a constant.", check)


def constant_parameters(*positions: int) -> Rule:
    check = stored(checks.inputs(*positions))
    return Rule("parameter-not-constant", "The op's parameters are constants of the model.", check)


def known_parameters(*positions: int) -> Rule:
    check = known(*positions)
    return Rule("parameter-not-known", "The op's parameters are known before the model runs.", check)


def int32_parameters(*positions: int) -> Rule:
    check = checks.types(checks.inputs(*positions), ("INT32",))
    return Rule("index-type", "Indices, axes and sizes are INT32.", check, About.OTHER_TYPE)


def int32_results(position: int) -> Rule:
    check = checks.types(Operands(outputs=(position,)), ("INT32",))
    return Rule("index-output-type", "The indices that the op gives are INT32.", check, About.DATA_TYPE)


def dense(*positions: int) -> Rule:
    def test(tensor: Tensor) -> Found:
        return "it is sparse" if tensor.is_constant and tensor.is_sparse else None

    return Rule("sparse-constant", "Constant inputs are dense.", checks.each(checks.inputs(*positions), test))


def float_constants(*positions: int) -> Rule:
    def test(tensor: Tensor) -> Found:
        return (
            wrong_type(tensor.type) if tensor.is_constant and tensor.type not in _WIDENED_TO_FLOAT else None
        )

    sentence = f"Constants that the GPU widens to floats are {checks.either(_WIDENED_TO_FLOAT)}."
    return Rule("constant-type", sentence, checks.each(checks.inputs(*positions), test), About.DATA_TYPE)


def constant_data_types(*positions: int) -> Rule:
    def test(tensor: Tensor) -> Found:
        usable = not tensor.is_constant or tensor.type == DType.BOOL or is_number(tensor)
        return None if usable else wrong_type(tensor.type)

    sentence = f"A constant that stands in for computed data is BOOL, {NUMBERS}."
    return Rule("constant-data-type", sentence, checks.each(checks.inputs(*positions), test), About.DATA_TYPE)


MAX_RANK = Rule(
    "max-rank",
    f"Every tensor has a rank of at most {HIGHEST_RANK}.",
    checks.rank(EVERY_OPERAND, 0, HIGHEST_RANK),
    About.SHAPE,
)
NOT_ALL_CONSTANT = Rule("constant-inputs-only", "At least one input is not a constant.", _all_constant)
REST_CONSTANT = Rule("second-computed-input", "All inputs but one are constants.", computed_at_most(1))
KEEPS_TYPE = Rule(
    "type-kept",
    "The input has the output's type; float16 weights count as FLOAT16.",
    _other_type,
    About.DATA_TYPE,
)
ONE_COMPUTED = (NOT_ALL_CONSTANT, REST_CONSTANT)
ACTIVATION = Rule(
    "fused-activation",
    "The fused activation is not SIGN_BIT.",
    checks.option("fused_activation_function", lambda name: name != "SIGN_BIT"),
)
RANK_3_OR_4 = Rule(
    "input-rank-3-or-4", "The input has rank 3 or 4.", checks.rank(checks.INPUT, 3, 4), About.SHAPE
)


# The FlexBuffer map that a composite or a custom op carries.


def attributes(node: Node) -> Mapping[str, Any]:
    """Empty where the node has none that can be read."""
    data = node.custom_options if node.op == Op.CUSTOM else node.options.get("composite_attributes")
    try:
        decoded = flexbuffer.loads(bytes(data or b""))
    except ModelError:
        return {}
    return decoded if isinstance(decoded, dict) else {}


def needs(*names: str) -> Rule:
    def check(node: Node, _: Scope) -> Found:
        present = attributes(node)
        return next((f"{name} is missing" for name in names if present.get(name) is None), None)

    return Rule("attribute-missing", "The op has each attribute that its GPU kernel reads.", check)


# Float16 weights. A GPU reads them itself, past the DEQUANTIZE that widens them for the CPU.


LEFT_ON_CPU = finding(
    "float16-weights",
    "A DEQUANTIZE of float16 weights is taken only with the whole subgraph; the GPU reads them directly.",
    "other nodes are off the GPU",
)

COMPARISONS = "EQUAL GREATER GREATER_EQUAL LESS LESS_EQUAL NOT_EQUAL"
ORDERED = "ATAN2 DIV FLOOR_DIV FLOOR_MOD GREATER GREATER_EQUAL LESS LESS_EQUAL POW RIGHT_SHIFT SUB"
BINARY = f"{ORDERED} ADD EQUAL LOGICAL_AND LOGICAL_OR MAXIMUM MINIMUM MUL NOT_EQUAL SQUARED_DIFFERENCE"
REDUCTIONS = "MEAN REDUCE_MAX REDUCE_MIN REDUCE_PROD SUM"
