"""What the classic GPU delegate's OpenGL back end lacks. It runs on phones that have no OpenCL.

The shaders are in LiteRT's tflite/delegates/gpu/gl/kernels.
"""

from tflite_partition.delegates.gpu.common import COMPARISONS, four_axes, has_groups, is_row
from tflite_partition.delegates.gpu.fusions import is_pooled, pad_value, sole_source
from tflite_partition.delegates.gpu.graph_builder import computed_tensors
from tflite_partition.delegates.gpu.wrong_results import may_lack_logarithm
from tflite_partition.delegates.operands import computed_inputs, padded
from tflite_partition.delegates.patterns import EVERY_OP, failing_pattern, node_pattern, wrong_pattern
from tflite_partition.delegates.rule import Effect, Rule, merged
from tflite_partition.delegates.scope import Scope
from tflite_partition.graph.model import Node, Tensor
from tflite_partition.graph.schema import DType, Op
from tflite_partition.ops.traits import BROADCASTS, ELEMENTWISE

SOURCE = "the shaders in LiteRT's tflite/delegates/gpu/gl, run on Mesa"
NO_SHADER, NO_FORM = "opengl-no-shader", "opengl-form"
_MOST_HOPS = 12
_MOST_INPUTS = 15  # Mesa has 16 buffers, and a phone may have fewer
_MISSING = "No shader implementation for"
_WITHOUT_SHADER = (
    f"{COMPARISONS} CAST CUMSUM GATHER LOGICAL_AND ONE_HOT REDUCE_MAX REDUCE_MIN REDUCE_PROD "
    "SELECT SELECT_V2 SIGN SUM TRANSPOSE"
)
_PER_ELEMENT = frozenset({*ELEMENTWISE, *BROADCASTS, Op.DEQUANTIZE, Op.QUANTIZE})
SPLIT_NEEDS_OPENCL = Rule("needs-opencl", "The device has OpenCL.", lambda *_: "only OpenCL has a split")


@node_pattern(NO_SHADER, _WITHOUT_SHADER, "OpenGL has no shader for {op}.", Effect.FAILS, _MISSING)
def _no_shader(*_: object) -> bool:
    return True


@node_pattern(NO_SHADER, "SPLIT SPLIT_V UNPACK", "OpenGL has no shader for {op}.", Effect.FAILS, _MISSING)
def _no_split(node: Node, _: Scope) -> bool:
    return len(node.outputs) > 1


@node_pattern(
    NO_SHADER,
    "BATCH_MATMUL CONV_2D DEPTHWISE_CONV_2D FULLY_CONNECTED TRANSPOSE_CONV",
    "OpenGL has no shader for {op} of two computed tensors.",
    Effect.FAILS,
)
def _computed_weights(node: Node, scope: Scope) -> bool:
    weights = scope.input(node, 1)
    return bool(weights and not weights.is_constant and not _is_densified(weights, scope))


def _is_densified(tensor: Tensor, scope: Scope) -> bool:
    """The delegate merges a DENSIFY, and a DEQUANTIZE behind it, into the layer."""
    writer = scope.producers.get(tensor.index)
    if writer and writer.op == Op.DEQUANTIZE:
        writer = scope.producers.get(writer.inputs[0])
    return bool(writer and writer.op == Op.DENSIFY)


@failing_pattern(
    NO_SHADER, "CONCATENATION DEQUANTIZE PACK", None, "OpenGL has no shader for {op} of a constant.", _MISSING
)
def _constant_data(node: Node, _: Tensor, *operands: Tensor) -> bool:
    """The delegate turns the CONCATENATION of a tensor and zeros into a PAD."""
    constants = [each for each in operands if each.is_constant]
    if node.op == Op.DEQUANTIZE:
        return any(each.type != DType.FLOAT16 for each in constants)
    return bool(constants) and not (len(operands) == 2 and _is_zero(constants[0]))


def _is_zero(constant: Tensor) -> bool:
    is_narrow = constant.quantization and constant.type in (DType.INT8, DType.UINT8)
    zero = sum(constant.quantization.zero_points[:1]) if constant.quantization and is_narrow else 0
    return constant.data is not None and set(constant.data.cast("B")) == {zero % 256}


@failing_pattern(
    NO_FORM,
    "CONCATENATION PACK",
    None,
    f"An OpenGL shader has buffers for at most {_MOST_INPUTS} inputs of {{op}}.",
    "Too many compute shader storage blocks",
)
def _many_inputs(_: Node, __: Tensor, *parts: Tensor) -> bool:
    return len(parts) > _MOST_INPUTS


