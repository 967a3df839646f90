"""Convolutions, pools and matrix products, in the forms that a delegate takes."""

from functools import reduce
from typing import Any

import numpy as np

from tflite_partition.draft.arrays import real_array
from tflite_partition.draft.builder import Builder
from tflite_partition.draft.graph import DraftNode, Value
from tflite_partition.graph.model import Quantization
from tflite_partition.graph.schema import DType, Op
from tflite_partition.graph.types import FLOAT16_LEAST, FLOAT16_MAX
from tflite_partition.rewrite.conditions import clamping_activation, float32, not_empty
from tflite_partition.rewrite.rule import ROUNDING, always, condition, pattern, rewrite
from tflite_partition.rewrite.rules.elementwise import without_infinities
from tflite_partition.rewrite.rules.norms import largest_magnitude
from tflite_partition.rewrite.rules.quantized import bias_scales, scale_of

_BIAS = "bias", "A missing bias becomes zeros, and a computed one becomes an ADD."
_CHANNELS = (
    "convolution-groups",
    "A depth multiplier becomes repeated channels, and groups become convolutions.",
)
_POOLS = "pool", "A pool that the delegate refuses becomes a depthwise convolution or another pool."
_MOST_PARTS = 32


def _zero_bias(b: Builder, x: Value, weights: Value, channels: int) -> Value:
    if not (x.is_quantized and x.quantization and weights.quantization):
        return b.constant(np.zeros(channels))
    type = DType.INT64 if x.type == DType.INT16 else DType.INT32
    return b.constant(np.zeros(channels), type, bias_scales(x.quantization, weights.quantization))


@rewrite(*_BIAS, ops="CONV_2D DEPTHWISE_CONV_2D", error=ROUNDING, resizable=True, exact_for=always)
def missing_bias(b: Builder, x: Value, weights: Value, bias: Value | None = None) -> Value | None:
    if bias:
        return None
    channels = weights.shape[0 if b.node.op == Op.CONV_2D else -1]
    return b.again(b.node, x, weights, _zero_bias(b, x, weights, channels))


@pattern
def _has_computed_bias(b: Builder) -> bool:
    """To a GPU, so is the bias of a FULLY_CONNECTED whose weights are computed."""
    _, weights, *bias = b.node.operands
    return bool(bias) and not (
        bias[0].is_weights and (weights.is_constant or b.node.op != Op.FULLY_CONNECTED)
    )


@rewrite(
    *_BIAS,
    ops="CONV_2D DEPTHWISE_CONV_2D FULLY_CONNECTED",
    needs=[float32, _has_computed_bias, clamping_activation],
    error=ROUNDING,
    resizable=True,
)
def separate_bias(b: Builder, x: Value, weights: Value, bias: Value) -> Value:
    is_matrix = b.node.op == Op.FULLY_CONNECTED
    zeros = None if is_matrix else b.constant(np.zeros(bias.elements))
    (product,) = b.with_inputs(b.node, {2: zeros}, fused_activation_function="NONE")
    return b.add(product, b.reshape(bias, [-1]), fused_activation_function=b.node.activation)


@rewrite(
    *_CHANNELS,
    ops="DEPTHWISE_CONV_2D",
    needs=[not_empty],
    error=ROUNDING,
    resizable=True,
    exact_for=always,
)
def stated_multiplier(b: Builder, x: Value, weights: Value, *_: Value) -> list[Value] | None:
    """The CPU kernel works it out from the shapes, so a file can state another."""
    multiplier = weights.shape[-1] // x.shape[-1]
    is_right = multiplier == b.option("depth_multiplier") or not x.signature or x.signature[-1] < 0
    return None if is_right else b.with_inputs(b.node, {}, depth_multiplier=multiplier)


