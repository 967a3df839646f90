"""Complex numbers, Fourier transforms, and the ops of speech and text recognizers."""

from collections.abc import Callable

import numpy as np

from tflite_partition.draft.builder import Builder, fixed, integers, rank_of
from tflite_partition.draft.graph import Value
from tflite_partition.draft.new_nodes import CannotBuild, NeedsFixedShape
from tflite_partition.graph.schema import DType, Op
from tflite_partition.ops.evaluate import Array
from tflite_partition.ops.sizes import item_at
from tflite_partition.rewrite.flex.lowering import exact, rounded
from tflite_partition.rewrite.flex.products import multiply
from tflite_partition.rewrite.rule import operand_counts

# Complex arithmetic, on the real and imaginary parts.


Parts = tuple[Value, Value]


def parts_of(b: Builder, z: Value) -> Parts:
    if z.type == DType.COMPLEX64 and z.array is not None:
        return b.constant(z.array.real), b.constant(z.array.imag)
    return b.op(Op.REAL, z), b.op(Op.IMAG, z)


def joined(b: Builder, real: Value, imaginary: Value) -> Value:
    """A complex number is stored as its two parts, one after the other."""
    if b.result.type != DType.COMPLEX64:
        raise CannotBuild(f"no builtin makes {b.result.type}")
    axis = -1 if real.signature is None else real.rank
    return b.bitcast(b.op(Op.PACK, real, imaginary, values_count=2, axis=axis), DType.COMPLEX64)


@exact("Complex")
def from_parts(b: Builder, real: Value, imaginary: Value) -> Value:
    if not (real.is_static and imaginary.signature == real.shape):
        real, imaginary = b.mul(real, b.full_like(imaginary, 1)), b.mul(imaginary, b.full_like(real, 1))
    return joined(b, real, imaginary)


@exact("Real Imag")
def part(b: Builder, z: Value) -> Value:
    return b.op(Op(b.name.upper()), z)


@rounded("ComplexAbs Angle")
def polar(b: Builder, z: Value) -> Value:
    return b.op(Op.COMPLEX_ABS, z) if b.name == "ComplexAbs" else b.op(Op.ATAN2, *reversed(parts_of(b, z)))


def _product(b: Builder, x: Parts, y: Parts, times: Callable[[Value, Value], Value] | None = None) -> Parts:
    times = times or b.mul
    return b.sub(times(x[0], y[0]), times(x[1], y[1])), b.add(times(x[0], y[1]), times(x[1], y[0]))


def _conjugate(b: Builder, x: Parts) -> Parts:
    return x[0], b.op(Op.NEG, x[1])


def _quotient(b: Builder, x: Parts, y: Parts) -> Parts:
    size = b.maximum(b.op(Op.ABS, y[0]), b.op(Op.ABS, y[1]))  # so that the squares do not overflow
    unit = b.div(y[0], size), b.div(y[1], size)
    real, imaginary = _product(b, x, _conjugate(b, unit))
    divisor = b.add(b.mul(unit[0], y[0]), b.mul(unit[1], y[1]))
    return b.div(real, divisor), b.div(imaginary, divisor)


def _exponential(b: Builder, x: Parts) -> Parts:
    size = b.op(Op.EXP, x[0])
    return b.mul(size, b.op(Op.COS, x[1])), b.mul(size, b.op(Op.SIN, x[1]))


def _matrix_product(b: Builder, x: Parts, y: Parts) -> Parts:
    flips = [
        b.attributes.get(f"adj_{m}") or b.attributes.get(f"transpose_{n}", False) for m, n in ("xa", "yb")
    ]
    x, y = (_conjugate(b, z) if b.attributes.get(name) else z for z, name in ((x, "adj_x"), (y, "adj_y")))
    return _product(b, x, y, lambda left, right: multiply(b, left, right, *flips))


_ARITHMETIC: dict[str, Callable[..., Parts]] = {
    "Add AddV2": lambda b, x, y: (b.add(x[0], y[0]), b.add(x[1], y[1])),
    "Sub": lambda b, x, y: (b.sub(x[0], y[0]), b.sub(x[1], y[1])),
    "Neg": lambda b, x: (b.op(Op.NEG, x[0]), b.op(Op.NEG, x[1])),
    "Mul": _product,
    "Square": lambda b, x: _product(b, x, x),
    "Div RealDiv": _quotient,
    "Conj": _conjugate,
    "Exp": _exponential,
    "MatMul BatchMatMul BatchMatMulV2": _matrix_product,
}


@rounded(*_ARITHMETIC)
def arithmetic(b: Builder, *operands: Value) -> Value | None:
    if b.result.type != DType.COMPLEX64:
        return None
    compute = next(compute for names, compute in _ARITHMETIC.items() if b.name in names.split())
    if len(operands) not in operand_counts(compute):
        raise CannotBuild("it does not have the inputs that its op takes")
    return joined(b, *compute(b, *(parts_of(b, z) for z in operands)))


