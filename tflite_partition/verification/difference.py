"""How far one array is from another."""

from math import inf
from typing import Any

import numpy as np

from tflite_partition.formatting import counted
from tflite_partition.graph.types import FLOAT16_MAX
from tflite_partition.verification.results import Measures
from tflite_partition.verification.runtime import Unreadable

_MASK = -1e4
_INFINITE = 3e38  # the CPU kernels give the largest float for an infinity
_LEAST_SCALE = 1e-6


def unequal_bits(expected: Any, actual: Any) -> str | None:
    if isinstance(actual, Unreadable) and not isinstance(expected, Unreadable):
        return "it is empty and cannot be read"
    is_text = expected.dtype.kind in "SO"
    if expected.shape != actual.shape or (expected.dtype != actual.dtype and not is_text):
        return f"it is {actual.dtype}{list(actual.shape)}, not {expected.dtype}{list(expected.shape)}"
    if is_text:
        unequal = int((expected != actual).sum())
    elif expected.tobytes() == actual.tobytes():
        return None
    else:
        bits = f"V{expected.itemsize}"
        unequal = int((expected.ravel().view(bits) != actual.ravel().view(bits)).sum())
    return f"{unequal:,} of {counted(expected.size, 'element')}" if unequal else None


def distance(expected: Any, actual: Any, masks_may_overflow: bool = False) -> float:
    """The largest error, as a share of the largest value, or of the type's range for 8 bits.

    A mask, such as -1e9, sets no scale for the others. It only has to stay one.
    """
    if expected.dtype.kind in "SO" or expected.size != actual.size:
        return inf if unequal_bits(expected, actual) else 0
    wanted, found = _as_numbers(expected), _as_numbers(actual)
    is_ordinary = np.isfinite(wanted) & (abs(wanted) < _INFINITE)
    with np.errstate(invalid="ignore"):
        is_mask = is_ordinary & (wanted.real <= _MASK) & (expected.dtype.kind == "f")
        is_kept = (abs(found - wanted) <= abs(wanted) / 8) | (
            masks_may_overflow & (found.real <= -FLOAT16_MAX)
        )
        is_ordinary &= ~(is_mask & is_kept)
    wanted, found = wanted[is_ordinary], found[is_ordinary]
    if not np.isfinite(found).all():
        return inf
    scale = 255 if expected.dtype in (np.int8, np.uint8) else max(abs(wanted).max(initial=0), _LEAST_SCALE)
    return float(abs(wanted - found).max(initial=0) / scale)


def measures(expected: Any, actual: Any) -> Measures:
    far = distance(expected, actual)
    if expected.dtype.kind in "SOc" or expected.size != actual.size or not expected.size:
        return Measures(far, inf if far else 0, None, None)
    wanted, found = _as_numbers(expected), _as_numbers(actual)
    top = None
    if expected.ndim and (width := expected.shape[-1]) > 1:
        top = float(np.mean(wanted.reshape(-1, width).argmax(1) == found.reshape(-1, width).argmax(1)))
    is_finite = abs(wanted) < _INFINITE
    wanted, found = wanted[is_finite], found[is_finite]
    if not np.isfinite(found).all():
        return Measures(far, inf, None, top)
    lengths = np.linalg.norm(wanted) * np.linalg.norm(found)
    cosine = float(wanted @ found / lengths) if lengths else None
    return Measures(far, float(abs(wanted - found).max(initial=0)), cosine, top)


def _as_numbers(values: Any) -> Any:
    return np.ravel(values).astype(complex if values.dtype.kind == "c" else float)
