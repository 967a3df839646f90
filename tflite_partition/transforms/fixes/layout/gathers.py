"""GATHER, GATHER_ND and EMBEDDING_LOOKUP as the one form that delegates take: a list of indices."""

from functools import partial, reduce
from math import inf, prod

import numpy as np

from tflite_partition.draft.arrays import real_array
from tflite_partition.draft.builder import Builder
from tflite_partition.draft.emitter import CannotBuild
from tflite_partition.draft.graph import DraftNode, Value
from tflite_partition.transforms.fixes.arithmetic.operands import is_weights
from tflite_partition.transforms.fixes.arithmetic.ranges import INT32, fits
from tflite_partition.transforms.fixes.layout.frames import RANK, Framer, merged
from tflite_partition.transforms.fixes.layout.moves import transposed
from tflite_partition.transforms.fixes.layout.rule import (
    MOST_EXACT_INTEGER,
    MOST_NEW_BYTES,
    layout_fix,
    replaced,
    sizes,
    view,
)
from tflite_partition.transforms.fixes.rule import ROUNDING, Skip

_NOT_NEGATIVE = (0, inf)
_FLAT = "flat-gather", "GATHER and GATHER_ND become a GATHER or EMBEDDING_LOOKUP with one list of indices."


def _require_int32(indices: Value) -> None:
    if indices.type == "INT64" and not fits(indices, INT32):
        raise CannotBuild("its INT64 indices may not fit INT32")


def gathered(build: Builder, x: Value, shape: tuple[int, ...], axis: int, indices: Value) -> Value:
    """Along one axis of a value with the elements of `shape`. The caller reshapes the result."""
    _require_int32(indices)
    if indices.is_float:
        indices = view(build, indices, [indices.elements])
    indices = view(build, build.cast(indices, "INT32"), [merged(sizes(indices))])
    if axis == 0 and is_float_table(x) and not indices.is_constant:
        return build.op("EMBEDDING_LOOKUP", indices, view(build, x, (shape[0], prod(shape[1:]))))
    if shape != sizes(x) or x.rank > RANK:
        frame = Framer(build).around([shape, replaced(shape, axis, sizes(indices)[0])], axis)
        x, axis = view(build, x, frame.shape(shape)), frame.axis(axis)
    return build.op("GATHER", x, indices, axis=axis)


def is_float_table(x: Value) -> bool:
    """It gets an EMBEDDING_LOOKUP: the classic GPU delegate takes a GATHER from it, then fails to build."""
    return x.type == "FLOAT32" and is_weights(x)


def batch_dims_of(node: DraftNode) -> int:
    count: int = node.options.get("batch_dims", 0)
    return count + node.operands[1].rank if count < 0 else count


@layout_fix(*_FLAT, "GATHER", resizable=True, rank=1)
def flat_gather(node: DraftNode, build: Builder) -> Value | None:
    x, indices = node.operands
    if merged(sizes(x)[: batch_dims_of(node)]) != 1 or (indices.rank == 1 and not batch_dims_of(node)):
        return None
    axis = node.options.get("axis", 0) % x.rank
    if axis and is_float_table(x) and indices.is_static:
        return None  # `gather_from_rows` makes a lookup of it
    return view(build, gathered(build, x, sizes(x), axis, indices), sizes(node.output))


def _from_rows(node: DraftNode, build: Builder, index_type: str) -> Value | None:
    """The axis comes first, and the batches follow one another along it."""
    (x, indices), framer, batch_dims = node.operands, Framer(build), batch_dims_of(node)
    axis = node.options.get("axis", 0) % x.rank
    batch, length = prod(x.shape[:batch_dims]), x.shape[axis]
    outer, inner = prod(x.shape[batch_dims:axis]), prod(x.shape[axis + 1 :])
    count = indices.elements // batch
    if axis == 0 or not _suits(index_type, indices, batch * length if batch > 1 else None):
        return None
    if batch > 1:
        starts = np.repeat(np.arange(batch) * length, count).reshape(1, 1, 1, -1)
        if indices.array is None:
            own = view(build, build.cast(indices, index_type), starts.shape)
            signed = [] if fits(indices, _NOT_NEGATIVE) else [own]
            indices = _unless_negative(build, build.add(own, starts), signed, batch * length)
        else:
            indices = build.constant(indices.array.ravel() + starts.ravel(), "INT32")
    rows = transposed(framer, x, (batch, outer, length, inner), (0, 2, 1, 3))
    rows = view(build, rows, (batch * length, outer * inner))
    picked = gathered(build, rows, rows.shape, 0, indices)
    picked = transposed(framer, picked, (batch, count, outer, inner), (0, 2, 1, 3))
    return view(build, picked, node.output.shape)


