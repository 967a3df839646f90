"""Making a node of any builtin op: its options, and its outputs' types, shapes and quantization."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from tflite_partition.draft.graph import DraftNode, Value
from tflite_partition.draft.inference import ShapeInference, output_dims
from tflite_partition.errors import ModelError, NoAnswer, Rejected
from tflite_partition.graph.options import option_defaults
from tflite_partition.graph.schema import OPTIONS_TABLES, DType, Op
from tflite_partition.graph.types import BITS
from tflite_partition.ops.definition import DEFINITIONS, definition
from tflite_partition.ops.inference import output_types
from tflite_partition.ops.sizes import declared_shape, is_shape, item_at, shape_of, signature_of
from tflite_partition.ops.traits import COPIES, KEEPS_SCALE


class CannotBuild(ModelError):
    """The operands do not fit the op, or too little is known of them. The message is for the user."""


class NeedsFixedShape(CannotBuild):
    """Pinning the model's inputs may help."""


def new_node(
    op: Op, inputs: Iterable[Value | None], outputs: int, name: str, options: Mapping[str, Any]
) -> DraftNode:
    """In no graph yet, and with outputs that `describe_outputs` has to fill in."""
    defaults = option_defaults(op)
    if not options.keys() <= defaults.keys():
        raise TypeError(f"{op} has no option {', '.join(options.keys() - defaults.keys())}")
    if not outputs and DEFINITIONS[op].outputs != 0:
        raise Rejected("it has no output")
    results = tuple(Value(DType.FLOAT32, (), None, f"{name}:{n}" if n else name) for n in range(outputs))
    return DraftNode(Op(op), tuple(inputs), results, {**defaults, **options}, OPTIONS_TABLES.get(op))


def describe_outputs(
    node: DraftNode, models: Sequence[Value | None], type: DType | None, shape: Sequence[int] | None
) -> None:
    """`models` has a value like each output, or None. `shape` serves where no rule gives one."""
    if type:  # a BITCAST's shape depends on it
        node.output.type = type
    op = ShapeInference(guesses=False).view(node)
    try:
        sizes = [(shape_of(dims), signature_of(dims)) for dims in output_dims(op)]
    except NoAnswer:
        sizes = []
    types = [type] if type else output_types(op) if None in models else []
    data = op.input(definition(node).first_data) if node.op in KEEPS_SCALE else None
    for place, (value, like) in enumerate(zip(node.results, models, strict=True)):
        value.type = like.type if like and not type else types[place]
        if source := next((each for each in (like, data) if each and each.type == value.type), None):
            value.quantization = source.quantization
        if sizes:
            value.shape, value.signature = item_at(sizes, place)
        elif shape is not None and is_shape(declared_shape(shape)):
            value.shape, value.signature = declared_shape(shape), tuple(shape)
        elif all(each.is_static and (each.is_constant or each.is_float) for each in node.operands):
            raise CannotBuild(f"{node.op} does not take operands of these shapes")
        elif like:
            value.shape, value.signature = like.shape, like.signature


def check_scales(node: DraftNode) -> None:
    scaled = {value.type for value in node.operands if value.is_quantized and not value.is_constant}
    if any(value.type in scaled and value.quantization is None for value in node.results):
        raise CannotBuild(f"the scale of a quantized {node.op}'s output is not known")


def carrier_type(op: Op, type: DType) -> DType | None:
    """A type that holds this one's values or bits, if the op's kernel in TensorFlow 2.18 lacks this one."""
    taken = DEFINITIONS[op].kernel_types
    if taken is None or type in taken.split():
        return None
    if type in (DType.BOOL, DType.INT8, DType.UINT8, DType.INT16, DType.UINT16):
        carrier = DType.INT32
    else:
        carrier = DType.INT64 if type == DType.UINT32 or (op in COPIES and BITS.get(type) == 64) else type
    if carrier not in taken.split():
        raise CannotBuild(f"the builtin {op} has no kernel for {type}")
    return carrier
