"""Nodes that change nothing, and operands that are repeated for an op that would broadcast them."""

from collections.abc import Callable, Mapping

from tflite_partition.draft.builder import Builder
from tflite_partition.draft.graph import DraftNode, Value
from tflite_partition.draft.inference import BROADCASTING_OPS, DATA_INPUT
from tflite_partition.draft.inference.context import NodeContext
from tflite_partition.draft.inference.rules import broadcast
from tflite_partition.facts.prepare.operands import by_op
from tflite_partition.transforms.fixes.arithmetic.ranges import FINITE_IN_FLOAT16, fits
from tflite_partition.transforms.fixes.decisions import CLAMPING_OPS
from tflite_partition.transforms.fixes.shapes.evaluate import packed_source

_MOST_BROADCAST_RANK = 4  # some kernels broadcast no more axes
_MOST_CHECKED = 4096  # elements; a larger constant is a weight, and stays unread


def _takes_all(op: NodeContext) -> bool:
    return not op.option("batch_dims") and list(op.values(1)) == list(range(op.shape()[op.option("axis")]))


# What else it takes for these to hand on their input, once the output has its shape and type.
_KEEPS_ORDER: dict[str, Callable[[NodeContext], bool]] = by_op(
    {
        "BROADCAST_TO CAST CONCATENATION RESHAPE SLICE SPLIT SPLIT_V SQUEEZE TILE": lambda _: True,
        "MIRROR_PAD PAD PADV2": lambda op: all(width == 0 for width in op.values(1)),
        "STRIDED_SLICE": lambda op: all(stride == 1 for stride in op.values(3)),
        "TRANSPOSE": lambda op: list(op.values(1)) == list(range(len(op.dims()))),
        "GATHER": _takes_all,
    }
)
_NEUTRAL = {"MUL": 1, "DIV": 1, "ADD": 0, "SUB": 0, "LOGICAL_AND": True, "LOGICAL_OR": False}
_SCALING_OPS = ("DIV", "MUL")
MAY_BE_IDLE = frozenset({*_KEEPS_ORDER, *BROADCASTING_OPS, "SELECT"})


def handed_on(op: NodeContext, fillers: Mapping[Value, Value], rounds: bool) -> Value | None:
    """The operand that the node's output equals. `fillers` has the element of each folded FILL.

    Float arithmetic goes only with `rounds`: -0 + 0 is +0, and the kernels clamp an infinity times 1.
    """
    node = op.source
    if len(node.outputs) != 1 or op.option("fused_activation_function", "NONE") != "NONE":
        return None
    if node.op in _KEEPS_ORDER:
        source = op.operand(DATA_INPUT.get(node.op, 0))
        if node.op == "CONCATENATION" and len(node.inputs) > 1:
            return None
        return source if _can_stand_in(op, source) and _KEEPS_ORDER[node.op](op) else None
    if node.op in ("SELECT", "SELECT_V2"):
        choice = _only_element(op.operand(0), fillers)
        picked = None if choice is None else op.operand(1 if choice else 2)
        return picked if picked and _can_stand_in(op, picked) else None
    if node.output.is_float and not (rounds and node.op in _SCALING_OPS):
        return None
    if node.op in _NEUTRAL and not node.output.is_quantized:
        for place in (1,) if node.op in ("DIV", "SUB") else (0, 1):
            other = op.operand(1 - place)
            is_neutral = _only_element(op.operand(place), fillers) == _NEUTRAL[node.op]
            if is_neutral and _can_stand_in(op, other) and not _would_be_clamped(other):
                return other
    return None


def _would_be_clamped(x: Value) -> bool:
    """A factor of 1 makes an infinity finite on the CPU kernels, and what follows may rely on that."""
    is_clamped = x.producer is not None and x.producer.op in CLAMPING_OPS
    return x.is_float and not (is_clamped or fits(x, FINITE_IN_FLOAT16))


def may_scale_by_one(node: DraftNode) -> bool:
    return node.op in _SCALING_OPS and any(_only_element(value, {}) == 1 for value in node.operands)


def unrepeated(op: NodeContext, build: Builder, fillers: Mapping[Value, Value]) -> Value | None:
    """The node, on the one element of a FILL, or the input of a BROADCAST_TO."""
    node = op.source
    if node.op not in BROADCASTING_OPS or node.op == "PRELU":
        return None
    for place, value in enumerate(node.operands):
        source = _repeated(value, fillers)
        if source is None or _kind(source) != _kind(value) or source.is_variable:
            continue
        operands = [source if each == place else other for each, other in enumerate(node.operands)]
        sizes = [op.knowledge.dims(each) for each in operands]
        known = [dims for dims in sizes if dims is not None and len(dims) <= _MOST_BROADCAST_RANK]
        if len(known) == len(sizes) and broadcast(*known) == op.knowledge.dims(node.output):
            return build.again(node, *operands)
    return None


def _repeated(value: Value, fillers: Mapping[Value, Value]) -> Value | None:
    producer = value.producer
    if producer and producer.op == "FILL":
        return producer.inputs[1]
    if producer and producer.op == "BROADCAST_TO" and not producer.operands[1].is_constant:
        return producer.inputs[0]
    return fillers.get(value)


def _only_element(value: Value, fillers: Mapping[Value, Value]) -> object:
    source = packed_source(_repeated(value, fillers) or value)
    if (
        source.data is None
        or source.is_variable
        or source.is_quantized
        or not 0 < source.elements <= _MOST_CHECKED
    ):
        return None
    array = source.array
    if array is None or array.flat[0] not in (0, 1):
        return None
    return array.flat[0].item() if (array == array.flat[0]).all() else None


def _can_stand_in(op: NodeContext, source: Value) -> bool:
    dims, output = op.knowledge.dims(source), op.source.output
    is_alike = dims is not None and dims == op.knowledge.dims(output) and _kind(source) == _kind(output)
    return is_alike and not source.is_variable  # a variable may change before the output is read


def _kind(value: Value) -> object:
    return value.type, value.quantization if value.is_quantized else None
