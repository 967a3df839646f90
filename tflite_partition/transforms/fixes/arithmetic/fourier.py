"""A real Fourier transform as matrix products, up to where its complex result becomes real again."""

import numpy as np

from tflite_partition.draft.builder import Builder
from tflite_partition.draft.emitter import CannotBuild
from tflite_partition.draft.graph import DraftNode, Value
from tflite_partition.transforms.fixes.arithmetic.operands import MOVES, data_places, redone
from tflite_partition.transforms.fixes.arithmetic.ranges import is_finite
from tflite_partition.transforms.fixes.rule import ROUNDING, fix

_LONGEST = 2048  # its two matrices take 16 MiB
_MOST_MOVES = 8
_SMALLEST_UNIT = 2.0**-14  # float16's


def _transform(build: Builder, node: DraftNode, is_imaginary: bool) -> Value:
    x, lengths = node.operands
    if lengths.array is None or not (x.is_static and node.output.is_static):
        raise CannotBuild("the lengths of its RFFT2D can change")
    rows, length = map(int, lengths.array.flat)
    if rows != 1 or x.shape[-2] != 1 or max(length, x.shape[-1]) > _LONGEST:
        raise CannotBuild(f"its RFFT2D has two dimensions, or more than {_LONGEST:,} points")
    if not is_finite(x):
        raise CannotBuild("its signal may hold an infinity, of which a matrix product would make NaN")
    samples = np.arange(x.shape[-1])
    angles = 2 * np.pi * (np.outer(np.arange(length // 2 + 1), samples) % length) / length
    matrix = (-np.sin(angles) if is_imaginary else np.cos(angles)) * (samples < length)
    frames = build.reshape(x, (1, -1, len(samples)))
    product = build.op("FULLY_CONNECTED", frames, build.constant(matrix), None, keep_num_dims=True)
    return build.reshape(product, node.output.shape)


def _part(build: Builder, z: Value, is_imaginary: bool, moves: int = 0) -> Value:
    node = z.producer
    if node and node.op == "RFFT2D":
        return _transform(build, node, is_imaginary)
    if not (node and node.op in MOVES and len(data_places(node)) == 1 and moves < _MOST_MOVES):
        raise CannotBuild("its input does not come straight from an RFFT2D")
    (place,) = data_places(node)
    source = _part(build, node.operands[place], is_imaginary, moves + 1)
    if node.op in ("EXPAND_DIMS", "RESHAPE", "SQUEEZE") and z.is_static:
        return build.reshape(source, z.shape)
    return redone(build, node, {place: source}, "FLOAT32")[node.results.index(z)]


@fix(
    "fourier",
    "An RFFT2D whose result goes to COMPLEX_ABS, REAL or IMAG becomes matrix products, which do more work.",
    ops=["COMPLEX_ABS", "IMAG", "REAL"],
    error=ROUNDING,
)
def fourier(node: DraftNode, build: Builder) -> Value | None:
    (z,) = node.operands
    if z.type != "COMPLEX64":
        return None
    if node.op != "COMPLEX_ABS":
        return _part(build, z, node.op == "IMAG")
    parts = [_part(build, z, is_imaginary) for is_imaginary in (False, True)]
    # In units of the larger part, the squares neither overflow nor vanish in float16.
    unit = build.maximum(build.maximum(*(build.op("ABS", part) for part in parts)), _SMALLEST_UNIT)
    real, imaginary = (build.op("SQUARE", build.div(part, unit)) for part in parts)
    return build.mul(build.op("SQRT", build.add(real, imaginary)), unit)