@rounded("Sum Mean")
def reduction(b: Builder, z: Value, axes: Value) -> Value | None:
    if z.type != DType.COMPLEX64:
        return None
    keep_dims = b.attributes.get("keep_dims", False)
    return joined(
        b, *(b.op(Op(b.name.upper()), x, b.int32(axes), keep_dims=keep_dims) for x in parts_of(b, z))
    )


# Fourier transforms, all from the one of real numbers along the last axis.


_LONGEST_MATRIX = 2048  # its weights take 16 MiB
_LONGEST = 1 << 20


def _is_fast(length: int) -> bool:
    return length > 1 and length.bit_count() == 1


@rounded("RFFT RFFT2D RFFT3D")
def from_real(b: Builder, x: Value, lengths: Value) -> Value:
    sizes = integers(lengths, "length")
    if len(sizes) <= 2 and all(map(_is_fast, sizes)):
        return b.op(Op.RFFT2D, x, sizes) if len(sizes) == 2 else _builtin(b, x, sizes[0])
    for axis, size in enumerate(sizes, -len(sizes)):
        x = b.cut(x, axis, 0, size)
    z = _half_spectrum(b, x, sizes[-1])
    for axis, size in enumerate(sizes[:-1], -len(sizes)):
        z = _transformed(b, z, axis, size, is_inverse=False)
    return joined(b, *z)


@rounded("IRFFT IRFFT2D IRFFT3D")
def to_real(b: Builder, spectrum: Value, lengths: Value) -> Value:
    """The real part less the imaginary one is the Hartley transform, which is its own inverse."""
    *outer, length = integers(lengths, "length")
    z = parts_of(b, spectrum)
    for axis, size in enumerate(outer, -len(outer) - 1):
        z = _transformed(
            b, (b.cut(z[0], axis, 0, size), b.cut(z[1], axis, 0, size)), axis, size, is_inverse=True
        )
    hartley = b.sub(*_mirrored(b, z, length))
    return b.mul(b.sub(*_mirrored(b, _half_spectrum(b, hartley, length), length)), 1 / length)


@rounded("FFT FFT2D FFT3D IFFT IFFT2D IFFT3D")
def between_complex(b: Builder, x: Value) -> Value:
    z = parts_of(b, x)
    for axis in range(-int(b.name[-2]) if b.name.endswith("D") else -1, 0):
        if (length := fixed(b.size(x, axis))) == -1:
            raise NeedsFixedShape("the length of its transform can change")
        z = _transformed(b, z, axis, length, is_inverse=b.name.startswith("I"))
    return joined(b, *z)


def _transformed(b: Builder, z: Parts, axis: int, length: int, is_inverse: bool) -> Parts:
    """Swapping the parts before and after a transform inverts it."""
    order = list(range(rank_of(z[0])))
    order[axis], order[-1] = order[-1], order[axis]
    first, second = (
        _mirrored(b, _half_spectrum(b, b.transpose(x, order), length), length)
        for x in (z[::-1] if is_inverse else z)
    )
    real, imaginary = b.sub(first[0], second[1]), b.add(first[1], second[0])
    if is_inverse:
        real, imaginary = b.mul(imaginary, 1 / length), b.mul(real, 1 / length)
    return b.transpose(real, order), b.transpose(imaginary, order)


