"""Nodes that a GPU delegate takes, and then computes wrongly or crashes on."""

from math import prod
from struct import pack, unpack

from tflite_partition.delegates.gpu.common import (
    BINARY,
    FLOATS,
    ORDERED,
    are_computed_and_misaligned,
    broadcast_axes,
    four_axes,
    has_computed_groups,
    has_groups,
    is_misaligned,
    needs_flattening,
)
from tflite_partition.delegates.gpu.tensor_types import PACKED_WEIGHTS
from tflite_partition.delegates.operands import padded
from tflite_partition.delegates.patterns import node_pattern, wrong_pattern
from tflite_partition.delegates.rule import Effect, merged
from tflite_partition.delegates.scope import Scope
from tflite_partition.graph.model import Node, Tensor
from tflite_partition.graph.schema import DType, Op

_SLICE = 4  # a GPU stores channels in fours, and fills the last four with zeros


def _is_real(tensor: Tensor) -> bool:
    return tensor.type in FLOATS or tensor.quantization is not None


def _has_ragged_channels(data: Tensor, axis: Tensor) -> bool:
    is_last = not {-1, data.rank - 1}.isdisjoint(axis.values or ())
    return is_last and data.rank > 1 and data.shape[-1] % _SLICE != 0


@wrong_pattern(
    "constant-axes", BINARY, 2, "The GPU lines a constant operand up with the wrong axes of the other."
)
def _constant_axes(_: Node, result: Tensor, first: Tensor, second: Tensor) -> bool:
    if first.is_constant == second.is_constant:
        return False
    constant, data = (first, second) if first.is_constant else (second, first)
    if constant.elements == 1:
        return is_misaligned(data, result)
    axes = padded(constant.shape) if _is_real(constant) else four_axes(constant)
    if axes != broadcast_axes(constant, result) or is_misaligned(data, result):
        return True
    return _is_real(constant) and axes[0] > four_axes(data)[0]


@wrong_pattern(
    "operand-order", ORDERED, 2, "The GPU swaps the operands where the first is an integer constant."
)
def _operand_order(_: Node, result: Tensor, first: Tensor, second: Tensor) -> bool:
    is_table = first.is_constant and first.elements > 1 and not _is_real(first)
    return is_table and not second.is_constant and second.elements == result.elements


@node_pattern(
    "wrong-power",
    "POW",
    "The GPU takes a constant base of 2 or 3 for the exponent, and is wrong for a base of 0 or less unless "
    "the exponent is a constant 2 or 3.",
    Effect.WRONG,
)
def _power(node: Node, scope: Scope) -> bool:
    base, exponent = scope.input(node, 0), scope.input(node, 1)
    if base and base.is_constant:
        return base.elements == 1 and base.values in ((2,), (3,))
    return bool(exponent and exponent.values not in ((2,), (3,))) and may_lack_logarithm(node, scope)


def may_lack_logarithm(node: Node, scope: Scope) -> bool:
    """A shader's `pow` goes through the base's logarithm, which the CPU needs only for a broken exponent."""
    base, exponent = scope.input(node, 0), scope.input(node, 1)
    if not (base and exponent):
        return False
    least = scope.ranges.of(base).low
    if exponent.values:
        return least < 0 and any(each % 1 == 0 for each in exponent.values)
    return least == 0 >= scope.ranges.of(exponent).low


@wrong_pattern(
    "integer-activation", "ADD DIV MUL SUB", 0, "The GPU gets the fused activation of integers wrong."
)
def _integer_activation(node: Node, result: Tensor) -> bool:
    return result.type == DType.INT32 and node.options.get("fused_activation_function") not in (None, "NONE")


@wrong_pattern("integer-scalar", BINARY, 2, "The GPU rounds an INT32 scalar above 16,777,216 to a float.")
def _integer_scalar(_: Node, __: Tensor, *operands: Tensor) -> bool:
    scalars = [
        tensor.values or () for tensor in operands if tensor.type == DType.INT32 and tensor.elements == 1
    ]
    return any(number != int(unpack("f", pack("f", number))[0]) for values in scalars for number in values)


@wrong_pattern("leaky-relu", "LEAKY_RELU", 0, "The GPU's LEAKY_RELU is right only for an alpha from 0 to 1.")
def _leaky_relu(node: Node, _: Tensor) -> bool:
    return not 0 <= node.options.get("alpha", 0) <= 1


@wrong_pattern("softmax", "SOFTMAX", 0, "The GPU takes the only axis of a SOFTMAX for a batch.")
def _softmax(_: Node, result: Tensor) -> bool:
    return result.rank == 1 and result.elements > 1


