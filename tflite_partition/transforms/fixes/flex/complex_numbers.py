"""Complex arithmetic, on the real and imaginary parts."""

from collections.abc import Callable

from tflite_partition.draft.emitter import CannotBuild
from tflite_partition.draft.graph import Value
from tflite_partition.transforms.fixes.flex.lowering import FlexBuilder, exact, rounded
from tflite_partition.transforms.fixes.flex.products import multiply

Parts = tuple[Value, Value]


def parts_of(b: FlexBuilder, z: Value) -> Parts:
    if z.type == "COMPLEX64" and z.array is not None:
        return b.constant(z.array.real), b.constant(z.array.imag)
    return b.op("REAL", z), b.op("IMAG", z)


def joined(b: FlexBuilder, real: Value, imaginary: Value) -> Value:
    """A complex number is stored as its two parts, one after the other."""
    if b.result.type != "COMPLEX64":
        raise CannotBuild(f"no builtin makes {b.result.type}")
    axis = -1 if real.signature is None else real.rank
    return b.bitcast(b.op("PACK", real, imaginary, values_count=2, axis=axis), "COMPLEX64")


@exact("Complex")
def from_parts(b: FlexBuilder, real: Value, imaginary: Value) -> Value:
    if not (real.is_static and imaginary.signature == real.shape):
        real, imaginary = b.mul(real, b.full_like(imaginary, 1)), b.mul(imaginary, b.full_like(real, 1))
    return joined(b, real, imaginary)


@exact("Real Imag")
def part(b: FlexBuilder, z: Value) -> Value:
    return b.op(b.name.upper(), z)


@rounded("ComplexAbs Angle")
def polar(b: FlexBuilder, z: Value) -> Value:
    return b.op("COMPLEX_ABS", z) if b.name == "ComplexAbs" else b.op("ATAN2", *reversed(parts_of(b, z)))


def _product(
    b: FlexBuilder, x: Parts, y: Parts, times: Callable[[Value, Value], Value] | None = None
) -> Parts:
    times = times or b.mul
    return b.sub(times(x[0], y[0]), times(x[1], y[1])), b.add(times(x[0], y[1]), times(x[1], y[0]))


def _conjugate(b: FlexBuilder, x: Parts) -> Parts:
    return x[0], b.op("NEG", x[1])


def _quotient(b: FlexBuilder, x: Parts, y: Parts) -> Parts:
    size = b.maximum(b.op("ABS", y[0]), b.op("ABS", y[1]))  # so that the squares do not overflow
    unit = b.div(y[0], size), b.div(y[1], size)
    real, imaginary = _product(b, x, _conjugate(b, unit))
    divisor = b.add(b.mul(unit[0], y[0]), b.mul(unit[1], y[1]))
    return b.div(real, divisor), b.div(imaginary, divisor)


def _exponential(b: FlexBuilder, x: Parts) -> Parts:
    size = b.op("EXP", x[0])
    return b.mul(size, b.op("COS", x[1])), b.mul(size, b.op("SIN", x[1]))


def _matrix_product(b: FlexBuilder, x: Parts, y: Parts) -> Parts:
    flips = [
        b.attributes.get(f"adj_{m}") or b.attributes.get(f"transpose_{n}", False) for m, n in ("xa", "yb")
    ]
    x, y = (_conjugate(b, z) if b.attributes.get(name) else z for z, name in ((x, "adj_x"), (y, "adj_y")))
    return _product(b, x, y, lambda left, right: multiply(b, left, right, *flips))


_ARITHMETIC: dict[str, Callable[..., Parts]] = {
    "Add AddV2": lambda b, x, y: (b.add(x[0], y[0]), b.add(x[1], y[1])),
    "Sub": lambda b, x, y: (b.sub(x[0], y[0]), b.sub(x[1], y[1])),
    "Neg": lambda b, x: (b.op("NEG", x[0]), b.op("NEG", x[1])),
    "Mul": _product,
    "Square": lambda b, x: _product(b, x, x),
    "Div RealDiv": _quotient,
    "Conj": _conjugate,
    "Exp": _exponential,
    "MatMul BatchMatMul BatchMatMulV2": _matrix_product,
}


@rounded(*_ARITHMETIC)
def arithmetic(b: FlexBuilder, *operands: Value) -> Value | None:
    if b.result.type != "COMPLEX64":
        return None
    compute = next(compute for names, compute in _ARITHMETIC.items() if b.name in names.split())
    return joined(b, *compute(b, *(parts_of(b, z) for z in operands)))


@rounded("Sum Mean")
def reduction(b: FlexBuilder, z: Value, axes: Value) -> Value | None:
    if z.type != "COMPLEX64":
        return None
    keep_dims = b.attributes.get("keep_dims", False)
    return joined(b, *(b.op(b.name.upper(), x, b.int32(axes), keep_dims=keep_dims) for x in parts_of(b, z)))
