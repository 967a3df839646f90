"""Normalizations, written with sums and products."""

from tflite_partition.draft.builder import Builder
from tflite_partition.draft.graph import DraftNode, Value
from tflite_partition.transforms.fixes.rule import ROUNDING, Skip, fix


@fix(
    "l2-normalization",
    "L2_NORMALIZATION becomes x · rsqrt(max(Σx², ε)).",
    ops=["L2_NORMALIZATION"],
    error=ROUNDING,
    resizable=True,
)
def l2_normalization(node: DraftNode, build: Builder) -> Value | Skip:
    (x,) = node.operands
    if not x.is_float:
        return Skip("the input is quantized")
    squares = build.sum(build.mul(x, x), [x.rank - 1], keep_dims=True)
    return build.mul(x, build.op("RSQRT", build.maximum(squares, 1e-12)))
