"""A lone 8-bit op in float, between a DEQUANTIZE and a QUANTIZE."""

from collections.abc import Sequence
from math import exp, log, prod

import numpy as np

from tflite_partition.draft.arrays import DTYPES, real_array
from tflite_partition.draft.builder import Builder
from tflite_partition.draft.graph import DraftNode, Value
from tflite_partition.transforms.fixes.arithmetic.operands import MOVES, data_of, data_places, redone
from tflite_partition.transforms.fixes.rule import Skip, fix

_IN_FLOAT = "quantized-in-float", "A cheap 8-bit op is computed in float, between DEQUANTIZE and QUANTIZE."
_ONE_STEP = "within one quantization step"
# Their kernels work on the stored numbers, whatever the scales.
_ON_STORED = ("AVERAGE_POOL_2D", "MAXIMUM", "MAX_POOL_2D", "MINIMUM")
_CLAMPS = ("ABS", "RELU", "RELU6", "RELU_0_TO_1", "RELU_N1_TO_1")
# Their kernels round the float function's result, into a table.
_TABLES = ("ELU", "EXP", "GELU", "LOG", "LOGISTIC", "TANH")
# Their kernels round in a way of their own.
_FIXED_POINT = (
    "ADD", "HARD_SWISH", "L2_NORMALIZATION", "LEAKY_RELU", "LOG_SOFTMAX", "MEAN", "MUL", "PRELU", "SOFTMAX",
    "SQUARED_DIFFERENCE", "SUB", "SUM",
)  # fmt: skip
_MOST_HOPS = 8
_LOWEST_LOG = -87  # of a normal float32
_ROUNDS_DIFFERENTLY = Skip("in float it would round differently, and later layers can magnify that")


def scale_of(value: Value) -> tuple[float, int] | None:
    """The one scale and zero point of an 8-bit value."""
    found = value.quantization
    if value.type in ("INT8", "UINT8") and found and len(found.scales) == len(found.zero_points) == 1:
        return (found.scales[0], found.zero_points[0]) if found.scales[0] > 0 else None
    return None


def dequantized(build: Builder, x: Value) -> Value:
    array = real_array(x)
    return build.op("DEQUANTIZE", x) if array is None else build.constant(array)


def _is_last(value: Value, build: Builder, hops: int = 0) -> bool:
    """Nothing computes with it on its way out of the model, so an error cannot grow."""
    if not value.uses:
        return value in build.graph.outputs and build.graph in build.draft.entry_graphs()
    return hops < _MOST_HOPS and all(
        (reader.op in (*MOVES, "DEQUANTIZE") or _keeps_steps(reader))
        and all(_is_last(result, build, hops + 1) for result in reader.results)
        for reader in value.uses
    )


def _keeps_steps(node: DraftNode) -> bool:
    old, new = (scale_of(node.operands[0]), scale_of(node.output)) if node.op == "QUANTIZE" else (None, None)
    return bool(old and new and new[0] >= old[0])


def _only_picks(node: DraftNode) -> bool:
    """Each result is one of the stored numbers, under the same scale."""
    scales = {(scale_of(value) or (0,))[0] for value in (*data_of(node), node.output)}
    return node.op in ("MAXIMUM", "MAX_POOL_2D", "MINIMUM", "QUANTIZE", *_CLAMPS) and len(scales) == 1


def _may_overflow(node: DraftNode, scales: Sequence[float], output_scale: float) -> bool:
    """The kernels rescale in 32 bits: a product of two 8-bit numbers, or one of them."""
    if node.op in ("MUL", "SQUARED_DIFFERENCE"):
        return (prod(scales) if node.op == "MUL" else max(scales) ** 2) / output_scale >= 2**14
    return max(scales) / output_scale >= 2**22


def _within_reach(build: Builder, node: DraftNode, x: Value, scale: float, zero_point: int) -> Value:
    """The tables of EXP and LOG end with the output's range, and QUANTIZE mistakes what is far beyond it."""
    limits = np.iinfo(DTYPES[node.output.type])
    low, high = (limits.min - zero_point) * scale, max(limits.max - zero_point, 1) * scale
    if node.op == "LOG":
        return build.maximum(x, exp(min(max(low, _LOWEST_LOG), 0)))
    return build.minimum(x, log(high)) if node.op == "EXP" else x


@fix(
    *_IN_FLOAT,
    ops=_ON_STORED + _CLAMPS + _TABLES + _FIXED_POINT,
    error=_ONE_STEP,
    resizable=True,
    rank=12,
    exact_for=_only_picks,
)
def quantized_in_float(node: DraftNode, build: Builder) -> Value | Skip | None:
    data, scale = data_of(node), scale_of(node.output)
    scales = {scale_of(value) for value in data}
    if scale is None or None in scales:
        return None
    if node.op in _ON_STORED and scales != {scale}:
        return Skip("its input and output have different scales")
    is_rounded_alike = node.op in _ON_STORED + _TABLES or (node.op in _CLAMPS and scales == {scale})
    if not (is_rounded_alike or _is_last(node.output, build)):
        return _ROUNDS_DIFFERENTLY
    if _may_overflow(node, [each[0] for each in map(scale_of, data) if each], scale[0]):
        return Skip("at these scales the CPU kernel's arithmetic can overflow too, which no rewrite imitates")
    reals = {x: _within_reach(build, node, dequantized(build, x), *scale) for x in dict.fromkeys(data)}
    (real,) = redone(build, node, {at: reals[node.operands[at]] for at in data_places(node)}, "FLOAT32")
    if node.op == "AVERAGE_POOL_2D":
        real = _with_ties_broken(build, node, real, *scale)
    return build.op("QUANTIZE", real, like=node.output)


def _with_ties_broken(build: Builder, pool: DraftNode, mean: Value, scale: float, zero_point: int) -> Value:
    """The 8-bit kernel rounds a half away from the stored 0. A nudge makes the float mean round alike."""
    count = pool.options["filter_height"] * pool.options["filter_width"]
    if count % 2 and pool.options["padding"] == "VALID":
        return mean
    nudge = scale / (4 * count)
    if pool.output.type == "UINT8":
        return build.add(mean, nudge)
    stored = build.add(mean, zero_point * scale)
    return build.add(mean, build.maximum(build.minimum(stored, nudge), -nudge))


@fix(*_IN_FLOAT, ops=["RESHAPE"], error=_ONE_STEP, resizable=True, rank=12)
def rescaling_reshape(node: DraftNode, build: Builder) -> Value | None:
    """Its kernel copies the stored numbers, which then stand for other real ones."""
    x = node.operands[0]
    old, new = scale_of(x), scale_of(node.output)
    if old is None or new is None or old == new or x.type != node.output.type:
        return None
    (real,) = redone(build, node, {0: dequantized(build, x)}, "FLOAT32")
    real = build.add(build.mul(real, new[0] / old[0]), (old[1] - new[1]) * new[0])
    return build.op("QUANTIZE", real, like=node.output)


@fix(*_IN_FLOAT, ops=["QUANTIZE"], error=_ONE_STEP, resizable=True, rank=12, exact_for=_only_picks)
def requantization(node: DraftNode, build: Builder) -> Value | Skip | None:
    """Between UINT8 and INT8 at one scale, as at a model's ends, nothing is rounded."""
    x = node.operands[0]
    old, new = scale_of(x), scale_of(node.output)
    if old is None or new is None:
        return None
    if old[0] != new[0] and not _is_last(node.output, build):
        return _ROUNDS_DIFFERENTLY
    return build.op("QUANTIZE", dequantized(build, x), like=node.output)
