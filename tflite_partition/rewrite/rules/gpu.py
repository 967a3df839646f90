"""Other forms for nodes that a GPU delegate takes, and then cannot build or gets wrong."""

from collections.abc import Iterator
from dataclasses import replace
from math import ceil, inf, prod

import numpy as np

from tflite_partition.delegates.gpu.hazards import PASSED_THROUGH
from tflite_partition.delegates.gpu.memory import MOST_BUFFER_BYTES, MOST_CHANNELS
from tflite_partition.draft.arrays import real_array
from tflite_partition.draft.builder import Builder
from tflite_partition.draft.graph import Draft, Value
from tflite_partition.draft.keep_off import hidden_call
from tflite_partition.draft.new_nodes import CannotBuild
from tflite_partition.draft.view import integers_of
from tflite_partition.graph.schema import DType, Op
from tflite_partition.ops.intervals import ACTIVATION_LIMITS
from tflite_partition.ops.sizes import axis_of
from tflite_partition.ops.traits import BROADCASTS, ELEMENTWISE, SELECTS
from tflite_partition.rewrite.conditions import clamping_activation, float32, keeps_shape, writes_elements
from tflite_partition.rewrite.frames import FrameFinder
from tflite_partition.rewrite.passes import subgraphs
from tflite_partition.rewrite.rule import ANY_OP, MOST_WEIGHT_BYTES, ROUNDING, always, draft_pass, rewrite
from tflite_partition.rewrite.rules.elementwise import same_again
from tflite_partition.rewrite.rules.layers import unfused_activation
from tflite_partition.rewrite.rules.layout import framed_parts

_BINARY = tuple(sorted(BROADCASTS))
_MOST_PARTS = 32
_SLICE = 4  # channels, as a GPU stores them


_GPU = "gpu-form", "A node that the GPU cannot build, or would compute wrongly, gets a form that works."


def _lifted(b: Builder, x: Value) -> Value:
    """At rank 4 the GPU's axes are the model's."""
    return b.reshape(x, (1,) * (4 - x.rank) + x.shape)


def _at_rank_4(b: Builder, *_: Value) -> Value | None:
    operands = [x if x.rank == 0 and x.is_constant else _lifted(b, x) for x in b.node.operands]
    if operands == b.node.operands:
        return None
    return b.reshape(b.again(b.node, *operands), b.result.shape)


constant_axes = rewrite(*_GPU, ops=[*BROADCASTS, *ELEMENTWISE], cures="wrong-constant-axes")(_at_rank_4)
condition_axes = rewrite(*_GPU, ops="SELECT_V2", cures="wrong-condition-axes")(_at_rank_4)
constant_branches = rewrite(*_GPU, ops=SELECTS, cures="constant-rank")(_at_rank_4)
softmax_axis = rewrite(*_GPU, ops="SOFTMAX", cures="wrong-softmax")(_at_rank_4)


@rewrite(*_GPU, ops=[*BROADCASTS, *ELEMENTWISE], cures="wrong-operand-order")
def operand_order(b: Builder, constant: Value, x: Value) -> Value:
    """max(min(x, c), c) is c, and is no constant."""
    return b.again(b.node, b.maximum(b.minimum(x, constant), constant), x)


@rewrite(*_GPU, ops="ADD DIV MUL SUB", cures="wrong-integer-activation", needs=[clamping_activation])
def integer_activation(b: Builder, *_: Value) -> Value:
    low, high = ACTIVATION_LIMITS[b.node.activation][:2]
    (result,) = b.with_inputs(b.node, {}, fused_activation_function="NONE")
    result = b.maximum(result, low)
    return result if high == inf else b.minimum(result, high)


separate_activation = rewrite(
    *_GPU, ops="TRANSPOSE_CONV", cures="wrong-transposed-activation", needs=[float32]
)(unfused_activation)


@rewrite(*_GPU, ops="ARG_MAX", cures="wrong-boolean-arg-max")
def arg_max_of_floats(b: Builder, x: Value, _: Value) -> list[Value]:
    return b.with_inputs(b.node, {0: b.cast(x, DType.FLOAT32)})


@rewrite(*_GPU, ops="DYNAMIC_UPDATE_SLICE", cures="wrong-update-axes")
def update_at_rank_4(b: Builder, x: Value, update: Value, start: Value) -> Value:
    zeros = b.constant(np.zeros((1, 1, 1, 4 - x.rank)), start.type)
    start = b.reshape(b.concat([zeros, _lifted(b, start)], 3), [4])
    return b.reshape(b.again(b.node, _lifted(b, x), _lifted(b, update), start), x.shape)


