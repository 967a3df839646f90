"""Gathers, embedding lookups and ONE_HOT, in the forms that a delegate takes."""

from functools import partial, reduce
from math import prod

import numpy as np

from tflite_partition.draft.arrays import real_array
from tflite_partition.draft.builder import Builder
from tflite_partition.draft.graph import DraftNode, Value
from tflite_partition.draft.new_nodes import CannotBuild
from tflite_partition.graph.schema import DType, Op
from tflite_partition.ops.evaluate import Array
from tflite_partition.ops.intervals import INT32_RANGE, NOT_NEGATIVE, ZERO, Interval
from tflite_partition.ops.sizes import replaced
from tflite_partition.ops.traits import RESHAPES
from tflite_partition.rewrite.conditions import (
    BEYOND_FLOAT16,
    MOST_EXACT_INTEGER,
    RESHAPABLE,
    writes_elements,
)
from tflite_partition.rewrite.frames import RANK, FrameFinder, merged, transposed
from tflite_partition.rewrite.rule import MOST_NEW_BYTES, ROUNDING, condition, pattern, rewrite

_FLAT = "flat-gather", "GATHER and GATHER_ND become a GATHER or EMBEDDING_LOOKUP with one list of indices."


def _require_int32(b: Builder, indices: Value) -> None:
    if indices.type == DType.INT64 and not b.ranges.fits(indices, INT32_RANGE):
        raise CannotBuild("its INT64 indices may not fit INT32")


def gathered(b: Builder, x: Value, shape: tuple[int, ...], axis: int, indices: Value) -> Value:
    """Along one axis of a value with the elements of `shape`. The caller reshapes the result."""
    _require_int32(b, indices)
    if indices.is_float:
        indices = b.view(indices, [indices.elements])
    indices = b.view(b.cast(indices, DType.INT32), [merged(indices.sizes)])
    if axis == 0 and is_float_table(x) and not indices.is_constant:
        return b.op(Op.EMBEDDING_LOOKUP, indices, b.view(x, (shape[0], prod(shape[1:]))))
    if shape != x.sizes or x.rank > RANK:
        frame = FrameFinder(b).around([shape, replaced(shape, axis, indices.sizes[0])], axis)
        x, axis = b.view(x, frame.shape(shape)), frame.axis(axis)
    return b.op(Op.GATHER, x, indices, axis=axis)


def is_float_table(x: Value) -> bool:
    """It gets an EMBEDDING_LOOKUP: the classic GPU delegate takes a GATHER from it, then fails to b."""
    return x.type == DType.FLOAT32 and x.is_weights


def batch_dims_of(node: DraftNode) -> int:
    count: int = node.options.get("batch_dims", 0)
    return count + node.operands[1].rank if count < 0 else count


@rewrite(*_FLAT, ops="GATHER", needs=RESHAPABLE, resizable=True)
def flat_gather(b: Builder, x: Value, indices: Value) -> Value | None:
    if merged(x.sizes[: batch_dims_of(b.node)]) != 1 or (indices.rank == 1 and not batch_dims_of(b.node)):
        return None
    axis = b.option("axis") % x.rank
    if axis and is_float_table(x) and indices.is_static:
        return None  # `gather_from_rows` makes a lookup of it
    return b.view(gathered(b, x, x.sizes, axis, indices), b.result.sizes)


def _from_rows(b: Builder, x: Value, indices: Value, *, index_type: DType) -> Value | None:
    """The axis comes first, and the batches follow one another along it."""
    frames, batch_dims = FrameFinder(b), batch_dims_of(b.node)
    axis = b.option("axis") % x.rank
    batch, length = prod(x.shape[:batch_dims]), x.shape[axis]
    outer, inner = prod(x.shape[batch_dims:axis]), prod(x.shape[axis + 1 :])
    count = indices.elements // batch
    if axis == 0 or not _suits(b, index_type, indices, batch * length if batch > 1 else None):
        return None
    if batch > 1:
        starts = np.repeat(np.arange(batch) * length, count).reshape(1, 1, 1, -1)
        if indices.array is None:
            own = b.view(b.cast(indices, index_type), starts.shape)
            signed = [] if b.ranges.fits(indices, NOT_NEGATIVE) else [own]
            indices = _unless_negative(b, b.add(own, starts), signed, batch * length)
        else:
            indices = b.constant(indices.array.ravel() + starts.ravel(), DType.INT32)
    rows = transposed(frames, x, (batch, outer, length, inner), (0, 2, 1, 3))
    rows = b.view(rows, (batch * length, outer * inner))
    picked = gathered(b, rows, rows.shape, 0, indices)
    picked = transposed(frames, picked, (batch, count, outer, inner), (0, 2, 1, 3))
    return b.view(picked, b.result.shape)


