"""Functions that have no builtin, written so that they keep their digits near 0 and do not overflow early."""

from collections.abc import Callable, Sequence
from math import isclose, pi, sqrt

from tflite_partition.draft.arrays import real_array
from tflite_partition.draft.builder import Builder
from tflite_partition.draft.graph import DraftNode, Value
from tflite_partition.graph.schema import DType, Op
from tflite_partition.rewrite.flex.lowering import approximate, rounded

_SELU_SCALE, _SELU_ALPHA = 1.0507009873554805, 1.6732632423543772
# π/2 in parts so short that their products with a whole number are exact.
_HALF_PI = (1.5703125, 4.837512969970703125e-4, 7.54978995489188216e-8)
_TAN_REACH = 4096


def polynomial(b: Builder, x: Value, coefficients: Sequence[float]) -> Value:
    """The highest power's coefficient comes first."""
    result = b.add(b.mul(x, coefficients[0]), coefficients[1])
    for coefficient in coefficients[2:]:
        result = b.add(b.mul(result, x), coefficient)
    return result


def _log1p(b: Builder, x: Value) -> Value:
    """A series for the part of `x` near 0, which 1 + x would round away, and a logarithm for the rest."""
    small = b.maximum(b.minimum(x, 0.1), -0.1)
    ratio = b.div(small, b.add(small, 2))
    series = b.mul(ratio, polynomial(b, b.mul(ratio, ratio), (2 / 5, 2 / 3, 2)))
    return b.add(series, b.op(Op.LOG, b.div(b.add(x, 1), b.add(small, 1))))


def _cosh(b: Builder, x: Value) -> Value:
    root = b.op(Op.EXP, b.mul(b.op(Op.ABS, x), 0.5))
    half = b.mul(b.mul(root, 0.5), root)
    return b.add(half, b.div(0.25, half))


def _tan(b: Builder, x: Value) -> Value:
    """A fraction near 0, and SIN ÷ COS far from it, where taking off multiples of π/2 would lose digits."""
    near = b.maximum(b.minimum(x, _TAN_REACH), -_TAN_REACH)
    return b.select(b.op(Op.EQUAL, near, x), _near_tan(b, near), b.div(b.op(Op.SIN, x), b.op(Op.COS, x)))


def _near_tan(b: Builder, x: Value) -> Value:
    """A fraction on ±π/4. SIN ÷ COS loses its digits near the poles, where a delegate approximates COS."""
    quarters = b.op(Op.FLOOR, b.add(b.mul(x, 2 / pi), 0.5))
    for part in _HALF_PI:
        x = b.sub(x, b.mul(quarters, part))
    square = b.mul(x, x)
    sine, cosine = b.mul(x, polynomial(b, square, (1, -105, 945))), polynomial(b, square, (15, -420, 945))
    odd = b.sub(quarters, b.mul(b.op(Op.FLOOR, b.mul(quarters, 0.5)), 2))
    even = b.sub(1, odd)
    return b.div(b.sub(b.mul(sine, even), b.mul(cosine, odd)), b.add(b.mul(cosine, even), b.mul(sine, odd)))


def _asinh(b: Builder, x: Value) -> Value:
    size = b.op(Op.ABS, x)
    capped = b.minimum(size, 1e18)
    ratio = b.div(capped, b.add(b.op(Op.SQRT, b.add(b.mul(capped, capped), 1)), 1))
    return b.mul(b.op(Op.SIGN, x), _log1p(b, b.mul(size, b.add(ratio, 1))))


def _acosh(b: Builder, x: Value) -> Value:
    above = b.sub(x, 1)
    return _log1p(b, b.add(above, b.mul(b.op(Op.SQRT, above), b.op(Op.SQRT, b.add(x, 1)))))


def _other_side(b: Builder, x: Value) -> Value:
    return b.op(Op.SQRT, b.mul(b.sub(1, x), b.add(x, 1)))


def _softplus(b: Builder, x: Value) -> Value:
    return b.add(b.op(Op.RELU, x), _log1p(b, b.op(Op.EXP, b.mul(b.op(Op.ABS, x), -1))))


def _selu(b: Builder, x: Value) -> Value:
    below = b.mul(b.op(Op.ELU, b.minimum(x, 0)), _SELU_SCALE * _SELU_ALPHA)
    return b.add(b.mul(b.op(Op.RELU, x), _SELU_SCALE), below)


_FUNCTIONS: dict[str, Callable[[Builder, Value], Value]] = {
    "Acos": lambda b, x: b.op(Op.ATAN2, _other_side(b, x), x),
    "Acosh": _acosh,
    "Asin": lambda b, x: b.op(Op.ATAN2, x, _other_side(b, x)),
    "Asinh": _asinh,
    "Atan": lambda b, x: b.op(Op.ATAN2, x, b.full_like(x, 1)),
    "Atanh": lambda b, x: b.mul(b.sub(_log1p(b, x), _log1p(b, b.mul(x, -1))), 0.5),
    "Cosh": _cosh,
    "Expm1": lambda b, x: b.mul(b.op(Op.TANH, b.mul(x, 0.5)), b.add(b.op(Op.EXP, x), 1)),
    "Log1p": _log1p,
    "Selu": _selu,
    "Sinh": lambda b, x: b.mul(b.op(Op.TANH, x), _cosh(b, x)),
    "Softplus": _softplus,
    "Softsign": lambda b, x: b.div(x, b.add(b.op(Op.ABS, x), 1)),
    "Tan": _tan,
}