@rewrite(*_GPU, ops=[*BROADCASTS, *ELEMENTWISE], cures="wrong-integer-scalar")
def integer_table(b: Builder, *_: Value) -> Value | None:
    """The GPU keeps the type of a constant that has several elements."""
    shape = b.result.shape
    if not 1 < b.result.elements <= MOST_WEIGHT_BYTES // 4:
        return None
    return b.again(
        b.node,
        *(
            x if x.array is None else b.constant(np.broadcast_to(x.array, shape), x.type)
            for x in b.node.operands
        ),
    )


@rewrite(*_GPU, ops="CUMSUM", cures="wrong-cumsum")
def cumsum_axis(b: Builder, x: Value, _: Value) -> Value | None:
    axis = axis_of(integers_of(b.node, 1)[0], x.rank)
    if b.option("exclusive") or b.option("reverse"):
        return None
    if axis:
        return b.again(b.node, x, axis)
    return b.reshape(b.again(b.node, b.reshape(x, (1, 1, x.shape[0], -1)), 2), x.shape)


@rewrite(*_GPU, ops="ARG_MAX", cures="wrong-arg-max")
def arg_max_channels(b: Builder, x: Value, _: Value) -> list[Value]:
    """Copies of the first value fill the channels up, and lose every tie to it."""
    first = b.narrow(x, x.rank - 1, 0, 1)
    return b.with_inputs(b.node, {0: b.concat([x, *[first] * (-x.shape[-1] % _SLICE)], -1)})


@rewrite(*_GPU, ops="TOPK_V2", cures="wrong-top-k")
def top_k_channels(b: Builder, x: Value, _: Value) -> list[Value]:
    """Copies of the smallest value fill the channels up, and lose every tie to it."""
    least = b.op(Op.REDUCE_MIN, x, [x.rank - 1], keep_dims=True)
    return b.with_inputs(b.node, {0: b.concat([x, *[least] * (-x.shape[-1] % _SLICE)], -1)})


@rewrite(*_GPU, ops="MIRROR_PAD PAD PADV2", cures="wrong-pad")
def pad_below_the_batch(b: Builder, x: Value, paddings: Value, *value: Value) -> Value | None:
    if x.rank != 3 or paddings.array is None:
        return None
    padded = b.again(b.node, _lifted(b, x), [[0, 0], *paddings.array.tolist()], *value)
    return b.reshape(padded, b.result.shape)


@rewrite(*_GPU, ops="CONCATENATION", cures="wrong-rejoined-split")
def slices_for_parts(b: Builder, *_: Value) -> list[Value] | None:
    split = b.node.operands[0].producer
    if split is None or split.op not in (Op.SPLIT, Op.SPLIT_V, Op.UNPACK):
        return None
    slices = dict(zip(split.results, framed_parts(split, FrameFinder(b)), strict=True))
    return b.with_inputs(b.node, {at: b.view(slices[x], x.shape) for at, x in enumerate(b.node.operands)})


split_operands = replace(slices_for_parts, ops=_BINARY, cures="wrong-split-operands")


@rewrite(*_GPU, ops="EMBEDDING_LOOKUP", cures="lookup-table")
def flat_table(b: Builder, indices: Value, table: Value) -> Value:
    rows = b.reshape(table, (table.shape[0], prod(table.shape[1:])))
    return b.reshape(b.again(b.node, indices, rows), b.result.shape)


