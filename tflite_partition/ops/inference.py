"""Asking an op's record about one node: the shapes, types and values of its outputs, and its work."""

from collections.abc import Sequence
from contextlib import suppress

from tflite_partition.errors import NoAnswer, NotKnown, Rejected
from tflite_partition.graph.model import LARGEST_COUNT
from tflite_partition.graph.schema import DType, Op
from tflite_partition.graph.types import FLOAT_TYPES
from tflite_partition.ops.definition import definition
from tflite_partition.ops.sizes import Size, Symbol, is_shape, product_of
from tflite_partition.ops.traits import READS_PART, READS_SHAPE, RESHAPES, WINDOWED
from tflite_partition.ops.view import MOST_VALUES, AnyNode, Elements, View

_LARGEST_VALUE = 2**63


def output_shapes(op: View) -> Sequence[Sequence[Size]]:
    record = definition(op.node)
    if record.shape:
        return [record.shape(op)] * len(op.node.outputs)
    if record.shapes:
        return record.shapes(op)
    raise NotKnown("no rule gives the shapes of this op")


def checked_shapes(op: View) -> Sequence[Sequence[Size]]:
    """As `output_shapes`, after all that the kernel asks of fixed shapes."""
    if fits := definition(op.node).fits:
        with suppress(NotKnown):
            if not fits(op):
                raise Rejected("the shapes of its inputs do not fit each other")
    shapes = output_shapes(op)
    for shape in shapes:
        if not is_shape(shape) or (0 in shape and op.node.op in WINDOWED):
            raise Rejected("no output can have the shape that follows from its inputs")
    return shapes


def check_operands(op: View) -> None:
    """Raises Rejected unless the node has the inputs and outputs that its op takes."""
    node, record = op.node, definition(op.node)
    if node.op == Op.CUSTOM:
        return
    if node.inputs and record.operand(len(node.inputs) - 1) is None:
        raise Rejected(f"it has {len(node.inputs)} inputs")
    for position in range(max(len(node.inputs), len(record.operands))):
        if (operand := record.operand(position)) and not operand.is_optional:
            op.input(position)
    if record.outputs not in (None, len(node.outputs)) or (
        (record.types or record.shape or record.shapes) and not node.outputs
    ):
        raise Rejected(f"it has {len(node.outputs)} outputs")
    for position in range(len(node.outputs)):
        op.output(position)


def output_types(op: View) -> Sequence[DType]:
    record = definition(op.node)
    return record.types(op) if record.types else [op.input(record.first_data).type] * len(op.node.outputs)


def output_values(op: View) -> Elements:
    """The elements of a small output whose shape is known, as its type holds them."""
    rule, shape = definition(op.node).values, op.output_shape()
    count = product_of(shape)
    if rule is None or not (0 < count <= MOST_VALUES or shape == (0,)):
        raise NotKnown("the output holds data")
    if op.node.options.get("fused_activation_function", "NONE") != "NONE":
        raise NotKnown("its activation is not applied here")
    values, number = rule(op), float if op.output().type in FLOAT_TYPES else int
    if len(values) != count or not all(type(each) is Symbol or abs(each) < _LARGEST_VALUE for each in values):
        raise Rejected("the values do not fit the output")
    return tuple(each if type(each) is Symbol else number(each) for each in values)


def macs(op: View) -> int:
    """An estimate of the node's multiply-accumulates: without a rule, one for each element that it writes."""
    count = 0
    try:
        for position in range(len(op.node.outputs)):
            count += op.output(position).elements
        if rule := definition(op.node).work:
            count = abs(int(rule(op)))
    except NoAnswer:
        pass
    return min(count, LARGEST_COUNT)


def may_be_dynamic(node: AnyNode) -> bool:
    """Whether it is a builtin whose kernel leaves an output dynamic for some operands."""
    return node.op != Op.CUSTOM and definition(node).dynamic is not None


def moved_bytes(op: Op, read: int, written: int) -> int:
    """The memory traffic of a node whose inputs and outputs have so many bytes."""
    if op in RESHAPES or op in READS_SHAPE:
        return 0
    return 2 * written if op in READS_PART else read + written
