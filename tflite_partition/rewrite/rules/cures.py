"""Other forms for nodes that a delegate takes and then gets wrong, or refuses only for their version."""

from itertools import accumulate
from math import inf, prod

import numpy as np

from tflite_partition.delegates.xnnpack.common import MAX_RANK
from tflite_partition.delegates.xnnpack_2_18.delegate import COPIED_OPERANDS
from tflite_partition.draft.arrays import stored_unpacked
from tflite_partition.draft.builder import Builder
from tflite_partition.draft.dead import has_effect
from tflite_partition.draft.graph import Value
from tflite_partition.draft.versions import VERSIONS, op_version
from tflite_partition.draft.view import integers_of
from tflite_partition.graph.schema import DType, Op
from tflite_partition.ops.intervals import ACTIVATION_LIMITS
from tflite_partition.ops.sizes import axis_of
from tflite_partition.ops.traits import BROADCASTS, ELEMENTWISE, UNPACKS
from tflite_partition.rewrite.conditions import clamping_activation, float32, writes_elements
from tflite_partition.rewrite.rule import (
    ANY_OP,
    MOST_WEIGHT_BYTES,
    PIN_FLAG,
    ROUNDING,
    always,
    condition,
    rewrite,
)


@rewrite(
    "true-version",
    "A node gets the version that it needs itself, in place of one that only another node needs.",
    ops=ANY_OP,
    resizable=True,
)
def true_version(b: Builder, *_: Value) -> list[Value] | None:
    """The converter gives all nodes of an op the highest version that any of them needs."""
    known = {version for version, _ in VERSIONS.get(b.node.op, ())}
    # A version whose cause we do not know may be one that this node needs.
    if b.node.version not in known or b.node.version is None or b.node.version <= op_version(b.node):
        return None
    if b.node.calls or b.node.intermediates or None in b.node.outputs or has_effect(b.node):
        return None
    if any(value.rank > 4 or value.type == DType.INT64 for value in b.node.operands + b.node.results):
        return None  # the rewrites for these build the node anew, and have to see its neighbours
    return b.with_inputs(b.node, {})


_SLICE = 4  # channels, as a GPU stores them


_GPU = "gpu-form", "A node that the GPU would compute wrongly gets a form that it computes rightly."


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


@rewrite(*_GPU, ops="TRANSPOSE_CONV", cures="wrong-transposed-activation", needs=[float32])
def separate_activation(b: Builder, *_: Value) -> Value:
    (result,) = b.with_inputs(b.node, {}, fused_activation_function="NONE")
    return b.op(Op(b.node.activation), result)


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
    if split is None or split.op not in (Op.SPLIT, Op.SPLIT_V):
        return None
    whole, first = split.data[0], split.output
    axis = max(range(whole.rank), key=lambda at: whole.shape[at] - first.shape[at])
    starts = dict(
        zip(split.results, accumulate((part.shape[axis] for part in split.results), initial=0), strict=False)
    )
    slices = {
        part: b.narrow(whole, axis, starts[part], part.shape[axis]) for part in dict.fromkeys(b.node.operands)
    }
    return b.with_inputs(b.node, {at: slices[part] for at, part in enumerate(b.node.operands)})


@rewrite(*_GPU, ops="EMBEDDING_LOOKUP", cures="wrong-lookup-table")
def flat_table(b: Builder, indices: Value, table: Value) -> Value:
    rows = b.reshape(table, (table.shape[0], prod(table.shape[1:])))
    return b.reshape(b.again(b.node, indices, rows), b.result.shape)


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


_XNNPACK = (
    "xnnpack-form",
    "A node that XNNPACK 2.18 would crash on or compute wrongly gets a form that is safe.",
)
_COREML = "coreml-form", "A node that Core ML would compute wrongly gets a form that it computes rightly."


@rewrite(*_XNNPACK, ops=ANY_OP, cures="wrong-weight-buffer", resizable=True)
def unpacked_constants(b: Builder, *_: Value) -> list[Value] | None:
    """Filters and their biases stay packed, since XNNPACK copies them in time."""
    copied = COPIED_OPERANDS.get(b.node.op, ()) if all(map(_is_stored, b.node.operands[1:2])) else ()
    found = {at: stored_unpacked(x) for at, x in enumerate(b.node.inputs) if x and at not in copied}
    inputs = {at: constant for at, constant in found.items() if constant}
    return b.with_inputs(b.node, inputs) if inputs else None


def _is_stored(value: Value) -> bool:
    while value.producer and value.producer.op in UNPACKS:
        value = value.producer.operands[0]
    return value.is_constant


@condition("its height and width can change while the app runs", PIN_FLAG)
def _has_fixed_image(b: Builder) -> bool:
    signature = b.node.operands[0].signature
    return signature is not None and -1 not in signature[1:3]


@rewrite(
    *_XNNPACK,
    ops="CONV_2D DEPTHWISE_CONV_2D",
    needs=[_has_fixed_image],
    cures="wrong-same-padding",
    resizable=True,
)
def explicit_padding(b: Builder, x: Value, weights: Value, *_: Value) -> Value:
    widths = []
    for axis, size, taps in zip("hw", x.shape[1:3], weights.shape[1:3], strict=True):
        reach = (taps - 1) * b.node.options.get(f"dilation_{axis}_factor", 1)
        total = max(reach - (size - 1) % b.option(f"stride_{axis}"), 0)
        widths.append([total // 2, total - total // 2])
    b.assume_sizes(x)
    padded = b.op(Op.PAD, x, [[0, 0], *widths, [0, 0]]) if any(map(any, widths)) else x
    return b.again(b.node, padded, *b.node.inputs[1:], padding="VALID")


@rewrite(*_XNNPACK, ops="RESHAPE", cures="tensor-rank", resizable=True)
def deep_reshape(b: Builder, x: Value, *_: Value) -> list[Value] | None:
    """XNNPACK 2.18 overruns its room for a new shape, unless the input's own rank turns it away first."""
    if x.signature is None or not x.rank <= MAX_RANK < b.result.rank:
        return None
    while x.rank <= MAX_RANK:
        x = b.op(Op.EXPAND_DIMS, x, 0)
    return b.with_inputs(b.node, {0: x})


@rewrite(*_COREML, ops="MEAN", needs=[writes_elements], cures="wrong-mean-axes", error=ROUNDING)
def mean_as_pool(b: Builder, x: Value, _: Value) -> Value | None:
    result = b.result
    if (x.rank, result.rank) != (4, 4):
        return None
    height, width = (size // kept for size, kept in zip(x.shape[1:3], result.shape[1:3], strict=True))
    return b.op(
        Op.AVERAGE_POOL_2D,
        x,
        padding="VALID",
        filter_height=height,
        filter_width=width,
        stride_h=1,
        stride_w=1,
    )


@rewrite(
    *_COREML,
    ops="FULLY_CONNECTED",
    cures="wrong-absent-bias",
    error=ROUNDING,
    resizable=True,
    exact_for=always,
)
def zero_bias(b: Builder, *_: Value) -> list[Value]:
    return b.with_inputs(b.node, {2: b.constant([0] * b.node.operands[1].shape[0])})
