"""TILE, for delegates without it."""

import numpy as np

from tflite_partition.draft.builder import RESHAPING_OPS, Builder
from tflite_partition.draft.graph import DraftNode, Value
from tflite_partition.transforms.fixes.arithmetic.ranges import is_finite
from tflite_partition.transforms.fixes.layout.broadcasts import only_broadcasts
from tflite_partition.transforms.fixes.layout.framed_arithmetic import aligned
from tflite_partition.transforms.fixes.layout.frames import RANK, Framer
from tflite_partition.transforms.fixes.layout.moves import joined
from tflite_partition.transforms.fixes.layout.rule import integers, layout_fix, replaced, view

_MOST_COPIES, _MOST_ONES = 4, 1 << 20
_MOST_RESIZED = 1 << 16  # the kernels find a source pixel with floats
_OTHER_OPS = "tile", "TILE becomes a product with ones, or CONCATENATIONs of its input."


@layout_fix(
    "upsampling",
    "A TILE or BROADCAST_TO that repeats an image's pixels becomes RESIZE_NEAREST_NEIGHBOR.",
    "BROADCAST_TO TILE",
    rank=-2,
)
def upsampling(node: DraftNode, build: Builder) -> Value | None:
    x, result = node.operands[0], node.output
    image = x
    while image.rank != RANK and image.producer and image.producer.op in RESHAPING_OPS:
        image = image.producer.operands[0]
    is_image = image.rank == RANK and image.is_static and image.type in ("FLOAT32", "INT8", "UINT8")
    if not is_image or result.rank <= RANK or not only_broadcasts(node):
        return None
    factors, inner = [1, 1], 1
    spans = [image.shape[2] * image.shape[3], image.shape[3]]  # of a row, and of a pixel
    for old, new in zip(reversed(aligned(x, result.rank)), reversed(result.shape), strict=True):
        if old != new:
            if inner not in spans:
                return None
            factors[spans.index(inner)] *= new
        inner *= old
    size = [image.shape[1] * factors[0], image.shape[2] * factors[1]]
    if max(size) > _MOST_RESIZED:
        return None
    resized = build.op("RESIZE_NEAREST_NEIGHBOR", _before_repeats(image), size, half_pixel_centers=True)
    return view(build, resized, result.shape)


def _before_repeats(image: Value) -> Value:
    """Rows and columns are repeated by two ops, which one resize can replace."""
    resize = image.producer
    if resize is None or resize.op != "RESIZE_NEAREST_NEIGHBOR" or resize.origin:
        return image
    source = resize.operands[0]
    is_whole = all(new % old == 0 for new, old in zip(image.shape, source.shape, strict=True))
    is_centered = resize.options["half_pixel_centers"] and not resize.options["align_corners"]
    return source if is_whole and is_centered and source.is_static else image


@layout_fix(*_OTHER_OPS, "TILE", rank=1)
def tile_as_product(node: DraftNode, build: Builder) -> Value | None:
    """For more copies than one CONCATENATION makes. MUL would clamp an infinity."""
    x, counts = node.operands[0], integers(node, 1)
    if x.type != "FLOAT32" or x.rank > RANK or not only_broadcasts(node):
        return None
    if not (_MOST_COPIES < max(counts) <= _MOST_ONES and is_finite(x)):
        return None
    for axis, count in enumerate(counts):
        x = build.mul(x, np.ones(replaced([1] * x.rank, axis, count))) if count > 1 else x
    return x


@layout_fix(*_OTHER_OPS, "TILE", rank=2)
def tile_as_concatenations(node: DraftNode, build: Builder) -> Value:
    x, framer = node.operands[0], Framer(build)
    shape = x.shape
    for axis, count in enumerate(integers(node, 1)):
        x, shape = _copies(framer, x, shape, axis, count), replaced(shape, axis, shape[axis] * count)
    return view(build, x, node.output.shape)


def _copies(framer: Framer, x: Value, shape: tuple[int, ...], axis: int, count: int) -> Value:
    if count <= _MOST_COPIES:
        return joined(framer, [x] * count, [shape] * count, axis)
    half, half_shape = (
        _copies(framer, x, shape, axis, count // 2),
        replaced(shape, axis, count // 2 * shape[axis]),
    )
    odd = count % 2
    return joined(framer, [half, half, *[x] * odd], [half_shape, half_shape, *[shape] * odd], axis)
