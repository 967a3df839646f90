"""Ops that compute each element on its own: functions, arithmetic, comparisons, SELECT and casts."""

import operator
from collections.abc import Callable
from contextlib import suppress
from math import ceil, exp, floor, inf, isfinite, log, sqrt
from typing import Any

from tflite_partition.errors import NotKnown, Rejected
from tflite_partition.graph.model import dense_bytes
from tflite_partition.graph.schema import DType, Op
from tflite_partition.graph.types import INTEGER_TYPES
from tflite_partition.ops.definition import (
    NARROW_TYPES,
    NUMBER_TYPES,
    PARTS,
    InputRanges,
    Operand,
    RangeRule,
    Role,
    X,
    Y,
    all_fixed,
    any_of_data,
    define,
    like_input,
    real_range,
    repeated_values,
    typed,
)
from tflite_partition.ops.intervals import ACTIVATION_LIMITS, ANYTHING, NOT_NEGATIVE, ZERO, Interval, hull
from tflite_partition.ops.sizes import Dims, Symbol, broadcast, is_fixed, is_size, product_of, quotient
from tflite_partition.ops.traits import (
    ALIASES_INPUT,
    BROADCASTS,
    BY_TABLE,
    CLAMPS_INFINITY,
    COMPARES,
    COPIES,
    DECIDES,
    ELEMENTWISE,
    IN_FIXED_POINT,
    IN_PLACE,
    KEEPS_SCALE,
    KEEPS_WHOLE,
    MAKES_WHOLE,
    ON_STORED,
    RESCALES,
    ROUNDS,
    SATURATES,
    SELECTS,
    SETS_TYPE,
    UNPACKS,
    WRAPS,
    Trait,
)
from tflite_partition.ops.view import Elements, View

_LARGEST_EXPONENT = 700  # whose power Python still holds
_PARTS = {"COMPLEX64": DType.FLOAT32, "COMPLEX128": DType.FLOAT64}


def _unary(ops: str, *traits: Trait, **rules: Any) -> None:
    define(ops, [X], ELEMENTWISE, *traits, shape=like_input, **rules)


def _binary(ops: str, *traits: Trait, **rules: Any) -> None:
    define(ops, [X, Y], BROADCASTS, *traits, shape=_broadcast_shape, **rules)


def _broadcast_shape(op: View) -> Dims:
    return broadcast(op.shape(0), op.shape(1))


def like_second(op: View) -> list[DType]:
    return [op.input(1).type]


def _of_input(function: Callable[[Interval], Interval]) -> RangeRule:
    return lambda op, ranges: function(ranges(0))


def _of_both(function: Callable[[Interval, Interval], Interval]) -> RangeRule:
    return lambda op, ranges: function(ranges(0), ranges(1))


def _saturating(low: float, high: float) -> RangeRule:
    return _of_input(lambda x: Interval(low, high, x.may_be_nan))


def _at_least(low: float) -> RangeRule:
    """For an activation that is about x above 0. Some kernels make NaN of an infinity."""
    return _of_input(lambda x: Interval(low, max(x.high, 0), not x.is_finite))


def _rounded(x: Interval) -> Interval:
    return Interval(
        floor(x.low) if isfinite(x.low) else x.low, ceil(x.high) if isfinite(x.high) else x.high, x.may_be_nan
    )


def _root(x: Interval) -> Interval:
    return x.clamped(NOT_NEGATIVE).mapped(sqrt)._replace(may_be_nan=x.low < 0 or not x.is_finite)


def _power_of_e(x: Interval) -> Interval:
    return Interval(0, exp(x.high) if x.high < _LARGEST_EXPONENT else inf, x.may_be_nan)


def _leaky(op: View, ranges: InputRanges) -> Interval:
    alpha = op.option("alpha")
    return hull([ranges(0), ranges(0).times(Interval(alpha, alpha))]) if isfinite(alpha) else ANYTHING


