"""What each cause of a Flex op means, its fix, and what an app must link in order to run the op."""

import os
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

from tflite_partition.delegates.custom_ops import STOCK_OPS
from tflite_partition.graph.model import Model, Node
from tflite_partition.graph.schema import Op

# Every cause that we name, and its fix. scripts/check_flex_advice.py tries each on the real converter.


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


# The generated tables beside this file, read on first use.


@cache
def builtin_types() -> dict[str, list[str]]:
    """For each TensorFlow op that has a builtin, the element types for which the converter uses it."""
    return _read("builtin_types.txt")


@cache
def library_by_op() -> dict[str, str]:
    """Every op of TensorFlow itself, and those of other libraries that the converter turns into Flex ops."""
    return {op: library for library, ops in _read("ops_by_library.txt").items() for op in ops}


def _read(name: str) -> dict[str, list[str]]:
    """After a comment, each row is `key: names`, and goes on in indented lines."""
    with open(os.path.join(os.path.dirname(__file__), name), encoding="utf-8") as file:
        rows = file.read().replace("\n ", " ").splitlines()[1:]
    return {key: names.split() for key, _, names in (row.partition(":") for row in rows)}


# What an app must link in order to run a model's TensorFlow ops.


RUNTIME_WARNING = (
    "Today's pip runtimes (ai-edge-litert, TensorFlow 2.19 and 2.21) cannot run Flex ops at all; "
    "TensorFlow 2.18 can."
)
ANDROID_WARNING = (
    "On Android, the last tensorflow-lite-select-tf-ops is 2.16.1. It is not aligned for 16 KB pages, "
    "which Google Play requires (tensorflow#94048), and the Play services runtime has no Flex."
)
LIBRARY_NOTES = {
    "stock": "It is in the stock mobile Flex library.",
    "tf-text": "It needs TF Text's kernels as well as the Flex library.",
    "sentencepiece": "It needs SentencePiece's kernels as well as the Flex library.",
    "none": "It is not in the stock mobile Flex library, so it needs a build with its kernel.",
}


class UnprefixedOp(NamedTuple):
    """A custom op with the name of a TensorFlow op. Without the prefix, Flex will not take it."""

    op: str
    library: str  # a key of LIBRARY_NOTES, for the Flex op that it would become
    fix: str
    places: tuple[tuple[int, int], ...]  # (subgraph, node)


def tensorflow_op(node: Node) -> str:
    return node.name.removeprefix("Flex")


def library_of(op: str) -> str:
    return library_by_op().get(op, "tf-text" if op.startswith("TFText>") else "none")


def selective_build_ops(model: Model) -> list[str]:
    """As JSON without spaces, this is the line that LiteRT's list_flex_ops_no_kernel prints."""
    return sorted({tensorflow_op(node) for graph in model.subgraphs for node in graph.nodes if node.is_flex})


def unprefixed_tensorflow_ops(model: Model) -> list[UnprefixedOp]:
    places: dict[str, list[tuple[int, int]]] = {}
    for subgraph in model.subgraphs:
        for node in subgraph.nodes:
            if node.op == Op.CUSTOM and not node.is_flex and node.name not in STOCK_OPS:
                places.setdefault(node.name, []).append((subgraph.index, node.index))
    return [
        UnprefixedOp(op, library_of(op), _prefix_fix(op), tuple(found))
        for op, found in places.items()
        if library_by_op().get(op) in ("stock", "none")
    ]


def _prefix_fix(op: str) -> str:
    fix = "Unless the app registers a kernel for it, convert with SELECT_TF_OPS in target_spec.supported_ops"
    if library_of(op) == "stock":
        return fix + "."
    return f'{fix} and "{op}" in target_spec.experimental_select_user_tf_ops.'