@wrong_pattern(
    "cumsum", "CUMSUM", 2, "The GPU's CUMSUM is never exclusive or reversed, and needs an axis above 0."
)
def _cumsum(node: Node, _: Tensor, __: Tensor, axis: Tensor) -> bool:
    return bool(node.options.get("exclusive") or node.options.get("reverse") or min(axis.values or (1,)) <= 0)


@wrong_pattern(
    "arg-max",
    "ARG_MAX",
    2,
    "Where all values along the last axis are negative, and their number is no multiple of 4, "
    "the GPU's ARG_MAX gives an index past the end.",
)
def _arg_max(_: Node, __: Tensor, data: Tensor, axis: Tensor) -> bool:
    return _has_ragged_channels(data, axis)


@wrong_pattern(
    "top-k", "TOPK_V2", 1, "The GPU's TOPK_V2 can miss values where their number is no multiple of 4."
)
def _top_k(_: Node, __: Tensor, data: Tensor) -> bool:
    return data.rank > 0 and data.shape[-1] % _SLICE != 0


@wrong_pattern(
    "reverse", "REVERSE_V2", 2, "The GPU reverses the last axis wrongly where its size is no multiple of 4."
)
def _reverse(_: Node, __: Tensor, data: Tensor, axes: Tensor) -> bool:
    return _has_ragged_channels(data, axes) and data.shape[-1] > _SLICE


@wrong_pattern(
    "pad",
    "MIRROR_PAD PAD PADV2",
    1,
    "The GPU's padding is wrong for integers and booleans, along a batch of 1, and in a batch at rank 3.",
)
def _pad(node: Node, result: Tensor, data: Tensor) -> bool:
    if node.op != Op.MIRROR_PAD and not _is_real(data):
        return True
    return four_axes(result)[0] > 1 and (data.rank == 3 or data.shape[:1] == (1,))


@wrong_pattern(
    "one-hot", "ONE_HOT", 1, "The GPU's ONE_HOT is wrong for indices of rank 3 with a middle size above 1."
)
def _one_hot(_: Node, __: Tensor, indices: Tensor) -> bool:
    return indices.rank == 3 and indices.shape[1] > 1


@wrong_pattern(
    "condition-axes", "SELECT_V2", 1, "The GPU lines a condition of lower rank up with the wrong axes."
)
def _condition_axes(_: Node, result: Tensor, condition: Tensor) -> bool:
    return is_misaligned(condition, result)


@wrong_pattern("gather-batches", "GATHER", 0, "The GPU's GATHER ignores batch_dims.")
def _gather_batches(node: Node, _: Tensor) -> bool:
    return bool(node.options.get("batch_dims"))


@wrong_pattern(
    "rows", "FULLY_CONNECTED", 2, "The GPU's FULLY_CONNECTED does not arrange its input into rows."
)
def _rows(_: Node, __: Tensor, data: Tensor, weights: Tensor) -> bool:
    return needs_flattening(data, weights)


@wrong_pattern(
    "computed-filter",
    "CONV_2D DEPTHWISE_CONV_2D",
    2,
    "The GPU is wrong or crashes where a computed filter has groups or a depth multiplier.",
)
def _computed_filter(_: Node, __: Tensor, data: Tensor, weights: Tensor) -> bool:
    return has_computed_groups(data, weights)


@wrong_pattern(
    "fused-tanh",
    "ADD AVERAGE_POOL_2D CONV_2D DEPTHWISE_CONV_2D DIV MAX_POOL_2D MUL SUB",
    0,
    "The GPU applies a fused TANH, which the CPU kernel ignores.",
)
def _fused_tanh(node: Node, _: Tensor) -> bool:
    return node.options.get("fused_activation_function") == "TANH"


@wrong_pattern(
    "transposed-activation", "TRANSPOSE_CONV", 0, "The GPU drops a TRANSPOSE_CONV's fused activation."
)
def _transposed_activation(node: Node, _: Tensor) -> bool:
    return str(node.options.get("fused_activation_function")).startswith("RELU")


@wrong_pattern("boolean-arg-max", "ARG_MAX", 1, "The GPU's ARG_MAX is wrong for booleans.")
def _boolean_arg_max(_: Node, __: Tensor, data: Tensor) -> bool:
    return data.type == DType.BOOL


@wrong_pattern(
    "update-axes",
    "DYNAMIC_UPDATE_SLICE",
    1,
    "Below rank 4, the GPU's DYNAMIC_UPDATE_SLICE is right only for a first size of 1.",
)
def _update_axes(_: Node, __: Tensor, data: Tensor) -> bool:
    return four_axes(data) != padded(data.shape)