@rewrite(*_GPU, ops="EMBEDDING_LOOKUP", cures="constant-input")
def stored_rows(b: Builder, indices: Value, table: Value) -> Value | None:
    """The rows of an 8-bit table, which folding leaves alone, as the floats that the kernel gives."""
    if not (b.result.type == DType.FLOAT32 and b.result.elements <= MOST_WEIGHT_BYTES // 4):
        return None
    rows, real = indices.array, real_array(table)
    if rows is None or real is None or not ((rows >= 0) & (rows < len(real))).all():
        return None
    return b.constant(real[rows].reshape(b.result.shape))


@rewrite(*_GPU, ops="TRANSPOSE_CONV", cures="wrong-transposed-padding")
def whole_transposed_convolution(
    b: Builder, _: Value, weights: Value, x: Value, *bias: Value
) -> Value | None:
    """Without padding it gives every position, and a slice takes those that the CPU kernel keeps."""
    wanted, strides = b.result.shape, (b.option("stride_h"), b.option("stride_w"))
    sizes = [(n - 1) * step + k for n, k, step in zip(x.shape[1:], weights.shape[1:], strides, strict=False)]
    extra = [size - kept for size, kept in zip(sizes, wanted[1:], strict=False)]
    if min(extra) < 0:
        return None
    whole = b.again(b.node, [wanted[0], *sizes, wanted[3]], *b.node.inputs[1:], padding="VALID")
    return b.slice(whole, [0, extra[0] // 2, extra[1] // 2, 0], wanted)


@rewrite(*_GPU, ops=ANY_OP, needs=[float32], cures="wrong-merged-padding", resizable=True)
def unmerged(b: Builder, *_: Value) -> list[Value]:
    """Nodes that change nothing keep it apart from the one before."""
    copies = {x: same_again(b, x) for x in dict.fromkeys(b.node.data) if not x.is_weights}
    return b.with_inputs(b.node, {at: copies[x] for at, x in enumerate(b.node.inputs) if x in copies})


unmerged_sum = replace(unmerged, cures="wrong-reduced-output")
unmerged_output = replace(unmerged, cures="wrong-merged-output")


@rewrite(*_GPU, ops="FULLY_CONNECTED", cures="wrong-quantized-rows")
def flat_rows(b: Builder, x: Value, weights: Value, *_: Value) -> Value:
    """The rows stay off the first axis, which the GPU takes for a batch."""
    rows = b.reshape(x, (1, -1, weights.shape[-1]))
    return b.reshape(b.again(b.node, rows, *b.node.inputs[1:], keep_num_dims=True), b.result.shape)


@rewrite(*_GPU, ops="MEAN", cures="wrong-dropped-axes")
def kept_axes(b: Builder, x: Value, axes: Value) -> Value:
    return b.reshape(b.again(b.node, x, axes, keep_dims=True), b.result.shape)


@rewrite(*_GPU, ops="PRELU", needs=[keeps_shape], cures="prelu-slopes")
def all_slopes(b: Builder, x: Value, slopes: Value) -> Value | None:
    sizes = x.shape[-1:] if slopes.elements == 1 else (1,) * (4 - x.rank) + x.shape[1:]
    if x.rank < 2 or (slopes.rank == x.rank and slopes.shape[0] > 1):
        return None
    whole = b.rearranged(
        slopes, lambda array: np.broadcast_to(array.reshape(array.shape[-len(sizes) :]), sizes)
    )
    return b.with_inputs(b.node, {1: whole})[0] if whole and whole.rank <= x.rank else None


@rewrite(
    "byte-weights",
    "INT4 weights are stored as INT8, which doubles their size.",
    ops="CONV_2D DEPTHWISE_CONV_2D FULLY_CONNECTED",
    cures="constant-type",
    error=ROUNDING,
    resizable=True,
)
def byte_weights(b: Builder, _: Value, weights: Value, *__: Value) -> list[Value] | None:
    """INT4 weights, two to a byte with the first in the low half, as INT8 under the same scales."""
    scales = weights.quantization
    if (
        weights.type != DType.INT4
        or weights.data is None
        or weights.sparsity
        or not scales
        or scales.details_type
    ):
        return None
    pairs = np.frombuffer(weights.data, np.int8)
    numbers = np.stack([pairs << 4 >> 4, pairs >> 4], -1).ravel()[: weights.elements]
    if numbers.size < weights.elements:
        return None
    return b.with_inputs(b.node, {1: b.constant(numbers.reshape(weights.shape), DType.INT8, scales)})


@rewrite(
    "matrix-by-matrix",
    "A BATCH_MATMUL with a batch of constant matrices becomes a product for each.",
    ops="BATCH_MATMUL",
    needs=[float32, writes_elements],
    cures="constant-matrices",
    error=ROUNDING,
)
def matrix_by_matrix(b: Builder, x: Value, matrices: Value) -> Value | None:
    count = prod(matrices.shape[:-2])
    if not (matrices.is_weights and 1 < count <= _MOST_PARTS and prod(x.shape[:-2]) == count):
        return None
    if b.result.elements != count * prod(b.result.shape[-2:]):
        return None
    x, matrices = b.reshape(x, (1, count, *x.shape[-2:])), b.reshape(matrices, (count, *matrices.shape[-2:]))
    products = [
        b.again(b.node, b.narrow(x, 1, at, 1), b.reshape(b.narrow(matrices, 0, at, 1), matrices.shape[1:]))
        for at in range(count)
    ]
    return b.reshape(b.concat(products, 1), b.result.shape)


@rewrite(*_GPU, ops=_BINARY, cures="constant-batch")
def batch_as_height(b: Builder, x: Value, y: Value) -> Value | None:
    if x.shape[:2] != y.shape[:2] or x.rank != y.rank:
        return None
    return b.reshape(b.again(b.node, *(b.reshape(v, (1, -1, *v.shape[2:])) for v in (x, y))), b.result.shape)


mixed_ranks = rewrite(*_GPU, ops=_BINARY, cures="device-mixed-ranks")(_at_rank_4)
operand_axes = rewrite(*_GPU, ops=_BINARY, cures="wrong-operand-axes")(_at_rank_4)
inlined_composite = replace(subgraphs.inline_composite, cures="composite-crash")


@draft_pass(*_GPU, cures=PASSED_THROUGH)
def copied_inputs(draft: Draft) -> Iterator[Value]:
    """An input that is also an output gets a node that copies it. The copy has the same name."""
    for graph in draft.entry_graphs():
        for value in dict.fromkeys(each for each in graph.outputs if each and each in graph.inputs):
            copy = Builder(draft, graph).copy(value)
            copy.name = value.name
            graph.outputs = [copy if each is value else each for each in graph.outputs]
            for signature in draft.signatures:
                signature.outputs = [
                    (name, copy if each is value else each) for name, each in signature.outputs
                ]
            yield copy


# Layers in parts.


def _channel_parts(b: Builder, constant: Value, axis: int, step: int) -> list[Value]:
    """Parts of stored weights, of `step` channels each and with their own scales."""
    packed, size = constant.packed, constant.shape[axis]
    array, scales = packed.array, packed.quantization
    if array is None or (scales and scales.details_type):
        raise CannotBuild("its weights are sparse, packed or in another file")
    parts = []
    for start in range(0, size, step):
        own = scales
        if scales and len(scales.scales) > 1 and scales.dimension == axis:
            kept = slice(start, start + step)
            own = scales._replace(scales=scales.scales[kept], zero_points=scales.zero_points[kept])
        part = b.constant(array.take(range(start, min(start + step, size)), axis), packed.type, own)
        parts.append(part if packed is constant else b.op(Op.DEQUANTIZE, part))
    return parts


@rewrite(*_GPU, ops="CONV_2D", cures="wrong-quantized-groups")
def quantized_groups(b: Builder, x: Value, weights: Value, *bias: Value) -> Value | None:
    """A dynamic-range layer rounds its whole input at once, so it gets a second column of zeros instead."""
    depth = weights.shape[-1]
    if x.is_quantized and (groups := x.shape[-1] // depth) <= _MOST_PARTS:
        columns = [_channel_parts(b, each, 0, weights.shape[0] // groups) for each in (weights, *bias)]
        parts = enumerate(zip(*columns, strict=True))
        return b.concat([b.again(b.node, b.narrow(x, 3, at * depth, depth), *part) for at, part in parts], 3)
    if weights.array is None:
        return None
    wider = b.constant(
        np.pad(weights.array, [(0, 0), (0, 0), (0, 1), (0, 0)]), weights.type, weights.quantization
    )
    return b.with_inputs(b.node, {1: wider}, padding="SAME", dilation_w_factor=1)[0]


@rewrite(
    "split-layer",
    "A layer that is too large for a GPU's textures or buffers is computed in parts.",
    ops="CONV_2D EMBEDDING_LOOKUP FULLY_CONNECTED",
    cures="device-texture",
    error=ROUNDING,
    resizable=True,
    exact_for=always,
)
def split_layer(b: Builder, x: Value, weights: Value, *bias: Value) -> Value | None:
    axis = weights.rank - 1 if b.node.op == Op.EMBEDDING_LOOKUP else 0
    if b.node.op == Op.CONV_2D and x.shape[-1] != weights.shape[-1]:
        return None
    count = 1 + max(weights.shape[axis] // MOST_CHANNELS, 2 * weights.elements // MOST_BUFFER_BYTES)
    step = _SLICE * ceil(weights.shape[axis] / count / _SLICE)
    columns = [_channel_parts(b, each, axis, step) for each in (weights, *bias)]
    absent = b.node.inputs[2:] if not bias else ()
    return b.concat([b.again(b.node, x, *part, *absent) for part in zip(*columns, strict=True)], -1)


split_weights = replace(split_layer, cures="device-weights")


@rewrite(
    "keep-off",
    "A node that the delegate gets wrong, and that has no other form, is hidden from it and runs on the CPU.",
    ops=ANY_OP,
    cures="keep-off",
    resizable=True,
    opens_body=True,
)
def keep_off(b: Builder, *_: Value) -> list[Value]:
    return hidden_call(b, b.node)
