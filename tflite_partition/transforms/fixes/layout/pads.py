"""Padding with one value."""

from tflite_partition.draft.builder import Builder
from tflite_partition.draft.graph import DraftNode, Value
from tflite_partition.transforms.fixes.layout.broadcasts import expanded
from tflite_partition.transforms.fixes.layout.framed_moves import paddings_of
from tflite_partition.transforms.fixes.layout.rule import layout_fix, replaced, view, zero_like

_PAD = "pad", "PADV2 becomes PAD where it pads with zeros; either becomes CONCATENATIONs otherwise."


@layout_fix(*_PAD, "PADV2", resizable=True)
def pad_with_zeros(node: DraftNode, build: Builder) -> Value | None:
    x, paddings, *value = node.operands
    is_zero = not value or (value[0].data is not None and value[0].data == zero_like(build, x).data)
    return build.op("PAD", x, paddings) if is_zero else None


@layout_fix(*_PAD, "PAD PADV2", rank=22)
def pad_as_concatenations(node: DraftNode, build: Builder) -> Value:
    x, _, *given = node.operands
    value = view(build, given[0], ()) if given else zero_like(build, x)
    for axis, pair in enumerate(paddings_of(node)):
        before, after = ([expanded(build, value, replaced(x.shape, axis, n))] if n else [] for n in pair)
        x = build.concat([*before, x, *after], axis)
    return x
