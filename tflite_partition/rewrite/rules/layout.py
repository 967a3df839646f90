"""Ops that reshape, join, split, repeat or pad, and those that move blocks of pixels."""

from collections.abc import Sequence
from itertools import accumulate, pairwise, starmap
from math import prod

import numpy as np

from tflite_partition.draft.builder import Builder
from tflite_partition.draft.graph import DraftNode, Value
from tflite_partition.draft.inference import is_valid
from tflite_partition.draft.new_nodes import NeedsFixedShape
from tflite_partition.draft.view import integers_of
from tflite_partition.graph.schema import DType, Op
from tflite_partition.ops.sizes import replaced
from tflite_partition.ops.traits import RESHAPES
from tflite_partition.rewrite.conditions import RESHAPABLE, writes_elements
from tflite_partition.rewrite.frames import (
    BATCH_MISMATCH,
    ONE_BATCH,
    RANK,
    FrameFinder,
    aligned,
    expanded,
    joined,
    only_broadcasts,
    padded,
    paddings_of,
    parts_of,
    sliced,
    transposed,
)
from tflite_partition.rewrite.rule import CAN_BE_RESIZED, ONE_STEP, ROUNDING, condition, rewrite

# Ops that leave the elements in their order.


_PLAIN = "plain-reshape", "SQUEEZE, EXPAND_DIMS and other ops that only reshape become one plain RESHAPE."


def _follows_reshape(node: DraftNode) -> bool:
    x = node.operands[0]
    if x.producer is None or x.producer.op not in RESHAPES:
        return False
    source = x.producer.operands[0]
    return source.quantization == x.quantization and (source.is_static or not x.is_static)


def _spells_out_shape(node: DraftNode) -> bool:
    """A RESHAPE whose second input spells out its output's shape."""
    given = node.operands[-1].array if node.op == Op.RESHAPE and len(node.operands) == 2 else None
    return given is not None and given.tolist() == list(node.output.sizes)


@condition(*CAN_BE_RESIZED)
def _knows_dropped_axes(b: Builder) -> bool:
    """A SQUEEZE without axes drops a changing one too, whenever that is 1."""
    return b.node.op != Op.SQUEEZE or b.node.operands[0].is_static or bool(b.option("squeeze_dims"))


@rewrite(*_PLAIN, ops=RESHAPES, needs=[*RESHAPABLE, _knows_dropped_axes], resizable=True)
def plain_reshape(b: Builder, x: Value, *_: Value) -> Value | None:
    result = b.result
    if (
        _spells_out_shape(b.node)
        and not _follows_reshape(b.node)
        and (x.signature != result.signature or not result.uses)
    ):
        return None
    return b.view(x, result.sizes)


@rewrite(*ONE_BATCH, ops="RESHAPE", needs=[writes_elements], cures=BATCH_MISMATCH)
def reshape_chain(b: Builder, x: Value, *_: Value) -> Value | None:
    return b.view(x, b.result.shape) if _follows_reshape(b.node) else None


@rewrite(*_PLAIN, ops="TRANSPOSE", needs=RESHAPABLE, resizable=True)
def idle_transpose(b: Builder, x: Value, *_: Value) -> Value | None:
    moved = [axis % x.rank for axis in integers_of(b.node, 1) if x.sizes[axis] != 1]
    return b.view(x, b.result.sizes) if moved == sorted(moved) else None


@rewrite(
    *_PLAIN,
    ops="""BROADCAST_TO DEPTH_TO_SPACE MIRROR_PAD PAD PADV2 RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR
    SPACE_TO_DEPTH TILE""",
    needs=[writes_elements],
)
def idle_op(b: Builder, x: Value, *_: Value) -> Value | None:
    result = b.result
    is_same = x.elements == result.elements if b.node.op == Op.BROADCAST_TO else x.shape == result.shape
    return b.view(x, result.shape) if is_same else None


# Joining tensors, and taking them apart.


_MOST_JOINED = 4
_SMALL = "small-concatenations", "A CONCATENATION loses its empty inputs, and joins at most four at a time."


def framed_pack(node: DraftNode, frames: FrameFinder) -> Value:
    shape = node.output.sizes
    axis = node.option("axis") % len(shape)
    part = (*shape[:axis], 1, *shape[axis + 1 :])
    if axis < len(shape) - 1 and shape[axis + 1] != -1:  # the parts can stay as they are
        part = shape[:axis] + shape[axis + 1 :]
    return joined(frames, node.operands, [part] * len(node.operands), axis)


