"""Every cause that we name, and its fix. scripts/check_flex_advice.py tries each on the real converter."""

from collections.abc import Sequence
from typing import NamedTuple

CHECKED_CONVERTER = (2, 21)
CHECKED_WITH = "TensorFlow {}.{}".format(*CHECKED_CONVERTER)


class Cause(NamedTuple):
    id: str
    reason: str
    fix: str | None = None


NO_BUILTIN = Cause("no-builtin", "The converter has no builtin for it.")
UNSUPPORTED_FORM = Cause("unsupported-form", "It has a builtin, but not for these operands or attributes.")
OLD_CONVERTER = Cause(
    "old-converter",
    "It has a builtin, so the converter was an older one or was not allowed builtins.",
    f"Convert again with {CHECKED_WITH}, with TFLITE_BUILTINS in target_spec.supported_ops.",
)
UNKNOWN_RANK = Cause(
    "unknown-rank", "The rank of its input is unknown.", "Export with a known rank and number of channels."
)
UNKNOWN_CHANNELS = Cause(
    "unknown-channels",
    "Its input has an unknown number of channels.",
    "Export with a known number of channels.",
)
DYNAMIC_ROLL = Cause(
    "dynamic-shape",
    "Its shape or its shift is not fixed.",
    "Export with a static shape and a constant shift.",
)
DYNAMIC_NEW_AXIS = Cause(
    "dynamic-shape",
    "It adds an axis, as in x[..., None], to a shape that is not fixed.",
    "Add the axis with tf.expand_dims, or export with a static shape.",
)
CHANNELS_FIRST = Cause("channels-first", "Its data format is NCHW.", "Transpose to NHWC around it.")
GELU = Cause(
    "gelu", "It is part of a GELU that the converter did not fuse.", f"Use tf.nn.gelu and {CHECKED_WITH}."
)
DYNAMIC_LIST = Cause(
    "dynamic-list",
    "A loop, such as an RNN, collects tensors whose shape is not fixed, usually for a dynamic batch.",
    "Export with a fixed batch size and without _experimental_lower_tensor_list_ops=False, "
    "or give the RNN unroll=True.",
)
GROWING_LIST = Cause(
    "growing-list",
    "A loop fills a TensorArray that has dynamic_size=True.",
    "Give the TensorArray a fixed size.",
)
LIST_NOT_LOWERED = Cause(
    "list-not-lowered",
    "A loop collects tensors of a fixed shape, so the converter was probably told to keep tensor lists.",
    "Convert without _experimental_lower_tensor_list_ops=False.",
)

OTHER_FLOATS = ("FLOAT64", "FLOAT16", "BFLOAT16")
MAX_RANKS = {
    "BatchMatMulV2": 5, "Pad": 5, "PadV2": 5, "Slice": 6, "StridedSlice": 6,
    "AddV2": 8, "Maximum": 8, "Mul": 8, "RealDiv": 8, "Sub": 8, "Transpose": 8,
}  # fmt: skip

# What to write in place of an op that has no builtin.
REPLACEMENTS = {
    "Atan": "Use tf.atan2(x, tf.ones_like(x)).",
    "AvgPool3D": "With VALID padding, use tf.nn.conv3d with a constant averaging kernel.",
    "ClipByValue": "Use tf.clip_by_value in place of the raw op.",
    "CombinedNonMaxSuppression": "Use tf.image.non_max_suppression_with_scores for each image and class.",
    "Cosh": "Use (tf.exp(x) + tf.exp(-x)) / 2.",
    "Cumprod": "For positive values, use tf.exp(tf.cumsum(tf.math.log(x), axis)).",
    "EnsureShape": "Use tf.reshape in place of tf.ensure_shape.",
    "ExtractImagePatches": "Use a convolution with an identity kernel.",
    "IRFFT": "Multiply the real and the imaginary part by constant inverse DFT matrices, and add.",
    "LeftShift": "Multiply by a power of two.",
    "MatrixDiagPartV3": "For the main diagonal, use tf.reduce_sum(x * tf.eye(n), -1).",
    "MaxPool3D": "Pool twice with tf.nn.max_pool2d and reshapes: over height and width, then over depth.",
    "NonMaxSuppressionV2": "Use tf.image.non_max_suppression in place of the raw op.",
    "PrintV2": "Remove tf.print.",
    "RandomUniformInt": "Draw floats with tf.random.uniform, then use tf.floor and tf.cast.",
    "ResizeBicubic": "Resize with method='bilinear'; results change.",
    "SegmentMean": "Divide tf.math.segment_sum of the data by that of ones.",
    "Sinh": "Use (tf.exp(x) - tf.exp(-x)) / 2.",
    "StringFormat": "If it comes from tf.print, remove that.",
    "Tan": "Use tf.sin(x) / tf.cos(x).",
    "TensorScatterSub": "Use tf.tensor_scatter_nd_add with negated updates.",
}


def high_rank(limit: int) -> Cause:
    return Cause("rank", f"Its rank is above {limit}.", f"Reshape to rank {limit} or lower around it.")


def in_float32(cause: Cause) -> Cause:
    """For a replacement whose ops have no builtins for other floats either."""
    return cause._replace(fix=cause.fix and f"{cause.fix} Compute it in float32.")


def better_type(found: str, supported: Sequence[str]) -> str | None:
    wanted = ("INT32", "FLOAT32") if "INT" in found else ("FLOAT32",) if found in OTHER_FLOATS else ()
    return next((type for type in wanted if type in supported), None)


def wrong_type(found: str, wanted: str | None) -> Cause:
    origin = " (as under mixed precision)" if found in ("FLOAT16", "BFLOAT16") else ""
    reason = f"It works on {found.lower()}{origin}, and the converter has no builtin for that type."
    return Cause("type", reason, wanted and f"Compute it in {wanted.lower()}.")


def training(inference_signature: str | None) -> Cause:
    from shlex import quote

    fix = None
    if inference_signature is not None:
        fix = f"For inference, the command extract --signature {quote(inference_signature)} leaves it out."
    return Cause("training", "It serves on-device training: gradients, updates or checkpoints.", fix)
