"""GATHER, GATHER_ND and EMBEDDING_LOOKUP as the one form that delegates take: a list of indices."""

from math import prod

import numpy as np

from tflite_partition.draft.arrays import real_array
from tflite_partition.draft.builder import Builder
from tflite_partition.draft.graph import DraftNode, Value
from tflite_partition.transforms.fixes.layout.frames import RANK, Framer, merged
from tflite_partition.transforms.fixes.layout.moves import transposed
from tflite_partition.transforms.fixes.layout.rule import MOST_NEW_BYTES, layout_fix, replaced, sizes, view
from tflite_partition.transforms.fixes.rule import Skip

_FLAT = "flat-gather", "GATHER and GATHER_ND become a GATHER with one list of indices, between RESHAPEs."


def gathered(build: Builder, x: Value, shape: tuple[int, ...], axis: int, indices: Value) -> Value:
    """Along one axis of a value with the elements of `shape`. The caller reshapes the result."""
    indices = view(build, indices, [merged(sizes(indices))])
    if indices.is_constant:
        indices = build.cast(indices, "INT32")
    if shape != sizes(x) or x.rank > RANK:
        frame = Framer(build).around([shape, replaced(shape, axis, sizes(indices)[0])], axis)
        x, axis = view(build, x, frame.shape(shape)), frame.axis(axis)
    return build.op("GATHER", x, indices, axis=axis)


def batch_dims_of(node: DraftNode) -> int:
    count: int = node.options.get("batch_dims", 0)
    return count + node.operands[1].rank if count < 0 else count


@layout_fix(*_FLAT, "GATHER", resizable=True, rank=1)
def flat_gather(node: DraftNode, build: Builder) -> Value | None:
    x, indices = node.operands
    if merged(sizes(x)[: batch_dims_of(node)]) != 1 or (indices.rank == 1 and not batch_dims_of(node)):
        return None
    axis = node.options.get("axis", 0) % x.rank
    return view(build, gathered(build, x, sizes(x), axis, indices), sizes(node.output))


@layout_fix(*_FLAT, "GATHER", rank=2)
def gather_from_rows(node: DraftNode, build: Builder) -> Value | None:
    """The axis comes first, and the batches follow one another along it."""
    (x, indices), framer, batch_dims = node.operands, Framer(build), batch_dims_of(node)
    axis = node.options.get("axis", 0) % x.rank
    if axis == 0:
        return None
    batch, length = prod(x.shape[:batch_dims]), x.shape[axis]
    outer, inner = prod(x.shape[batch_dims:axis]), prod(x.shape[axis + 1 :])
    count = indices.elements // batch
    if batch > 1:
        starts = np.repeat(np.arange(batch) * length, count).reshape(1, 1, 1, -1)
        if indices.array is None:
            indices = build.add(view(build, indices, starts.shape), starts)
        else:
            indices = build.constant(indices.array.ravel() + starts.ravel(), "INT32")
    rows = transposed(framer, x, (batch, outer, length, inner), (0, 2, 1, 3))
    if batch == 1:
        rows = view(build, rows, (length, outer * inner))
    picked = gathered(build, rows, (batch * length, outer * inner), 0, indices)
    return view(
        build, transposed(framer, picked, (batch, count, outer, inner), (0, 2, 1, 3)), node.output.shape
    )


@layout_fix(*_FLAT, "GATHER_ND")
def flat_gather_nd(node: DraftNode, build: Builder) -> Value | None:
    x, indices = node.operands
    depth = indices.shape[-1]
    if not depth:
        return None
    strides = [prod(x.shape[axis + 1 : depth]) for axis in range(depth)]
    if indices.array is not None:
        flat = build.constant(indices.array.reshape(-1, depth).astype(np.int64) @ strides, "INT32")
    elif depth == 1:
        flat = indices
    else:
        flat = _flat_positions(build, indices, x.shape[:depth], strides)
    shape = (prod(x.shape[:depth]), *x.shape[depth:])
    return view(build, gathered(build, x, shape, 0, flat), node.output.shape)


def _flat_positions(build: Builder, indices: Value, shape: tuple[int, ...], strides: list[int]) -> Value:
    """With scalar factors only: a GPU multiplies integers by a constant vector wrongly."""
    count, packer = indices.elements // len(shape), indices.producer
    is_packed = packer and packer.op == "PACK" and packer.options.get("axis") in (-1, indices.rank - 1)
    rows = indices if is_packed else view(build, indices, (1, 1, count, len(shape)))
    total = None
    for axis in [axis for axis, size in enumerate(shape) if size > 1] or [0]:
        if packer and is_packed and not packer.operands[axis].is_constant:
            term = view(build, packer.operands[axis], (1, 1, count, 1))
        else:
            rows = view(build, rows, (1, 1, count, len(shape)))
            term = build.slice(rows, (0, 0, 0, axis), (1, 1, count, 1))
        term = build.mul(term, strides[axis]) if strides[axis] > 1 else term
        total = build.add(total, term) if total else term
    assert total is not None
    return total


@layout_fix(
    "float32-table",
    "A GATHER or EMBEDDING_LOOKUP from float16 weights reads a float32 copy of them.",
    "EMBEDDING_LOOKUP GATHER",
    resizable=True,
    rank=3,
)
def float32_table(node: DraftNode, build: Builder) -> Value | Skip | None:
    table = node.operands[node.op == "EMBEDDING_LOOKUP"]
    unpacker = table.producer
    if unpacker is None or unpacker.op != "DEQUANTIZE" or unpacker.operands[0].type != "FLOAT16":
        return None
    if table.elements * 4 > MOST_NEW_BYTES:
        return Skip(f"its table would take more than {MOST_NEW_BYTES >> 20} MiB in float32")
    if (numbers := real_array(table)) is None:
        return None
    wide = build.constant(numbers)
    return build.again(node, *(wide if each is table else each for each in node.operands))
