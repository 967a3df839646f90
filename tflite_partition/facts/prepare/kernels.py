"""All that the tables say about one op."""

from functools import cache

from tflite_partition.facts.prepare import layer_shapes, layout_shapes
from tflite_partition.facts.prepare.allocation import CAUSES, FOLDS, flex_cause
from tflite_partition.facts.prepare.operands import ShapeRule, ShapesRule
from tflite_partition.facts.prepare.output_types import TYPES
from tflite_partition.facts.prepare.values import VALUES
from tflite_partition.graph.model import Node


def _for_every_output(rule: ShapeRule) -> ShapesRule:
    return lambda op: [rule(op)] * len(op.node.outputs)


_SHAPES = {op: _for_every_output(rule) for op, rule in (layer_shapes.SHAPE | layout_shapes.SHAPE).items()}
_SHAPES |= layer_shapes.SHAPES | layout_shapes.SHAPES


class Kernel:
    """Without a rule, an output stays as the file declares it."""

    def __init__(self, name: str = "", is_flex: bool = False) -> None:
        self.shapes, self.types, self.values = _SHAPES.get(name), TYPES.get(name), VALUES.get(name)
        self.cause, self.folds = flex_cause if is_flex else CAUSES.get(name), FOLDS.get(name)
        self.elementwise = layer_shapes.ELEMENTWISE.get(name, 0)  # the inputs whose shapes it broadcasts


_kernel_named = cache(Kernel)


def kernel_of(node: Node) -> Kernel:
    if node.op != "CUSTOM" or node.name in layer_shapes.CUSTOM_OPS:
        return _kernel_named(node.name)
    return _kernel_named("", node.is_flex)
