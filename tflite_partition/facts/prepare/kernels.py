"""All that the tables say about one op."""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

from tflite_partition.facts.prepare import layer_shapes, layout_shapes
from tflite_partition.facts.prepare.allocation import CAUSES, FOLDS, CauseRule, flex_cause
from tflite_partition.facts.prepare.operands import KernelContext, ShapeRule, ShapesRule
from tflite_partition.facts.prepare.output_types import TYPES, TypesRule
from tflite_partition.facts.prepare.values import VALUES, ValueRule
from tflite_partition.graph.model import Node
from tflite_partition.graph.ops import BUILTIN_OPS


class Kernel(NamedTuple):
    """Without a rule, an output stays as the file declares it."""

    shapes: ShapesRule | None = None
    cause: CauseRule | None = None
    types: TypesRule | None = None
    folds: Callable[[KernelContext], bool] | None = None
    values: ValueRule | None = None
    elementwise: int = 0  # the output has the broadcast shape of this many inputs


def _for_every_output(rule: ShapeRule) -> ShapesRule:
    return lambda op: [rule(op)] * len(op.node.outputs)


_SHAPES = {op: _for_every_output(rule) for op, rule in (layer_shapes.SHAPE | layout_shapes.SHAPE).items()}
_SHAPES |= layer_shapes.SHAPES | layout_shapes.SHAPES
_FLEX, _UNKNOWN = Kernel(cause=flex_cause), Kernel()


def kernel_of(node: Node) -> Kernel:
    if node.op != "CUSTOM" or (node.name in _SHAPES and node.name not in BUILTIN_OPS):
        return _kernel_named(node.name)
    return _FLEX if node.is_flex else _UNKNOWN


@cache
def _kernel_named(name: str) -> Kernel:
    return Kernel(
        _SHAPES.get(name),
        CAUSES.get(name),
        TYPES.get(name),
        FOLDS.get(name),
        VALUES.get(name),
        layer_shapes.ELEMENTWISE.get(name, 0),
    )