def framed_parts(node: DraftNode, frames: FrameFinder) -> list[Value]:
    if node.op == Op.UNPACK:
        x, axis = node.operands[0], node.option("axis")
    elif node.op == Op.SPLIT:
        x, axis = node.operands[1], integers_of(node, 0)[0]
    else:
        x, axis = node.operands[0], integers_of(node, 2)[0]
    axis %= x.rank
    if len(node.results) == 1:
        return [x]
    if x.sizes[axis] == -1:
        raise NeedsFixedShape(CAN_BE_RESIZED.why)
    counts = (1 if node.op == Op.UNPACK else result.shape[axis] for result in node.results)
    return parts_of(frames, x, x.sizes, axis, list(starmap(range, pairwise(accumulate(counts, initial=0)))))


@rewrite("pack", "PACK becomes CONCATENATION and RESHAPE.", ops="PACK", needs=RESHAPABLE, resizable=True)
def pack(b: Builder, *_: Value) -> Value:
    return b.view(framed_pack(b.node, FrameFinder(b)), b.result.sizes)


@rewrite(
    "split",
    "UNPACK, SPLIT and SPLIT_V become slices.",
    ops="SPLIT SPLIT_V UNPACK",
    needs=RESHAPABLE,
    resizable=True,
)
def split(b: Builder, *_: Value) -> list[Value]:
    parts = framed_parts(b.node, FrameFinder(b))
    return [b.view(part, result.sizes) for part, result in zip(parts, b.node.results, strict=True)]


@rewrite(*_SMALL, ops="CONCATENATION", needs=RESHAPABLE, resizable=True)
def small_concatenations(b: Builder, *_: Value) -> Value | None:
    parts: Sequence[Value] = [part for part in b.node.operands if 0 not in part.sizes]
    if not b.result.rank or not parts[0].rank or 1 < len(parts) == len(b.node.operands) <= _MOST_JOINED:
        return None
    b.assume_sizes(*(part for part in b.node.operands if part not in parts))
    while len(parts) > 1:
        groups = [parts[at : at + _MOST_JOINED] for at in range(0, len(parts), _MOST_JOINED)]
        parts = [b.again(b.node, *group) if len(group) > 1 else group[0] for group in groups]
    return parts[0]


@rewrite(
    "concatenation-scales",
    "The inputs of a UINT8 CONCATENATION are brought to its output's scale first.",
    ops="CONCATENATION",
    needs=RESHAPABLE,
    error=ONE_STEP,
    resizable=True,
)
def concatenation_scales(b: Builder, *_: Value) -> Value | None:
    scale = b.result.quantization
    if b.result.type != DType.UINT8 or scale is None:
        return None

    def differs(part: Value) -> bool:
        own = part.quantization
        return own is not None and (own.scales, own.zero_points) != (scale.scales, scale.zero_points)

    rescaled = {part: b.op(Op.QUANTIZE, part, like=b.result) for part in b.node.operands if differs(part)}
    return b.again(b.node, *(rescaled.get(part, part) for part in b.node.operands)) if rescaled else None


# TILE, for delegates without it.


_MOST_COPIES, _MOST_ONES = 4, 1 << 20
_MOST_RESIZED = 1 << 16  # the kernels find a source pixel with floats
_OTHER_OPS = "tile", "TILE becomes a product with ones, or CONCATENATIONs of its input."


@rewrite(
    "upsampling",
    "A TILE or BROADCAST_TO that repeats an image's pixels becomes RESIZE_NEAREST_NEIGHBOR.",
    ops="BROADCAST_TO TILE",
    needs=[writes_elements],
)
def upsampling(b: Builder, x: Value, *_: Value) -> Value | None:
    image, result = x, b.result
    while image.rank != RANK and image.producer and image.producer.op in RESHAPES:
        image = image.producer.operands[0]
    is_image = (
        image.rank == RANK and image.is_static and image.type in (DType.FLOAT32, DType.INT8, DType.UINT8)
    )
    if not is_image or result.rank <= RANK or not only_broadcasts(b.node):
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
    resized = b.op(Op.RESIZE_NEAREST_NEIGHBOR, _before_repeats(image), size, half_pixel_centers=True)
    return b.view(resized, result.shape)


def _before_repeats(image: Value) -> Value:
    """Rows and columns are repeated by two ops, which one resize can replace."""
    resize = image.producer
    if resize is None or resize.op != Op.RESIZE_NEAREST_NEIGHBOR or resize.origin:
        return image
    source = resize.operands[0]
    is_whole = all(new % old == 0 for new, old in zip(image.shape, source.shape, strict=True))
    is_centered = resize.options["half_pixel_centers"] and not resize.options["align_corners"]
    return source if is_whole and is_centered and source.is_static else image


@rewrite(*_OTHER_OPS, ops="TILE", needs=[writes_elements])
def tile_as_product(b: Builder, x: Value, *_: Value) -> Value | None:
    """For more copies than one CONCATENATION makes. MUL would clamp an infinity."""
    counts = integers_of(b.node, 1)
    if x.type != DType.FLOAT32 or x.rank > RANK or not only_broadcasts(b.node):
        return None
    if not (_MOST_COPIES < max(counts, default=0) <= _MOST_ONES and b.ranges.is_finite(x)):
        return None
    for axis, count in enumerate(counts):
        x = b.mul(x, np.ones(replaced([1] * x.rank, axis, count))) if count > 1 else x
    return x