@failing_pattern(NO_FORM, "CONV_2D", 2, "OpenGL has no grouped convolution.")
def _groups(_: Node, result: Tensor, data: Tensor, weights: Tensor) -> bool:
    return has_groups(data, weights, result)


@failing_pattern(
    NO_FORM,
    "MEAN",
    2,
    "OpenGL has a MEAN only over height and width.",
    "Mean calculation is supported only for height and width",
)
def _mean_axes(_: Node, __: Tensor, data: Tensor, axes: Tensor) -> bool:
    return data.rank != 4 or {axis % 4 for axis in axes.values or ()} != {1, 2}


@failing_pattern(
    NO_FORM,
    "ADD ADD_N DIV FLOOR_DIV FLOOR_MOD MAXIMUM MINIMUM MUL POW SQUARED_DIFFERENCE SUB",
    2,
    "OpenGL does not broadcast these operands of {op}.",
)
def _broadcast(node: Node, _: Tensor, first: Tensor, second: Tensor) -> bool:
    """It has a second operand with one value for each channel. MUL and a constant ADD have more."""
    is_sum = node.op in (Op.ADD, Op.ADD_N)
    if first.is_constant or second.is_constant:
        constant = first if first.is_constant else second
        return not (is_sum or node.op == Op.MUL or constant.elements == 1 or is_row(constant))
    one, other = four_axes(first)[1:], four_axes(second)[1:]
    if (is_sum or node.op == Op.MUL) and one[0] <= other[0] and one[1] <= other[1] and one[2] == other[2]:
        one, other = other, one
    if node.op == Op.MUL:
        return any(small not in (1, size) for size, small in zip(one, other, strict=True))
    return other not in (one, (1, 1, one[2]))


@failing_pattern(
    NO_FORM,
    "MIRROR_PAD PAD PADV2",
    1,
    "OpenGL has {op} only at rank 4.",
    "Padding for BATCH is not supported",
)
def _pad_rank(_: Node, __: Tensor, data: Tensor) -> bool:
    return data.rank != 4


@failing_pattern(
    NO_FORM,
    "RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR",
    1,
    "OpenGL does not scale an image down.",
    "Downsampling is currently not supported by the resize op on GPU",
)
def _downsampling(_: Node, result: Tensor, data: Tensor) -> bool:
    return any(new < old for old, new in zip(data.shape, result.shape, strict=False))


@node_pattern(
    "opengl-batch-mismatch",
    EVERY_OP,
    "OpenGL needs 1 as the first size of every tensor.",
    Effect.FAILS,
    "Batch size mismatch",
)
def _batch(node: Node, scope: Scope) -> bool:
    if node.index in scope.constants.unpackers:
        return False
    return any(four_axes(x)[0] != 1 and not _is_densified(x, scope) for x in computed_tensors(node, scope))


@node_pattern("wrong-pad-value", "PADV2", "OpenGL pads with zeros, whatever the value.", Effect.WRONG)
def _pad_value(node: Node, scope: Scope) -> bool:
    return pad_value(node, scope) != 0 and not is_pooled(node, scope)


@wrong_pattern(
    "constant-broadcast",
    "ADD DIV MAXIMUM MINIMUM MUL SQUARED_DIFFERENCE SUB",
    2,
    "OpenGL does not broadcast a computed tensor to the shape of a constant.",
)
def _constant_broadcast(_: Node, result: Tensor, first: Tensor, second: Tensor) -> bool:
    data = second if first.is_constant else first
    return first.is_constant != second.is_constant and data.elements < result.elements


@wrong_pattern(
    "constant-image", "MUL", 2, "OpenGL does not broadcast a constant image along height or width."
)
def _constant_image(_: Node, result: Tensor, *operands: Tensor) -> bool:
    images = (padded(x.shape) for x in operands if x.is_constant and x.elements > 1 and not is_row(x))
    return any(image[1:3] != four_axes(result)[1:3] for image in images)


