"""The custom op `moe`: a mixture of experts.

Its inputs are the data, the chosen experts' weights and indices, three matrices (each followed by its
scales if it is quantized), and one scale for each expert.
"""

from tflite_partition.delegates.checks import Operands
from tflite_partition.delegates.evidence import Found, wrong_shape
from tflite_partition.delegates.gpu.attributes import attributes
from tflite_partition.delegates.gpu.common import (
    constant_parameters,
    four_axes,
    int32_parameters,
    operand_counts,
)
from tflite_partition.delegates.gpu.tensor_types import narrow
from tflite_partition.delegates.rule import About, Rule
from tflite_partition.delegates.scope import Scope
from tflite_partition.graph.model import Node

_FLOAT_INPUTS, _QUANTIZED_INPUTS = 7, 10
_ACTIVATIONS = (b"gelu", b"gelu_tanh", b"silu", b"swish")
_SIZES = ("num_experts", "num_active_experts", "model_dim", "hidden_dim")


def _matrix_positions(node: Node) -> tuple[int, ...]:
    return (3, 4, 5) if len(node.inputs) == _FLOAT_INPUTS else (3, 5, 7)


def _unknown_options(node: Node, scope: Scope) -> Found:
    """Without any options, the sizes are read from the shapes."""
    options, gate = attributes(node), scope.input(node, 3)
    if not node.custom_options:
        return None
    kind = b"fp32" if len(node.inputs) == _FLOAT_INPUTS else gate and gate.type.lower().encode()
    allowed = {
        "weight_type": (kind,),
        "activation": (None, *_ACTIVATIONS),
        "renormalized_top_weights": (None, True),
    }
    wrong = [name for name in _SIZES if name not in options]
    wrong += [name for name, values in allowed.items() if options.get(name) not in values]
    return f"{wrong[0]} is {options.get(wrong[0], 'missing')}" if wrong else None


def _inconsistent_shapes(node: Node, scope: Scope) -> Found:
    data, indices, gate = (scope.input(node, position) for position in (0, 2, 3))
    if not (data and indices and gate):
        return "an input is left out"
    (_, _, steps, width), (hidden, count, _, _) = four_axes(data), four_axes(gate)
    options = attributes(node)
    seen = (count, four_axes(indices)[3], width, hidden)
    count, active, width, hidden = (options.get(name, size) for name, size in zip(_SIZES, seen, strict=True))
    chosen, up, down = (1, 1, steps, active), (hidden, count, 1, width), (width, count, 1, hidden)
    expected = {0: (1, 1, steps, width), 1: chosen, 2: chosen, len(node.inputs) - 1: (1, 1, 1, count)}
    expected.update(zip(_matrix_positions(node), (up, up, down), strict=True))
    for position, shape in expected.items():
        if (tensor := scope.input(node, position)) and four_axes(tensor) != shape:
            return wrong_shape(tensor).at("input", position)
    return None


def _asymmetric(node: Node, scope: Scope) -> Found:
    for position in _matrix_positions(node) if len(node.inputs) == _QUANTIZED_INPUTS else ():
        matrix = scope.input(node, position)
        if matrix and (matrix.quantization is None or any(matrix.quantization.zero_points)):
            return f"input {position} is not"
    return None


RULES = (
    narrow(Operands((0, 1), None)),
    operand_counts((_FLOAT_INPUTS, 1), (_QUANTIZED_INPUTS, 1)),
    int32_parameters(2),
    constant_parameters(*range(3, _QUANTIZED_INPUTS)),
    Rule(
        "experts-options",
        "The options give four sizes and the weights' type, with renormalized weights and GELU or SiLU.",
        _unknown_options,
    ),
    Rule(
        "experts-shapes",
        "The batch is 1, and the shapes agree with the sizes.",
        _inconsistent_shapes,
        About.SHAPE,
    ),
    Rule("experts-zero-points", "Quantized experts are symmetric.", _asymmetric),
)
