"""Neighbouring nodes that a GPU merges into one kernel, which then computes something else.

Both delegates put a rounding step behind each 8-bit node, so those are never merged.
"""

from math import inf

from tflite_partition.delegates.gpu.common import BINARY, REDUCTIONS, four_axes, is_row, packs_in_place
from tflite_partition.delegates.operands import computed_inputs, integers
from tflite_partition.delegates.patterns import node_pattern
from tflite_partition.delegates.rule import Effect, merged
from tflite_partition.delegates.scope import Scope
from tflite_partition.graph.model import Node
from tflite_partition.graph.schema import DType, Op
from tflite_partition.graph.types import FLOAT16_MAX
from tflite_partition.ops.traits import LAYERS

_LOWEST_FLOAT = -1e38


def _writer(node: Node, scope: Scope, position: int = 0) -> Node | None:
    """Of an input that is not quantized."""
    data = scope.input(node, position)
    return scope.producers.get(data.index) if data and data.type not in (DType.INT8, DType.UINT8) else None


def _merged_pad(node: Node, scope: Scope) -> Node | None:
    """The PAD or PADV2 that the GPU turns into this node's own padding."""
    pad = _writer(node, scope)
    if not (pad and pad.op in (Op.PAD, Op.PADV2) and scope.consumers[node.inputs[0]] == [node]):
        return None
    widths = integers(pad, scope, 1)
    return pad if len(widths) == 8 and any(widths[2:6]) and not any([*widths[:2], *widths[6:]]) else None


def is_pooled(pad: Node, scope: Scope) -> bool:
    """The GPU merges it into a MAX_POOL_2D, and so never reads its value."""
    return any(
        each.op == Op.MAX_POOL_2D and _merged_pad(each, scope)
        for each in scope.consumers.get(pad.outputs[0], ())
    )


def pad_value(pad: Node, scope: Scope) -> float:
    value = scope.input(pad, 2)
    if not (value and value.values):
        return 0
    zero = value.quantization.zero_points[:1] if value.quantization and value.type != DType.FLOAT32 else ()
    return float(value.values[0] - sum(zero))


@node_pattern(
    "wrong-merged-padding",
    "AVERAGE_POOL_2D CONV_2D DEPTHWISE_CONV_2D FULLY_CONNECTED MAX_POOL_2D",
    "The GPU merges the padding before this {op} into it, and so loses the padded values.",
    Effect.WRONG,
)
def _merged_padding(node: Node, scope: Scope) -> bool:
    """A convolution pads with zeros, and a pool leaves its padding out."""
    if not (pad := _merged_pad(node, scope)):
        return False
    if node.op == Op.MAX_POOL_2D:
        is_clamped = str(node.options.get("fused_activation_function")) in ("RELU", "RELU6")
        least = 0 if is_clamped else scope.ranges.of(scope.tensors[pad.inputs[0]]).low
        return pad_value(pad, scope) > max(least, _LOWEST_FLOAT)
    return node.op == Op.AVERAGE_POOL_2D or pad_value(pad, scope) != 0


def _split_of_all(node: Node, scope: Scope) -> Node | None:
    split = _writer(node, scope)
    is_split = split and split.op in (Op.SPLIT, Op.SPLIT_V, Op.UNPACK) and len(split.outputs) > 1
    return split if split and is_split and set(node.inputs) <= set(split.outputs) else None


@node_pattern(
    "wrong-rejoined-split",
    "CONCATENATION",
    "The GPU takes any CONCATENATION of one split's parts for the tensor that was split.",
    Effect.WRONG,
)
def _rejoined_split(node: Node, scope: Scope) -> bool:
    if not (split := _split_of_all(node, scope)) or split.op == Op.UNPACK:
        return False
    whole, result = scope.input(split, int(split.op == Op.SPLIT)), scope.output(node)
    return node.inputs != split.outputs or (whole and whole.shape) != (result and result.shape)


@node_pattern(
    "wrong-split-operands",
    BINARY.replace(" MUL ", " "),
    "The GPU merges this {op} into the split that writes both of its inputs.",
    Effect.WRONG,
)
def _split_operands(node: Node, scope: Scope) -> bool:
    if not (split := _split_of_all(node, scope)) or len(set(node.inputs)) < 2:
        return False
    if split.op != Op.UNPACK:
        return True
    return packs_in_place(split, scope.tensors[split.inputs[0]], scope.tensors[node.inputs[0]])