_unary("ABS", KEEPS_WHOLE, RESCALES, bounds=_of_input(Interval.absolute), kernel_types=NARROW_TYPES)
_unary("NEG", KEEPS_WHOLE, WRAPS, SETS_TYPE, bounds=_of_input(Interval.negated), kernel_types=NUMBER_TYPES)
_unary("SIGN", DECIDES, bounds=_saturating(-1, 1), kernel_types=NARROW_TYPES)
_unary("CEIL FLOOR ROUND", DECIDES, MAKES_WHOLE, SETS_TYPE, bounds=_of_input(_rounded))
_unary("SQUARE", bounds=_of_input(Interval.squared))
_unary("SQRT", bounds=_of_input(_root))
_unary("RSQRT", ROUNDS, bounds=_of_input(lambda x: _root(x).inverse()))
_unary("EXP", ROUNDS, BY_TABLE, SETS_TYPE, bounds=_of_input(_power_of_e))
_unary("LOG", ROUNDS, BY_TABLE, bounds=_of_input(lambda x: x.mapped(log) if x.low > 0 else ANYTHING))
# Delegates approximate these, and can pass 1.
_unary("COS SIN", ROUNDS, bounds=_of_input(lambda x: Interval(-1.5, 1.5, not x.is_finite)))
_unary("LOGISTIC", ROUNDS, BY_TABLE, SATURATES, bounds=_saturating(0, 1))
_unary("TANH", ROUNDS, BY_TABLE, SATURATES, bounds=_saturating(-1, 1))
_unary("ELU GELU", ROUNDS, BY_TABLE, bounds=_at_least(-1))
_unary("HARD_SWISH", ROUNDS, IN_FIXED_POINT, bounds=_at_least(-1))
_unary("LEAKY_RELU", IN_FIXED_POINT, bounds=_leaky)


def _clamped(op: View, ranges: InputRanges) -> Interval:
    return ranges(0).clamped(ACTIVATION_LIMITS[op.node.op])


_unary("RELU RELU_0_TO_1 RELU_N1_TO_1", RESCALES, bounds=_clamped)
_unary("RELU6", RESCALES, SATURATES, bounds=_clamped)
_unary("LOGICAL_NOT", kernel_types="BOOL")
_unary("ZEROS_LIKE", COPIES, SETS_TYPE, bounds=lambda *_: ZERO, kernel_types=NUMBER_TYPES)
_unary("BUCKETIZE", DECIDES, SETS_TYPE, types=typed(DType.INT32), kernel_types=NUMBER_TYPES)
_unary(
    "COMPLEX_ABS IMAG REAL",
    types=lambda op: [_PARTS.get(op.input().type, op.input().type)],
    kernel_types="COMPLEX64",
)

# Casts.


def _cast_values(op: View) -> Elements:
    """A size fits every index type; another INT64 that is not known may wrap."""
    values = op.values(0)
    if op.input().type == DType.INT64 and not all(
        each.is_size for each in values if isinstance(each, Symbol)
    ):
        raise NotKnown("the cast may wrap")
    return values


def _cast_range(op: View, ranges: InputRanges) -> Interval:
    return Interval(0, 1) if op.output().type == DType.BOOL else ranges(0)


def _bitcast_shape(op: View) -> Dims:
    source, target = (dense_bytes(tensor.type, ()) for tensor in (op.input(), op.output()))
    if source == target:
        return op.shape()
    return (*op.shape(), quotient(source, target)) if source > target else op.shape()[:-1]


_unary(
    "CAST",
    types=lambda op: [DType(op.option("out_data_type"))],
    values=_cast_values,
    bounds=_cast_range,
    kernel_types=None,
)
_unary("DEQUANTIZE", UNPACKS, SETS_TYPE, types=typed(DType.FLOAT32), bounds=real_range, kernel_types=None)
_unary("QUANTIZE")
_unary("FAKE_QUANT", SETS_TYPE)
define("DENSIFY", [X], UNPACKS, SETS_TYPE, shape=like_input)
define("BITCAST", [X], DECIDES, ALIASES_INPUT, shape=_bitcast_shape, kernel_types=None)

# Arithmetic.


def _paired(function: Callable[[Any, Any], Any]) -> Callable[[View], Elements]:
    return lambda op: list(map(function, repeated_values(op, 0), repeated_values(op, 1)))


