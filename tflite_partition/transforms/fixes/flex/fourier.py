"""Fourier transforms, all from the one of real numbers along the last axis."""

import numpy as np

from tflite_partition.draft.emitter import CannotBuild
from tflite_partition.draft.graph import Value
from tflite_partition.transforms.fixes.flex.complex_numbers import Parts, joined, parts_of
from tflite_partition.transforms.fixes.flex.lowering import FlexBuilder, rounded
from tflite_partition.transforms.fixes.flex.products import multiply
from tflite_partition.transforms.fixes.flex.sizes import NeedsFixedShape, fixed, integers, rank_of

_LONGEST_MATRIX = 2048  # its weights take 16 MiB
_LONGEST = 1 << 20


def _is_fast(length: int) -> bool:
    return length > 1 and length.bit_count() == 1


@rounded("RFFT RFFT2D RFFT3D")
def from_real(b: FlexBuilder, x: Value, lengths: Value) -> Value:
    sizes = integers(lengths, "length")
    if len(sizes) <= 2 and all(map(_is_fast, sizes)):
        return b.op("RFFT2D", x, sizes) if len(sizes) == 2 else _builtin(b, x, sizes[0])
    for axis, size in enumerate(sizes, -len(sizes)):
        x = b.cut(x, axis, 0, size)
    z = _half_spectrum(b, x, sizes[-1])
    for axis, size in enumerate(sizes[:-1], -len(sizes)):
        z = _transformed(b, z, axis, size, is_inverse=False)
    return joined(b, *z)


@rounded("IRFFT IRFFT2D IRFFT3D")
def to_real(b: FlexBuilder, spectrum: Value, lengths: Value) -> Value:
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
def between_complex(b: FlexBuilder, x: Value) -> Value:
    z = parts_of(b, x)
    for axis in range(-int(b.name[-2]) if b.name.endswith("D") else -1, 0):
        if (length := fixed(b.size(x, axis))) == -1:
            raise NeedsFixedShape("the length of its transform can change")
        z = _transformed(b, z, axis, length, is_inverse=b.name.startswith("I"))
    return joined(b, *z)


def _transformed(b: FlexBuilder, z: Parts, axis: int, length: int, is_inverse: bool) -> Parts:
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


def _builtin(b: FlexBuilder, x: Value, length: int) -> Value:
    spectrum = b.op("RFFT2D", b.expanded(x, -2), [1, length])
    if x.signature is None:
        return b.op("SQUEEZE", spectrum, squeeze_dims=(-2,))
    return b.reshaped(spectrum, [*b.sizes(x)[:-1], length // 2 + 1])


def _half_spectrum(b: FlexBuilder, x: Value, length: int) -> Parts:
    if _is_fast(length):
        return parts_of(b, _builtin(b, x, length))
    if length > _LONGEST_MATRIX:
        raise CannotBuild(f"its length is no power of two, and above {_LONGEST_MATRIX}")
    angles = np.outer(np.arange(length), np.arange(length // 2 + 1)) % length * (-2 * np.pi / length)
    return multiply(b, x, b.constant(np.cos(angles))), multiply(b, x, b.constant(np.sin(angles)))


def _mirrored(b: FlexBuilder, half: Parts, length: int) -> Parts:
    """The whole spectrum of real numbers: its upper half is the conjugate of the lower, backwards."""
    if length > _LONGEST:
        raise CannotBuild(f"its length is above {_LONGEST}")
    places = np.arange(length)
    sources = b.constant(np.minimum(places, length - places), "INT32")
    signs = np.sign(length - 2 * places) * (places > 0)
    return b.gather(half[0], sources, -1), b.mul(b.gather(half[1], sources, -1), signs)
