"""Ops that combine many elements: convolutions, pools, matrix products, recurrent layers and reductions."""

from collections.abc import Callable, Sequence
from math import inf, prod
from typing import Any

from tflite_partition.errors import Rejected
from tflite_partition.graph.schema import DType, Op
from tflite_partition.graph.types import FLOAT16_MAX
from tflite_partition.ops.definition import (
    ANY_INPUTS,
    BIAS,
    NARROW_TYPES,
    NUMBER_TYPES,
    WEIGHTS,
    InputRanges,
    Operand,
    RangeRule,
    Role,
    X,
    all_fixed,
    any_of_data,
    define,
    like_input,
    longest_axis,
    needs_stored,
    real_range,
    sizing,
    typed,
)
from tflite_partition.ops.intervals import ANYTHING, ZERO, Interval, hull
from tflite_partition.ops.sizes import (
    Dims,
    Size,
    axis_of,
    broadcast,
    divides,
    item_at,
    per_axis,
    product_of,
    quotient,
    replaced,
)
from tflite_partition.ops.traits import (
    CHANGES_RANK,
    CLAMPS_INFINITY,
    COPIES,
    IN_FIXED_POINT,
    IN_PLACE,
    KEEPS_SCALE,
    KEEPS_WHOLE,
    LINEAR,
    ON_STORED,
    RECURRENT,
    REDUCES,
    ROUNDS,
    SATURATES,
    SETS_TYPE,
    WINDOWED,
    WRAPS,
    Trait,
)
from tflite_partition.ops.view import Elements, View

_MOST_FOLDED_PRODUCTS = 8
# The positions of an LSTM's recurrent weights for the output gate, whose width is the output's.
_LSTM_WEIGHTS, _BACKWARD_LSTM_WEIGHTS = 8, 25


def _steps(op: View, axis: str, size: Size, extent: Size) -> Size:
    """How many places a window has along the axis d, h or w."""
    lost = (
        (extent - 1) * op.node.options.get(f"dilation_{axis}_factor", 1)
        if op.option("padding") == "VALID"
        else 0
    )
    return -quotient(lost - size, op.option(f"stride_{axis}"))


def _slid(op: View, window: Dims, channels: Size) -> Dims:
    if 0 in window:
        raise Rejected("its window is empty")
    batch, *sizes, _ = op.ranked(0, len(window) + 2)
    return batch, *(_steps(op, *each) for each in per_axis("dhw"[-len(window) :], sizes, window)), channels


def _transposes_convolution(op: View, window: Dims) -> bool:
    """The convolution that it transposes has to lead from its output to its input."""
    wanted, given = op.integers(0), op.ranked(2, len(window) + 2)
    sizes = [_steps(op, *each) for each in per_axis("dhw"[-len(window) :], wanted[1:-1], window)]
    return (wanted[0], *sizes, op.size(1, -1)) == given


