"""Rules on elementwise ops, and on the LSTM."""

from collections.abc import Iterable

from tflite_partition.delegates import checks
from tflite_partition.delegates.checks import INPUT, Check, either
from tflite_partition.delegates.ethos.roles import scales, source, zero_points
from tflite_partition.delegates.evidence import Found
from tflite_partition.delegates.operands import operand, result
from tflite_partition.delegates.rule import About, Rule
from tflite_partition.delegates.scope import Scope
from tflite_partition.graph.model import Node, Tensor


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
