"""An ordinary use of each TensorFlow op that has a builtin, for any element type."""

import inspect
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from scripts.converter import convert, spec

Recipe = Callable[[Any, Any], Any]  # of two tensors of SHAPE

SHAPE = (2, 4, 4, 4)
TYPES = (
    "FLOAT32", "FLOAT64", "FLOAT16", "BFLOAT16", "INT8", "INT16", "INT32", "INT64",
    "UINT8", "UINT16", "UINT32", "UINT64", "BOOL", "STRING", "COMPLEX64",
)  # fmt: skip
_UNARY = """Abs Ceil ComplexAbs Cos Elu Exp Floor Imag Inv IsFinite IsNan LRN LeakyRelu Log LogSoftmax
LogicalNot Neg Real Reciprocal Relu Relu6 Round Rsqrt Selu Sigmoid Sign Sin Softmax Softplus Softsign Sqrt
Square Tanh Where"""
_BINARY = """AddV2 Atan2 BatchMatMulV2 BitwiseXor Div DivNoNan Equal FloorDiv FloorMod Greater GreaterEqual
Less LessEqual LogicalAnd LogicalOr Maximum Minimum Mul MulNoNan NotEqual Pow RealDiv RightShift
SquaredDifference Sub TruncateDiv Xdivy Xlog1py Xlogy"""


def _raw(op: str, arity: int) -> Recipe:
    function = getattr(tf.raw_ops, op)
    names = list(inspect.signature(function).parameters)[:arity]
    return lambda x, y: function(**dict(zip(names, (x, y), strict=False)))


def _ramp(like: Any, *shape: int) -> Any:
    """A constant that the converter cannot fold away, as it can ones and zeros."""
    with tf.init_scope():
        return tf.cast(tf.reshape(tf.range(2, 2 + tf.reduce_prod(shape)), shape), like.dtype).numpy()


def _reshaped(x: Any, *shape: int) -> Any:
    return tf.reshape(x, shape)


def _batch_norm(x: Any, _: Any) -> Any:
    values = [1.0, 2.0, 3.0, 4.0]
    return tf.compat.v1.nn.fused_batch_norm(x, values, values, values, values, is_training=False)[0]


