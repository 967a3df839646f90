"""Ops that move elements without changing them."""

from math import prod
from typing import Any

import numpy as np

from tests.support.sweep.generic.draw import ANY, NUMBERS, USUAL, Draw, recipe

_WITH_STRINGS = f"{ANY} STRING"


@recipe("RESHAPE", _WITH_STRINGS, weight=3)
def reshape(draw: Draw) -> None:
    shape = draw.shape()
    new = draw.pick([prod(shape)], [1, prod(shape)], [1, *shape], shape[::-1], [*shape[:1], prod(shape[1:])])
    asked = [*new[:-1], -1] if new and draw.chance(0.3) else new
    if not new or draw.chance(0.2):
        draw.single([draw.operand(shape)], new, "ReshapeOptions", new_shape=asked)
    else:
        draw.single([draw.operand(shape), draw.integers(asked, wide=0)], new)


@recipe("SQUEEZE", _WITH_STRINGS)
def squeeze(draw: Draw) -> None:
    shape = draw.shape(1)
    axis = draw.axis(len(shape))
    shape[axis] = 1
    axes = draw.pick([], [axis])
    new = np.zeros(shape).squeeze(tuple(axes) or None).shape
    draw.single([draw.operand(shape)], new, "SqueezeOptions", squeeze_dims=axes)


@recipe("EXPAND_DIMS", _WITH_STRINGS)
def expand_dims(draw: Draw) -> None:
    shape = draw.shape()
    axis = draw.axis(len(shape) + 1)
    new = np.expand_dims(np.zeros(shape), axis).shape
    draw.single([draw.operand(shape), draw.integers(draw.pick(axis, [axis]))], new)


@recipe("TRANSPOSE", ANY, weight=2)
def transpose(draw: Draw) -> None:
    shape = draw.shape(1)
    first = draw.pick(0, 1) if len(shape) > 1 else 0
    order = [*range(first), *draw.sample(range(first, len(shape)), len(shape) - first)]
    listed = [axis - len(shape) for axis in order] if draw.chance(0.05) else order
    draw.single([draw.operand(shape), draw.integers(listed, wide=0)], [shape[axis] for axis in order])


def _resized(shape: list[int], axis: int, size: int) -> list[int]:
    return [size if index == axis % len(shape) else old for index, old in enumerate(shape)]


@recipe("CONCATENATION", ANY, weight=3)
def concatenation(draw: Draw) -> None:
    shape = draw.shape(1)
    axis, sizes = draw.axis(len(shape)), [draw.size() for _ in range(draw.pick(1, 2, 2, 2, 3, 4, 5, 6))]
    operands = [draw.operand(_resized(shape, axis, size), 0.15) for size in sizes]
    options = {"axis": axis, "fused_activation_function": "NONE" if draw.chance(0.95) else "RELU"}
    draw.single(operands, _resized(shape, axis, sum(sizes)), "ConcatenationOptions", **options)


@recipe("PACK", f"{USUAL} INT32 INT64")
def pack(draw: Draw) -> None:
    shape, count = draw.shape(0, 5), draw.pick(1, 2, 2, 3)
    axis = draw.axis(len(shape) + 1)
    new = np.stack([np.zeros(shape)] * count, axis).shape
    draw.single(
        [draw.operand(shape, 0.2) for _ in range(count)], new, "PackOptions", values_count=count, axis=axis
    )


@recipe("UNPACK", ANY)
def unpack(draw: Draw) -> None:
    shape = draw.shape(1)
    axis = draw.axis(len(shape))
    outputs = [draw.output(np.delete(shape, axis).tolist()) for _ in range(shape[axis])]
    draw.node([draw.operand(shape)], outputs, "UnpackOptions", num=shape[axis], axis=axis)


