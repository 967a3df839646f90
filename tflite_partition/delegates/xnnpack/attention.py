"""Scaled dot-product attention, as a custom op or as a composite."""

from tflite_partition.delegates import checks
from tflite_partition.delegates.checks import Operands
from tflite_partition.delegates.evidence import Found
from tflite_partition.delegates.operands import at_least
from tflite_partition.delegates.rule import About, Rule, RuleTable
from tflite_partition.delegates.scope import Scope
from tflite_partition.delegates.xnnpack.common import FLOAT32, arity, data_types
from tflite_partition.graph.model import Node

_NAME = "odml.scaled_dot_product_attention"


def _mismatched_shapes(node: Node, scope: Scope) -> Found:
    shapes = [list(scope.tensors[index].shape) for index in node.inputs[:4]]
    query, key, value, *mask = shapes
    heads_match = query[-1:] == key[-1:] == value[-1:]
    lengths_match = not mask or key[1:2] == value[1:2] == mask[0][-1:]
    return None if heads_match and lengths_match else f"shapes are {', '.join(map(str, shapes))}"


_IS_ATTENTION = Rule(
    "composite-name", f"The composite is {_NAME}.", checks.option("name", lambda name: name == _NAME, None)
)
_ATTENTION = (
    arity(at_least(3), at_least(1)),
    *data_types(Operands((0, 1, 2, 3), (0,)), FLOAT32),
    Rule(
        "attention-shapes",
        "Query, key and value have one head size, and a mask is as long as key and value.",
        _mismatched_shapes,
        About.SHAPE,
    ),
)

RULES: RuleTable = {
    f"custom:{_NAME}": _ATTENTION,
    "STABLEHLO_COMPOSITE": (_IS_ATTENTION, *_ATTENTION),
}