def _from_flat(b: Builder, x: Value, indices: Value, *, index_type: DType) -> Value | None:
    outer = x.shape[: indices.shape[-1]]
    if not outer or not _suits(b, index_type, indices, prod(outer) if len(outer) > 1 else None):
        return None
    strides = [prod(outer[axis + 1 :]) for axis in range(len(outer))]
    if indices.array is not None:
        indices = b.constant(indices.array.reshape(-1, len(outer)).astype(np.int64) @ strides, DType.INT32)
    elif len(outer) > 1:
        # With scalar factors only: a GPU multiplies integers by a constant vector wrongly.
        parts = _packed_parts(indices) or [indices] * len(outer)
        axes = [axis for axis, part in enumerate(parts) if not b.ranges.fits(part, ZERO)] or [0]
        columns = dict(zip(axes, _columns(b, indices, axes, index_type), strict=True))
        terms = [b.mul(columns[axis], strides[axis]) if strides[axis] > 1 else columns[axis] for axis in axes]
        signed = [columns[axis] for axis in axes if not b.ranges.fits(parts[axis], NOT_NEGATIVE)]
        indices = _unless_negative(b, reduce(b.add, terms), signed if len(axes) > 1 else [], prod(outer))
    rows = (prod(outer), *x.shape[len(outer) :])
    if x.rank > len(outer) > 1:
        x = b.view(x, rows := (rows[0], prod(rows[1:])))
    return b.view(gathered(b, x, rows, 0, indices), b.result.shape)


def _unless_negative(b: Builder, flat: Value, signed: list[Value], rows: int) -> Value:
    """The flat index, made negative where one of its terms is. The kernels reject a negative index."""
    if not signed:
        return flat
    least = b.maximum(b.minimum(reduce(b.minimum, signed), 0), -1)
    return b.add(flat, b.mul(least, rows))


def _suits(b: Builder, index_type: DType, indices: Value, rows: int | None) -> bool:
    """Floats serve only where there is something to compute, among `rows`, and they hold it exactly."""
    if indices.array is not None and indices.array.min() < 0:
        return False
    _require_int32(b, indices)
    return index_type == DType.INT32 or (
        not indices.is_constant and rows is not None and rows <= MOST_EXACT_INTEGER
    )


def _packed_parts(indices: Value) -> list[Value]:
    """The indices along each axis, if a PACK joined them."""
    packer = indices.producer
    is_packed = packer and packer.op == Op.PACK and packer.options.get("axis") in (-1, indices.rank - 1)
    return packer.operands if packer and is_packed else []