def _has_zeros_past_channels(index: int, scope: Scope, hops: int = 0) -> bool:
    """A texel has four channels. Layers write zeros into the spare ones, and these ops keep them."""
    node = scope.producers.get(index)
    if node is None or hops > _MOST_HOPS:
        return False
    if node.op in (Op.CONV_2D, Op.DEPTHWISE_CONV_2D):
        return node.options.get("fused_activation_function") != "SIGN_BIT"
    shapes = {scope.tensors[each].shape for each in node.inputs}
    keeps = node.op in (Op.ADD, Op.MAX_POOL_2D, Op.RELU, Op.RELU6) and len(shapes) == 1
    if node.op == Op.PAD:
        return four_axes(scope.tensors[node.inputs[0]])[-1] % 4 == 0 or _has_zeros_past_channels(
            node.inputs[0], scope, hops + 1
        )
    return keeps and all(_has_zeros_past_channels(each, scope, hops + 1) for each in node.inputs)


@node_pattern(
    "wrong-padded-channels",
    "CONCATENATION PAD PADV2",
    "OpenGL adds channels of garbage, in place of zeros, where their number is no multiple of 4.",
    Effect.WRONG,
)
def _padded_channels(node: Node, scope: Scope) -> bool:
    result, operands = scope.tensors[node.outputs[0]], [scope.tensors[each] for each in node.inputs]
    data = next((each for each in operands if not each.is_constant), result)
    is_pad = node.op != Op.CONCATENATION or any(each.is_constant for each in operands)
    channels = four_axes(data)[-1]
    is_ragged = channels < four_axes(result)[-1] and channels % 4 != 0
    return is_pad and is_ragged and not _has_zeros_past_channels(data.index, scope)


@node_pattern(
    "wrong-inner-output",
    " ".join(_PER_ELEMENT),
    "OpenGL merges this {op} into the node before it, and then does not write that node's output.",
    Effect.WRONG,
)
def _inner_output(node: Node, scope: Scope) -> bool:
    outputs = [index for index in node.inputs if index in scope.results]
    if node.op != Op.MUL and any(scope.consumers[index] == [node] for index in outputs):
        return True
    return any(each.outputs[0] in scope.results for each in sole_source(node, scope))


@node_pattern(
    NO_FORM,
    "LOG RSQRT SQRT",
    "OpenGL merges this {op} into the 1x1 layer before it, and that shader does not compile.",
    Effect.FAILS,
    "`nan' redeclared",
)
def _repeated_constant(node: Node, scope: Scope) -> bool:
    """For an even width, the layer computes several pixels at once, and repeats the merged code for each."""
    *_, layer = sole_source(node, scope) or [node]
    weights, result = scope.input(layer, 1), scope.tensors[layer.outputs[0]]
    is_layer = layer.op in (Op.BATCH_MATMUL, Op.CONV_2D, Op.FULLY_CONNECTED) and result.type == DType.FLOAT32
    is_plain = layer.activation == "NONE"
    return bool(
        is_layer
        and is_plain
        and weights
        and set(weights.shape[1:-1]) <= {1}
        and four_axes(result)[2] % 2 == 0
    )


@node_pattern(
    NO_FORM,
    " ".join(_PER_ELEMENT),
    f"OpenGL merges this {{op}} and those before it into one shader, with more than {_MOST_INPUTS} inputs.",
    Effect.FAILS,
    "Too many compute shader storage blocks",
)
def _many_merged_inputs(node: Node, scope: Scope) -> bool:
    """Only the node that is one too many, and so on along the chain."""
    further = scope.cached(_further_inputs)[node.index]
    return further > 0 and further % _MOST_INPUTS == 0 and len(computed_inputs(node, scope)) > 1


def _further_inputs(scope: Scope) -> dict[int, int]:
    """For each node, how many computed inputs it and the nodes that are merged with it have beyond one."""
    counts: dict[int, int] = {}
    for node in scope.nodes:
        own = [node.inputs[at] for at in computed_inputs(node, scope)]
        merged = (
            scope.producers.get(x) for x in own if node.op in _PER_ELEMENT and len(scope.consumers[x]) == 1
        )
        counts[node.index] = len(own[1:]) + max(
            (counts.get(each.index, 0) for each in merged if each), default=0
        )
    return counts


_power = node_pattern("wrong-power", "POW", "OpenGL's POW is wrong for a base of 0 or less.", Effect.WRONG)(
    may_lack_logarithm
)

FAILURES = merged(
    _no_shader, _no_split, _computed_weights, _constant_data, _groups, _mean_axes, _broadcast, _pad_rank,
    _many_inputs, _many_merged_inputs, _downsampling, _repeated_constant, _batch,
)  # fmt: skip
WRONG_RESULTS = merged(
    _pad_value, _constant_broadcast, _constant_image, _padded_channels, _inner_output, _power
)