RECIPES: dict[str, Recipe] = {
    **{op: _raw(op, 1) for op in _UNARY.split()},
    **{op: _raw(op, 2) for op in _BINARY.split()},
    "AddN": lambda x, y: tf.add_n([x, y, x]),
    "All": lambda x, y: tf.reduce_all(x, 1),
    "Any": lambda x, y: tf.reduce_any(x, 1),
    "ArgMax": lambda x, y: tf.argmax(x, 1),
    "ArgMin": lambda x, y: tf.argmin(x, 1),
    "AvgPool": lambda x, y: tf.nn.avg_pool2d(x, 2, 2, "VALID"),
    "BatchToSpaceND": lambda x, y: tf.batch_to_space(x, [2], [[0, 0]]),
    "BiasAdd": lambda x, y: tf.nn.bias_add(x, _ramp(x, 4)),
    "BroadcastTo": lambda x, y: tf.broadcast_to(x, (2, *SHAPE)),
    "Bucketize": lambda x, y: tf.raw_ops.Bucketize(input=x, boundaries=[0.0, 2.0]),
    "ConcatV2": lambda x, y: tf.concat([x, y], 1),
    "Conv2D": lambda x, y: tf.nn.conv2d(x, _ramp(x, 3, 3, 4, 2), 1, "SAME"),
    "Conv2DBackpropInput": lambda x, y: tf.nn.conv2d_transpose(x, _ramp(x, 3, 3, 4, 4), (2, 8, 8, 4), 2),
    "Conv3D": lambda x, y: tf.nn.conv3d(_reshaped(x, 1, *SHAPE), _ramp(x, 2, 2, 2, 4, 2), [1] * 5, "SAME"),
    "Cumsum": lambda x, y: tf.cumsum(x, 1),
    "DepthToSpace": lambda x, y: tf.nn.depth_to_space(x, 2),
    "DepthwiseConv2dNative": lambda x, y: tf.nn.depthwise_conv2d(x, _ramp(x, 3, 3, 4, 1), [1] * 4, "SAME"),
    "Einsum": lambda x, y: tf.einsum("abcd,abed->abce", x, y),
    "ExpandDims": lambda x, y: tf.expand_dims(x, 1),
    "Fill": lambda x, y: tf.fill((3, 3), x[0, 0, 0, 0]),
    "FusedBatchNormV3": _batch_norm,
    "GatherNd": lambda x, y: tf.gather_nd(x, [[1, 2], [0, 1]]),
    "GatherV2": lambda x, y: tf.gather(x, [2, 0], axis=1),
    "Identity": lambda x, y: tf.identity(x),
    "MatMul": lambda x, y: tf.matmul(_reshaped(x, 8, 16), _reshaped(y, 16, 8)),
    "MatrixBandPart": lambda x, y: tf.linalg.band_part(x, -1, 0),
    "MatrixDiagV3": lambda x, y: tf.linalg.diag(x),
    "MatrixSetDiagV3": lambda x, y: tf.linalg.set_diag(x, y[..., 0]),
    "Max": lambda x, y: tf.reduce_max(x, 1),
    "MaxPool": lambda x, y: tf.nn.max_pool2d(x, 2, 2, "VALID"),
    "Mean": lambda x, y: tf.reduce_mean(x, 1),
    "Min": lambda x, y: tf.reduce_min(x, 1),
    "MirrorPad": lambda x, y: tf.pad(x, [[1, 1]] * 4, "REFLECT"),
    "Multinomial": lambda x, y: tf.random.categorical(_reshaped(x, 8, 16), 1),
    "NonMaxSuppressionV4": lambda x, y: tf.image.non_max_suppression(
        _reshaped(x, 32, 4), _reshaped(y, -1)[:32], 3
    ),
    "OneHot": lambda x, y: tf.one_hot(tf.argmax(tf.random.uniform((2, 3))), 3, dtype=x.dtype),
    "Pack": lambda x, y: tf.stack([x, y], 1),
    "Pad": lambda x, y: tf.raw_ops.Pad(input=x, paddings=[[1, 1]] * 4),
    "PadV2": lambda x, y: tf.raw_ops.PadV2(input=x, paddings=[[1, 1]] * 4, constant_values=_ramp(x)),
    "Prod": lambda x, y: tf.reduce_prod(x, 1),
    "RandomStandardNormal": lambda x, y: tf.raw_ops.RandomStandardNormal(shape=SHAPE, dtype=x.dtype),
    "RandomUniform": lambda x, y: tf.raw_ops.RandomUniform(shape=SHAPE, dtype=x.dtype),
    "Range": lambda x, y: tf.range(x[0, 0, 0, 0]),
    "Reshape": lambda x, y: tf.reshape(x, (8, 16)),
    "ResizeBilinear": lambda x, y: tf.raw_ops.ResizeBilinear(images=x, size=(8, 8)),
    "ResizeNearestNeighbor": lambda x, y: tf.raw_ops.ResizeNearestNeighbor(images=x, size=(8, 8)),
    "ReverseSequence": lambda x, y: tf.reverse_sequence(x, [2, 3], 1, 0),
    "ReverseV2": lambda x, y: tf.reverse(x, [1]),
    "Roll": lambda x, y: tf.roll(x, 1, 1),
    "ScatterNd": lambda x, y: tf.scatter_nd([[2], [0]], x, (3, 4, 4, 4)),
    "SegmentSum": lambda x, y: tf.math.segment_sum(x, [0, 0]),
    "SelectV2": lambda x, y: tf.where([True, False, False, True], x, y),
    "Shape": lambda x, y: tf.shape(x),
    "Size": lambda x, y: tf.size(x),
    "Slice": lambda x, y: tf.slice(x, [1] * 4, [1, 2, 2, 2]),
    "SpaceToBatchND": lambda x, y: tf.space_to_batch(x, [2, 2], [[0, 0]] * 2),
    "SpaceToDepth": lambda x, y: tf.nn.space_to_depth(x, 2),
    "Split": lambda x, y: tf.split(x, 2, 1),
    "SplitV": lambda x, y: tf.split(x, [1, 3], 1),
    "Squeeze": lambda x, y: tf.squeeze(tf.reshape(x, (1, -1))),
    "StridedSlice": lambda x, y: x[:, ::2],
    "Sum": lambda x, y: tf.reduce_sum(x, 1),
    "TensorScatterAdd": lambda x, y: tf.tensor_scatter_nd_add(x, [[1], [0]], y),
    "TensorScatterUpdate": lambda x, y: tf.tensor_scatter_nd_update(x, [[1], [0]], y),
    "Tile": lambda x, y: tf.tile(x, [1, 2, 1, 2]),
    "TopKV2": lambda x, y: tf.math.top_k(x, 2).values,
    "Transpose": lambda x, y: tf.transpose(x),
    "Unique": lambda x, y: tf.unique(_reshaped(x, -1)).y,
    "Unpack": lambda x, y: tf.unstack(x, axis=1),
    "UnsortedSegmentMax": lambda x, y: tf.math.unsorted_segment_max(x, [1, 1], 2),
    "UnsortedSegmentMin": lambda x, y: tf.math.unsorted_segment_min(x, [1, 1], 2),
    "UnsortedSegmentProd": lambda x, y: tf.math.unsorted_segment_prod(x, [1, 1], 2),
    "UnsortedSegmentSum": lambda x, y: tf.math.unsorted_segment_sum(x, [1, 1], 2),
    "ZerosLike": lambda x, y: tf.raw_ops.ZerosLike(x=x),
}


def convert_recipe(op: str, type: str, **settings: Any) -> bytes | None:
    """None where TensorFlow has no such op for the type, or the converter gives up."""
    # A static shape would be folded into a constant.
    shape = (None, *SHAPE[1:]) if op in ("Shape", "Size", "ZerosLike") else SHAPE
    try:
        return convert(RECIPES[op], [spec(*shape, dtype=type.lower())] * 2, **settings)
    except Exception:  # TensorFlow's refusals have no common base class
        return None
