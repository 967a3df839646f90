"""How ops that move elements run in a frame of four axes."""

from tflite_partition.draft.graph import DraftNode, Value
from tflite_partition.transforms.fixes.arithmetic.operands import is_weights
from tflite_partition.transforms.fixes.layout.frames import Framer
from tflite_partition.transforms.fixes.layout.joins import framed_pack, framed_parts
from tflite_partition.transforms.fixes.layout.moves import joined, padded, tiled, transposed
from tflite_partition.transforms.fixes.layout.rule import integers, replaced, sizes, view
from tflite_partition.transforms.fixes.layout.slices import framed_slice, reversed_along


def paddings_of(node: DraftNode, position: int = 1) -> list[tuple[int, int]]:
    flat = integers(node, position)
    return list(zip(flat[::2], flat[1::2], strict=True))


def _transpose(node: DraftNode, framer: Framer) -> Value:
    x = node.operands[0]
    return transposed(framer, x, sizes(x), [axis % x.rank for axis in integers(node, 1)])


def _concatenation(node: DraftNode, framer: Framer) -> Value | None:
    if not all(part.rank and part.elements for part in node.operands):
        return None
    options = {**node.options, "like": node.output}
    axis = options.pop("axis", 0) % node.output.rank
    return joined(framer, node.operands, list(map(sizes, node.operands)), axis, **options)


def _tile(node: DraftNode, framer: Framer) -> Value:
    return tiled(framer, node.operands[0], sizes(node.operands[0]), integers(node, 1))


def _pad(node: DraftNode, framer: Framer) -> Value | None:
    x, _, *value = node.operands
    paddings = dict(enumerate(paddings_of(node)))
    op = "PAD" if node.op == "PADV2" and not value else node.op
    return padded(framer, x, sizes(x), paddings, op, *value, **node.options) if x.elements else None


def _reverse(node: DraftNode, framer: Framer) -> Value:
    x = node.operands[0]
    return reversed_along(framer, x, list(sizes(x)), sorted({axis % x.rank for axis in integers(node, 1)}))


def _gather(node: DraftNode, framer: Framer) -> Value | None:
    (x, indices), build = node.operands, framer.build
    if node.options.get("batch_dims") or not indices.is_static or (is_weights(x) and not indices.is_constant):
        return None
    axis = node.options.get("axis", 0) % x.rank
    frame = framer.around([sizes(x), replaced(sizes(x), axis, indices.elements)], axis)
    x, indices = view(build, x, frame.shape(sizes(x))), view(build, indices, [indices.elements])
    return build.again(node, x, indices, axis=frame.axis(axis))


FRAMED = {
    **dict.fromkeys(("MIRROR_PAD", "PAD", "PADV2"), _pad),
    **dict.fromkeys(("SLICE", "STRIDED_SLICE"), framed_slice),
    **dict.fromkeys(("SPLIT", "SPLIT_V", "UNPACK"), framed_parts),
    "CONCATENATION": _concatenation,
    "GATHER": _gather,
    "PACK": framed_pack,
    "REVERSE_V2": _reverse,
    "TILE": _tile,
    "TRANSPOSE": _transpose,
}