@recipe("SPLIT SPLIT_V", NUMBERS, weight=2)
def split(draw: Draw) -> None:
    shape, count, even = draw.shape(1), draw.pick(1, 2, 2, 3, 4, 5), draw.op == "SPLIT"
    axis = draw.axis(len(shape))
    sizes = [draw.size()] * count if even else [draw.size() for _ in range(count)]
    source, where = draw.operand(_resized(shape, axis, sum(sizes))), draw.integers(draw.pick(axis, [axis]), 0)
    outputs = [draw.output(_resized(shape, axis, size)) for size in sizes]
    if even:
        draw.node([where, source], outputs, "SplitOptions", num_splits=count)
    else:
        asked = draw.integers(draw.pick(sizes, [-1, *sizes[1:]]))
        draw.node([source, asked, where], outputs, "SplitVOptions", num_splits=count)


@recipe("SLICE", _WITH_STRINGS, weight=2)
def slice_(draw: Draw) -> None:
    shape, wide = draw.shape(1, 5), float(draw.chance(0.1))
    begin = [draw.pick(0, draw.randrange(size)) for size in shape]
    rest = [size - start for size, start in zip(shape, begin, strict=True)]
    new = [draw.pick(size, draw.randint(1, size)) for size in rest]
    asked = [-1 if size == most and draw.chance(0.25) else size for size, most in zip(new, rest, strict=True)]
    draw.single([draw.operand(shape), draw.integers(begin, wide), draw.integers(asked, wide)], new)


@recipe("STRIDED_SLICE", _WITH_STRINGS, weight=4)
def strided_slice(draw: Draw) -> None:
    shape = draw.shape(1, 5)
    kinds = ["shrink_axis" if draw.chance(0.1) else "range" for _ in shape]
    if draw.chance(0.1):
        kinds = kinds[: draw.randint(1, len(kinds))]
    if draw.chance(0.08):
        kinds[draw.randrange(len(kinds))] = "ellipsis"
    steps = [(kind, *_range(draw, size)) for kind, size in zip(kinds, shape[-len(kinds) :], strict=True)]
    steps = [(step[0], 0, 1, 1) if step[0] == "shrink_axis" else step for step in steps]
    if draw.chance(0.08):
        steps.insert(draw.randint(0, len(steps)), ("new_axis", 0, 0, 1))
    masks = {f"{name}_mask": 0 for name in ("shrink_axis", "ellipsis", "new_axis", "begin", "end")}
    index: list[Any] = []
    for position, (kind, begin, end, stride) in enumerate(steps):
        open_ends = [name for name in ("begin", "end") if kind == "range" and draw.chance(0.25)]
        for name in open_ends if kind == "range" else [kind]:
            masks[f"{name}_mask"] |= 1 << position
        span = slice(None if "begin" in open_ends else begin, None if "end" in open_ends else end, stride)
        index.append({"range": span, "shrink_axis": begin, "ellipsis": ..., "new_axis": None}[kind])
    bounds = [draw.integers([step[part] for step in steps], 0, 0.95) for part in (1, 2, 3)]
    new = np.zeros(shape)[tuple(index)].shape
    draw.single([draw.operand(shape), *bounds], new, "StridedSliceOptions", **masks)


def _range(draw: Draw, size: int) -> tuple[int, int, int]:
    if draw.chance(0.04):
        return size - 1, -size - 1, -1
    begin = draw.pick(0, draw.randrange(size))
    end = draw.pick(size, draw.randint(begin + 1, size))
    if draw.chance(0.1):
        begin, end = begin - size, end - size or size
    return begin, end, 2 if draw.chance(0.1) else 1


