"""The error function, which most models use for GELU."""

from math import isclose, sqrt

from tflite_partition.draft.arrays import real_array
from tflite_partition.draft.graph import DraftNode, Value
from tflite_partition.transforms.fixes.flex.functions import polynomial
from tflite_partition.transforms.fixes.flex.lowering import FlexBuilder, approximate

# erf(x) ≈ x P(x²) / Q(x²), up to where it is 1 in float32.
_LIMIT = 3.8325069
_P = (2.2905065861e-4, 3.4082910107e-3, 5.0955695062e-2, 0.1852083224, 1.1283791435)
_Q = (-1.1791602954e-7, 2.3547966471e-5, 1.0179625279e-3, 1.4070470171e-2, 0.1109850518, 0.4974692511, 1.0)
# erfc(x) ≈ t exp(R(t) - x²) with t = 1 / (1 + x/2), which keeps its digits in the tail.
_R = (0.17087277, -0.82215223, 1.48851587, -1.13520398, 0.27886807, -0.18628806, 0.09678418, 0.37409196,
      1.00002368, -1.26551223)  # fmt: skip
_MUL, _ADD, _DIV = ("MUL", "FlexMul"), ("ADD", "FlexAdd", "FlexAddV2"), ("DIV", "FlexRealDiv")


@approximate("Erf")
def erf(b: FlexBuilder, x: Value) -> dict[Value, Value]:
    clipped = b.maximum(-_LIMIT, b.minimum(_LIMIT, x))  # in this order the kernels keep a NaN
    square = b.mul(clipped, clipped)
    fraction = b.div(b.mul(clipped, polynomial(b, square, _P)), polynomial(b, square, _Q))
    fraction = b.maximum(-1, b.minimum(1, fraction))  # its last bit can overshoot
    return {b.result: fraction, **_gelu(b, x)}  # the fraction dies if only the GELU read it


@approximate("Erfc")
def erfc(b: FlexBuilder, x: Value) -> Value:
    t = b.div(1, b.add(b.mul(b.op("ABS", x), 0.5), 1))
    tail = b.mul(t, b.op("EXP", b.sub(polynomial(b, t, _R), b.mul(x, x))))
    return b.select(b.binary("LESS", x, 0), b.sub(2, tail), tail)


def _gelu(b: FlexBuilder, scaled: Value) -> dict[Value, Value]:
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
    return {product: _times(b, b.op("GELU", _times(b, x, stretch)), 2 * outer / stretch)}


def _times(b: FlexBuilder, x: Value, factor: float) -> Value:
    return x if isclose(factor, 1, rel_tol=2e-7) else b.mul(x, factor)


def _number(x: Value) -> float | None:
    array = real_array(x) if x.rank == 0 else None
    return None if array is None else float(array)


def _is_plain(node: DraftNode, names: tuple[str, ...]) -> bool:
    is_fused = node.options.get("fused_activation_function", "NONE") != "NONE"
    return node.name in names and len(node.operands) == 2 and not is_fused and node.output.type == "FLOAT32"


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
