"""Normalizations and softmaxes, written with sums and products."""

import numpy as np

from tflite_partition.draft.builder import Builder
from tflite_partition.draft.graph import DraftNode, Value
from tflite_partition.transforms.fixes.arithmetic.operands import activation_of, is_float32
from tflite_partition.transforms.fixes.arithmetic.ranges import is_finite
from tflite_partition.transforms.fixes.rule import ROUNDING, fix

_SOFTMAX = "softmax", "SOFTMAX loses its beta to a MUL; it and LOG_SOFTMAX are written with EXP and SUM."
_EPSILON = 1e-6  # the kernel's


@fix(
    "l2-normalization",
    "L2_NORMALIZATION becomes x / max(sqrt(Σx²), ε).",
    ops=["L2_NORMALIZATION"],
    error=ROUNDING,
    resizable=True,
)
def l2_normalization(node: DraftNode, build: Builder) -> Value | None:
    """ε² would be 0 in float16, so the root comes first. The kernel refuses any fused activation."""
    (x,) = node.operands
    if not is_float32(node) or activation_of(node) != "NONE":
        return None
    squares = build.sum(build.op("SQUARE", x), [x.rank - 1], keep_dims=True)
    return build.div(x, build.maximum(build.op("SQRT", squares), _EPSILON))


@fix(
    "response-normalization",
    "LOCAL_RESPONSE_NORMALIZATION sums its squares with a convolution along the channels.",
    ops=["LOCAL_RESPONSE_NORMALIZATION"],
    error=ROUNDING,
)
def response_normalization(node: DraftNode, build: Builder) -> Value | None:
    options = {name: node.options.get(name, 0) for name in ("radius", "bias", "alpha", "beta")}
    return normalized_response(build, node.operands[0], **options) if is_float32(node) else None


def normalized_response(
    build: Builder, x: Value, radius: int, bias: float, alpha: float, beta: float
) -> Value | None:
    """The channels become the width. A banded matrix would have zeros, and those would spread a NaN."""
    if bias <= 0 or alpha <= 0 or radius < 0 or not beta:
        return None
    batch, height, width, channels = x.shape
    squares = build.reshape(build.op("SQUARE", x), (batch, height * width, channels, 1))
    window = build.constant(np.full((1, 1, 2 * min(radius, channels - 1) + 1, 1), alpha))
    sums = build.op(
        "CONV_2D", squares, window, build.constant([bias]), padding="SAME", stride_h=1, stride_w=1
    )
    sums = build.reshape(sums, x.shape)
    return build.mul(x, build.op("EXP", build.mul(build.op("LOG", sums), -beta)))


@fix(*_SOFTMAX, ops=["SOFTMAX"], error=ROUNDING, resizable=True)
def softmax_beta(node: DraftNode, build: Builder) -> Value | None:
    beta = node.options.get("beta", 0)
    if not is_float32(node) or beta == 1 or beta <= 0:
        return None
    x = node.operands[0]
    if beta > 1 and not is_finite(x):  # a row of masks must not overflow to minus infinity
        x = _at_most_zero(build, x)
    return build.op("SOFTMAX", build.mul(x, beta), beta=1.0)


def _at_most_zero(build: Builder, x: Value) -> Value:
    return build.sub(x, build.op("REDUCE_MAX", x, [x.rank - 1], keep_dims=True))


@fix(*_SOFTMAX, ops=["SOFTMAX"], error=ROUNDING, resizable=True, rank=25)
def softmax(node: DraftNode, build: Builder) -> Value | None:
    (x,) = node.operands
    if not is_float32(node) or node.options.get("beta") != 1:
        return None
    powers = build.op("EXP", _at_most_zero(build, x))
    return build.div(powers, build.sum(powers, [x.rank - 1], keep_dims=True))


@fix(*_SOFTMAX, ops=["LOG_SOFTMAX"], error=ROUNDING, resizable=True)
def log_softmax(node: DraftNode, build: Builder) -> Value | None:
    """The LOG of a SOFTMAX would be infinite for unlikely classes."""
    (x,) = node.operands
    if not is_float32(node):
        return None
    shifted = _at_most_zero(build, x)
    return build.sub(
        shifted, build.op("LOG", build.sum(build.op("EXP", shifted), [x.rank - 1], keep_dims=True))
    )
