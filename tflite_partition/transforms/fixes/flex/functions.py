"""Functions that have no builtin, written so that they keep their digits near 0 and do not overflow early."""

from collections.abc import Callable, Sequence
from math import pi

from tflite_partition.draft.graph import Value
from tflite_partition.transforms.fixes.flex.lowering import FlexBuilder, rounded

_SELU_SCALE, _SELU_ALPHA = 1.0507009873554805, 1.6732632423543772
# π/2 in parts so short that their products with a whole number are exact.
_HALF_PI = (1.5703125, 4.837512969970703125e-4, 7.54978995489188216e-8)
_TAN_REACH = 4096


def polynomial(b: FlexBuilder, x: Value, coefficients: Sequence[float]) -> Value:
    """The highest power's coefficient comes first."""
    result = b.add(b.mul(x, coefficients[0]), coefficients[1])
    for coefficient in coefficients[2:]:
        result = b.add(b.mul(result, x), coefficient)
    return result


def _log1p(b: FlexBuilder, x: Value) -> Value:
    """A series for the part of `x` near 0, which 1 + x would round away, and a logarithm for the rest."""
    small = b.maximum(b.minimum(x, 0.1), -0.1)
    ratio = b.div(small, b.add(small, 2))
    series = b.mul(ratio, polynomial(b, b.mul(ratio, ratio), (2 / 5, 2 / 3, 2)))
    return b.add(series, b.op("LOG", b.div(b.add(x, 1), b.add(small, 1))))


def _cosh(b: FlexBuilder, x: Value) -> Value:
    root = b.op("EXP", b.mul(b.op("ABS", x), 0.5))
    half = b.mul(b.mul(root, 0.5), root)
    return b.add(half, b.div(0.25, half))


def _tan(b: FlexBuilder, x: Value) -> Value:
    """A fraction near 0, and SIN ÷ COS far from it, where taking off multiples of π/2 would lose digits."""
    near = b.maximum(b.minimum(x, _TAN_REACH), -_TAN_REACH)
    return b.select(b.op("EQUAL", near, x), _near_tan(b, near), b.div(b.op("SIN", x), b.op("COS", x)))


def _near_tan(b: FlexBuilder, x: Value) -> Value:
    """A fraction on ±π/4. SIN ÷ COS loses its digits near the poles, where a delegate approximates COS."""
    quarters = b.op("FLOOR", b.add(b.mul(x, 2 / pi), 0.5))
    for part in _HALF_PI:
        x = b.sub(x, b.mul(quarters, part))
    square = b.mul(x, x)
    sine, cosine = b.mul(x, polynomial(b, square, (1, -105, 945))), polynomial(b, square, (15, -420, 945))
    odd = b.sub(quarters, b.mul(b.op("FLOOR", b.mul(quarters, 0.5)), 2))
    even = b.sub(1, odd)
    return b.div(b.sub(b.mul(sine, even), b.mul(cosine, odd)), b.add(b.mul(cosine, even), b.mul(sine, odd)))


def _asinh(b: FlexBuilder, x: Value) -> Value:
    size = b.op("ABS", x)
    capped = b.minimum(size, 1e18)
    ratio = b.div(capped, b.add(b.op("SQRT", b.add(b.mul(capped, capped), 1)), 1))
    return b.mul(b.op("SIGN", x), _log1p(b, b.mul(size, b.add(ratio, 1))))


def _acosh(b: FlexBuilder, x: Value) -> Value:
    above = b.sub(x, 1)
    return _log1p(b, b.add(above, b.mul(b.op("SQRT", above), b.op("SQRT", b.add(x, 1)))))


def _other_side(b: FlexBuilder, x: Value) -> Value:
    return b.op("SQRT", b.mul(b.sub(1, x), b.add(x, 1)))


def _softplus(b: FlexBuilder, x: Value) -> Value:
    return b.add(b.op("RELU", x), _log1p(b, b.op("EXP", b.mul(b.op("ABS", x), -1))))


def _selu(b: FlexBuilder, x: Value) -> Value:
    below = b.mul(b.op("ELU", b.minimum(x, 0)), _SELU_SCALE * _SELU_ALPHA)
    return b.add(b.mul(b.op("RELU", x), _SELU_SCALE), below)


_FUNCTIONS: dict[str, Callable[[FlexBuilder, Value], Value]] = {
    "Acos": lambda b, x: b.op("ATAN2", _other_side(b, x), x),
    "Acosh": _acosh,
    "Asin": lambda b, x: b.op("ATAN2", x, _other_side(b, x)),
    "Asinh": _asinh,
    "Atan": lambda b, x: b.op("ATAN2", x, b.full_like(x, 1)),
    "Atanh": lambda b, x: b.mul(b.sub(_log1p(b, x), _log1p(b, b.mul(x, -1))), 0.5),
    "Cosh": _cosh,
    "Expm1": lambda b, x: b.mul(b.op("TANH", b.mul(x, 0.5)), b.add(b.op("EXP", x), 1)),
    "Log1p": _log1p,
    "Selu": _selu,
    "Sinh": lambda b, x: b.mul(b.op("TANH", x), _cosh(b, x)),
    "Softplus": _softplus,
    "Softsign": lambda b, x: b.div(x, b.add(b.op("ABS", x), 1)),
    "Tan": _tan,
}


@rounded(*_FUNCTIONS)
def function(b: FlexBuilder, x: Value) -> Value:
    return _FUNCTIONS[b.name](b, x)


@rounded("Atan2")
def atan2(b: FlexBuilder, y: Value, x: Value) -> Value:
    if not (x.is_static and y.signature == x.shape):  # the builtin does not broadcast
        y, x = b.mul(y, b.full_like(x, 1)), b.mul(x, b.full_like(y, 1))
    return b.op("ATAN2", y, x)


@rounded("Xlogy Xlog1py")
def times_logarithm(b: FlexBuilder, x: Value, y: Value) -> Value:
    logarithm = b.op("LOG", y) if b.name == "Xlogy" else _log1p(b, y)
    return b.select(b.binary("EQUAL", x, 0), 0, b.mul(x, logarithm))
