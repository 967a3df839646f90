"""Reductions, running sums, and the positions of extremes."""

from functools import reduce
from math import prod

import numpy as np

from tflite_partition.draft.builder import Builder
from tflite_partition.draft.graph import DraftNode, Value
from tflite_partition.transforms.fixes.arithmetic.operands import (
    MAY_BE_NAN,
    along,
    axis_of,
    is_count,
    is_float32,
    number_in,
    reduces_exactly,
)
from tflite_partition.transforms.fixes.arithmetic.quantized import dequantized, scale_of
from tflite_partition.transforms.fixes.arithmetic.ranges import EXACT_IN_FLOAT16, is_finite
from tflite_partition.transforms.fixes.rule import ROUNDING, Skip, always, fix

_POSITIONS = (
    "arg-max",
    "ARG_MIN, ARG_MAX and a TOPK_V2 of one become ARG_MAX, or REDUCE_MAX and a comparison.",
)
_REDUCTIONS = "reduction", "A reduction that the delegate lacks is written with another, or with slices."
_MOST_FACTORS = 16


def _real(build: Builder, x: Value) -> Value | None:
    """Floats in the same order, and with the same ties.

    DEQUANTIZE rounds its last few elements in another way than the rest, so its results are made whole.
    """
    if (found := scale_of(x)) is None:
        return x if x.type == "FLOAT32" else None
    return build.op("FLOOR", build.add(build.mul(dequantized(build, x), 1 / found[0]), 0.5))


@fix(*_POSITIONS, ops=["ARG_MIN"], resizable=True)
def arg_min(node: DraftNode, build: Builder) -> Value | None:
    x, axis = node.operands
    real = _real(build, x)
    if real is None and x.type != "INT32":
        return None
    mirrored = build.op("NEG", real) if real else build.sub(-1, x)
    return build.op("ARG_MAX", mirrored, axis, like=node.output, output_type=node.output.type)


@fix(*_POSITIONS, ops=["ARG_MAX"], rank=6)
def arg_max(node: DraftNode, build: Builder) -> Value | Skip | None:
    """Of equal values the first wins, so each counts with its distance from the end."""
    x, axis = _real(build, node.operands[0]), axis_of(node)
    if x is None or not x.elements:
        return None
    last = x.shape[axis] - 1
    if last > EXACT_IN_FLOAT16[1]:
        return Skip("its indices can pass 2,048, the most that is computed as floats")
    if node.operands[0].is_float and not is_finite(x):
        return MAY_BE_NAN
    outer, inner = x.shape[:axis], x.shape[axis + 1 :]
    rows = (1, prod(outer[:-1]), prod(outer[-1:]), -1) if prod(inner) == 1 else (1, prod(outer), last + 1, -1)
    x, axis = build.reshape(x, rows), 3 if prod(inner) == 1 else 2
    is_largest = build.op("GREATER_EQUAL", x, build.op("REDUCE_MAX", x, [axis], keep_dims=True))
    distances = np.arange(last, -1, -1).reshape([-1 if each == axis else 1 for each in range(4)])
    farthest = build.op(
        "REDUCE_MAX", build.mul(build.select(is_largest, 1, 0), distances), [axis], keep_dims=True
    )
    position = build.reshape(build.sub(last, farthest), node.output.shape)
    return build.cast(build.cast(position, "INT32"), node.output.type)


@fix(*_POSITIONS, ops=["TOPK_V2"], rank=6)
def top_one(node: DraftNode, build: Builder) -> list[Value] | Skip | None:
    (x, count), (values, indices) = node.operands, node.results
    if number_in(count) != 1 or indices.type != "INT32" or scale_of(x) != scale_of(values):
        return None
    if x.type not in ("FLOAT32", "INT32", "INT8", "UINT8"):
        return None
    if x.is_float and not is_finite(x):
        return MAY_BE_NAN
    position = build.op("ARG_MAX", x, x.rank - 1, output_type="INT32")
    return [build.op("REDUCE_MAX", x, [x.rank - 1], keep_dims=True), build.reshape(position, indices.shape)]


@fix(
    *_REDUCTIONS,
    ops=["MEAN", "REDUCE_MAX", "REDUCE_MIN", "REDUCE_PROD", "SUM"],
    error=ROUNDING,
    rank=-1,
    exact_for=always,
)
def idle_reduction(node: DraftNode, build: Builder) -> Value | None:
    x = node.operands[0]
    is_idle = x.elements == node.output.elements and x.quantization == node.output.quantization
    return build.reshape(x, node.output.shape) if is_idle and x.elements else None


@fix(*_REDUCTIONS, ops=["MEAN", "REDUCE_MIN", "SUM"], error=ROUNDING, rank=6, exact_for=reduces_exactly)
def other_reduction(node: DraftNode, build: Builder) -> Value | Skip | None:
    x, axes = node.operands
    if not is_float32(node) or not x.elements:
        return None
    if is_count(node):
        return Skip("it counts, and a mean times the number of elements need not be whole")
    count, options = x.elements // node.output.elements, {"like": node.output, **node.options}
    if node.op == "REDUCE_MIN":
        return build.op("NEG", build.op("REDUCE_MAX", build.op("NEG", x), axes, **options))
    if node.op == "MEAN":  # dividing first keeps the sum inside float16
        return build.op("SUM", build.mul(x, 1 / count), axes, **options)
    return build.mul(build.op("MEAN", x, axes, **options), count)


@fix(*_REDUCTIONS, ops=["REDUCE_PROD"], error=ROUNDING, rank=6)
def product_of_slices(node: DraftNode, build: Builder) -> Value | Skip | None:
    x, axes = node.operands
    if not is_float32(node) or axes.array is None or not x.elements:
        return None
    reduced = [axis for axis in sorted({int(each) % x.rank for each in axes.array.flat}) if x.shape[axis] > 1]
    if len(reduced) > 1 and not is_finite(x):  # in another order an overflow could meet a 0, and give NaN
        return MAY_BE_NAN
    for axis in reduced:
        if x.shape[axis] > _MOST_FACTORS:
            return Skip(f"it multiplies more than {_MOST_FACTORS} values along an axis")
        x = reduce(build.mul, [along(build, x, axis, at, 1) for at in range(x.shape[axis])])
    return build.reshape(x, node.output.shape)


@fix(
    "cumsum",
    "CUMSUM becomes sums of shifted copies.",
    ops=["CUMSUM"],
    error=ROUNDING,
    rank=1,
    exact_for=reduces_exactly,
)
def cumsum(node: DraftNode, build: Builder) -> Value | None:
    """Each step doubles the reach of the sums. Unlike a matrix product, it spreads no infinity backwards."""
    x, axis = node.operands[0], axis_of(node)
    if x.type not in ("FLOAT32", "INT32") or not x.elements:
        return None
    size, is_reversed = x.shape[axis], node.options.get("reverse")
    sums = build.reshape(x, (1, prod(x.shape[:axis]), size, -1))

    def shifted(rows: Value, by: int) -> Value:
        if by == size:
            return build.maximum(build.minimum(rows, 0), 0)
        rest = along(build, rows, 2, by if is_reversed else 0, size - by)
        return build.op("PAD", rest, [[0, 0], [0, 0], [0, by] if is_reversed else [by, 0], [0, 0]])

    sums = shifted(sums, 1) if node.options.get("exclusive") else sums
    for power in range((size - 1).bit_length()):
        sums = build.add(sums, shifted(sums, 1 << power))
    return build.reshape(sums, x.shape)
