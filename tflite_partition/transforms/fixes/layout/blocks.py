"""Ops that move blocks of pixels to the batch or the channels, and the dilated convolutions made of them."""

from math import prod

from tflite_partition.draft.builder import RESHAPING_OPS, Builder
from tflite_partition.draft.graph import DraftNode, Value
from tflite_partition.transforms.fixes.layout.framed_moves import paddings_of
from tflite_partition.transforms.fixes.layout.frames import Framer
from tflite_partition.transforms.fixes.layout.moves import padded, sliced, transposed
from tflite_partition.transforms.fixes.layout.rule import integers, layout_fix, view
from tflite_partition.transforms.fixes.rule import ROUNDING

_BLOCKS = "blocks", "Ops that move blocks between space and batch or depth become RESHAPE and TRANSPOSE."


@layout_fix(*_BLOCKS, "SPACE_TO_BATCH_ND", rank=1)
def space_to_batch(node: DraftNode, build: Builder) -> Value:
    x, result, framer = node.operands[0], node.output.shape, Framer(build)
    (rows, columns, *_), (height, width, *_) = (*integers(node, 1), 1), (*result[1:-1], 1)
    x = padded(framer, x, x.shape, dict(enumerate(paddings_of(node, 2), 1)))
    shape = (node.operands[0].shape[0], height, rows, width, columns, result[-1])
    return view(build, transposed(framer, x, shape, (2, 4, 0, 1, 3, 5)), result)


@layout_fix(*_BLOCKS, "BATCH_TO_SPACE_ND", rank=1)
def batch_to_space(node: DraftNode, build: Builder) -> Value:
    x, result, framer = node.operands[0], node.output.shape, Framer(build)
    (rows, columns, *_), (height, width, *_) = (*integers(node, 1), 1), (*x.shape[1:-1], 1)
    x = transposed(framer, x, (rows, columns, result[0], height, width, result[-1]), (2, 3, 0, 4, 1, 5))
    kept = {
        axis: range(first, first + result[axis]) for axis, (first, _) in enumerate(paddings_of(node, 2), 1)
    }
    return view(
        build, sliced(framer, x, (result[0], height * rows, width * columns, result[-1]), kept), result
    )


@layout_fix(*_BLOCKS, "DEPTH_TO_SPACE SPACE_TO_DEPTH", rank=1)
def space_and_depth(node: DraftNode, build: Builder) -> Value:
    x, block = node.operands[0], node.options["block_size"]
    batch, height, width, depth = (x if node.op == "DEPTH_TO_SPACE" else node.output).shape
    middle = (width, block) if node.op == "DEPTH_TO_SPACE" else (block, width)
    shape = (batch * height, *middle, depth // block)
    return view(build, transposed(Framer(build), x, shape, (0, 2, 1, 3)), node.output.shape)


@layout_fix(
    "dilated-convolution",
    "SPACE_TO_BATCH_ND, a convolution and BATCH_TO_SPACE_ND become one dilated convolution.",
    "SPACE_TO_BATCH_ND",
    error=ROUNDING,
)
def dilated_convolution(node: DraftNode, build: Builder) -> dict[Value, Value] | None:
    conv = _next_op(node, ("CONV_2D", "DEPTHWISE_CONV_2D"))
    last = conv and _next_op(conv, ("BATCH_TO_SPACE_ND",))
    if not conv or not last or (axes := _spatial_axes(node, conv, last)) is None:
        return None
    (x, *_), (image, weights, *_), framer = node.operands, conv.operands, Framer(build)
    if image.is_float and weights.is_quantized:  # a hybrid kernel finds a scale for each batch
        return None
    shape, dilations, needed = [x.shape[0], 1, 1, x.shape[-1]], [1, 1], [(0, 0), (0, 0)]
    pads, crops = paddings_of(node, 2), paddings_of(last, 2)
    for at, (axis, block) in enumerate(zip(axes, integers(node, 1), strict=True)):
        shape[axis], dilations[axis - 1] = x.shape[at + 1], block
        own = _same_padding(weights.shape[axis] - 1) if conv.options["padding"] == "SAME" else (0, 0)
        before, after = (pads[at][side] - crops[at][side] + own[side] * block for side in (0, 1))
        needed[axis - 1] = before, after
    reach = [(weights.shape[axis + 1] - 1) * dilation for axis, dilation in enumerate(dilations)]
    is_same = needed == list(map(_same_padding, reach))

    build.before = last
    if not is_same:
        x = padded(framer, x, shape, {a: (max(b, 0), max(e, 0)) for a, (b, e) in enumerate(needed, 1)})
        kept = {}
        for axis, (before, after) in enumerate(needed, 1):
            shape[axis] += max(before, 0) + max(after, 0)
            kept[axis] = range(max(-before, 0), shape[axis] + min(after, 0))
        x, shape[1:3] = sliced(framer, x, shape, kept), map(len, kept.values())
    result = build.again(
        conv,
        view(build, x, shape),
        *conv.inputs[1:],
        padding="SAME" if is_same else "VALID",
        dilation_h_factor=dilations[0],
        dilation_w_factor=dilations[1],
    )
    return {last.output: view(build, result, last.output.shape)}


def _same_padding(reach: int) -> tuple[int, int]:
    return reach // 2, reach - reach // 2


def _next_op(node: DraftNode, ops: tuple[str, ...]) -> DraftNode | None:
    """The only reader of the node's result, past reshapes."""
    while len(node.output.uses) == 1 and node.graph and node.output not in node.graph.outputs:
        (reader,) = node.output.uses
        if reader.inputs[0] is not node.output or not reader.output.is_static:
            break
        if reader.op not in RESHAPING_OPS:
            return reader if reader.op in ops else None
        node = reader
    return None


def _spatial_axes(first: DraftNode, conv: DraftNode, last: DraftNode) -> tuple[int, ...] | None:
    """The convolution's axes that the blocks are on, if the three ops are a dilated convolution."""
    steps = ("stride_h", "stride_w", "dilation_h_factor", "dilation_w_factor")
    if any(conv.options.get(step, 1) != 1 for step in steps) or integers(first, 1) != integers(last, 1):
        return None
    sides = (first.output.shape, conv.operands[0].shape), (last.operands[0].shape, conv.output.shape)
    for axes in ((1, 2), (1,), (2,)):
        is_flat = prod(conv.operands[1].shape[axis] for axis in (1, 2) if axis not in axes) == 1
        if is_flat and all(outer == tuple(inner[axis] for axis in (0, *axes, 3)) for outer, inner in sides):
            return axes
    return None