def _columns(b: Builder, indices: Value, axes: list[int], type: DType) -> list[Value]:
    """The indices along each of these axes, from before they were packed if they were."""
    column, parts = (1, 1, indices.elements // indices.shape[-1], 1), _packed_parts(indices)
    if parts and not any(parts[axis].is_constant for axis in axes):
        return [b.view(b.cast(parts[axis], type), column) for axis in axes]
    rows = b.view(b.cast(indices, type), replaced(column, 3, indices.shape[-1]))
    return [b.slice(rows, (0, 0, 0, axis), column) for axis in axes]


gather_from_rows = rewrite(*_FLAT, ops="GATHER", needs=[writes_elements])(
    partial(_from_rows, index_type=DType.INT32)
)
gather_from_rows_in_floats = rewrite(*_FLAT, ops="GATHER", needs=[writes_elements])(
    partial(_from_rows, index_type=DType.FLOAT32)
)
flat_gather_nd = rewrite(*_FLAT, ops="GATHER_ND", needs=[writes_elements])(
    partial(_from_flat, index_type=DType.INT32)
)
flat_gather_nd_in_floats = rewrite(*_FLAT, ops="GATHER_ND", needs=[writes_elements])(
    partial(_from_flat, index_type=DType.FLOAT32)
)


@pattern
def _has_packed_table(b: Builder) -> bool:
    return is_float_table(b.node.data[0]) and not b.node.data[0].is_constant


@condition(f"its table would take more than {MOST_NEW_BYTES >> 20} MiB in float32")
def _small_table(b: Builder) -> bool:
    return b.node.data[0].elements * 4 <= MOST_NEW_BYTES


@rewrite(
    "float32-table",
    "A GATHER or EMBEDDING_LOOKUP from float16 or quantized weights reads a float32 copy of them.",
    ops="EMBEDDING_LOOKUP GATHER",
    needs=[*RESHAPABLE, _has_packed_table, _small_table],
    error=ROUNDING,
    resizable=True,
    exact_for=lambda node: not node.data[0].packed.is_quantized,
)
def float32_table(b: Builder, *operands: Value) -> Value | None:
    table = b.node.data[0]
    if (numbers := real_array(table)) is None:
        return None
    wide = b.constant(numbers)
    return b.again(b.node, *(wide if each is table else each for each in operands))


@rewrite(
    "gather-first",
    "A GATHER from quantized weights comes before their DEQUANTIZE.",
    ops="GATHER",
    needs=RESHAPABLE,
    error=ROUNDING,
    resizable=True,
)
def gather_first(b: Builder, table: Value, indices: Value) -> Value | None:
    """There is less to dequantize, and a GPU fails to build a GATHER from dequantized integers."""
    packed = table.packed
    if packed is table or packed.is_float or not packed.quantization or len(packed.quantization.scales) != 1:
        return None
    return b.op(Op.DEQUANTIZE, b.again(b.node, packed, indices, like=None))


_ONE_HOT = "one-hot", "ONE_HOT takes one list of indices, or becomes float arithmetic."


@rewrite(
    "plain-lookup",
    "EMBEDDING_LOOKUP becomes GATHER, or reads its table as a matrix.",
    ops="EMBEDDING_LOOKUP",
    needs=RESHAPABLE,
    resizable=True,
)
def plain_lookup(b: Builder, indices: Value, table: Value) -> Value | None:
    if table.type != b.result.type or (is_float_table(table) and table.rank == 2):
        return None
    return b.view(gathered(b, table, table.sizes, 0, indices), b.result.sizes)


def _lookup(b: Builder) -> tuple[Value, Value]:
    """The table and the indices."""
    return b.node.data[0], b.node.operands[int(b.node.op == Op.GATHER)]


@pattern
def _looks_up_rows(b: Builder) -> bool:
    table, indices = _lookup(b)
    is_by_row = not (batch_dims_of(b.node) or b.node.options.get("axis", 0) % table.rank)
    return table.is_weights and is_by_row and indices.type == DType.INT32 and not indices.is_constant


@condition(BEYOND_FLOAT16)
def _few_rows(b: Builder) -> bool:
    return _lookup(b)[0].shape[0] <= MOST_EXACT_INTEGER


@condition("an index may lie outside its table, and its rewrite would then give zeros, not an error")
def _indices_in_range(b: Builder) -> bool:
    table, indices = _lookup(b)
    return b.ranges.fits(indices, Interval(0, table.shape[0] - 1))


@condition(f"its product would take more than {MOST_NEW_BYTES >> 20} MiB")
def _small_product(b: Builder) -> bool:
    table, indices = _lookup(b)
    return max(table.elements, indices.elements * table.shape[0]) * 4 <= MOST_NEW_BYTES


@rewrite(
    "lookup-as-product",
    f"A lookup in a table of up to {MOST_EXACT_INTEGER:,} rows becomes a product with one-hot rows.",
    ops="EMBEDDING_LOOKUP GATHER",
    needs=[writes_elements, _looks_up_rows, _few_rows, _indices_in_range, _small_product],
    error=ROUNDING,
    exact_for=lambda node: not any(x.is_quantized for x in node.operands + node.results),
)
def lookup_as_product(b: Builder, *_: Value) -> Value | None:
    table, indices = _lookup(b)
    numbers = _numbers(table)
    if numbers is None or not (b.result.type == DType.FLOAT32 or b.result.is_quantized):
        return None
    if not _are_finite(numbers):
        raise CannotBuild("its table holds NaN or values beyond 65,504, which a product could spread")

    def as_weights(array: Array) -> Array:
        return array.reshape(len(array), -1).T

    packed = b.rearranged(table, as_weights) if table.type == DType.FLOAT32 else None
    rows = _one_hot_rows(b, indices, table.shape[0])
    found = b.op(
        Op.FULLY_CONNECTED, rows, packed or b.constant(as_weights(numbers)), None, keep_num_dims=True
    )
    found = b.op(Op.QUANTIZE, found, like=b.result) if b.result.is_quantized else found
    return b.view(found, b.result.shape)


def _are_finite(numbers: Array) -> bool:
    return bool((np.abs(numbers) <= np.finfo(np.float16).max).all())


def _numbers(table: Value) -> Array | None:
    """As `real_array`, and for the 4-bit tables of language models too."""
    quantization = table.quantization
    if table.type != DType.INT4 or table.data is None or quantization is None:
        return real_array(table)
    packed = np.frombuffer(table.data, np.int8)
    steps = np.stack([packed << 4 >> 4, packed >> 4], 1).ravel()[: table.elements].astype(np.float32)
    blocks = table.scale_values or {}
    scales = blocks["scales"].array if "scales" in blocks else np.array(quantization.scales, np.float32)
    is_symmetric = "zero_points" not in blocks and not any(quantization.zero_points)
    if scales is None or not is_symmetric or quantization.dimension or table.shape[-1] % 2:
        return None
    numbers: Array = steps.reshape(scales.size, -1) * scales.astype(np.float32).reshape(-1, 1)
    return numbers.reshape(table.shape)


def _one_hot_rows(b: Builder, indices: Value, depth: int) -> Value:
    """max(0, 1 - |index - position|), as [1, 1, indices, depth]."""
    while indices.producer and indices.producer.op in RESHAPES and indices.producer.operands[0].is_static:
        indices = indices.producer.operands[0]
    column = b.view(b.cast(indices, DType.FLOAT32), (1, 1, indices.elements, 1))
    ones, positions = b.constant(np.ones((depth, 1))), b.constant(-np.arange(depth))
    distances = b.op(Op.ABS, b.op(Op.FULLY_CONNECTED, column, ones, positions, keep_num_dims=True))
    return b.sub(1, distances, fused_activation_function="RELU")


def _on_its_axis(node: DraftNode, b: Builder, rows: Value) -> Value:
    """From one-hot rows to ONE_HOT's result."""
    shape, axis = node.operands[0].shape, node.option("axis") % node.output.rank
    order = [*range(axis), len(shape), *range(axis, len(shape))]
    moved = transposed(FrameFinder(b), rows, (*shape, node.output.shape[axis]), order)
    return b.view(moved, node.output.shape)


@rewrite(*_ONE_HOT, ops="ONE_HOT", needs=[writes_elements])
def flat_one_hot(b: Builder, indices: Value, depth: Value, on: Value, off: Value) -> Value | None:
    if indices.rank == 1 and b.option("axis") == -1 and on.rank == off.rank == 0:
        return None
    flat, values = b.view(indices, [indices.elements]), (b.view(each, ()) for each in (on, off))
    return _on_its_axis(b.node, b, b.again(b.node, flat, depth, *values, axis=-1))


@rewrite(*_ONE_HOT, ops="ONE_HOT", needs=[writes_elements])
def one_hot_in_floats(b: Builder, indices: Value, _: Value, *values: Value) -> Value | None:
    on, off = map(real_array, values)
    if on is None or off is None or b.result.type != DType.FLOAT32 or not _are_finite(np.append(on, off)):
        return None
    depth = b.result.shape[b.option("axis")]
    if depth > MOST_EXACT_INTEGER:
        raise CannotBuild(BEYOND_FLOAT16)
    rows = _one_hot_rows(b, indices, depth)
    result = b.mul(rows, on.item()) if on.item() != 1 else rows
    if off.item():
        result = b.add(result, b.mul(b.sub(1, rows), off.item()))
    return _on_its_axis(b.node, b, result)