def _builtin(b: Builder, x: Value, length: int) -> Value:
    spectrum = b.op(Op.RFFT2D, b.expanded(x, -2), [1, length])
    if x.signature is None:
        return b.op(Op.SQUEEZE, spectrum, squeeze_dims=(-2,))
    return b.reshaped(spectrum, [*b.sizes(x)[:-1], length // 2 + 1])


def _half_spectrum(b: Builder, x: Value, length: int) -> Parts:
    if _is_fast(length):
        return parts_of(b, _builtin(b, x, length))
    if not 0 < length <= _LONGEST_MATRIX:
        raise CannotBuild(f"its length is no power of two, nor from 1 to {_LONGEST_MATRIX}")
    angles = np.outer(np.arange(length), np.arange(length // 2 + 1)) % length * (-2 * np.pi / length)
    return multiply(b, x, b.constant(np.cos(angles))), multiply(b, x, b.constant(np.sin(angles)))


def _mirrored(b: Builder, half: Parts, length: int) -> Parts:
    """The whole spectrum of real numbers: its upper half is the conjugate of the lower, backwards."""
    if length > _LONGEST:
        raise CannotBuild(f"its length is above {_LONGEST}")
    places = np.arange(length)
    sources = b.constant(np.minimum(places, length - places), DType.INT32)
    signs = np.sign(length - 2 * places) * (places > 0)
    return b.gather(half[0], sources, -1), b.mul(b.gather(half[1], sources, -1), signs)


# The front ends and the decoder of speech and text recognizers.


_MOST_WEIGHTS = 1 << 22


@rounded("AudioSpectrogram")
def spectrogram(b: Builder, audio: Value) -> Value:
    window, stride, audio = b.attributes["window_size"], b.attributes["stride"], b.ranked(audio, 2)
    if window > _MOST_WEIGHTS:
        raise CannotBuild(f"its window is longer than {_MOST_WEIGHTS}")
    count = b.maximum(b.add(b.binary(Op.FLOOR_DIV, b.sub(b.size(audio, 0), window), stride), 1), 0)
    places = b.add(b.expanded(b.mul(b.count_to(count), stride), 1), b.count_to(window))
    frames = b.mul(b.gather(b.transpose(audio, [1, 0]), places, 1), np.hanning(window + 1)[:-1])
    length = 1 << (window - 1).bit_length()
    sizes = b.op(Op.COMPLEX_ABS, b.op(Op.RFFT2D, b.expanded(frames, 2), [1, length]))
    sizes = b.reshaped(sizes, [b.size(audio, 1), count, length // 2 + 1])
    return b.mul(sizes, sizes) if b.attributes.get("magnitude_squared") else sizes


@rounded("Mfcc")
def cepstrum(b: Builder, power: Value, rate: Value) -> Value:
    if (bins := fixed(b.size(power, -1))) == -1:
        raise NeedsFixedShape("its number of frequencies can change")
    bands, count = (
        b.attributes.get("filterbank_channel_count", 40),
        b.attributes.get("dct_coefficient_count", 13),
    )
    if bands * max(bins, count) > _MOST_WEIGHTS:
        raise CannotBuild(f"its filters would have more than {_MOST_WEIGHTS} weights")
    filters = _mel_filters(b, bins, bands, item_at(integers(rate, "sample rate"), 0))
    levels = b.op(Op.LOG, b.maximum(multiply(b, b.op(Op.SQRT, power), b.constant(filters)), 1e-12))
    cosines = np.sqrt(2 / bands) * np.cos(np.outer(np.arange(bands) + 0.5, np.arange(count)) * np.pi / bands)
    return multiply(b, levels, b.constant(cosines))


def _mel_filters(b: Builder, bins: int, bands: int, rate: int) -> Array:
    low, high = b.attributes.get("lower_frequency_limit", 20), b.attributes.get("upper_frequency_limit", 4000)
    step = rate / 2 / (bins - 1)
    first, last = int(1.5 + low / step), int(high / step)
    if last >= bins:
        raise CannotBuild("its upper frequency is above half its sample rate")
    corners = np.linspace(np.log1p(low / 700), np.log1p(high / 700), bands + 2)
    mels = np.log1p(np.arange(bins) * step / 700)
    filters = np.stack([np.interp(mels, corners[band : band + 3], [0, 1, 0]) for band in range(bands)], 1)
    filters[:first] = filters[last + 1 :] = 0
    return filters


@rounded("CTCGreedyDecoder")
def decode_greedily(b: Builder, logits: Value, lengths: Value) -> list[Value]:
    logits = b.transpose(b.ranked(logits, 3), [1, 0, 2])
    batch, steps, classes = b.sizes(logits)
    best = b.op(Op.ARG_MAX, logits, 2, output_type=DType.INT32)
    is_inside = b.op(Op.LESS, b.count_to(steps), b.expanded(b.ranked(lengths, 1), 1))
    blank = b.op(Op.FLOOR_MOD, b.scalar(b.attributes.get("blank_index", -1)), classes)
    is_kept = b.op(Op.LOGICAL_AND, is_inside, b.op(Op.NOT_EQUAL, best, blank))
    if b.attributes.get("merge_repeated"):
        previous = b.cut(b.padded(best, [(0, 0), (1, 0)], b.scalar(-1)), 1, 0, -1)
        is_kept = b.op(Op.LOGICAL_AND, is_kept, b.op(Op.NOT_EQUAL, best, previous))
    marks = b.cast(is_kept, DType.INT32)
    found = b.cast(b.reshape(b.op(Op.WHERE, b.reshape(is_kept, [-1]), shape=[-1, 1]), [-1]), DType.INT32)
    places = b.gather(b.reshape(b.op(Op.CUMSUM, marks, 1, exclusive=True), [-1]), found)
    indices = b.op(Op.PACK, b.op(Op.FLOOR_DIV, found, steps), places, values_count=2, axis=1)
    shape = b.vector([batch, b.op(Op.REDUCE_MAX, b.sum(marks, [1]), [0])])
    cost = b.sum(b.select(is_inside, b.op(Op.NEG, b.op(Op.REDUCE_MAX, logits, [2])), 0), [1], keep_dims=True)
    return [
        *(b.cast(each, DType.INT64) for each in (indices, b.gather(b.reshape(best, [-1]), found), shape)),
        cost,
    ]
