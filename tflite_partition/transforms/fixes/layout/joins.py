"""Joining tensors, and taking them apart."""

from collections.abc import Sequence
from itertools import accumulate, pairwise, starmap

from tflite_partition.draft.builder import Builder
from tflite_partition.draft.graph import DraftNode, Value
from tflite_partition.transforms.fixes.layout.frames import Framer
from tflite_partition.transforms.fixes.layout.moves import joined, parts_of
from tflite_partition.transforms.fixes.layout.rule import NEEDS_PINNING, integers, layout_fix, sizes, view
from tflite_partition.transforms.fixes.rule import Skip

_MOST_PARTS = 4
_SMALL = "small-concatenations", "A CONCATENATION loses its empty inputs, and joins at most four at a time."


def framed_pack(node: DraftNode, framer: Framer) -> Value:
    shape = sizes(node.output)
    axis = node.options.get("axis", 0) % len(shape)
    part = (*shape[:axis], 1, *shape[axis + 1 :])
    if axis < len(shape) - 1 and shape[axis + 1] != -1:  # the parts can stay as they are
        part = shape[:axis] + shape[axis + 1 :]
    return joined(framer, node.operands, [part] * len(node.operands), axis)


def framed_parts(node: DraftNode, framer: Framer) -> list[Value] | Skip:
    if node.op == "UNPACK":
        x, axis = node.operands[0], node.options.get("axis", 0)
    elif node.op == "SPLIT":
        x, axis = node.operands[1], integers(node, 0)[0]
    else:
        x, axis = node.operands[0], integers(node, 2)[0]
    axis %= x.rank
    if len(node.results) == 1:
        return [x]
    if sizes(x)[axis] == -1:
        return NEEDS_PINNING
    counts = (1 if node.op == "UNPACK" else result.shape[axis] for result in node.results)
    return parts_of(framer, x, sizes(x), axis, list(starmap(range, pairwise(accumulate(counts, initial=0)))))


@layout_fix("pack", "PACK becomes CONCATENATION and RESHAPE.", "PACK", resizable=True)
def pack(node: DraftNode, build: Builder) -> Value:
    return view(build, framed_pack(node, Framer(build)), sizes(node.output))


@layout_fix("split", "UNPACK, SPLIT and SPLIT_V become slices.", "SPLIT SPLIT_V UNPACK", resizable=True)
def split(node: DraftNode, build: Builder) -> list[Value] | Skip:
    parts = framed_parts(node, Framer(build))
    if isinstance(parts, Skip):
        return parts
    return [view(build, part, sizes(result)) for part, result in zip(parts, node.results, strict=True)]


@layout_fix(*_SMALL, "CONCATENATION", resizable=True)
def small_concatenations(node: DraftNode, build: Builder) -> Value | None:
    parts: Sequence[Value] = [part for part in node.operands if 0 not in sizes(part)]
    if not node.output.rank or not parts[0].rank or 1 < len(parts) == len(node.operands) <= _MOST_PARTS:
        return None
    build.assume_sizes(*(part for part in node.operands if part not in parts))
    while len(parts) > 1:
        groups = [parts[at : at + _MOST_PARTS] for at in range(0, len(parts), _MOST_PARTS)]
        parts = [build.again(node, *group) if len(group) > 1 else group[0] for group in groups]
    return parts[0]


@layout_fix(
    "concatenation-scales",
    "The inputs of a UINT8 CONCATENATION are brought to its output's scale first.",
    "CONCATENATION",
    error="within one quantization step",
    resizable=True,
    rank=1,
)
def concatenation_scales(node: DraftNode, build: Builder) -> Value | None:
    scale = node.output.quantization
    if node.output.type != "UINT8" or scale is None:
        return None

    def differs(part: Value) -> bool:
        own = part.quantization
        return own is not None and (own.scales, own.zero_points) != (scale.scales, scale.zero_points)

    rescaled = {part: build.op("QUANTIZE", part, like=node.output) for part in node.operands if differs(part)}
    return build.again(node, *(rescaled.get(part, part) for part in node.operands)) if rescaled else None