@rewrite(*_OTHER_OPS, ops="TILE", needs=[writes_elements])
def tile_as_concatenations(b: Builder, x: Value, *_: Value) -> Value:
    shape, frames = x.shape, FrameFinder(b)
    for axis, count in enumerate(integers_of(b.node, 1)):
        x, shape = _copies(frames, x, shape, axis, count), replaced(shape, axis, shape[axis] * count)
    return b.view(x, b.result.shape)


def _copies(frames: FrameFinder, x: Value, shape: tuple[int, ...], axis: int, count: int) -> Value:
    if count <= _MOST_COPIES:
        return joined(frames, [x] * count, [shape] * count, axis)
    half, half_shape = (
        _copies(frames, x, shape, axis, count // 2),
        replaced(shape, axis, count // 2 * shape[axis]),
    )
    odd = count % 2
    return joined(frames, [half, half, *[x] * odd], [half_shape, half_shape, *[shape] * odd], axis)


# Padding with one value.


_PAD = "pad", "PADV2 becomes PAD where it pads with zeros; either becomes CONCATENATIONs otherwise."


@rewrite(*_PAD, ops="PADV2", needs=RESHAPABLE, resizable=True)
def pad_with_zeros(b: Builder, x: Value, paddings: Value, *value: Value) -> Value | None:
    is_zero = not value or (value[0].data is not None and value[0].data == zero_like(b, x).data)
    return b.op(Op.PAD, x, paddings) if is_zero else None


@rewrite(*_PAD, ops="PAD PADV2", needs=[writes_elements])
def pad_as_concatenations(b: Builder, x: Value, _: Value, *given: Value) -> Value:
    value = b.view(given[0], ()) if given else zero_like(b, x)
    for axis, pair in enumerate(paddings_of(b.node)):
        before, after = ([expanded(b, value, replaced(x.shape, axis, n))] if n else [] for n in pair)
        x = b.concat([*before, x, *after], axis)
    return x


def zero_like(b: Builder, x: Value) -> Value:
    """The scalar that stands for 0 in its type and scale."""
    zero = x.quantization.zero_points[0] if x.quantization and x.is_quantized else 0
    return b.constant(zero, x.type, x.quantization)


# RESIZE_BILINEAR by more than an NPU does at once.


_FIRST_FACTOR = 4


@rewrite(
    "resize-in-steps",
    "A RESIZE_BILINEAR with aligned corners that enlarges 16 or 32 times becomes two.",
    ops="RESIZE_BILINEAR",
    needs=[writes_elements],
    error="within float rounding, or two quantization steps",
)
def resize_in_steps(b: Builder, x: Value, *_: Value) -> Value | None:
    """With aligned corners, every old pixel is a new one too, so interpolating twice changes nothing."""
    size = b.result.shape[1:3]
    gaps = [each - 1 for each in x.shape[1:3]]
    if not b.option("align_corners") or not all(gaps):
        return None
    if size not in [tuple(gap * factor + 1 for gap in gaps) for factor in (16, 32)]:
        return None
    return b.again(b.node, b.again(b.node, x, [gap * _FIRST_FACTOR + 1 for gap in gaps]), size)


# Ops that move blocks of pixels to the batch or the channels, and the dilated convolutions made of them.


_BLOCKS = "blocks", "Ops that move blocks between space and batch or depth become RESHAPE and TRANSPOSE."


@rewrite(*_BLOCKS, ops="SPACE_TO_BATCH_ND", needs=[writes_elements])
def space_to_batch(b: Builder, image: Value, *blocks: Value) -> Value:
    x, result, frames = image, b.result.shape, FrameFinder(b)
    (rows, columns, *_), (height, width, *_) = (*integers_of(b.node, 1), 1), (*result[1:-1], 1)
    x = padded(frames, x, x.shape, dict(enumerate(paddings_of(b.node, 2), 1)))
    shape = (image.shape[0], height, rows, width, columns, result[-1])
    return b.view(transposed(frames, x, shape, (2, 4, 0, 1, 3, 5)), result)


@rewrite(*_BLOCKS, ops="BATCH_TO_SPACE_ND", needs=[writes_elements])
def batch_to_space(b: Builder, x: Value, *blocks: Value) -> Value:
    result, frames = b.result.shape, FrameFinder(b)
    (rows, columns, *_), (height, width, *_) = (*integers_of(b.node, 1), 1), (*x.shape[1:-1], 1)
    x = transposed(frames, x, (rows, columns, result[0], height, width, result[-1]), (2, 3, 0, 4, 1, 5))
    kept = {
        axis: range(first, first + result[axis]) for axis, (first, _) in enumerate(paddings_of(b.node, 2), 1)
    }
    return b.view(sliced(frames, x, (result[0], height * rows, width * columns, result[-1]), kept), result)


@rewrite(*_BLOCKS, ops="DEPTH_TO_SPACE SPACE_TO_DEPTH", needs=[writes_elements])
def space_and_depth(b: Builder, x: Value) -> Value:
    block = b.option("block_size")
    batch, height, width, depth = (x if b.node.op == Op.DEPTH_TO_SPACE else b.result).shape
    middle = (width, block) if b.node.op == Op.DEPTH_TO_SPACE else (block, width)
    shape = (batch * height, *middle, depth // block)
    return b.view(transposed(FrameFinder(b), x, shape, (0, 2, 1, 3)), b.result.shape)


@rewrite(
    "dilated-convolution",
    "SPACE_TO_BATCH_ND, a convolution and BATCH_TO_SPACE_ND become one dilated convolution.",
    ops="SPACE_TO_BATCH_ND",
    needs=[writes_elements],
    error=ROUNDING,
)
def dilated_convolution(b: Builder, x: Value, *_: Value) -> dict[Value, Value] | None:
    conv = _next_op(b.node, (Op.CONV_2D, Op.DEPTHWISE_CONV_2D))
    last = conv and _next_op(conv, (Op.BATCH_TO_SPACE_ND,))
    if not conv or not last or (axes := _spatial_axes(b.node, conv, last)) is None:
        return None
    (image, weights), frames = conv.operands[:2], FrameFinder(b)
    if image.is_float and weights.is_quantized:  # a hybrid kernel finds a scale for each batch
        return None
    shape, dilations, needed = [x.shape[0], 1, 1, x.shape[-1]], [1, 1], [(0, 0), (0, 0)]
    pads, crops = paddings_of(b.node, 2), paddings_of(last, 2)
    for at, (axis, block) in enumerate(zip(axes, integers_of(b.node, 1), strict=True)):
        shape[axis], dilations[axis - 1] = x.shape[at + 1], block
        own = _same_padding(weights.shape[axis] - 1) if conv.option("padding") == "SAME" else (0, 0)
        before, after = (pads[at][side] - crops[at][side] + own[side] * block for side in (0, 1))
        needed[axis - 1] = before, after
    reach = [(weights.shape[axis + 1] - 1) * dilation for axis, dilation in enumerate(dilations)]
    is_same = needed == list(map(_same_padding, reach))

    b.before = last
    if not is_same:
        x = padded(frames, x, shape, {a: (max(b, 0), max(e, 0)) for a, (b, e) in enumerate(needed, 1)})
        kept = {}
        for axis, (before, after) in enumerate(needed, 1):
            shape[axis] += max(before, 0) + max(after, 0)
            kept[axis] = range(max(-before, 0), shape[axis] + min(after, 0))
        x, shape[1:3] = sliced(frames, x, shape, kept), map(len, kept.values())
    result = b.again(
        conv,
        b.view(x, shape),
        *conv.inputs[1:],
        padding="SAME" if is_same else "VALID",
        dilation_h_factor=dilations[0],
        dilation_w_factor=dilations[1],
    )
    return {last.output: b.view(result, last.output.shape)}


def _same_padding(reach: int) -> tuple[int, int]:
    return reach // 2, reach - reach // 2


def _next_op(node: DraftNode, ops: tuple[str, ...]) -> DraftNode | None:
    """The only reader of the node's result, past reshapes."""
    while len(node.output.uses) == 1 and node.graph and node.output not in node.graph.outputs:
        (reader,) = node.output.uses
        if reader.inputs[0] is not node.output or not reader.output.is_static:
            break
        if reader.op not in RESHAPES:
            return reader if reader.op in ops and is_valid(reader) else None
        node = reader
    return None


def _spatial_axes(first: DraftNode, conv: DraftNode, last: DraftNode) -> tuple[int, ...] | None:
    """The convolution's axes that the blocks are on, if the three ops are a dilated convolution."""
    steps = ("stride_h", "stride_w", "dilation_h_factor", "dilation_w_factor")
    if any(conv.options.get(step, 1) != 1 for step in steps) or integers_of(first, 1) != integers_of(last, 1):
        return None
    sides = (first.output.shape, conv.operands[0].shape), (last.operands[0].shape, conv.output.shape)
    for axes in ((1, 2), (1,), (2,)):
        is_flat = prod(conv.operands[1].shape[axis] for axis in (1, 2) if axis not in axes) == 1
        if is_flat and all(outer == tuple(inner[axis] for axis in (0, *axes, 3)) for outer, inner in sides):
            return axes
    return None