@rewrite(*_CHANNELS, ops="DEPTHWISE_CONV_2D", needs=[not_empty], error=ROUNDING)
def repeated_channels(b: Builder, x: Value, weights: Value, *_: Value) -> list[Value] | None:
    (batch, height, width, channels), multiplier = x.shape, weights.shape[-1] // x.shape[-1]
    if not 1 < multiplier <= _MOST_PARTS or x.is_float != weights.is_float:
        return None
    copies = b.concat([b.reshape(x, (batch, height, width * channels, 1))] * multiplier, 3)
    return b.with_inputs(b.node, {0: b.reshape(copies, (batch, height, width, -1))}, depth_multiplier=1)


def _groups(b: Builder) -> int:
    return b.node.operands[0].shape[-1] // b.node.operands[1].shape[-1]


@pattern
def _has_float_groups(b: Builder) -> bool:
    return _groups(b) > 1 and all(each.type == DType.FLOAT32 for each in b.node.operands)


@condition(f"it has more than {_MOST_PARTS} groups")
def _few_groups(b: Builder) -> bool:
    return _groups(b) <= _MOST_PARTS


@rewrite(*_CHANNELS, ops="CONV_2D", needs=[_has_float_groups, _few_groups], error=ROUNDING)
def separate_groups(b: Builder, x: Value, *parameters: Value) -> Value:
    filters, depth, groups = parameters[0].shape[0], parameters[0].shape[-1], _groups(b)
    count = filters // groups
    parts = [
        [
            b.narrow(x, 3, group * depth, depth),
            *(b.narrow(v, 0, group * count, count) for v in parameters),
        ]
        for group in range(groups)
    ]
    return b.concat([b.again(b.node, *operands) for operands in parts], 3)


def _has_one_tap(pool: DraftNode) -> bool:
    return bool(pool.option("filter_height") == pool.option("filter_width") == 1)


@rewrite(*_POOLS, ops="AVERAGE_POOL_2D MAX_POOL_2D", error=ROUNDING, exact_for=_has_one_tap)
def pool_as_convolution(b: Builder, x: Value) -> Value | None:
    options = b.node.options
    window = options["filter_height"], options["filter_width"]
    shape = (1, *window, x.shape[-1])
    if window == (1, 1) and scale_of(x) and scale_of(x) == scale_of(b.result):
        weights = b.constant(np.ones(shape), x.type, Quantization((1.0,), (0,), 0, None, {}))
    elif x.type == DType.FLOAT32 and (
        window == (1, 1) or (b.node.op, options["padding"]) == (Op.AVERAGE_POOL_2D, "VALID")
    ):
        weights = b.constant(np.full(shape, 1 / (window[0] * window[1])))
        x = without_infinities(b, x)  # XNNPACK pads a filter with zeros, and multiplies by those too
    else:
        return None
    kept = {name: options[name] for name in ("padding", "stride_h", "stride_w", "fused_activation_function")}
    bias = _zero_bias(b, x, weights, x.shape[-1])
    return b.op(Op.DEPTHWISE_CONV_2D, x, weights, bias, like=b.result, depth_multiplier=1, **kept)


@rewrite(*_POOLS, ops="L2_POOL_2D", needs=[float32, clamping_activation], error=ROUNDING, resizable=True)
def l2_pool(b: Builder, x: Value) -> Value:
    """For float16, each channel is squared in units of its largest magnitude."""
    unit = (
        b.maximum(largest_magnitude(b, x, [1, 2]), FLOAT16_LEAST) if b.ranges.largest == FLOAT16_MAX else None
    )
    squares = b.op(Op.SQUARE, b.div(x, unit) if unit else x)
    options = {**b.node.options, "fused_activation_function": "NONE"}
    root = b.op(Op.SQRT, b.op(Op.AVERAGE_POOL_2D, squares, **options))
    return _activated(b, b.mul(root, unit) if unit else root)


@condition(f"its filter has more than {_MOST_PARTS} planes")
def _few_planes(b: Builder) -> bool:
    return b.node.operands[1].shape[0] <= _MOST_PARTS


