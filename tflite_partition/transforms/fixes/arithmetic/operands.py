"""What the fixes of this package share: which operands are data, and doing a node again in another type."""

from collections.abc import Mapping, Sequence
from typing import Any

from tflite_partition.draft.arrays import real_array
from tflite_partition.draft.builder import Builder
from tflite_partition.draft.emitter import CannotBuild
from tflite_partition.draft.graph import DraftNode, Value
from tflite_partition.transforms.fixes.rule import Skip

MOST_NEW_BYTES = 256 << 20  # of a constant that a rewrite adds
COMPARISONS = ("EQUAL", "GREATER", "GREATER_EQUAL", "LESS", "LESS_EQUAL", "NOT_EQUAL")
SELECTS = ("SELECT", "SELECT_V2")
# Each element of their outputs is one of their data's.
MOVES = (
    "BROADCAST_TO", "CONCATENATION", "EXPAND_DIMS", "FILL", "GATHER", "GATHER_ND", "MIRROR_PAD", "PACK",
    "RESHAPE", "REVERSE_V2", "SLICE", "SPLIT", "SPLIT_V", "SQUEEZE", "STRIDED_SLICE", "TILE", "TRANSPOSE",
    "UNPACK",
)  # fmt: skip
_ALL_DATA = frozenset({
    *COMPARISONS, "ADD", "ADD_N", "CONCATENATION", "DIV", "FLOOR_DIV", "FLOOR_MOD", "LOGICAL_AND",
    "LOGICAL_OR", "MAXIMUM", "MINIMUM", "MUL", "PACK", "PRELU", "RANGE", "SQUARED_DIFFERENCE", "SUB",
})  # fmt: skip
_DATA_PLACES = {"FILL": [1], "SELECT": [1, 2], "SELECT_V2": [1, 2], "SPLIT": [1]}


MAY_BE_NAN = Skip("its input may be NaN or infinite, for which its rewrite would give another answer")


def data_places(node: DraftNode) -> Sequence[int]:
    """The inputs that are no axes, indices or conditions."""
    return range(len(node.inputs)) if node.op in _ALL_DATA else _DATA_PLACES.get(node.op, [0])


def data_of(node: DraftNode) -> list[Value]:
    return [node.operands[place] for place in data_places(node)]


def redone(
    build: Builder, node: DraftNode, inputs: Mapping[int, Value | None], *types: str, **options: Any
) -> list[Value]:
    """`node` with some inputs replaced. Its outputs keep their shapes; with `types`, not their scales."""
    results = []
    for place, old in enumerate(node.results):
        new = Value(old.type, old.shape, old.signature, f"{build.new_name(node.op.lower())}:{place}")
        if types:
            new.type = types[min(place, len(types) - 1)]
        else:
            new.quantization = old.quantization
        results.append(new)
    operands = tuple(inputs.get(place, value) for place, value in enumerate(node.inputs))
    build.insert(DraftNode(node.op, operands, tuple(results), {**node.options, **options}, node.options_type))
    return results


def activation_of(node: DraftNode) -> str:
    return str(node.options.get("fused_activation_function", "NONE"))


def clamp_of(node: DraftNode) -> str:
    """Its fused activation, to hand to another op. Some kernels apply TANH and SIGN_BIT, and some do not."""
    if (activation := activation_of(node)) in ("TANH", "SIGN_BIT"):
        raise CannotBuild(f"its fused activation is {activation}")
    return activation


def axis_of(node: DraftNode) -> int:
    """From the second input, and counted from the first axis."""
    x, axis = node.operands
    if axis.array is None:
        raise CannotBuild("its axis is computed while the model runs")
    return int(axis.array.item()) % x.rank


def number_in(value: Value) -> float | None:
    """The number that fills a small constant."""
    array = real_array(value) if 0 < value.elements <= 1 << 16 else None
    return None if array is None or (array != array.flat[0]).any() else float(array.flat[0])


def is_weights(value: Value) -> bool:
    """A constant, or float16 or quantized weights behind their DEQUANTIZE."""
    producer = value.producer
    return value.is_constant or bool(
        producer and producer.op == "DEQUANTIZE" and producer.operands[0].is_constant
    )


def is_float32(node: DraftNode) -> bool:
    return all(value.type == "FLOAT32" for value in data_of(node))


def along(build: Builder, x: Value, axis: int, start: int, size: int) -> Value:
    """A slice of one axis."""
    begin, sizes = [0] * x.rank, list(x.shape)
    begin[axis], sizes[axis] = start, size
    return build.slice(x, begin, sizes)


def reduces_exactly(node: DraftNode) -> bool:
    """The order in which the reduction takes its elements does not show in the result."""
    x = node.operands[0]
    return node.op in ("REDUCE_MAX", "REDUCE_MIN") or not (x.is_float or x.is_quantized) or is_count(node)


def is_count(node: DraftNode) -> bool:
    """It adds up booleans that were cast to floats, so its results are whole."""
    source = node.operands[0].producer
    while source and source.op in ("RESHAPE", "SQUEEZE", "TRANSPOSE"):
        source = source.operands[0].producer
    is_cast = source is not None and source.op == "CAST" and source.operands[0].type == "BOOL"
    return is_cast and node.op in ("CUMSUM", "SUM")