@recipe("PAD PADV2", NUMBERS, weight=2)
@recipe("MIRROR_PAD", f"{USUAL} INT32")
def pad(draw: Draw) -> None:
    shape = draw.pick(draw.image(), draw.shape(1, 5))
    widths = [[min(draw.pick(0, 0, 1, 2), size - 1) for _ in "<>"] for size in shape]
    if len(shape) == 4 and draw.chance(0.6):
        widths[0] = widths[3] = [0, 0]
    new = [size + sum(width) for size, width in zip(shape, widths, strict=True)]
    operands = [draw.operand(shape), draw.integers(widths)]
    if draw.op == "MIRROR_PAD":
        draw.single(operands, new, "MirrorPadOptions", mode=draw.pick("REFLECT", "SYMMETRIC"))
    else:
        draw.single(
            operands + [draw.operand(draw.pick([], [1]), 0.8) for _ in range(draw.op == "PADV2")], new
        )


@recipe("TILE", _WITH_STRINGS)
def tile(draw: Draw) -> None:
    shape = draw.shape(1, 5)
    times = [draw.pick(1, 1, 2, 3) for _ in shape]
    draw.single([draw.operand(shape), draw.integers(times)], np.multiply(shape, times).tolist())


@recipe("BROADCAST_TO", ANY)
def broadcast_to(draw: Draw) -> None:
    shape = draw.shape(1)
    draw.single([draw.operand(draw.broadcastable(shape), 0.15), draw.integers(shape)], shape)


@recipe("REVERSE_V2", ANY)
def reverse(draw: Draw) -> None:
    shape = draw.shape(1)
    axes = draw.pick([draw.axis(len(shape))], list(range(len(shape)))[-2:])
    draw.single([draw.operand(shape), draw.integers(axes, wide=0)], shape)


@recipe("REVERSE_SEQUENCE", "FLOAT32 INT32 UINT8")
def reverse_sequence(draw: Draw) -> None:
    shape = draw.shape(2)
    draw.single(
        [draw.operand(shape), draw.integers([1] * shape[0])], shape, "ReverseSequenceOptions", seq_dim=1
    )


@recipe("SPACE_TO_DEPTH DEPTH_TO_SPACE", f"{USUAL} INT32")
def depth_and_space(draw: Draw) -> None:
    (batch, height, width, depth), block = draw.image(), draw.pick(1, 2, 2, 3)
    wide, deep = [batch, height * block, width * block, depth], [batch, height, width, depth * block * block]
    if draw.op == "SPACE_TO_DEPTH":
        draw.single([draw.operand(wide)], deep, "SpaceToDepthOptions", block_size=block)
    else:
        draw.single([draw.operand(deep)], wide, "DepthToSpaceOptions", block_size=block)


@recipe("SPACE_TO_BATCH_ND BATCH_TO_SPACE_ND", f"{USUAL} INT32")
def batch_and_space(draw: Draw) -> None:
    batch, *sizes, depth = draw.pick(draw.image(), draw.image(), [1, 4, 3])
    blocks, margins = [draw.pick(1, 2, 2) for _ in sizes], [[draw.pick(0, 1), 0] for _ in sizes]
    wide = [batch, *(np.multiply(sizes, blocks) - np.sum(margins, 1)).tolist(), depth]
    source, new = [wide, [batch * prod(blocks), *sizes, depth]][
        :: 1 if draw.op == "SPACE_TO_BATCH_ND" else -1
    ]
    draw.single([draw.operand(source), draw.integers(blocks, 0), draw.integers(margins, 0)], new)


@recipe("MATRIX_DIAG MATRIX_SET_DIAG", "FLOAT32 INT32 INT8")
def matrix_diagonal(draw: Draw) -> None:
    shape = draw.shape(1, 4)
    square = [*shape, shape[-1]]
    draw.single(
        [draw.operand(each) for each in ([shape] if draw.op == "MATRIX_DIAG" else [square, shape])], square
    )


@recipe("DILATE", NUMBERS)
def dilate(draw: Draw) -> None:
    shape = draw.shape(1, 5)
    steps = [draw.pick(1, 2) for _ in shape]
    new = [(size - 1) * step + 1 for size, step in zip(shape, steps, strict=True)]
    draw.single([draw.operand(shape), draw.integers(steps, wide=0), draw.operand([], 0.8)], new)