@rewrite(
    "conv-3d",
    "CONV_3D becomes a CONV_2D for each plane of its filter.",
    ops="CONV_3D",
    needs=[float32, _few_planes, clamping_activation],
    error=ROUNDING,
)
def conv_3d(b: Builder, x: Value, weights: Value, *bias: Value) -> Value | None:
    """The planes of the volume are the convolutions' batch."""
    options, filters = b.node.options, real_array(weights)
    if filters is None:
        return None
    (batch, depth, height, width, channels), count = x.shape, b.result.shape[1]
    stride, dilation = options["stride_d"], options.get("dilation_d_factor", 1)
    reach = (count - 1) * stride + 1
    planes = b.reshape(x, (batch, depth, height * width, channels))
    if missing := max(reach + (len(filters) - 1) * dilation - depth, 0):
        planes = b.op(Op.PAD, planes, [[0, 0], [missing // 2, missing - missing // 2], [0, 0], [0, 0]])
    names = ("padding", "stride_h", "stride_w", "dilation_h_factor", "dilation_w_factor")
    flat, terms = {name: options[name] for name in names}, []
    for at, plane in enumerate(filters):
        seen = b.narrow(planes, 1, at * dilation, reach)
        if stride > 1:
            seen = b.op(Op.STRIDED_SLICE, seen, [0] * 4, seen.shape, [1, stride, 1, 1])
        images = b.reshape(seen, (batch * count, height, width, channels))
        addend = bias[0] if bias and not at else b.constant(np.zeros(plane.shape[-1]))
        terms.append(b.op(Op.CONV_2D, images, b.constant(plane.transpose(3, 0, 1, 2)), addend, **flat))
    return b.reshape(_activated(b, reduce(b.add, terms)), b.result.shape)


def unfused_activation(b: Builder, *_: Value) -> Value | None:
    if b.node.activation == "NONE":
        return None
    (plain,) = b.with_inputs(b.node, {}, fused_activation_function="NONE")
    return b.op(Op(b.node.activation), plain, like=b.result)


def _activated(b: Builder, x: Value) -> Value:
    return x if b.node.activation == "NONE" else b.op(Op(b.node.activation), x)


_PRODUCTS = (
    "matrix-product",
    "A matrix product is transposed, or changes between BATCH_MATMUL and FULLY_CONNECTED.",
)


def _flipped(b: Builder, x: Value, is_wanted: bool = True) -> Value:
    if not is_wanted:
        return x
    order = [*range(x.rank - 2), x.rank - 1, x.rank - 2]
    if x.producer and x.producer.op == Op.TRANSPOSE:
        source, earlier = x.producer.operands
        if (
            earlier.array is not None
            and earlier.array.tolist() == order
            and source.quantization == x.quantization
        ):
            return source
    return b.transpose(x, order)


@pattern
def _plain_product(b: Builder) -> bool:
    """A hybrid op rounds its left side row by row, and 16-bit kernels have rules of their own."""
    types = {value.type for value in (*b.node.operands[:2], b.result)}
    return types in ({DType.FLOAT32}, {DType.INT8}) and bool(_one_scale.holds(b))


@pattern
def _one_scale(b: Builder) -> bool:
    return all(not each.quantization or len(each.quantization.scales) < 2 for each in b.node.operands[:2])


@rewrite(*_PRODUCTS, ops="BATCH_MATMUL", needs=[_plain_product], error=ROUNDING, resizable=True)
def constant_on_the_right(b: Builder, left: Value, right: Value) -> Value | None:
    """A·B is the transpose of Bᵀ·Aᵀ."""
    if not left.is_weights or right.is_weights:
        return None
    if left.rank <= right.rank and left.elements == left.shape[-2] * left.shape[-1]:
        left = b.reshape(left, left.shape[-2:])
    rows = _flipped(b, right, not b.option("adj_y"))
    columns = _flipped(b, left, not b.option("adj_x"))
    return _flipped(b, b.op(Op.BATCH_MATMUL, rows, columns, like=b.result))


@rewrite(*_PRODUCTS, ops="BATCH_MATMUL", needs=[_one_scale], error=ROUNDING, resizable=True, exact_for=always)
def without_adjoints(b: Builder, *_: Value) -> Value | None:
    adjoints = [bool(b.option(name)) for name in ("adj_x", "adj_y")]
    if not any(adjoints):
        return None
    operands = [_flipped(b, *pair) for pair in zip(b.node.operands, adjoints, strict=True)]
    return b.again(b.node, *operands, adj_x=False, adj_y=False)


@rewrite(*_PRODUCTS, ops="BATCH_MATMUL", needs=[_plain_product], error=ROUNDING)
def as_fully_connected(b: Builder, x: Value, matrix: Value) -> Value | None:
    is_symmetric = not (matrix.is_quantized and matrix.quantization and any(matrix.quantization.zero_points))
    is_one = matrix.elements == matrix.shape[-2] * matrix.shape[-1]
    if not (matrix.is_weights and is_symmetric and is_one):
        return None
    weights = _flipped(b, b.reshape(matrix, matrix.shape[-2:]), not b.option("adj_y"))
    rows = _flipped(b, x, bool(b.option("adj_x")))
    product = b.op(Op.FULLY_CONNECTED, rows, weights, None, like=b.result, keep_num_dims=True)
    return b.reshape(product, b.result.shape)


@rewrite(*_PRODUCTS, ops="FULLY_CONNECTED", needs=[float32, clamping_activation], error=ROUNDING)
def as_batch_matmul(b: Builder, x: Value, weights: Value, bias: Value | None = None) -> Value | None:
    if weights.type != DType.FLOAT32 or weights.is_weights:
        return None
    activation, units = b.node.activation, weights.shape[0]
    columns = b.reshape(_flipped(b, weights), (1, -1, units))
    product = b.op(Op.BATCH_MATMUL, b.reshape(x, (1, -1, weights.shape[1])), columns)
    addend = b.reshape(bias, [units]) if bias else 0  # the ADD also clamps an infinity, as the layer did
    product = b.add(product, addend, fused_activation_function=activation)
    return b.reshape(product, b.result.shape)


@rewrite("matrix-rows", "A FULLY_CONNECTED gets its input as a matrix of rows.", ops="FULLY_CONNECTED")
def in_rows(b: Builder, x: Value, weights: Value, *_: Value) -> Value | None:
    depth = weights.shape[-1]
    is_in_rows = 2 <= x.rank <= 6 and x.shape[-1] == depth  # other rewrites lower a higher rank
    if is_in_rows or len(b.node.results) > 1:
        return None
    product = b.again(b.node, b.reshape(x, (-1, depth)), *b.node.inputs[1:], keep_num_dims=False)
    return b.reshape(product, b.result.shape)


@rewrite(
    "dense-as-convolution",
    "A UINT8 FULLY_CONNECTED becomes a 1x1 CONV_2D.",
    ops="FULLY_CONNECTED",
    needs=[clamping_activation],
)
def as_convolution(b: Builder, x: Value, weights: Value, bias: Value | None = None) -> Value | None:
    if not (x.type == weights.type == b.result.type == DType.UINT8 and x.quantization):
        return None
    if b.node.options.get("weights_format", "DEFAULT") != "DEFAULT" or not weights.quantization:
        return None
    units, depth = weights.shape
    if (kernel := b.rearranged(weights, lambda array: array.reshape(units, 1, 1, depth))) is None:
        return None
    if bias is None:
        bias = b.constant([0] * units, DType.INT32, bias_scales(x.quantization, weights.quantization))
    options: dict[str, Any] = {
        "padding": "VALID",
        "stride_h": 1,
        "stride_w": 1,
        "fused_activation_function": b.node.activation,
    }
    image = b.reshape(x, (1, 1, -1, depth))
    product = b.op(Op.CONV_2D, image, kernel, b.reshape(bias, [units]), like=b.result, **options)
    return b.reshape(product, b.result.shape)
