"""How far a fixed model's values are from the original's, and how far they may be."""

from typing import Any, NamedTuple

import numpy as np

from tflite_partition.verify.difference import unequal_bits
from tflite_partition.verify.job import FixTerms

FLOAT_SHARE = 0.001  # of the tensor's largest value
COARSE_SHARE = 0.02  # for float16, and for floats in a model with 8-bit tensors
FLOAT_FLOOR = 1e-6
STEPS = 2  # of an 8-bit value
UNEQUAL_SHARE = 0.01  # of other integers: a last bit can turn an ARG_MAX
OTHER_KERNELS = 4  # times as much in a model with 8-bit tensors, which other kernels round differently


class Gap(NamedTuple):
    error: float
    tolerance: float
    unit: str = ""  # follows the error in a sentence

    @property
    def is_within(self) -> bool:
        return self.error <= self.tolerance

    @property
    def severity(self) -> float:
        return self.error / self.tolerance if self.tolerance else float("inf") if self.error else 0

    def __str__(self) -> str:
        return f"{self.error:.3g}{self.unit}, against a tolerance of {self.tolerance:.3g}"


def mismatch(expected: Any, actual: Any) -> str | None:
    """Why the values cannot be held against each other."""
    is_narrowed = (expected.dtype, actual.dtype) == (np.int64, np.int32)
    is_text = expected.dtype.kind in "SO" and actual.dtype.kind in "SO"
    if expected.shape != actual.shape or not (expected.dtype == actual.dtype or is_narrowed or is_text):
        return f"it is {actual.dtype}{list(actual.shape)}, not {expected.dtype}{list(expected.shape)}"
    return None if expected.size else unequal_bits(expected, actual.astype(expected.dtype))


def gap(terms: FixTerms, is_quantized: bool, expected: Any, actual: Any, other: Any = None) -> Gap:
    """`other` is what the original gives on the kernels that gave `actual`, if those are not `expected`'s.

    The result may be near either, and further off by as much as the original is from itself.
    """
    if not expected.size:
        return Gap(0, 0)
    factor = OTHER_KERNELS if other is not None and terms.has_8_bit_tensors else 1
    references = [expected] if other is None or mismatch(expected, other) else [expected, other]
    if expected.dtype.kind in "fc":
        is_coarse = terms.has_8_bit_tensors or expected.dtype == np.float16
        return _float_gap(references, actual, factor * (COARSE_SHARE if is_coarse else FLOAT_SHARE))
    gaps = []
    is_8_bit = terms.rounds and expected.dtype in (np.int8, np.uint8)
    if is_8_bit:
        wide = [each.astype(int) for each in references]
        error = np.min([abs(each - actual) for each in wide], axis=0).max()
        gaps.append(Gap(float(error), float(factor * STEPS + abs(wide[0] - wide[-1]).max()), " steps"))
    if not (is_8_bit and is_quantized):
        unequal = np.all([each != actual for each in references], axis=0).mean()
        share = factor * UNEQUAL_SHARE if terms.rounds and expected.dtype.kind not in "SO" else 0
        gaps.append(
            Gap(float(unequal), share + float(np.mean(expected != references[-1])), " of the elements")
        )
    return max(gaps, key=lambda each: each.severity)


def _float_gap(references: list[Any], actual: Any, share: float) -> Gap:
    """NaN in the original means an input outside its domain, where kernels agree on nothing."""
    wide = np.result_type(actual.dtype, np.float64)
    first, last, found = (np.ravel(each).astype(wide) for each in (references[0], references[-1], actual))
    finite = np.isfinite(first) & np.isfinite(last)
    # XNNPACK clamps infinities, so only the CPU kernels have to keep them.
    judged = ~np.isnan(first) if len(references) == 1 else finite
    with np.errstate(invalid="ignore", over="ignore"):
        errors = np.where(first == found, 0, np.minimum(abs(first - found), abs(last - found)))[judged]
    largest, spread = (np.max(abs(each), initial=0) for each in (first[finite], first[finite] - last[finite]))
    error = np.max(np.where(np.isnan(errors), np.inf, errors), initial=0)
    return Gap(float(error), float(share * largest + FLOAT_FLOOR + spread))
