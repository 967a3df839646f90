"""Other forms for nodes that XNNPACK 2.18 or Core ML takes, and then crashes on or computes wrongly."""

from tflite_partition.delegates.xnnpack.common import MAX_RANK
from tflite_partition.delegates.xnnpack_2_18.hazards import COPIED_OPERANDS
from tflite_partition.draft.arrays import stored_unpacked
from tflite_partition.draft.builder import Builder
from tflite_partition.draft.graph import DraftNode, Value
from tflite_partition.transforms.fixes.arithmetic.operands import redone
from tflite_partition.transforms.fixes.rule import ANY_OP, PIN_FLAG, ROUNDING, Skip, always, fix

_XNNPACK = (
    "xnnpack-form",
    "A node that XNNPACK 2.18 would crash on or compute wrongly gets a form that is safe.",
)
_COREML = "coreml-form", "A node that Core ML would compute wrongly gets a form that it computes rightly."


@fix(*_XNNPACK, ops=[ANY_OP], cures="wrong-weight-buffer", resizable=True, rank=-20)
def unpacked_constants(node: DraftNode, build: Builder) -> list[Value] | None:
    """Filters and their biases stay packed, since XNNPACK copies them in time."""
    copied = COPIED_OPERANDS.get(node.op, ()) if all(map(_is_stored, node.operands[1:2])) else ()
    found = {at: stored_unpacked(x) for at, x in enumerate(node.inputs) if x and at not in copied}
    inputs = {at: constant for at, constant in found.items() if constant}
    return redone(build, node, inputs) if inputs else None


def _is_stored(value: Value) -> bool:
    while value.producer and value.producer.op in ("DENSIFY", "DEQUANTIZE"):
        value = value.producer.operands[0]
    return value.is_constant


@fix(*_XNNPACK, ops=["CONV_2D", "DEPTHWISE_CONV_2D"], cures="wrong-same-padding", resizable=True, rank=-20)
def explicit_padding(node: DraftNode, build: Builder) -> Value | Skip:
    x, weights = node.operands[:2]
    if x.signature is None or -1 in x.signature[1:3]:
        return Skip("its height and width can change while the app runs", PIN_FLAG)
    widths = []
    for axis, size, taps in zip("hw", x.shape[1:3], weights.shape[1:3], strict=True):
        reach = (taps - 1) * node.options.get(f"dilation_{axis}_factor", 1)
        total = max(reach - (size - 1) % node.options[f"stride_{axis}"], 0)
        widths.append([total // 2, total - total // 2])
    build.assume_sizes(x)
    padded = build.op("PAD", x, [[0, 0], *widths, [0, 0]]) if any(map(any, widths)) else x
    return build.again(node, padded, *node.inputs[1:], padding="VALID")


@fix(*_XNNPACK, ops=["RESHAPE"], cures="tensor-rank", resizable=True, rank=-20)
def deep_reshape(node: DraftNode, build: Builder) -> list[Value] | None:
    """XNNPACK 2.18 overruns its room for a new shape, unless the input's own rank turns it away first."""
    x = node.operands[0]
    if x.signature is None or not x.rank <= MAX_RANK < node.output.rank:
        return None
    while x.rank <= MAX_RANK:
        x = build.op("EXPAND_DIMS", x, 0)
    return redone(build, node, {0: x})


@fix(*_COREML, ops=["MEAN"], cures="wrong-mean-axes", error=ROUNDING, rank=-5)
def mean_as_pool(node: DraftNode, build: Builder) -> Value:
    x, result = node.operands[0], node.output
    height, width = (size // kept for size, kept in zip(x.shape[1:3], result.shape[1:3], strict=True))
    return build.op(
        "AVERAGE_POOL_2D",
        x,
        padding="VALID",
        filter_height=height,
        filter_width=width,
        stride_h=1,
        stride_w=1,
    )


@fix(
    *_COREML,
    ops=["FULLY_CONNECTED"],
    cures="wrong-absent-bias",
    error=ROUNDING,
    resizable=True,
    rank=-5,
    exact_for=always,
)
def zero_bias(node: DraftNode, build: Builder) -> list[Value]:
    return redone(build, node, {2: build.constant([0] * node.operands[1].shape[0])})
