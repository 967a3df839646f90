"""For each op in advice.REPLACEMENTS, code that uses it and the code that we advise in its place."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from scripts.converter import spec


class Replacement(NamedTuple):
    before: Callable[[Any], Any]
    after: Callable[[Any], Any]
    input: Any = spec(4, 4)
    same_values: bool = True


def _printing(x: Any) -> Any:
    tf.print(x)
    return x + 1


def _patches_by_convolution(x: Any) -> Any:
    return tf.nn.conv2d(x, np.eye(12, dtype="float32").reshape(2, 2, 3, 12), 2, "VALID")


def _average_by_convolution(x: Any) -> Any:
    return tf.nn.conv3d(x, np.tile(np.eye(3, dtype="float32") / 8, (2, 2, 2, 1, 1)), [1, 2, 2, 2, 1], "VALID")


def _pool_twice(x: Any) -> Any:
    planes = tf.nn.max_pool2d(tf.reshape(x, (4, 4, 4, 3)), 2, 2, "VALID")
    return tf.reshape(
        tf.nn.max_pool2d(tf.reshape(planes, (1, 4, 4, 3)), (2, 1), (2, 1), "VALID"), (1, 2, 2, 2, 3)
    )


def _irfft_by_matrices(spectrum: Any) -> Any:
    real, imaginary = (np.fft.irfft(unit * np.eye(9)).astype("float32") for unit in (1, 1j))
    return tf.math.real(spectrum) @ real + tf.math.imag(spectrum) @ imaginary


def _combined_suppression(boxes: Any) -> Any:
    return tf.image.combined_non_max_suppression(boxes[None, :, None], boxes[None, :, :1], 2, 2).nmsed_scores


def _raw_suppression(boxes: Any) -> Any:
    return tf.raw_ops.NonMaxSuppressionV2(
        boxes=boxes, scores=boxes[:, 0], max_output_size=2, iou_threshold=0.5
    )


_IMAGE, _VOLUME, _INTEGERS = spec(1, 4, 4, 3), spec(1, 4, 4, 4, 3), spec(4, dtype="int32")
_SEGMENTS, _ROWS = [0, 0, 0, 1], [[3], [1], [0], [2]]

REPLACEMENTS = {
    "Atan": Replacement(lambda x: tf.atan(x), lambda x: tf.atan2(x, tf.ones_like(x))),
    "AvgPool3D": Replacement(lambda x: tf.nn.avg_pool3d(x, 2, 2, "VALID"), _average_by_convolution, _VOLUME),
    "ClipByValue": Replacement(
        lambda x: tf.raw_ops.ClipByValue(t=x, clip_value_min=1.5, clip_value_max=3.0),
        lambda x: tf.clip_by_value(x, 1.5, 3.0),
    ),
    "CombinedNonMaxSuppression": Replacement(
        _combined_suppression,
        lambda boxes: tf.image.non_max_suppression_with_scores(boxes, boxes[:, 0], 2)[1][None],
    ),
    "Cosh": Replacement(lambda x: tf.cosh(x), lambda x: (tf.exp(x) + tf.exp(-x)) / 2),
    "Cumprod": Replacement(lambda x: tf.math.cumprod(x, 1), lambda x: tf.exp(tf.cumsum(tf.math.log(x), 1))),
    "EnsureShape": Replacement(
        lambda x: tf.ensure_shape(x, (4, 4)) + 1, lambda x: tf.reshape(x, (4, 4)) + 1, spec(None, 4)
    ),
    "ExtractImagePatches": Replacement(
        lambda x: tf.image.extract_patches(x, [1, 2, 2, 1], [1, 2, 2, 1], [1] * 4, "VALID"),
        _patches_by_convolution,
        _IMAGE,
    ),
    "IRFFT": Replacement(lambda x: tf.signal.irfft(x), _irfft_by_matrices, spec(2, 9, dtype="complex64")),
    "LeftShift": Replacement(lambda x: tf.bitwise.left_shift(x, 3), lambda x: x * 8, _INTEGERS),
    "MatrixDiagPartV3": Replacement(
        lambda x: tf.linalg.diag_part(x), lambda x: tf.reduce_sum(x * tf.eye(4), -1)
    ),
    "MaxPool3D": Replacement(lambda x: tf.nn.max_pool3d(x, 2, 2, "VALID"), _pool_twice, _VOLUME),
    "NonMaxSuppressionV2": Replacement(
        _raw_suppression, lambda boxes: tf.image.non_max_suppression(boxes, boxes[:, 0], 2)
    ),
    "PrintV2": Replacement(_printing, lambda x: x + 1),
    "RandomUniformInt": Replacement(
        lambda x: x + tf.random.uniform([4], 0, 5, "int32"),
        lambda x: x + tf.cast(tf.floor(tf.random.uniform([4], 0, 5)), "int32"),
        _INTEGERS,
        same_values=False,
    ),
    "ResizeBicubic": Replacement(
        lambda x: tf.image.resize(x, (8, 8), "bicubic"),
        lambda x: tf.image.resize(x, (8, 8), "bilinear"),
        _IMAGE,
        same_values=False,
    ),
    "SegmentMean": Replacement(
        lambda x: tf.math.segment_mean(x, _SEGMENTS),
        lambda x: tf.math.segment_sum(x, _SEGMENTS) / tf.math.segment_sum(tf.ones_like(x), _SEGMENTS),
    ),
    "Sinh": Replacement(lambda x: tf.sinh(x), lambda x: (tf.exp(x) - tf.exp(-x)) / 2),
    "StringFormat": Replacement(_printing, lambda x: x + 1),
    "Tan": Replacement(lambda x: tf.tan(x), lambda x: tf.sin(x) / tf.cos(x)),
    "TensorScatterSub": Replacement(
        lambda x: tf.tensor_scatter_nd_sub(x, _ROWS, x), lambda x: tf.tensor_scatter_nd_add(x, _ROWS, -x)
    ),
}


def gives_same_values(replacement: Replacement) -> bool:
    shape = [size or 4 for size in replacement.input.shape]
    real, imaginary = np.random.default_rng(0).uniform(1, 4, (2, *shape))
    x = tf.cast(
        real + 1j * imaginary if replacement.input.dtype.is_complex else real, replacement.input.dtype
    )
    before, after = replacement.before(x), replacement.after(x)
    return bool(before.shape == after.shape and np.allclose(before, after, rtol=1e-4, atol=1e-5))
