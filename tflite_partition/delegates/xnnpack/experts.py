"""The custom op `moe`, a mixture of experts, for which XNNPACK has a kernel of its own."""

from collections.abc import Iterator, Mapping
from math import isfinite
from typing import Any

from tflite_partition.delegates.evidence import Found, not_constant
from tflite_partition.delegates.rule import Rule, RuleTable
from tflite_partition.delegates.scope import Scope
from tflite_partition.errors import ModelError
from tflite_partition.graph.model import OPTIONAL, Node, Tensor
from tflite_partition.graph.schema import DType

_NAME = "moe"
_SIZES = ("num_experts", "num_active_experts", "model_dim", "hidden_dim")
_WEIGHT_TYPES = {b"fp32": "FLOAT32", b"int8": "INT8", b"int4": "INT4"}
_ACTIVATIONS = (None, b"gelu", b"gelu_tanh", b"silu")
_DATA_TYPES = ("FLOAT32", "FLOAT32", "INT32", "FLOAT32")  # tokens, routing weights, routes, output
_FIRST_WEIGHT = 3


class _Layer:
    def __init__(self, attributes: Mapping[str, Any]) -> None:
        given, stored = map(attributes.get, _SIZES), attributes.get("weight_type")
        self.sizes = [int(n) if isinstance(n, int | float) and isfinite(n) else 0 for n in given]
        self.experts, self.active, self.model, self.hidden = self.sizes
        self.elements = self.experts * self.model * self.hidden  # in each of the three weight tensors
        self.weight_type = _WEIGHT_TYPES.get(stored) if isinstance(stored, bytes) else None
        self.is_quantized = self.weight_type != DType.FLOAT32


def is_experts(node: Node) -> bool:
    return node.name == _NAME


def _attributes(node: Node) -> Mapping[str, Any]:
    from tflite_partition.graph import flexbuffer

    try:
        found = flexbuffer.loads(node.custom_options)
    except ModelError:
        return {}
    return found if isinstance(found, dict) else {}


def _bad_attributes(node: Node, scope: Scope) -> Found:
    attributes = _attributes(node)
    layer = _Layer(attributes)
    if not (
        1 <= layer.active <= layer.experts and layer.model > 0 and layer.hidden > 0 and layer.elements < 2**31
    ):
        return ", ".join(f"{name} is {size}" for name, size in zip(_SIZES, layer.sizes, strict=True))
    if layer.weight_type is None:
        return "weight_type is none of these"
    return None if attributes.get("activation") in _ACTIVATIONS else "activation is none of these"


def _bad_operands(node: Node, scope: Scope) -> Found:
    layer = _Layer(_attributes(node))
    if (len(node.inputs), len(node.outputs)) != (10 if layer.is_quantized else 7, 1):
        return f"input count is {len(node.inputs)} and output count is {len(node.outputs)}"
    if OPTIONAL in (*node.inputs, *node.outputs):
        return "an operand is left out"
    types = tuple(scope.tensors[index].type for index in (*node.inputs[:_FIRST_WEIGHT], *node.outputs))
    return None if types == _DATA_TYPES else f"types are {', '.join(types)}"


def _fitting(layer: _Layer, weights: Iterator[Tensor]) -> Iterator[bool]:
    """Whether each input fits: three matrices, each with any scales, then a scale for each expert."""
    counts = {layer.weight_type: layer.elements}
    if layer.weight_type == DType.INT4:
        counts["INT8"] = (layer.elements + 1) // 2  # two values in each element
    for width in (layer.hidden, layer.hidden, layer.model):
        matrix = next(weights)
        yield counts.get(matrix.type) == matrix.elements
        if layer.is_quantized:
            scales = next(weights)
            yield (
                scales.type == DType.FLOAT32
                and scales.elements > 0
                and scales.elements % (layer.experts * width) == 0
            )
    last = next(weights)
    yield last.type == DType.FLOAT32 and last.elements == layer.experts


def _bad_weights(node: Node, scope: Scope) -> Found:
    weights = [scope.tensors[index] for index in node.inputs[_FIRST_WEIGHT:]]
    fitting = _fitting(_Layer(_attributes(node)), iter(weights))
    for position, (tensor, fits) in enumerate(zip(weights, fitting, strict=True), _FIRST_WEIGHT):
        if not tensor.is_constant:
            return not_constant(f"input {position} is not constant")
        if not fits:
            return f"input {position} is {tensor.type} {list(tensor.shape)}"
    return None


RULES: RuleTable = {
    f"custom:{_NAME}": (
        Rule(
            "moe-attributes",
            "The sizes are positive, with no more active experts than experts; weight_type is fp32, int8 or "
            "int4; any activation is gelu, gelu_tanh or silu.",
            _bad_attributes,
        ),
        Rule(
            "moe-operands",
            "There are 7 inputs, or 10 if quantized; the routes are INT32, and other data is FLOAT32.",
            _bad_operands,
        ),
        Rule(
            "moe-weights",
            "Weights and scales are constants of the type and size that the attributes imply.",
            _bad_weights,
        ),
    )
}