def _from_flat(node: DraftNode, build: Builder, index_type: str) -> Value | None:
    x, indices = node.operands
    outer = x.shape[: indices.shape[-1]]
    if not outer or not _suits(index_type, indices, prod(outer) if len(outer) > 1 else None):
        return None
    strides = [prod(outer[axis + 1 :]) for axis in range(len(outer))]
    if indices.array is not None:
        indices = build.constant(indices.array.reshape(-1, len(outer)).astype(np.int64) @ strides, "INT32")
    elif len(outer) > 1:
        # With scalar factors only: a GPU multiplies integers by a constant vector wrongly.
        parts = _packed_parts(indices) or [indices] * len(outer)
        axes = [axis for axis, part in enumerate(parts) if not fits(part, (0, 0))] or [0]
        columns = dict(zip(axes, _columns(build, indices, axes, index_type), strict=True))
        terms = [
            build.mul(columns[axis], strides[axis]) if strides[axis] > 1 else columns[axis] for axis in axes
        ]
        signed = [columns[axis] for axis in axes if not fits(parts[axis], _NOT_NEGATIVE)]
        indices = _unless_negative(
            build, reduce(build.add, terms), signed if len(axes) > 1 else [], prod(outer)
        )
    rows = (prod(outer), *x.shape[len(outer) :])
    if x.rank > len(outer) > 1:
        x = view(build, x, rows := (rows[0], prod(rows[1:])))
    return view(build, gathered(build, x, rows, 0, indices), node.output.shape)


def _unless_negative(build: Builder, flat: Value, signed: list[Value], rows: int) -> Value:
    """The flat index, made negative where one of its terms is. The kernels reject a negative index."""
    if not signed:
        return flat
    least = build.maximum(build.minimum(reduce(build.minimum, signed), 0), -1)
    return build.add(flat, build.mul(least, rows))


def _suits(index_type: str, indices: Value, rows: int | None) -> bool:
    """Floats serve only where there is something to compute, among `rows`, and they hold it exactly."""
    if indices.array is not None and indices.array.min() < 0:
        return False
    _require_int32(indices)
    return index_type == "INT32" or (
        not indices.is_constant and rows is not None and rows <= MOST_EXACT_INTEGER
    )


def _packed_parts(indices: Value) -> list[Value]:
    """The indices along each axis, if a PACK joined them."""
    packer = indices.producer
    is_packed = packer and packer.op == "PACK" and packer.options.get("axis") in (-1, indices.rank - 1)
    return packer.operands if packer and is_packed else []


def _columns(build: Builder, indices: Value, axes: list[int], type: str) -> list[Value]:
    """The indices along each of these axes, from before they were packed if they were."""
    column, parts = (1, 1, indices.elements // indices.shape[-1], 1), _packed_parts(indices)
    if parts and not any(parts[axis].is_constant for axis in axes):
        return [view(build, build.cast(parts[axis], type), column) for axis in axes]
    rows = view(build, build.cast(indices, type), replaced(column, 3, indices.shape[-1]))
    return [build.slice(rows, (0, 0, 0, axis), column) for axis in axes]


gather_from_rows = layout_fix(*_FLAT, "GATHER", rank=2)(partial(_from_rows, index_type="INT32"))
gather_from_rows_in_floats = layout_fix(*_FLAT, "GATHER", rank=3)(partial(_from_rows, index_type="FLOAT32"))
flat_gather_nd = layout_fix(*_FLAT, "GATHER_ND")(partial(_from_flat, index_type="INT32"))
flat_gather_nd_in_floats = layout_fix(*_FLAT, "GATHER_ND", rank=1)(partial(_from_flat, index_type="FLOAT32"))


@layout_fix(
    "float32-table",
    "A GATHER or EMBEDDING_LOOKUP from float16 or quantized weights reads a float32 copy of them.",
    "EMBEDDING_LOOKUP GATHER",
    error=ROUNDING,
    resizable=True,
    rank=3,
    exact_for=lambda node: not any(x.producer and x.producer.operands[0].is_quantized for x in node.operands),
)
def float32_table(node: DraftNode, build: Builder) -> Value | Skip | None:
    table = node.operands[node.op == "EMBEDDING_LOOKUP"]
    if table.is_constant or not is_float_table(table):
        return None
    if table.elements * 4 > MOST_NEW_BYTES:
        return Skip(f"its table would take more than {MOST_NEW_BYTES >> 20} MiB in float32")
    if (numbers := real_array(table)) is None:
        return None
    wide = build.constant(numbers)
    return build.again(node, *(wide if each is table else each for each in node.operands))


@layout_fix(
    "gather-first",
    "A GATHER from quantized weights comes before their DEQUANTIZE.",
    "GATHER",
    error=ROUNDING,  # the kernel rounds the last few elements otherwise
    resizable=True,
)
def gather_first(node: DraftNode, build: Builder) -> Value | None:
    """There is less to dequantize, and a GPU fails to build a GATHER from dequantized integers."""
    table, indices = node.operands
    stored = table.producer.operands[0] if table.producer and is_weights(table) else table
    if stored is table or stored.is_float or not stored.quantization or len(stored.quantization.scales) != 1:
        return None
    return build.op("DEQUANTIZE", build.again(node, stored, indices, like=None))
