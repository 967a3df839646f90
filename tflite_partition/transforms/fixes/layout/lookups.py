"""Embedding lookups and ONE_HOT, for delegates that have neither or compute with floats only."""

import numpy as np

from tflite_partition.draft.arrays import Array, real_array
from tflite_partition.draft.builder import RESHAPING_OPS, Builder
from tflite_partition.draft.graph import DraftNode, Value
from tflite_partition.transforms.fixes.arithmetic.operands import is_weights
from tflite_partition.transforms.fixes.arithmetic.ranges import fits
from tflite_partition.transforms.fixes.layout.frames import Framer
from tflite_partition.transforms.fixes.layout.gathers import batch_dims_of, gathered, is_float_table
from tflite_partition.transforms.fixes.layout.moves import transposed
from tflite_partition.transforms.fixes.layout.rule import (
    BEYOND_FLOAT16,
    MOST_EXACT_INTEGER,
    MOST_NEW_BYTES,
    layout_fix,
    sizes,
    view,
)
from tflite_partition.transforms.fixes.rule import ROUNDING, Skip

_ONE_HOT = "one-hot", "ONE_HOT takes one list of indices, or becomes float arithmetic."


@layout_fix(
    "plain-lookup",
    "EMBEDDING_LOOKUP becomes GATHER, or reads its table as a matrix.",
    "EMBEDDING_LOOKUP",
    resizable=True,
    rank=1,
)
def plain_lookup(node: DraftNode, build: Builder) -> Value | None:
    indices, table = node.operands
    if table.type != node.output.type or (is_float_table(table) and table.rank == 2):
        return None
    return view(build, gathered(build, table, sizes(table), 0, indices), sizes(node.output))


@layout_fix(
    "lookup-as-product",
    f"A lookup in a table of up to {MOST_EXACT_INTEGER:,} rows becomes a product with one-hot rows.",
    "EMBEDDING_LOOKUP GATHER",
    error=ROUNDING,
    rank=4,
    exact_for=lambda node: not any(x.is_quantized for x in node.operands + node.results),
)
def lookup_as_product(node: DraftNode, build: Builder) -> Value | Skip | None:
    table, indices = node.operands if node.op == "GATHER" else node.operands[::-1]
    if not is_weights(table) or indices.is_constant or batch_dims_of(node):
        return None
    if node.options.get("axis", 0) % table.rank or indices.type != "INT32":
        return None
    if table.shape[0] > MOST_EXACT_INTEGER:
        return BEYOND_FLOAT16
    if not fits(indices, (0, table.shape[0] - 1)):
        return Skip("an index may lie outside its table, and its rewrite would then give zeros, not an error")
    if max(table.elements, indices.elements * table.shape[0]) * 4 > MOST_NEW_BYTES:
        return Skip(f"its product would take more than {MOST_NEW_BYTES >> 20} MiB")
    numbers = _numbers(table)
    if numbers is None or not (node.output.type == "FLOAT32" or node.output.is_quantized):
        return None
    if not _are_finite(numbers):
        return Skip("its table holds NaN or values beyond 65,504, which a product could spread")

    def as_weights(array: Array) -> Array:
        return array.reshape(len(array), -1).T

    stored = build.rearranged(table, as_weights) if table.type == "FLOAT32" else None
    rows = _one_hot_rows(build, indices, table.shape[0])
    found = build.op(
        "FULLY_CONNECTED", rows, stored or build.constant(as_weights(numbers)), None, keep_num_dims=True
    )
    found = build.op("QUANTIZE", found, like=node.output) if node.output.is_quantized else found
    return view(build, found, node.output.shape)


def _are_finite(numbers: Array) -> bool:
    return bool((np.abs(numbers) <= np.finfo(np.float16).max).all())


def _numbers(table: Value) -> Array | None:
    """As `real_array`, and for the 4-bit tables of language models too."""
    quantization = table.quantization
    if table.type != "INT4" or table.data is None or quantization is None:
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


def _one_hot_rows(build: Builder, indices: Value, depth: int) -> Value:
    """max(0, 1 - |index - position|), as [1, 1, indices, depth]."""
    while (
        indices.producer and indices.producer.op in RESHAPING_OPS and indices.producer.operands[0].is_static
    ):
        indices = indices.producer.operands[0]
    column = view(build, build.cast(indices, "FLOAT32"), (1, 1, indices.elements, 1))
    ones, positions = build.constant(np.ones((depth, 1))), build.constant(-np.arange(depth))
    distances = build.op("ABS", build.op("FULLY_CONNECTED", column, ones, positions, keep_num_dims=True))
    return build.sub(1, distances, fused_activation_function="RELU")


def _on_its_axis(node: DraftNode, build: Builder, rows: Value) -> Value:
    """From one-hot rows to ONE_HOT's result."""
    shape, axis = node.operands[0].shape, node.options.get("axis", 0) % node.output.rank
    order = [*range(axis), len(shape), *range(axis, len(shape))]
    moved = transposed(Framer(build), rows, (*shape, node.output.shape[axis]), order)
    return view(build, moved, node.output.shape)


@layout_fix(*_ONE_HOT, "ONE_HOT")
def flat_one_hot(node: DraftNode, build: Builder) -> Value | None:
    indices, depth, on, off = node.operands
    if indices.rank == 1 and node.options.get("axis") == -1 and on.rank == off.rank == 0:
        return None
    flat, values = view(build, indices, [indices.elements]), (view(build, each, ()) for each in (on, off))
    return _on_its_axis(node, build, build.again(node, flat, depth, *values, axis=-1))


@layout_fix(*_ONE_HOT, "ONE_HOT", rank=1)
def one_hot_in_floats(node: DraftNode, build: Builder) -> Value | Skip | None:
    indices, _, *values = node.operands
    on, off = map(real_array, values)
    if on is None or off is None or node.output.type != "FLOAT32" or not _are_finite(np.append(on, off)):
        return None
    depth = node.output.shape[node.options.get("axis", 0)]
    if depth > MOST_EXACT_INTEGER:
        return BEYOND_FLOAT16
    rows = _one_hot_rows(build, indices, depth)
    result = build.mul(rows, on.item()) if on.item() != 1 else rows
    if off.item():
        result = build.add(result, build.mul(build.sub(1, rows), off.item()))
    return _on_its_axis(node, build, result)
