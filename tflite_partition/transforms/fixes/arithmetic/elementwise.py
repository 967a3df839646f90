"""Elementwise ops that a delegate lacks, written with others."""

from collections.abc import Callable
from functools import reduce
from math import frexp, isfinite, pi, sqrt

import numpy as np

from tflite_partition.draft.arrays import real_array
from tflite_partition.draft.builder import Builder
from tflite_partition.draft.graph import DraftNode, Value
from tflite_partition.transforms.fixes.arithmetic.operands import (
    COMPARISONS,
    MAY_BE_NAN,
    is_float32,
    number_in,
    redone,
)
from tflite_partition.transforms.fixes.arithmetic.ranges import LARGEST, fits, is_finite, is_never_negative
from tflite_partition.transforms.fixes.rule import ROUNDING, Skip, always, fix

_EXPANDED = "elementwise", "An elementwise op that the delegate lacks is written with others."
_POWER = "power", "POW with a constant base or exponent becomes products, roots, or EXP and LOG."
_MOST_FACTORS = 16
_GELU_REACH = 16  # beyond it the tail is 0, and infinity times that would be NaN
# Abramowitz and Stegun 7.1.26, which is within 1.5e-7 of erfc.
_ERFC_SLOPE, _ERFC_TERMS = 0.3275911, (1.061405429, -1.453152027, 1.421413741, -0.284496736, 0.254829592)


def _clamped(build: Builder, x: Value, low: float, high: float) -> Value:
    """Constants come first, since the kernels of MINIMUM and MAXIMUM keep only a second operand's NaN."""
    return build.minimum(high, build.maximum(low, x))


def without_infinities(build: Builder, x: Value) -> Value:
    """The largest floats in their place, as the CPU kernels of pools and POW give, and XNNPACK does not."""
    return x if fits(x, (-LARGEST, LARGEST)) else _clamped(build, x, -LARGEST, LARGEST)


def _assume_unbroadcast(node: DraftNode, build: Builder) -> None:
    """One number stands in for the constant operand, which after a resize might widen the other."""
    if node.operands[1].elements > 1:
        build.assume_sizes(node.operands[0])


def _leaky(build: Builder, x: Value, slope: Value | float) -> Value:
    return build.add(build.maximum(0, x), build.mul(build.minimum(x, 0), slope))


def _ceil(build: Builder, x: Value) -> Value:
    return build.op("NEG", build.op("FLOOR", build.op("NEG", x)))


def _round(build: Builder, x: Value) -> Value:
    """A half goes to the even neighbour. Beyond the clamp every float is whole, and no infinity gets in."""
    floor, small = build.op("FLOOR", x), _clamped(build, x, -(2.0**23), 2.0**23)
    whole = build.op("FLOOR", small)
    odd = build.sub(whole, build.mul(build.op("FLOOR", build.mul(whole, 0.5)), 2))
    side = build.op("SIGN", build.sub(small, build.add(whole, 0.5)))
    return build.add(floor, _clamped(build, build.add(side, odd), 0, 1))


def _sign(build: Builder, x: Value) -> Value:
    near = _clamped(build, x, -1, 1)
    return build.add(build.op("CEIL", build.maximum(near, 0)), build.op("FLOOR", build.minimum(near, 0)))


def _square(build: Builder, x: Value) -> Value:
    return build.mul(x, x)


def _elu(build: Builder, x: Value) -> Value:
    return build.add(build.maximum(0, x), build.sub(build.op("EXP", build.minimum(x, 0)), 1))


_UNARY: dict[str, Callable[[Builder, Value], Value]] = {
    "ABS": lambda build, x: build.maximum(x, build.sub(0, x)),  # a product with -1 would make -0 of 0
    "CEIL": _ceil,
    "ELU": _elu,
    "HARD_SWISH": lambda build, x: build.mul(x, _clamped(build, build.add(build.mul(x, 1 / 6), 0.5), 0, 1)),
    "NEG": lambda build, x: build.mul(x, -1),
    "RELU": lambda build, x: build.maximum(0, x),
    "RELU6": lambda build, x: _clamped(build, x, 0, 6),
    "RELU_0_TO_1": lambda build, x: _clamped(build, x, 0, 1),
    "RELU_N1_TO_1": lambda build, x: _clamped(build, x, -1, 1),
    "ROUND": _round,
    "RSQRT": lambda build, x: build.div(1, build.op("SQRT", x)),
    "SIGN": _sign,
    "SQUARE": _square,
}


def _keeps_bits(node: DraftNode) -> bool:
    return node.op not in ("ADD_N", "ELU", "HARD_SWISH", "RSQRT") or not node.output.is_float


@fix(
    *_EXPANDED,
    ops=[*_UNARY, "ADD_N", "PRELU", "SQUARED_DIFFERENCE"],
    error=ROUNDING,
    resizable=True,
    rank=5,
    exact_for=_keeps_bits,
)
def elementwise(node: DraftNode, build: Builder) -> Value | Skip | None:
    if node.op == "ADD_N":
        return reduce(build.add, node.operands)
    if not is_float32(node):
        return None
    # SIGN makes 0 of NaN, and PRELU does not look at the slope of a positive value.
    if node.op in ("PRELU", "SIGN") and not is_finite(node.operands[-1]):
        return MAY_BE_NAN
    if node.op == "PRELU":
        return _leaky(build, *node.operands)
    if node.op == "SQUARED_DIFFERENCE":
        return _square(build, build.sub(*node.operands))
    return _UNARY[node.op](build, *node.operands)