@rounded(*_FUNCTIONS)
def function(b: Builder, x: Value) -> Value:
    return _FUNCTIONS[b.name](b, x)


@rounded("Atan2")
def atan2(b: Builder, y: Value, x: Value) -> Value:
    if not (x.is_static and y.signature == x.shape):  # the builtin does not broadcast
        y, x = b.mul(y, b.full_like(x, 1)), b.mul(x, b.full_like(y, 1))
    return b.op(Op.ATAN2, y, x)


@rounded("Xlogy Xlog1py")
def times_logarithm(b: Builder, x: Value, y: Value) -> Value:
    logarithm = b.op(Op.LOG, y) if b.name == "Xlogy" else _log1p(b, y)
    return b.select(b.binary(Op.EQUAL, x, 0), 0, b.mul(x, logarithm))


# erf(x) ≈ x P(x²) / Q(x²), up to where it is 1 in float32.
_LIMIT = 3.8325069
_P = (2.2905065861e-4, 3.4082910107e-3, 5.0955695062e-2, 0.1852083224, 1.1283791435)
_Q = (-1.1791602954e-7, 2.3547966471e-5, 1.0179625279e-3, 1.4070470171e-2, 0.1109850518, 0.4974692511, 1.0)
# erfc(x) ≈ t exp(R(t) - x²) with t = 1 / (1 + x/2), which keeps its digits in the tail.
_R = (0.17087277, -0.82215223, 1.48851587, -1.13520398, 0.27886807, -0.18628806, 0.09678418, 0.37409196,
      1.00002368, -1.26551223)  # fmt: skip
_MUL, _ADD, _DIV = (Op.MUL, "FlexMul"), (Op.ADD, "FlexAdd", "FlexAddV2"), (Op.DIV, "FlexRealDiv")


@approximate("Erf")
def erf(b: Builder, x: Value) -> dict[Value, Value]:
    clipped = b.maximum(-_LIMIT, b.minimum(_LIMIT, x))  # in this order the kernels keep a NaN
    square = b.mul(clipped, clipped)
    fraction = b.div(b.mul(clipped, polynomial(b, square, _P)), polynomial(b, square, _Q))
    fraction = b.maximum(-1, b.minimum(1, fraction))  # its last bit can overshoot
    return {b.result: fraction, **_gelu(b, x)}  # the fraction dies if only the GELU read it


@approximate("Erfc")
def erfc(b: Builder, x: Value) -> Value:
    t = b.div(1, b.add(b.mul(b.op(Op.ABS, x), 0.5), 1))
    tail = b.mul(t, b.op(Op.EXP, b.sub(polynomial(b, t, _R), b.mul(x, x))))
    return b.select(b.binary(Op.LESS, x, 0), b.sub(2, tail), tail)


def _gelu(b: Builder, scaled: Value) -> dict[Value, Value]:
    """k · x · (1 + erf(c · x)), with its factors in any order."""
    x, inner = _scaling(scaled)
    total, one = _next(b.result, _ADD)
    product, other = _next(total, _MUL) if total and one and _number(one) == 1 else (None, None)
    if product is None or other is None or not 0.5 < inner < 1:
        return {}
    last, further = _next(product, _MUL)
    source, outer = _scaling(other)
    if last and further and x in (other, further) and (number := _number(further if other is x else other)):
        product, source, outer = last, x, number
    elif other is x:
        source, outer = x, 1
    if source is not x:
        return {}
    stretch = inner * sqrt(2)  # not quite 1 where the constants are float16
    return {product: _times(b, b.op(Op.GELU, _times(b, x, stretch)), 2 * outer / stretch)}


def _times(b: Builder, x: Value, factor: float) -> Value:
    return x if isclose(factor, 1, rel_tol=2e-7) else b.mul(x, factor)


def _number(x: Value) -> float | None:
    array = real_array(x) if x.rank == 0 else None
    return None if array is None else float(array)


def _is_plain(node: DraftNode, names: tuple[str, ...]) -> bool:
    is_fused = node.activation != "NONE"
    return (
        node.name in names
        and (len(node.operands), len(node.results)) == (2, 1)
        and not is_fused
        and node.output.type == DType.FLOAT32
    )


def _scaling(y: Value) -> tuple[Value, float]:
    """x and c, where y is c · x."""
    if y.producer and _is_plain(y.producer, _MUL + _DIV):
        left, right = y.producer.operands
        if number := _number(right):
            return left, 1 / number if y.producer.name in _DIV else number
        if y.producer.name in _MUL and (number := _number(left)):
            return right, number
    return y, 1


def _next(x: Value, names: tuple[str, ...]) -> tuple[Value | None, Value | None]:
    """The output and the other operand of the only reader of `x`."""
    if len(x.uses) != 1 or not _is_plain(reader := next(iter(x.uses)), names):
        return None, None
    left, right = reader.operands
    return reader.output, right if left is x else left