def _divided(x: Any, y: Any) -> Any:
    """Integers are rounded towards zero, which for sizes is down."""
    if is_fixed((x, y)):
        return x / _divisor(y)
    if not (is_size(x) and is_size(y)):
        raise NotKnown("the rounding is not known")
    return quotient(x, y)


def _divisor(number: Any) -> Any:
    if number == 0:
        raise Rejected("it divides by 0")
    return number


def _product_range(op: View, ranges: InputRanges) -> Interval:
    return ranges(0).squared() if op.input(0) is op.input(1) else ranges(0).times(ranges(1))


def _quotient_range(op: View, ranges: InputRanges) -> Interval:
    x, y = ranges(0), ranges(1)
    if op.output().type not in INTEGER_TYPES or not x.is_finite:
        exact = x.times(y.inverse())
        return exact if op.node.op == Op.DIV else _rounded(exact.plus(Interval(-1, 0)))
    if y.low < 1:
        return Interval(-x.reach, x.reach)
    return Interval(min(x.low // y.low, 0), max(-(-x.high // y.low), 0))


def _remainder_range(op: View, ranges: InputRanges) -> Interval:
    is_integer = op.output().type in INTEGER_TYPES
    return Interval(min(ranges(1).low, 0), max(ranges(1).high - int(is_integer), 0), not is_integer)


def _extreme(pick: Callable[[float, float], float]) -> RangeRule:
    def bounds(x: Interval, y: Interval) -> Interval:
        return Interval(pick(x.low, y.low), pick(x.high, y.high), x.may_be_nan or y.may_be_nan)

    return _of_both(bounds)


def _same_shapes(op: View) -> bool:
    return len(set(op.shapes())) == 1


_SUMS = KEEPS_WHOLE, WRAPS, CLAMPS_INFINITY, IN_PLACE, IN_FIXED_POINT
_WIDE: dict[str, Any] = {"kernel_types": NUMBER_TYPES, "broadcast_rank": 6}
_binary(
    "ADD",
    *_SUMS,
    SETS_TYPE,
    types=like_second,
    values=_paired(operator.add),
    bounds=_of_both(Interval.plus),
    **_WIDE,
)
_binary(
    "SUB",
    *_SUMS,
    SETS_TYPE,
    types=like_second,
    values=_paired(operator.sub),
    bounds=_of_both(lambda x, y: x.plus(y.negated())),
    **_WIDE,
)
_binary("MUL", *_SUMS, values=_paired(operator.mul), bounds=_product_range, folds=all_fixed, **_WIDE)
_binary(
    "DIV",
    CLAMPS_INFINITY,
    IN_PLACE,
    SETS_TYPE,
    types=like_second,
    values=_paired(_divided),
    bounds=_quotient_range,
    kernel_types=NARROW_TYPES,
    broadcast_rank=5,
)
_binary(
    "FLOOR_DIV",
    DECIDES,
    ROUNDS,
    SETS_TYPE,
    values=_paired(quotient),
    bounds=_quotient_range,
    kernel_types=NARROW_TYPES,
)
_binary(
    "FLOOR_MOD",
    DECIDES,
    ROUNDS,
    SETS_TYPE,
    values=_paired(lambda x, y: x % _divisor(y)),
    bounds=_remainder_range,
    kernel_types=NUMBER_TYPES,
)
_EXTREMES = KEEPS_SCALE, KEEPS_WHOLE, ON_STORED, SETS_TYPE
_binary(
    "MAXIMUM",
    *_EXTREMES,
    values=_paired(max),
    bounds=_extreme(max),
    kernel_types=NUMBER_TYPES,
    broadcast_rank=5,
)
_binary(
    "MINIMUM",
    *_EXTREMES,
    values=_paired(min),
    bounds=_extreme(min),
    kernel_types=NUMBER_TYPES,
    broadcast_rank=5,
)
_binary("POW", ROUNDS, SETS_TYPE, kernel_types=NARROW_TYPES)
_binary("PRELU", IN_FIXED_POINT, SETS_TYPE, bounds=_of_both(lambda x, slope: hull([x, x.times(slope)])))
_binary(
    "SQUARED_DIFFERENCE",
    IN_FIXED_POINT,
    SETS_TYPE,
    types=like_second,
    bounds=_of_both(lambda x, y: x.plus(y.negated()).squared()),
    kernel_types=NARROW_TYPES,
)
_binary("BITWISE_XOR RIGHT_SHIFT", SETS_TYPE, kernel_types="INT32")
define("ATAN2", [X, Y], ELEMENTWISE, DECIDES, ROUNDS, shape=like_input, fits=_same_shapes)
define(
    "ADD_N",
    [PARTS],
    ELEMENTWISE,
    ROUNDS,
    SETS_TYPE,
    shape=like_input,
    fits=_same_shapes,
    bounds=lambda op, ranges: any_of_data(op, ranges).summed(len(op.node.inputs)),
)
define(
    "STABLEHLO_ADD STABLEHLO_AND STABLEHLO_MAXIMUM STABLEHLO_MINIMUM STABLEHLO_MULTIPLY",
    [X, Y],
    shape=like_input,
    fits=_same_shapes,
)
define("STABLEHLO_SHIFT_LEFT", [X, Y], SETS_TYPE, shape=like_input, fits=_same_shapes)

# Comparisons and choices.

_binary(
    "EQUAL NOT_EQUAL",
    COMPARES,
    DECIDES,
    SETS_TYPE,
    types=typed(DType.BOOL),
    kernel_types=f"{NUMBER_TYPES} BOOL STRING",
)
_binary(
    "GREATER GREATER_EQUAL LESS LESS_EQUAL",
    COMPARES,
    DECIDES,
    SETS_TYPE,
    types=typed(DType.BOOL),
    kernel_types=NUMBER_TYPES,
)
_binary("LOGICAL_AND LOGICAL_OR", SETS_TYPE, kernel_types="BOOL")


def _are_single(op: View) -> bool:
    return all(product_of(shape) == 1 for shape in op.shapes())


def _keeps_single_rank(op: View) -> bool:
    """The kernel leaves a single element at the rank that the file gives."""
    return _are_single(op) and op.output().elements == 1


def _select_fits(op: View) -> bool:
    """The condition may stand for whole rows."""
    return _are_single(op) or (
        op.shape(1) == op.shape(2) and op.shape(0) in (op.shape(1), op.shape(1)[:1], ())
    )


def _select_range(op: View, ranges: InputRanges) -> Interval:
    if size := _wrapped_size(op):
        return Interval(ranges(2).low, max(ranges(2).high, size))
    return any_of_data(op, ranges)


def _wrapped_size(select: View) -> int | None:
    """The n of `x + n if x < 0 else x`, by which converters let an index count from the end."""
    less, add, cast, x = select.writer(0), select.writer(1), select.writer(2), select.input(2)
    if x.type not in INTEGER_TYPES or not (less and add) or (less.node.op, add.node.op) != (Op.LESS, Op.ADD):
        return None
    is_widened = (
        cast and cast.node.op == Op.CAST and (cast.input().type, x.type) == (DType.INT32, DType.INT64)
    )
    is_same = less.input() is x or (cast and is_widened and less.input() is cast.input())
    if not is_same or add.input() is not x or add.option("fused_activation_function") != "NONE":
        return None
    with suppress(NotKnown):
        if set(less.values(1)) == {0} and len(sizes := set(add.values(1))) == 1:
            return max(int(sizes.pop()), 0)
    return None


_CHOICE = [Operand("condition", Role.CONDITION), X, Y]
_CHOOSES = SELECTS, COPIES, KEEPS_SCALE, KEEPS_WHOLE, WRAPS, SETS_TYPE
_CHOSEN: dict[str, Any] = {
    "keeps_declared": _keeps_single_rank,
    "bounds": _select_range,
    "kernel_types": f"{NUMBER_TYPES} INT8 UINT8 INT16 BOOL",
}
define("SELECT", _CHOICE, *_CHOOSES, shape=lambda op: op.shape(1), fits=_select_fits, **_CHOSEN)
define(
    "SELECT_V2",
    _CHOICE,
    *_CHOOSES,
    BROADCASTS,
    shape=lambda op: broadcast(*op.shapes()),
    broadcast_rank=5,
    **_CHOSEN,
)
