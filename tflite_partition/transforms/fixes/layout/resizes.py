"""RESIZE_BILINEAR by more than an NPU does at once."""

from tflite_partition.draft.builder import Builder
from tflite_partition.draft.graph import DraftNode, Value
from tflite_partition.transforms.fixes.layout.rule import layout_fix

_FIRST_FACTOR = 4


@layout_fix(
    "resize-in-steps",
    "A RESIZE_BILINEAR with aligned corners that enlarges 16 or 32 times becomes two.",
    "RESIZE_BILINEAR",
    error="within float rounding, or two quantization steps",
)
def resize_in_steps(node: DraftNode, build: Builder) -> Value | None:
    """With aligned corners, every old pixel is a new one too, so interpolating twice changes nothing."""
    x, size = node.operands[0], node.output.shape[1:3]
    gaps = [each - 1 for each in x.shape[1:3]]
    if not node.options.get("align_corners") or not all(gaps):
        return None
    if size not in [tuple(gap * factor + 1 for gap in gaps) for factor in (16, 32)]:
        return None
    return build.again(node, build.again(node, x, [gap * _FIRST_FACTOR + 1 for gap in gaps]), size)
