"""Normalizations and softmaxes, written with sums and products."""

import numpy as np

from tflite_partition.draft.builder import Builder
from tflite_partition.draft.graph import DraftNode, Value
from tflite_partition.transforms.fixes.arithmetic.operands import activation_of, is_float32
from tflite_partition.transforms.fixes.rule import ROUNDING, Skip, fix

_SOFTMAX = "softmax", "SOFTMAX loses its beta to a MUL; it and LOG_SOFTMAX are written with EXP and SUM."
_EPSILON = 1e-6  # the kernel's
_MOST_CHANNELS = 1024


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
    squares = build.sum(build.mul(x, x), [x.rank - 1], keep_dims=True)
    return build.div(x, build.maximum(build.op("SQRT", squares), _EPSILON))


@fix(
    "response-normalization",
    "LOCAL_RESPONSE_NORMALIZATION sums its squares with a 1x1 convolution.",
    ops=["LOCAL_RESPONSE_NORMALIZATION"],
    error=ROUNDING,
)
def response_normalization(node: DraftNode, build: Builder) -> Value | Skip | None:
    (x,) = node.operands
    radius, bias, alpha, beta = (node.options.get(name, 0) for name in ("radius", "bias", "alpha", "beta"))
    channels = np.arange(x.shape[-1])
    if not is_float32(node) or bias <= 0 or alpha < 0:
        return None
    if len(channels) > _MOST_CHANNELS:
        return Skip(f"it has more than {_MOST_CHANNELS:,} channels")
    band = build.constant(alpha * (abs(channels[:, None] - channels) <= radius)[:, None, None])
    biases = build.constant(np.full(len(channels), bias))
    sums = build.op("CONV_2D", build.mul(x, x), band, biases, stride_h=1, stride_w=1)
    return build.mul(x, build.op("EXP", build.mul(build.op("LOG", sums), -beta)))


@fix(*_SOFTMAX, ops=["SOFTMAX"], error=ROUNDING, resizable=True)
def softmax_beta(node: DraftNode, build: Builder) -> Value | None:
    beta = node.options.get("beta", 0)
    if not is_float32(node) or beta == 1 or beta <= 0:
        return None
    return build.op("SOFTMAX", build.mul(node.operands[0], beta), beta=1.0)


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