def _convolution_fits(op: View) -> bool:
    channels, depth = op.size(0, 3), op.size(1, 3)
    return divides(depth, channels) and divides(channels // depth, op.size(1, 0))


def per_output(first: int, last: int | None) -> Callable[[View], Size]:
    """The work where each output element takes one product for each element along these axes of input 1."""
    return lambda op: op.output().elements * product_of(op.shape(1)[first:last])


def _sums_of_products(terms: Callable[[View], Size], data: int = 0, bias: int = 2) -> RangeRule:
    """Twice the plain bound, since a hybrid kernel rounds its input and others sum in their own order."""

    def bounds(op: View, ranges: InputRanges) -> Interval:
        if not (ranges(data).is_finite and op.input(1).is_static):
            return ANYTHING
        sums = ranges(data).times(real_range(op, ranges, 1)).summed(2 * int(terms(op)))
        sums = hull([sums, sums.negated()])
        return sums.plus(real_range(op, ranges, bias)) if op.optional(bias) else sums

    return bounds


def _weights_along(first: int, last: int | None) -> Callable[[View], Size]:
    return lambda op: product_of(op.shape(1)[first:last])


def _layer(op: str, axes: tuple[int, int | None], *traits: Trait, **rules: Any) -> None:
    """`axes` are those of the weights over which one output element sums."""
    rules |= {"work": per_output(*axes), "bounds": _sums_of_products(_weights_along(*axes))}
    define(op, [X, WEIGHTS, BIAS], LINEAR, ROUNDS, CLAMPS_INFINITY, *traits, **rules)


def _fully_connected(op: View) -> list[Dims]:
    """Shuffled weights add a workspace as a second output."""
    units, depth = op.ranked(1, 2)
    if op.option("keep_num_dims"):
        return [replaced(op.shape(), -1, units)]
    return [(quotient(product_of(op.shape()), depth), units)]


def _fully_connected_fits(op: View) -> bool:
    depth = op.size(1, 1)
    return op.size(0, -1) == depth if op.option("keep_num_dims") else divides(depth, product_of(op.shape()))


def _batch_matmul(op: View) -> Dims:
    rows, columns = op.size(0, -1 if op.option("adj_x") else -2), op.size(1, -2 if op.option("adj_y") else -1)
    return *broadcast(op.shape(0)[:-2], op.shape(1)[:-2]), rows, columns


def _matmul_depth(op: View) -> Size:
    return op.size(0, -2 if op.option("adj_x") else -1)


def _spread_work(op: View) -> Size:
    return product_of(op.shape(2)) * product_of(op.shape(1)[:-1])


_layer(
    "CONV_2D",
    (1, None),
    WINDOWED,
    shape=lambda op: _slid(op, op.ranked(1, 4)[1:3], op.size(1, 0)),
    fits=_convolution_fits,
)
_layer(
    "DEPTHWISE_CONV_2D",
    (1, 3),
    WINDOWED,
    shape=lambda op: _slid(op, op.ranked(1, 4)[1:3], op.size(1, 3)),
    fits=lambda op: divides(op.size(0, 3), op.size(1, 3)),
)
_layer(
    "CONV_3D",
    (0, -1),
    WINDOWED,
    shape=lambda op: _slid(op, op.ranked(1, 5)[:3], op.size(1, 4)),
    fits=lambda op: op.size(0, 4) == op.size(1, 3),
)
_layer("FULLY_CONNECTED", (1, None), outputs=None, shapes=_fully_connected, fits=_fully_connected_fits)
define(
    "BATCH_MATMUL",
    [X, WEIGHTS],
    LINEAR,
    ROUNDS,
    shape=_batch_matmul,
    fits=lambda op: _matmul_depth(op) == op.size(1, -1 if op.option("adj_y") else -2),
    bounds=_sums_of_products(_matmul_depth),
    work=lambda op: op.output().elements * _matmul_depth(op),
)
define(
    "TRANSPOSE_CONV",
    [Operand("output shape", Role.PARAMETER), WEIGHTS, X, BIAS],
    ROUNDS,
    CLAMPS_INFINITY,
    shape=lambda op: op.integers(0),
    fits=lambda op: _transposes_convolution(op, op.ranked(1, 4)[1:3]),
    bounds=_sums_of_products(_weights_along(1, None), data=2, bias=3),
    work=_spread_work,
    dynamic=needs_stored(0),
)
define(
    "CONV_3D_TRANSPOSE",
    [sizing("shape"), WEIGHTS, X, BIAS],
    ROUNDS,
    shape=lambda op: op.integers(0),
    fits=lambda op: _transposes_convolution(op, op.ranked(1, 5)[:3]),
    work=_spread_work,
    kernel_types=None,
)

# Pools and resizes.


def _mean_range(op: View, ranges: InputRanges) -> Interval:
    """The kernel adds its elements up before it divides, and that sum has to stay finite."""
    x, count = (
        ranges(0),
        op.input().elements // (op.output().elements or 1) if op.node.op == Op.MEAN else _window(op),
    )
    is_safe = x.is_finite and op.input().is_static and count > 0 and x.reach * count <= FLOAT16_MAX
    return hull([x, ZERO]) if is_safe else x.summed(count if op.input().is_static and count else inf)


def _window(op: View) -> int:
    return int(op.option("filter_height") * op.option("filter_width"))


def _windows(sizes: Sequence[Size], *parameters: Sequence[Size]) -> Sequence[Size]:
    axes = per_axis(sizes, *parameters)
    return [max(quotient(size - (extent - 1) * gap - 1, stride) + 1, 0) for size, extent, stride, gap in axes]


def _stablehlo_reduce_window(op: View) -> Sequence[Size]:
    ones = [1] * len(op.shape())
    padding, gaps = op.option("padding") or [0, 0] * len(ones), op.option("base_dilations") or ones
    axes = per_axis(op.shape(), gaps, padding[::2], padding[1::2])
    sizes = [(size - 1) * gap + 1 + low + high for size, gap, low, high in axes]
    return _windows(
        sizes, *(op.option(f"window_{name}") or ones for name in ("dimensions", "strides", "dilations"))
    )


def _resized(op: View) -> Dims:
    batch, _, _, channels = op.ranked(0, 4)
    return batch, *op.integers(1), channels


_POOL: dict[str, Any] = {
    "shape": lambda op: _slid(op, (op.option("filter_height"), op.option("filter_width")), op.size(0, 3)),
    "work": lambda op: op.output().elements * _window(op),
}
_PLAIN_POOL = WINDOWED, KEEPS_SCALE, CLAMPS_INFINITY, ON_STORED
define("AVERAGE_POOL_2D", [X], *_PLAIN_POOL, ROUNDS, bounds=_mean_range, **_POOL)
define("MAX_POOL_2D", [X], *_PLAIN_POOL, bounds=any_of_data, **_POOL)
define("L2_POOL_2D", [X], WINDOWED, ROUNDS, **_POOL)
define(
    "REDUCE_WINDOW",
    [X, Operand("first value"), Operand("window", Role.PARAMETER, repeats=True)],
    shape=lambda op: _windows(op.shape(), op.integers(2), op.integers(3), op.integers(4)),
)
define("STABLEHLO_REDUCE_WINDOW", [ANY_INPUTS], outputs=None, shape=_stablehlo_reduce_window)
_RESIZE: dict[str, Any] = {"shape": _resized, "fits": lambda op: op.input(1).elements == 2}
define(
    "RESIZE_BILINEAR",
    [X, sizing("size")],
    KEEPS_SCALE,
    ROUNDS,
    SETS_TYPE,
    bounds=lambda _, ranges: ranges(0).plus(ranges(0).negated()).plus(ranges(0)),
    **_RESIZE,
)
define(
    "RESIZE_NEAREST_NEIGHBOR",
    [X, sizing("size")],
    COPIES,
    KEEPS_SCALE,
    SETS_TYPE,
    bounds=any_of_data,
    kernel_types="FLOAT32 INT8 UINT8 INT16",
    **_RESIZE,
)

# Reductions and normalizations.


def _reduced(op: View) -> Sequence[Size]:
    shape, keep = op.shape(), op.option("keep_dims")
    axes = {axis_of(axis, len(shape)) for axis in op.integers(1)} if shape else set()
    return [1 if axis in axes else size for axis, size in enumerate(shape) if keep or axis not in axes]


def _total(function: Callable[[Elements], Any]) -> Callable[[View], Elements]:
    return lambda op: [function(op.values(0))] if op.values(0) or function in (sum, prod) else []


def _sum_range(op: View, ranges: InputRanges) -> Interval:
    x = op.input()
    count = longest_axis(x) if op.node.op == Op.CUMSUM else x.elements // (op.output().elements or 1)
    return ranges(0).summed(count if x.is_static else inf)


def _reduction(ops: str, *traits: Trait, **rules: Any) -> None:
    rules = {"kernel_types": NUMBER_TYPES, "work": lambda op: product_of(op.shape()), **rules}
    define(ops, [X, sizing("axes")], REDUCES, CHANGES_RANK, *traits, shape=_reduced, **rules)


_reduction("SUM", KEEPS_WHOLE, WRAPS, ROUNDS, IN_FIXED_POINT, values=_total(sum), bounds=_sum_range)
_reduction("MEAN", ROUNDS, IN_FIXED_POINT, bounds=_mean_range)
_reduction("REDUCE_MAX", KEEPS_SCALE, KEEPS_WHOLE, CLAMPS_INFINITY, values=_total(max), bounds=any_of_data)
_reduction("REDUCE_MIN", KEEPS_SCALE, KEEPS_WHOLE, CLAMPS_INFINITY, values=_total(min), bounds=any_of_data)
_reduction(
    "REDUCE_PROD",
    ROUNDS,
    values=_total(prod),
    folds=lambda op: all_fixed(op) and op.output().elements <= _MOST_FOLDED_PRODUCTS,
)
_reduction("REDUCE_ALL REDUCE_ANY", kernel_types="BOOL")
define(
    "CUMSUM",
    [X, Operand("axis", Role.PARAMETER)],
    KEEPS_WHOLE,
    WRAPS,
    ROUNDS,
    shape=like_input,
    fits=lambda op: op.input(1).elements == 1 and -len(op.shape()) <= op.integer(1) < len(op.shape()),
    bounds=_sum_range,
    kernel_types=NUMBER_TYPES,
)
_SEGMENTS: dict[str, Any] = {
    "fits": lambda op: op.shape()[: len(op.shape(1))] == op.shape(1),
    "kernel_types": NARROW_TYPES,
}
_UNSORTED = [X, sizing("segment ids", Role.INDEX), sizing("segment count")]
define(
    "SEGMENT_SUM",
    [sizing("data", Role.DATA), sizing("segment ids", Role.INDEX)],
    shape=lambda op: replaced(op.shape(), 0, max(op.integers(1), default=-1) + 1),
    **_SEGMENTS,
)


def _unsorted_segments(op: View) -> Dims:
    return op.integer(2), *op.shape()[len(op.shape(1)) :]


define(
    "UNSORTED_SEGMENT_MAX UNSORTED_SEGMENT_MIN",
    _UNSORTED,
    CLAMPS_INFINITY,
    shape=_unsorted_segments,
    **_SEGMENTS,
)
define("UNSORTED_SEGMENT_PROD UNSORTED_SEGMENT_SUM", _UNSORTED, shape=_unsorted_segments, **_SEGMENTS)


def _softmax_range(op: View, ranges: InputRanges) -> Interval:
    """Up to 2, since delegates approximate the division."""
    return Interval(0, 2, not (ranges(0).is_finite and 0 <= op.option("beta") <= 1))


_ALONG_LAST: dict[str, Any] = {"shape": like_input, "fits": lambda op: bool(op.shape())}
define("SOFTMAX", [X], ROUNDS, SATURATES, IN_PLACE, IN_FIXED_POINT, bounds=_softmax_range, **_ALONG_LAST)
define("L2_NORMALIZATION LOG_SOFTMAX", [X], ROUNDS, IN_FIXED_POINT, **_ALONG_LAST)
define("LOCAL_RESPONSE_NORMALIZATION", [X], ROUNDS, shape=like_input, fits=lambda op: len(op.shape()) == 4)
define(
    "RFFT2D",
    [X, sizing("length")],
    ROUNDS,
    SETS_TYPE,
    shape=lambda op: (*op.shape()[:-2], op.integer(1), item_at(op.integers(1), 1) // 2 + 1),
    fits=lambda op: len(op.shape()) >= 2 and op.input(1).elements == 2,
    types=typed(DType.COMPLEX64),
)

# Recurrent layers.


def _recurrent_work(op: View) -> Size:
    matrices = [each for at, each in op.inputs.items() if at and each.rank == 2 and not each.is_variable]
    return product_of(op.shape()[:-1]) * sum(each.elements for each in matrices)


def _recurrent(ops: str, weights: int, state: int, **rules: Any) -> None:
    """`weights` and `state` are the positions of the input weights and of the first state."""

    def fits(op: View) -> bool:
        if op.node.options.get("kernel_type") == "BASIC":
            return op.size(0, 0) == op.size(1, 0)
        batch = op.size(0, 1 if op.node.options.get("time_major") and len(op.shape()) == 3 else 0)
        return op.size(0, -1) == op.size(weights, 1) and (
            len(op.shape(state)) < 2 or op.size(state, 0) == batch
        )

    others = Operand("weights and state", Role.WEIGHTS, is_optional=True, repeats=True)
    define(ops, [X, others], RECURRENT, ROUNDS, outputs=None, fits=fits, work=_recurrent_work, **rules)


def _lstm(op: View) -> list[Dims]:
    if op.option("kernel_type") != "BASIC":
        return [(op.size(0, 0), op.size(_LSTM_WEIGHTS, 1))]
    batch, (gates, depth) = op.size(0, 0), op.ranked(2, 2)
    return [op.shape(1), op.shape(4), (batch, depth), (batch, gates)]


def _both_ways(op: View, forward: Size, backward: Size) -> list[Dims]:
    widths = [forward + backward] if op.option("merge_outputs") else [forward, backward]
    return [replaced(op.shape(), -1, width) for width in widths]


_recurrent("LSTM", 4, 18, shapes=_lstm)
_recurrent(
    "UNIDIRECTIONAL_SEQUENCE_LSTM",
    4,
    18,
    shape=lambda op: replaced(op.shape(), -1, op.size(_LSTM_WEIGHTS, 1)),
)
_recurrent(
    "BIDIRECTIONAL_SEQUENCE_LSTM",
    4,
    35,
    shapes=lambda op: _both_ways(op, op.size(_LSTM_WEIGHTS, 1), op.size(_BACKWARD_LSTM_WEIGHTS, 1)),
)
_recurrent("RNN UNIDIRECTIONAL_SEQUENCE_RNN", 1, 4, shape=lambda op: replaced(op.shape(), -1, op.size(1, 0)))
_recurrent("BIDIRECTIONAL_SEQUENCE_RNN", 1, 4, shapes=lambda op: _both_ways(op, op.size(1, 0), op.size(5, 0)))
_recurrent("SVDF", 1, 4, shape=lambda op: (op.size(0, 0), quotient(op.size(1, 0), op.option("rank"))))
