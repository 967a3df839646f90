"""Other forms for nodes that the GPU takes and computes wrongly; see delegates/gpu/wrong_results.py."""

from collections.abc import Callable
from itertools import accumulate
from math import prod

import numpy as np

from tflite_partition.draft.builder import Builder
from tflite_partition.draft.graph import DraftNode, Value
from tflite_partition.transforms.fixes.arithmetic.operands import (
    MOST_NEW_BYTES,
    activation_of,
    along,
    axis_of,
    data_of,
    redone,
)
from tflite_partition.transforms.fixes.rule import ANY_OP, Fix, Rewrite, fix

_SLICE = 4  # channels, as a GPU stores them
_LIMITS = {"RELU": (0, None), "RELU6": (0, 6), "RELU_N1_TO_1": (-1, 1)}


def _cure(hazard: str, *ops: str) -> Callable[[Rewrite], Fix]:
    sentence = "A node that the GPU would compute wrongly gets a form that it computes rightly."
    return fix("gpu-form", sentence, ops=ops or [ANY_OP], cures=f"wrong-{hazard}", rank=-5)


def _lifted(build: Builder, x: Value) -> Value:
    """At rank 4 the GPU's axes are the model's."""
    return build.reshape(x, (1,) * (4 - x.rank) + x.shape)


def _at_rank_4(node: DraftNode, build: Builder) -> Value | None:
    operands = [x if x.rank == 0 and x.is_constant else _lifted(build, x) for x in node.operands]
    if operands == node.operands:
        return None
    return build.reshape(build.again(node, *operands), node.output.shape)


constant_axes = _cure("constant-axes")(_at_rank_4)
condition_axes = _cure("condition-axes", "SELECT_V2")(_at_rank_4)
softmax = _cure("softmax", "SOFTMAX")(_at_rank_4)


@_cure("operand-order")
def operand_order(node: DraftNode, build: Builder) -> Value:
    """max(min(x, c), c) is c, and is no constant."""
    constant, x = node.operands
    return build.again(node, build.maximum(build.minimum(x, constant), constant), x)


@_cure("integer-activation")
def integer_activation(node: DraftNode, build: Builder) -> Value:
    low, high = _LIMITS[activation_of(node)]
    (result,) = redone(build, node, {}, fused_activation_function="NONE")
    result = build.maximum(result, low)
    return result if high is None else build.minimum(result, high)


@_cure("transposed-activation", "TRANSPOSE_CONV")
def separate_activation(node: DraftNode, build: Builder) -> Value | None:
    if not node.output.is_float:
        return None
    (result,) = redone(build, node, {}, fused_activation_function="NONE")
    return build.op(activation_of(node), result)


@_cure("boolean-arg-max", "ARG_MAX")
def arg_max_of_floats(node: DraftNode, build: Builder) -> list[Value]:
    return redone(build, node, {0: build.cast(node.operands[0], "FLOAT32")})


@_cure("update-axes", "DYNAMIC_UPDATE_SLICE")
def update_at_rank_4(node: DraftNode, build: Builder) -> Value:
    x, update, start = node.operands
    zeros = build.constant(np.zeros((1, 1, 1, 4 - x.rank)), start.type)
    start = build.reshape(build.concat([zeros, _lifted(build, start)], 3), [4])
    return build.reshape(build.again(node, _lifted(build, x), _lifted(build, update), start), x.shape)


@_cure("integer-scalar")
def integer_table(node: DraftNode, build: Builder) -> Value | None:
    """The GPU keeps the type of a constant that has several elements."""
    shape = node.output.shape
    if not 1 < node.output.elements <= MOST_NEW_BYTES // 4:
        return None
    return build.again(
        node,
        *(
            x if x.array is None else build.constant(np.broadcast_to(x.array, shape), x.type)
            for x in node.operands
        ),
    )


@_cure("cumsum", "CUMSUM")
def cumsum_axis(node: DraftNode, build: Builder) -> Value | None:
    x, axis = node.operands[0], axis_of(node)
    if node.options.get("exclusive") or node.options.get("reverse"):
        return None
    if axis:
        return build.again(node, x, axis)
    return build.reshape(build.again(node, build.reshape(x, (1, 1, x.shape[0], -1)), 2), x.shape)


@_cure("arg-max", "ARG_MAX")
def arg_max_channels(node: DraftNode, build: Builder) -> list[Value]:
    """Copies of the first value fill the channels up, and lose every tie to it."""
    x = node.operands[0]
    first = along(build, x, x.rank - 1, 0, 1)
    return redone(build, node, {0: build.concat([x, *[first] * (-x.shape[-1] % _SLICE)], -1)})


@_cure("top-k", "TOPK_V2")
def top_k_channels(node: DraftNode, build: Builder) -> list[Value]:
    """Copies of the smallest value fill the channels up, and lose every tie to it."""
    x = node.operands[0]
    least = build.op("REDUCE_MIN", x, [x.rank - 1], keep_dims=True)
    return redone(build, node, {0: build.concat([x, *[least] * (-x.shape[-1] % _SLICE)], -1)})


@_cure("pad", "MIRROR_PAD", "PAD", "PADV2")
def pad_below_the_batch(node: DraftNode, build: Builder) -> Value | None:
    x, paddings, *value = node.operands
    if x.rank != 3 or paddings.array is None:
        return None
    padded = build.again(node, _lifted(build, x), [[0, 0], *paddings.array.tolist()], *value)
    return build.reshape(padded, node.output.shape)


@_cure("rejoined-split", "CONCATENATION")
def slices_for_parts(node: DraftNode, build: Builder) -> list[Value] | None:
    split = node.operands[0].producer
    if split is None or split.op not in ("SPLIT", "SPLIT_V"):
        return None
    whole, first = data_of(split)[0], split.output
    axis = max(range(whole.rank), key=lambda at: whole.shape[at] - first.shape[at])
    starts = dict(
        zip(split.results, accumulate((part.shape[axis] for part in split.results), initial=0), strict=False)
    )
    slices = {
        part: along(build, whole, axis, starts[part], part.shape[axis])
        for part in dict.fromkeys(node.operands)
    }
    return redone(build, node, {at: slices[part] for at, part in enumerate(node.operands)})


@_cure("lookup-table", "EMBEDDING_LOOKUP")
def flat_table(node: DraftNode, build: Builder) -> Value:
    indices, table = node.operands
    rows = build.reshape(table, (table.shape[0], prod(table.shape[1:])))
    return build.reshape(build.again(node, indices, rows), node.output.shape)


@_cure("transposed-padding", "TRANSPOSE_CONV")
def whole_transposed_convolution(node: DraftNode, build: Builder) -> Value | None:
    """Without padding it gives every position, and a slice takes those that the CPU kernel keeps."""
    _, weights, x = node.operands[:3]
    wanted, strides = node.output.shape, (node.options["stride_h"], node.options["stride_w"])
    sizes = [(n - 1) * step + k for n, k, step in zip(x.shape[1:], weights.shape[1:], strides, strict=False)]
    extra = [size - kept for size, kept in zip(sizes, wanted[1:], strict=False)]
    if min(extra) < 0:
        return None
    whole = build.again(node, [wanted[0], *sizes, wanted[3]], *node.inputs[1:], padding="VALID")
    return build.slice(whole, [0, extra[0] // 2, extra[1] // 2, 0], wanted)