@wrong_pattern("adjoint", "BATCH_MATMUL", 0, "The classic GPU delegate ignores adj_x and adj_y.")
def _adjoint(node: Node, _: Tensor) -> bool:
    return bool(node.options.get("adj_x") or node.options.get("adj_y"))


@wrong_pattern("one-hot", "ONE_HOT", 1, "The classic GPU delegate's ONE_HOT reads one index for each batch.")
def _one_index(_: Node, __: Tensor, indices: Tensor) -> bool:
    return any(size > 1 for size in indices.shape[1:])


@wrong_pattern(
    "bias", "FULLY_CONNECTED", 3, "The GPU drops the bias of a FULLY_CONNECTED whose weights are computed."
)
def _bias(_: Node, __: Tensor, ___: Tensor, weights: Tensor, bias: Tensor) -> bool:
    return bias.is_constant and not weights.is_constant


@wrong_pattern(
    "quantized-rows",
    "FULLY_CONNECTED",
    2,
    "With 8-bit weights, the GPU is wrong or fails to compile where a FULLY_CONNECTED merges axes into rows.",
)
def _quantized_rows(_: Node, result: Tensor, data: Tensor, weights: Tensor) -> bool:
    return weights.type in PACKED_WEIGHTS and result.rank == 2 and prod(data.shape[1:-1]) > 1


@wrong_pattern(
    "quantized-groups", "CONV_2D", 2, "The GPU ignores the groups of a 1x1 CONV_2D with 8-bit weights."
)
def _quantized_groups(_: Node, result: Tensor, data: Tensor, weights: Tensor) -> bool:
    return (
        weights.type in PACKED_WEIGHTS and weights.shape[1:3] == (1, 1) and has_groups(data, weights, result)
    )


@wrong_pattern(
    "transposed-padding",
    "TRANSPOSE_CONV",
    3,
    "The GPU shifts the output of this SAME TRANSPOSE_CONV, since it pads by the size of the input.",
)
def _transposed_padding(node: Node, result: Tensor, _: Tensor, weights: Tensor, data: Tensor) -> bool:
    strides = node.options.get("stride_h", 0), node.options.get("stride_w", 0)
    axes = zip(data.shape[1:], weights.shape[1:], result.shape[1:], strides, strict=False)
    return node.options.get("padding", "SAME") == "SAME" and any(
        max((size - 1) * stride + kernel - wanted, 0) // 2 != max(kernel - 1 - (size - 1) % stride, 0) // 2
        for size, kernel, wanted, stride in axes
        if stride > 0
    )


@wrong_pattern(
    "operand-axes",
    BINARY,
    2,
    "The classic GPU delegate lines an operand of lower rank up with the wrong axes.",
)
def _operand_axes(_: Node, result: Tensor, first: Tensor, second: Tensor) -> bool:
    return are_computed_and_misaligned((first, second), result)


@wrong_pattern(
    "dropped-axes",
    "MEAN",
    2,
    "The classic GPU delegate does not move the axes that a MEAN leaves into place.",
)
def _dropped_axes(_: Node, result: Tensor, data: Tensor, axes: Tensor) -> bool:
    reduced = {axis % max(data.rank, 1) for axis in axes.values or ()}
    kept = data.reshaped(tuple(1 if axis in reduced else size for axis, size in enumerate(data.shape)))
    return result.rank > 0 and four_axes(kept) != four_axes(result)


@wrong_pattern(
    "pad", "MIRROR_PAD PAD PADV2", 1, "At rank 3, the classic GPU delegate takes the batch for the height."
)
def _pad_at_rank_3(_: Node, result: Tensor, data: Tensor) -> bool:
    return data.rank == 3 and result.shape[0] > 1


_SHARED = merged(_constant_axes, _cumsum, _transposed_padding, _transposed_activation)
CLASSIC = merged(_SHARED, _adjoint, _one_index, _operand_axes, _dropped_axes, _pad_at_rank_3)
CLASSIC_SOURCE = "the op's parser and kernel in LiteRT's tflite/delegates/gpu/common"
LITERT = merged(
    _SHARED, _operand_order, _power, _integer_activation, _integer_scalar, _leaky_relu, _softmax, _arg_max,
    _top_k, _reverse, _pad, _one_hot, _condition_axes, _gather_batches, _rows, _bias, _computed_filter,
    _fused_tanh, _boolean_arg_max, _update_axes, _quantized_rows, _quantized_groups,
)  # fmt: skip
LITERT_SOURCE = "running the WebGPU back end of ai-edge-litert 2.4.1 against the CPU kernels"
