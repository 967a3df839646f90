"""The output shapes of ops that compute: elementwise ops, reductions, layers, and the stock custom ops."""

from collections.abc import Mapping
from math import prod
from typing import Any

from tflite_partition.errors import ModelError
from tflite_partition.facts.prepare.operands import (
    KernelContext,
    Shape,
    ShapeRule,
    ShapesRule,
    axis_of,
    broadcast,
    by_op,
    replaced,
)

_LIKE_INPUT = """ABS ADD_N ATAN2 BUCKETIZE CAST CEIL COMPLEX_ABS COS CUMSUM DENSIFY DEQUANTIZE
    DYNAMIC_UPDATE_SLICE ELU EXP FAKE_QUANT FLOOR GELU HARD_SWISH IMAG L2_NORMALIZATION LEAKY_RELU
    LOCAL_RESPONSE_NORMALIZATION LOG LOGICAL_NOT LOGISTIC LOG_SOFTMAX MATRIX_SET_DIAG NEG QUANTIZE REAL RELU
    RELU6 RELU_0_TO_1 RELU_N1_TO_1 REVERSE_SEQUENCE REVERSE_V2 ROUND RSQRT SIGN SIN SOFTMAX SQRT SQUARE TANH
    ZEROS_LIKE STABLEHLO_ADD STABLEHLO_AND STABLEHLO_MAXIMUM STABLEHLO_MINIMUM STABLEHLO_MULTIPLY
    STABLEHLO_SCATTER STABLEHLO_SHIFT_LEFT"""
_BROADCASTING = """ADD BITWISE_XOR DIV EQUAL FLOOR_DIV FLOOR_MOD GREATER GREATER_EQUAL LESS LESS_EQUAL
    LOGICAL_AND LOGICAL_OR MAXIMUM MINIMUM MUL NOT_EQUAL POW PRELU RIGHT_SHIFT SQUARED_DIFFERENCE SUB"""
ELEMENTWISE = by_op({_LIKE_INPUT: 1, _BROADCASTING: 2})  # how many inputs decide the shape
CUSTOM_OPS = ("AudioSpectrogram", "Mfcc", "TFLite_Detection_PostProcess")  # those in the tables below

# The positions of an LSTM's recurrent weights for the output gate, whose width is the output's.
_LSTM_WEIGHTS, _BACKWARD_LSTM_WEIGHTS = 8, 25
_SLIDE_OPTIONS = [(f"stride_{axis}", f"dilation_{axis}_factor") for axis in "dhw"]


def _select(op: KernelContext) -> Shape:
    shapes = op.shapes()
    if all(prod(shape) == 1 for shape in (*shapes, op.output().shape)):
        return op.output().shape  # the kernel leaves single elements at the rank that the file gives
    return broadcast(*shapes) if op.node.op == "SELECT_V2" else shapes[1]


def _reduction(op: KernelContext) -> Shape:
    shape, keep = op.shape(), op.option("keep_dims")
    axes = {axis_of(axis, len(shape)) for axis in op.values(1)} if shape else set()
    return [1 if axis in axes else size for axis, size in enumerate(shape) if keep or axis not in axes]


