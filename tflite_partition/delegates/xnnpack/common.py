"""Rules on operands that ops of every family share. Each function gives one rule for the operands named."""

from collections.abc import Collection, Sequence

from tflite_partition.delegates import checks
from tflite_partition.delegates.checks import (
    INPUT_AND_OUTPUT,
    Operands,
    each_of_type,
    either,
)
from tflite_partition.delegates.evidence import Found, not_constant
from tflite_partition.delegates.operands import complete, stored, typed_as_output
from tflite_partition.delegates.rule import About, Rule
from tflite_partition.delegates.scope import Scope
from tflite_partition.delegates.xnnpack.quantization import (
    EIGHT_BIT,
    ZERO_POINTS,
    invalid_parameters,
    not_per_tensor,
    scale_and_zero_point,
)
from tflite_partition.delegates.xnnpack.weights import unpacked
from tflite_partition.graph.model import Node

MAX_RANK = 6

FLOAT32 = ("FLOAT32",)
FLOAT = ("FLOAT32", "FLOAT16")
FLOAT_OR_INT8 = (*FLOAT, "INT8")
FLOAT32_OR_INT8 = ("FLOAT32", "INT8")
FLOAT_OR_8_BIT = (*FLOAT, "INT8", "UINT8")
FLOAT32_OR_8_BIT = ("FLOAT32", "INT8", "UINT8")
_TYPE_IDS: dict[Sequence[str], str] = {
    FLOAT32: "type-float32",
    FLOAT: "type-float",
    FLOAT_OR_INT8: "type-float-or-int8",
    FLOAT32_OR_INT8: "type-float32-or-int8",
    FLOAT_OR_8_BIT: "type-float-or-8-bit",
    FLOAT32_OR_8_BIT: "type-float32-or-8-bit",
}


def arity(inputs: Collection[int], outputs: Collection[int] = (1,), optional: int | None = None) -> Rule:
    """Every op's first rule, so that the others can count on its operands. Input `optional` may be -1."""

    check = complete(inputs, outputs, optional)
    return Rule(
        "operand-count", "The node has the inputs and outputs that the op needs.", check, About.OPERANDS
    )


def data_types(operands: Operands, allowed: Sequence[str] = FLOAT_OR_8_BIT) -> tuple[Rule, ...]:
    """For the tensors that flow through an op, as opposed to its weights and parameters."""
    sentence = f"Data tensors are {either(allowed)}."
    rule = Rule(_TYPE_IDS[allowed], sentence, checks.types(operands, allowed), About.DATA_TYPE)
    return (rule, per_tensor(operands)) if "INT8" in allowed else (rule,)


def per_tensor(operands: Operands) -> Rule:
    sentence = "An 8-bit data tensor is quantized with one scale, and its quantized dimension is 0."
    return Rule(
        "per-tensor-quantization",
        sentence,
        each_of_type(operands, EIGHT_BIT, not_per_tensor),
        About.OTHER_TYPE,
    )


def valid_quantization(operands: Operands) -> Rule:
    sentence = "Scales are positive and normal, and zero points fit the type (0 for a bias or per channel)."
    return Rule(
        "quantization-values",
        sentence,
        each_of_type(operands, ZERO_POINTS, invalid_parameters),
        About.OTHER_TYPE,
    )


def same_type(operands: Operands) -> Rule:
    return Rule(
        "same-type", "Input and output have the same type.", typed_as_output(operands), About.DATA_TYPE
    )


def same_quantization(operands: Operands, output_types: Collection[str]) -> Rule:
    def check(node: Node, scope: Scope) -> Found:
        output = scope.tensors[node.outputs[0]]
        if output.type not in output_types:
            return None
        wanted = scale_and_zero_point(output)
        for position in operands.inputs or range(len(node.inputs)):
            found = scale_and_zero_point(scope.tensors[node.inputs[position]])
            if found[0] != wanted[0] or found[1] != wanted[1]:
                return f"input {position} has {_pair(*found)}; the output has {_pair(*wanted)}"
        return None

    return Rule(
        "same-quantization", "Input and output have the same scale and zero point.", check, About.OTHER_TYPE
    )


def _pair(scale: float, zero_point: int) -> str:
    return f"scale {scale:.9g} and zero point {zero_point}"


def shapes(operands: Operands, least: int = 0, most: int = MAX_RANK) -> tuple[Rule, Rule]:
    if not least:
        return max_rank(operands), not_empty(operands)
    bounds = str(most) if least == most else f"{least} to {most}"
    rank = Rule(
        f"rank-{bounds.replace(' ', '-')}",
        f"The rank is {bounds}.",
        checks.rank(operands, least, most),
        About.SHAPE,
    )
    return rank, not_empty(operands)


def max_rank(operands: Operands) -> Rule:
    return Rule(
        "max-rank", f"The rank is at most {MAX_RANK}.", checks.rank(operands, 0, MAX_RANK), About.SHAPE
    )


def not_empty(operands: Operands) -> Rule:
    return Rule("empty-dimension", "Every dimension is at least 1.", checks.not_empty(operands))


def constant_weights(*positions: int) -> Rule:
    def check(node: Node, scope: Scope) -> Found:
        for position in positions:
            tensor = scope.input(node, position)
            if tensor and not tensor.is_constant and tensor.index not in scope.cached(unpacked):
                return not_constant(f"input {position} is not constant")
        return None

    sentence = "Weights are constants, or a DEQUANTIZE or DENSIFY of constants."
    are_stored = stored(Operands(positions))
    return Rule("constant-weights", sentence, checks.by_kinds(check, lambda *given: not are_stored(*given)))


def parameters(*positions: int, allowed: Sequence[str] = ("INT32",)) -> tuple[Rule, Rule]:
    """For inputs such as axes, sizes and paddings."""
    operands = Operands(positions)
    name = "parameter-" + "-or-".join(allowed).lower()
    sentence = f"Axes, shapes, sizes and paddings are {either(allowed)}."
    return constant_parameters(operands), Rule(
        name, sentence, checks.types(operands, allowed), About.OTHER_TYPE
    )


def constant_parameters(operands: Operands) -> Rule:
    return Rule("constant-parameter", "Axes, shapes, sizes and paddings are constants.", stored(operands))


def parameter_shape(check: checks.Check) -> Rule:
    return Rule(
        "parameter-shape",
        "Axes, shapes, sizes and paddings have the shape that the op expects.",
        check,
        About.SHAPE,
    )


ONE_TO_ONE = arity((1,))
TWO_TO_ONE = arity((2,))
FLOAT_OR_8_BIT_DATA = data_types(INPUT_AND_OUTPUT)