@fix(*_EXPANDED, ops=["LEAKY_RELU"], error=ROUNDING, resizable=True, exact_for=always)
def leaky_relu(node: DraftNode, build: Builder) -> Value | None:
    x, alpha = node.operands[0], node.options.get("alpha", 0)
    if not is_float32(node):
        return None
    return _leaky(build, x, alpha) if alpha else build.op("RELU", x)


@fix(*_EXPANDED, ops=["GELU"], error=ROUNDING, resizable=True, rank=5)
def gelu(node: DraftNode, build: Builder) -> Value | None:
    (x,) = node.operands
    if not is_float32(node):
        return None
    if node.options.get("approximate"):
        slope = build.add(build.mul(_square(build, x), 0.044715 * sqrt(8 / pi)), sqrt(8 / pi))
        return build.mul(x, build.op("LOGISTIC", build.mul(x, slope)))
    above = build.maximum(0, x)
    high, low = build.minimum(above, _GELU_REACH), _clamped(build, x, -_GELU_REACH, 0)
    size = build.sub(high, low)
    t = build.div(1, build.add(build.mul(size, _ERFC_SLOPE / sqrt(2)), 1))
    series = build.mul(t, _ERFC_TERMS[0] / 2)
    for term in _ERFC_TERMS[1:]:
        series = build.mul(build.add(series, term / 2), t)
    tail = build.mul(series, build.op("EXP", build.mul(_square(build, size), -0.5)))
    return build.sub(build.mul(low, tail), build.sub(build.mul(high, tail), above))  # a far tail stays -0


@fix(
    "distinct-inputs",
    "An op that reads one tensor twice gets a copy of it.",
    ops=[*COMPARISONS, "ATAN2", "BATCH_MATMUL", "DIV", "MAXIMUM", "MINIMUM", "POW", "SUB"],
    resizable=True,
    rank=-1,
)
def distinct_inputs(node: DraftNode, build: Builder) -> list[Value] | None:
    """For floats, max(min(x, 0), x) keeps infinities and the sign of 0, which MUL and NEG do not."""
    x, y = node.operands
    if x is not y or x.is_constant or x.type not in ("FLOAT32", "INT32"):
        return None
    same = build.maximum(build.minimum(x, 0), x) if x.is_float else build.op("NEG", build.op("NEG", x))
    return redone(build, node, {1: same})


@fix(*_EXPANDED, ops=["FLOOR_DIV", "FLOOR_MOD"], error=ROUNDING, resizable=True, rank=5, exact_for=always)
def floor_division(node: DraftNode, build: Builder) -> Value | Skip | None:
    x, divisor = node.operands[0], number_in(node.operands[1])
    if not is_float32(node) or x.signature != node.output.signature:
        return None
    if divisor is None or frexp(divisor)[0] != 0.5:
        return Skip("only a division by a power of 2 rounds as its kernel's does")
    _assume_unbroadcast(node, build)
    quotient = build.op("FLOOR", build.mul(x, 1 / divisor))
    return quotient if node.op == "FLOOR_DIV" else build.sub(x, build.mul(quotient, divisor))


@fix(*_POWER, ops=["POW"], error=ROUNDING, resizable=True, rank=-1)
def constant_exponent(node: DraftNode, build: Builder) -> Value | Skip | None:
    x, exponent = node.operands[0], number_in(node.operands[1])
    if not is_float32(node) or not exponent or x.signature != node.output.signature:
        return None
    if not isfinite(exponent):
        return None
    if exponent % 1 and not (is_never_negative(x) or is_finite(x)):
        return Skip("its base may be minus infinity, whose root or logarithm would be NaN")
    _assume_unbroadcast(node, build)
    if abs(exponent) == 0.5:
        root = build.op("SQRT", x)
        return root if exponent > 0 else build.div(1, root)  # XNNPACK's RSQRT of 0 is NaN
    if exponent % 1:  # a negative base gives NaN either way
        return build.op("EXP", build.mul(build.op("LOG", x), exponent))
    if abs(exponent) > _MOST_FACTORS:
        return None
    base = power = x if exponent > 0 else build.div(1, x)
    for bit in f"{int(abs(exponent)):b}"[1:]:
        power = _square(build, power)
        power = build.mul(power, base) if bit == "1" else power
    return power if power is base else without_infinities(build, power)


@fix(*_POWER, ops=["POW"], error=ROUNDING, resizable=True, rank=-1)
def constant_base(node: DraftNode, build: Builder) -> Value | None:
    base, exponent = real_array(node.operands[0]), node.operands[1]
    if not is_float32(node) or base is None or not ((base > 0) & np.isfinite(base)).all():
        return None
    if (base == 1).any() and not is_finite(exponent):
        return None  # 1 to any power is 1, but infinity times its logarithm is NaN
    return build.op("EXP", build.mul(exponent, np.log(base.astype(float))))