def _slide(op: KernelContext, window: Shape, channels: int) -> Shape:
    """The shape after `window` slides over the axes between batch and channels."""
    options, (batch, *sizes, _) = op.node.options, op.shape()
    shape, is_valid = [batch], options["padding"] == "VALID"
    for (stride, dilation), size, extent in zip(_SLIDE_OPTIONS[-len(window) :], sizes, window, strict=True):
        lost = (extent - 1) * options.get(dilation, 1) if is_valid else 0
        shape.append(-((lost - size) // options[stride]))
    return [*shape, channels]


def _convolution(op: KernelContext, channel_axis: int) -> Shape:
    weights = op.shape(1)
    return _slide(op, weights[1:3], weights[channel_axis])


def _pool(op: KernelContext) -> Shape:
    return _slide(op, (op.option("filter_height"), op.option("filter_width")), op.shape()[3])


def _windows(sizes: Shape, window: Shape, strides: Shape, dilations: Shape) -> Shape:
    axes = zip(sizes, window, strides, dilations, strict=True)
    return [max((size - (extent - 1) * gap - 1) // stride + 1, 0) for size, extent, stride, gap in axes]


def _stablehlo_reduce_window(op: KernelContext) -> Shape:
    ones = [1] * op.input(0).rank
    padding, gaps = op.option("padding", [0, 0] * len(ones)), op.option("base_dilations", ones)
    axes = zip(op.shape(), gaps, padding[::2], padding[1::2], strict=True)
    sizes = [(size - 1) * gap + 1 + low + high for size, gap, low, high in axes]
    names = ("window_dimensions", "window_strides", "window_dilations")
    return _windows(sizes, *(op.option(name, ones) for name in names))


def _fully_connected(op: KernelContext) -> Shape:
    units, depth = op.shape(1)
    return (
        replaced(op.shape(), -1, units) if op.option("keep_num_dims") else (prod(op.shape()) // depth, units)
    )


def _batch_matmul(op: KernelContext) -> Shape:
    left, right = op.shapes()
    rows, columns = left[-1 if op.option("adj_x") else -2], right[-2 if op.option("adj_y") else -1]
    return *broadcast(left[:-2], right[:-2]), rows, columns


def _both_ways(op: KernelContext, forward: int, backward: int) -> list[Shape]:
    widths = [forward + backward] if op.option("merge_outputs") else [forward, backward]
    return [replaced(op.shape(), -1, width) for width in widths]


def _lstm(op: KernelContext) -> list[Shape]:
    if op.option("kernel_type") != "BASIC":
        return [(op.shape()[0], op.shape(_LSTM_WEIGHTS)[1])]
    batch, (gates, depth) = op.shape()[0], op.shape(2)
    return [op.shape(1), op.shape(4), (batch, depth), (batch, gates)]


def _projection(op: KernelContext) -> Shape:
    return op.shape()[:1] if op.option("type") == "SPARSE" else [prod(op.shape())]


def _attributes(op: KernelContext) -> Mapping[str, Any]:
    from tflite_partition.graph import flexbuffer  # few models need it, and every report imports this

    try:
        return dict(flexbuffer.loads(op.node.custom_options))
    except ModelError as error:
        raise ValueError("the options cannot be read") from error


def _count(attributes: Mapping[str, Any], name: str) -> int:
    return int(attributes.get(name, 0))


def _detections(op: KernelContext) -> list[Shape]:
    attributes = _attributes(op)
    count = _count(attributes, "max_detections") * _count(attributes, "max_classes_per_detection")
    return [(1, count, 4), (1, count), (1, count), (1,)]


def _spectrogram(op: KernelContext) -> Shape:
    attributes, (samples, channels) = _attributes(op), op.shape()
    window, stride = _count(attributes, "window_size"), _count(attributes, "stride")
    frames = 0 if samples < window else 1 + (samples - window) // stride
    return channels, frames, 1 + (1 << (window - 1).bit_length()) // 2


SHAPE: dict[str, ShapeRule] = by_op(
    {
        _LIKE_INPUT: KernelContext.shape,
        _BROADCASTING: lambda op: broadcast(op.shape(0), op.shape(1)),
        "SELECT SELECT_V2": _select,
        "MEAN SUM REDUCE_ALL REDUCE_ANY REDUCE_MAX REDUCE_MIN REDUCE_PROD": _reduction,
        "ARG_MAX ARG_MIN": lambda op: replaced(op.shape(), op.scalar(1)),
        "CONV_2D": lambda op: _convolution(op, 0),
        "DEPTHWISE_CONV_2D": lambda op: _convolution(op, 3),
        "CONV_3D": lambda op: _slide(op, op.shape(1)[:3], op.shape(1)[4]),
        "TRANSPOSE_CONV CONV_3D_TRANSPOSE": lambda op: op.values(0),
        "AVERAGE_POOL_2D L2_POOL_2D MAX_POOL_2D": _pool,
        "RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR": lambda op: (op.shape()[0], *op.values(1), op.shape()[3]),
        "REDUCE_WINDOW": lambda op: _windows(op.shape(), op.values(2), op.values(3), op.values(4)),
        "STABLEHLO_REDUCE_WINDOW": _stablehlo_reduce_window,
        "BATCH_MATMUL": _batch_matmul,
        "RNN UNIDIRECTIONAL_SEQUENCE_RNN": lambda op: replaced(op.shape(), -1, op.shape(1)[0]),
        "UNIDIRECTIONAL_SEQUENCE_LSTM": lambda op: replaced(op.shape(), -1, op.shape(_LSTM_WEIGHTS)[1]),
        "SVDF": lambda op: (op.shape()[0], op.shape(1)[0] // op.option("rank")),
        "LSH_PROJECTION": _projection,
        "RFFT2D": lambda op: (*op.shape()[:-2], op.values(1)[0], op.values(1)[1] // 2 + 1),
        "AudioSpectrogram": _spectrogram,
        "Mfcc": lambda op: replaced(op.shape(), -1, _count(_attributes(op), "dct_coefficient_count")),
    }
)

SHAPES: dict[str, ShapesRule] = {
    "FULLY_CONNECTED": lambda op: [_fully_connected(op)],  # shuffled weights add a workspace as an output
    "LSTM": _lstm,
    "BIDIRECTIONAL_SEQUENCE_RNN": lambda op: _both_ways(op, op.shape(1)[0], op.shape(5)[0]),
    "BIDIRECTIONAL_SEQUENCE_LSTM": lambda op: _both_ways(
        op, op.shape(_LSTM_WEIGHTS)[1], op.shape(_BACKWARD_LSTM_WEIGHTS)[1]
    ),
    "TFLite_Detection_PostProcess": _detections,
}