@node_pattern(
    "wrong-reduced-output",
    REDUCTIONS,
    "The GPU merges an ADD into the {op} that reads it, and does not write the sum, which is an output too.",
    Effect.WRONG,
)
def _reduced_output(node: Node, scope: Scope) -> bool:
    add = _writer(node, scope)
    if not (add and add.op == Op.ADD and node.inputs[0] in scope.results):
        return False
    terms, shape = [scope.tensors[index] for index in add.inputs], scope.tensors[node.inputs[0]].shape
    is_plain = add.activation == "NONE" and len(set(add.inputs)) == 2
    is_only = scope.consumers[node.inputs[0]] == [node]
    return is_plain and is_only and all(each.shape == shape and not each.is_constant for each in terms)


def sole_source(node: Node, scope: Scope) -> list[Node]:
    """The writer of its one computed input, if nothing else on the GPU reads that.

    Before it come the reshapes and slices between the two that change nothing, which the GPU removes.
    """
    found: list[Node] = []
    while len(computed := {node.inputs[at] for at in computed_inputs(node, scope)}) == 1:
        (index,) = computed
        if not (writer := scope.producers.get(index)) or any(
            each is not node for each in scope.consumers[index]
        ):
            break
        found.append(node := writer)
        data = scope.input(node, 0)
        is_view = node.op in (Op.RESHAPE, Op.SLICE, Op.STRIDED_SLICE) and index not in scope.results
        if not (is_view and data and four_axes(data) == four_axes(scope.tensors[index])):
            break
    return found


@node_pattern(
    "wrong-merged-output",
    " ".join([*LAYERS, "ADD AVERAGE_POOL_2D MAX_POOL_2D MUL"]),
    "The GPU merges this {op} with the node before it, and then does not write that node's output.",
    Effect.WRONG,
)
def _merged_output(node: Node, scope: Scope) -> bool:
    """It folds a constant factor or addend into a layer on either side, and padding into the next node."""
    *_, writer = sole_source(node, scope) or [node]
    result = scope.tensors[writer.outputs[0]]
    if writer is node or result.index not in scope.results or result.type in (DType.INT8, DType.UINT8):
        return False
    if writer.op in (Op.PAD, Op.PADV2):
        return node.op not in (Op.ADD, Op.MUL, Op.TRANSPOSE_CONV)
    if writer.op in LAYERS:
        return _is_affine(node, scope) and writer.activation == "NONE"
    is_plain = writer.activation == "NONE"
    return is_plain and node.op in LAYERS and _is_affine(writer, scope)


def _is_affine(node: Node, scope: Scope) -> bool:
    """It adds or multiplies by a number, or by one for each channel. x + x counts as 2x."""
    constants = [scope.tensors[index] for index in node.inputs if scope.tensors[index].is_constant]
    if node.op not in (Op.ADD, Op.MUL):
        return False
    return any(x.elements == 1 or is_row(x) for x in constants) or (
        node.op == Op.ADD and len(set(node.inputs)) == 1
    )


@node_pattern(
    "wrong-masked-softmax",
    "SOFTMAX",
    "The GPU's SOFTMAX gives NaN for a row that begins with four minus infinities, as this one's mask has.",
    Effect.WRONG,
)
def _masked_softmax(node: Node, scope: Scope) -> bool:
    add = _writer(node, scope)
    for mask in (scope.tensors[index] for index in add.inputs) if add and add.op == Op.ADD else ():
        if mask.type == DType.FLOAT32 and mask.data and mask.rank and len(mask.data) == mask.dense_bytes:
            numbers, size = mask.data.cast("f"), mask.shape[-1]
            if any(max(numbers[at : at + min(size, 4)]) == -inf for at in range(0, len(numbers), size)):
                return True
    return False


@node_pattern(
    "float16-pad-value",
    "PADV2",
    "The GPU writes this padding value into a shader, which does not compile if float16 cannot hold it.",
    Effect.WRONG,
)
def huge_pad_value(node: Node, scope: Scope) -> bool:
    return abs(pad_value(node, scope)) > FLOAT16_MAX and not is_pooled(node, scope)


CLASSIC = merged(_merged_padding, _merged_output)
LITERT = merged(CLASSIC, _rejoined_split, _split_operands, _reduced_output, _masked_softmax)
