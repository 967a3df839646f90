"""The values that a tensor can hold, and interval arithmetic on them."""

from collections.abc import Callable, Iterable
from math import inf
from typing import NamedTuple

from tflite_partition.graph.schema import DType
from tflite_partition.graph.types import INTEGER_TYPES, integer_limits


class Interval(NamedTuple):
    """The ends count as inside, and may be infinite. They say nothing of NaN."""

    low: float = -inf
    high: float = inf
    may_be_nan: bool = False

    @property
    def is_finite(self) -> bool:
        return not self.may_be_nan and -inf < self.low and self.high < inf

    @property
    def reach(self) -> float:
        """The largest magnitude."""
        return max(-self.low, self.high)

    def is_inside(self, limits: "Interval") -> bool:
        return limits.low <= self.low and self.high <= limits.high

    def mapped(self, monotonic: Callable[[float], float]) -> "Interval":
        ends = monotonic(self.low), monotonic(self.high)
        return Interval(min(ends), max(ends), self.may_be_nan)

    def clamped(self, limits: "Interval") -> "Interval":
        return self.mapped(lambda end: min(max(end, limits.low), limits.high))

    def absolute(self) -> "Interval":
        return self._replace(low=0, high=self.reach)

    def negated(self) -> "Interval":
        return self._replace(low=-self.high, high=-self.low)

    def plus(self, other: "Interval") -> "Interval":
        low = -inf if -inf in (self.low, other.low) else self.low + other.low
        high = inf if inf in (self.high, other.high) else self.high + other.high
        return Interval(low, high, not (self.is_finite and other.is_finite))

    def times(self, other: "Interval") -> "Interval":
        corners = [a * b if a and b else 0 for a in self[:2] for b in other[:2]]
        return Interval(min(corners), max(corners), not (self.is_finite and other.is_finite))

    def squared(self) -> "Interval":
        return self._replace(low=0, high=self.reach * self.reach)

    def inverse(self) -> "Interval":
        return self.mapped(lambda end: 1 / end) if self.low > 0 or self.high < 0 else ANYTHING

    def summed(self, count: float) -> "Interval":
        """Of up to `count` such values."""
        return self.times(Interval(0, count))


ANYTHING = Interval(may_be_nan=True)
ZERO = Interval(0, 0)
NOT_NEGATIVE = Interval(0, inf)
INT32_RANGE = Interval(-(2**31), 2**31 - 1)
EXACT_IN_FLOAT16 = Interval(-2048, 2048)  # for whole numbers
# What the clamping activations let through, as ops and as fused options.
ACTIVATION_LIMITS = {
    "RELU": NOT_NEGATIVE, "RELU6": Interval(0, 6), "RELU_0_TO_1": Interval(0, 1), "RELU_N1_TO_1": Interval(-1,
    1),
}  # fmt: skip


def hull(intervals: Iterable[Interval]) -> Interval:
    lows, highs, nans = zip(*intervals, strict=True)
    return Interval(min(lows), max(highs), any(nans))


def of_type(type: DType) -> Interval:
    """For a quantized type, the stored numbers."""
    if type in INTEGER_TYPES:
        return Interval(*integer_limits(type))
    return Interval(0, 1) if type == DType.BOOL else ANYTHING
