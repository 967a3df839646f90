"""BROADCAST_TO, FILL, and broadcasts inside other ops that a delegate does not take."""

from collections.abc import Sequence
from math import prod

import numpy as np

from tflite_partition.draft.builder import Builder
from tflite_partition.draft.graph import DraftNode, Value
from tflite_partition.draft.inference import BROADCASTING_OPS
from tflite_partition.transforms.fixes.arithmetic.operands import is_weights
from tflite_partition.transforms.fixes.layout.framed_arithmetic import aligned, is_number
from tflite_partition.transforms.fixes.layout.frames import RANK, Framer
from tflite_partition.transforms.fixes.layout.moves import tiled
from tflite_partition.transforms.fixes.layout.rule import layout_fix, sizes, view
from tflite_partition.transforms.fixes.rule import ROUNDING

_MOST_CONSTANT_ELEMENTS = 1 << 20
_OPS = sorted(BROADCASTING_OPS)
_SYMMETRIC_OPS = BROADCASTING_OPS - {"PRELU"}  # which broadcasts only its slopes
_TILED = "broadcast-as-tile", "A broadcast that is refused becomes a TILE."


def expanded(build: Builder, x: Value, shape: Sequence[int]) -> Value:
    """`x` broadcast to a static shape."""
    own = aligned(x, len(shape))
    is_small = prod(shape) <= _MOST_CONSTANT_ELEMENTS
    if is_small and (whole := build.rearranged(x, lambda array: np.broadcast_to(array, shape))):
        return whole
    counts = [new // old for new, old in zip(shape, own, strict=True)]
    return view(build, tiled(Framer(build), x, own, counts), shape)


def only_broadcasts(node: DraftNode) -> bool:
    """For a TILE: it repeats only axes of size 1."""
    x, result = node.operands[0], node.output
    return all(old in (1, new) for old, new in zip(aligned(x, result.rank), result.shape, strict=True))


@layout_fix(
    "drop-broadcast",
    "A BROADCAST_TO or TILE goes where the ops that read it broadcast by themselves.",
    "BROADCAST_TO TILE",
    rank=-3,
)
def drop_broadcast(node: DraftNode, build: Builder) -> dict[Value, Value] | None:
    x, result = node.operands[0], node.output
    if not only_broadcasts(node) or result in build.graph.outputs or x.quantization != result.quantization:
        return None
    if result.rank > RANK or x.type == "INT16":  # not every CPU kernel broadcasts these
        return None
    for reader in result.uses:
        if reader.op not in _SYMMETRIC_OPS or not all(value.is_static for value in reader.operands):
            return None
        shapes = [aligned(x, result.rank) if each is result else each.shape for each in reader.operands]
        if np.broadcast_shapes(*shapes) != reader.output.shape or reader.output.rank > RANK:
            return None
    x, replacement = x if is_number(x) else view(build, x, aligned(x, result.rank)), {}
    for reader in result.uses:
        build.before = reader
        replacement[reader.output] = build.again(reader, *(x if v is result else v for v in reader.operands))
    return replacement


@layout_fix(*_TILED, "BROADCAST_TO FILL")
def broadcast_as_tile(node: DraftNode, build: Builder) -> Value:
    return expanded(build, node.operands[node.op == "FILL"], node.output.shape)


@layout_fix("equal-ranks", "Operands of different ranks are reshaped to one rank.", _OPS, resizable=True)
def equal_ranks(node: DraftNode, build: Builder) -> Value | None:
    rank = node.output.rank
    short = [value for value in node.operands if value.rank < rank and not is_number(value)]
    if not short or rank > RANK:
        return None
    if rank < RANK and node.output.shape[0] != 1 and node.output.is_static:
        return None  # a GPU reads such constants as images without a batch; four axes are safe
    return build.again(node, *(view(build, v, aligned(v, rank)) if v in short else v for v in node.operands))


@layout_fix(*_TILED, _OPS, rank=21)
def expand_operands(node: DraftNode, build: Builder) -> Value | None:
    """Of two operands that are both broadcast, one is enough."""
    shape = node.output.shape
    small = [value for value in node.operands if value.elements < node.output.elements]
    if node.op == "SELECT_V2":
        small = [value for value in node.operands if value.shape != shape and not is_number(value)]
    else:
        small = sorted(small, key=is_weights)[:1] if len(small) == 2 else []
    whole = {value: expanded(build, value, shape) for value in dict.fromkeys(small)}
    return build.again(node, *(whole.get(value, value) for value in node.operands)) if whole else None


@layout_fix(
    "matrix-batches",
    "A BATCH_MATMUL whose batches are broadcast takes them as rows, or gets equal batches.",
    "BATCH_MATMUL",
    error=ROUNDING,
    rank=1,
)
def matrix_batches(node: DraftNode, build: Builder) -> Value | None:
    (x, y), result = node.operands, node.output.shape
    left, right = (aligned(value, len(result)) for value in (x, y))
    if left[:-2] == right[:-2] or len(result) > RANK or (y.rank == 2 and is_weights(y)):
        return None
    shared = next(at for at in range(len(result) - 1) if set(right[at:-2]) <= {1})
    if left[:shared] == right[:shared] and not node.options.get("adj_x"):
        batch = (1, 1, *left[:shared])[-2:]
        y = view(build, y, right[-2:] if is_weights(y) and not shared else batch + right[-2:])
        return view(build, build.again(node, view(build, x, (*batch, -1, left[-1])), y), result)
    return build.again(node, *(expanded(build, value, result[:-2] + sizes(value)[-2:]) for value in (x, y)))
