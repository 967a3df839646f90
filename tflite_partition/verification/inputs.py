"""Seeded input values. What a model accepts is not in its file, so several styles are tried in turn."""

from typing import Any, NamedTuple

import numpy as np

_WORDS = ("the", "model", "runs", "on", "a", "small", "phone", "and", "is", "very", "good", "bad")


class Style(NamedTuple):
    integers: range  # for integers that are not quantized: they are often indices, sizes or axes
    extent: int | None = None  # for each resizable dimension after the first; None keeps the file's
    has_signals: bool = True  # quantized inputs take their whole range
    batch: int = 0  # for a resizable first dimension; 0 keeps the file's


STYLES = (
    Style(range(8)),
    Style(range(2)),
    Style(range(1, 2)),
    Style(range(1)),
    Style(range(1, 100), has_signals=False),
    Style(range(2), 8),
    Style(range(2), 64),
    Style(range(2), 1024),
    Style(range(2), batch=2),
)
GIVEN = Style(range(0))  # stands for the user's own inputs
_MAX_RESIZED_ELEMENTS = 1 << 22


class Growth(NamedTuple):
    """How the resizable dimensions reach a second shape."""

    batch: int  # added to the first dimension
    least: int  # each of the others doubles, to at least this; 0 leaves them
    is_forced: bool = False  # a batch of 1 grows even where the file calls it fixed
    forced_axis: int = 0  # from 1 up, an axis that doubles even where the file calls it fixed


GROWTHS = (Growth(1, 16), Growth(1, 64), Growth(1, 2), Growth(0, 16), Growth(0, 64), Growth(1, 0))
FORCED_BATCH = Growth(1, 0, is_forced=True)
FORCED_LENGTH = Growth(0, 0, forced_axis=1)


class Level(NamedTuple):
    """A range of values, for models that the usual range saturates."""

    floats: tuple[float, float]
    share: tuple[float, float]  # of a quantized type's range


LEVELS = (
    Level((0, 255), (0, 0.1)),
    Level((-0.01, 0.01), (0.45, 0.55)),
    Level((-10, 10), (0.9, 1)),
    Level((-1000, 1000), (0, 0.5)),
    Level((0, 0), (0, 0)),
)


# What apps bring and noise does not. Each completes "on ...".
TIES, ZEROS, MASKS, INFINITIES = "ties", "zeros", "masks", "infinite masks"
LARGE_VALUES, LARGE_IDS = "large values", "large ids"
PATTERNS = (TIES, ZEROS, MASKS, INFINITIES, LARGE_VALUES, LARGE_IDS)
_MOST_SIZES = 4  # a longer list of integers is data; large sizes would only exhaust the memory


class Step(NamedTuple):
    """The inputs of one invoke."""

    style: Style
    turn: int
    growth: Growth | None = None
    level: Level | None = None
    pattern: str | None = None


class Slot(NamedTuple):
    """An input, as the interpreter describes it."""

    dtype: Any
    shape: tuple[int, ...]
    shape_signature: tuple[int, ...]
    is_quantized: bool


def seeded(slot: Slot, step: Step, place: int) -> Any:
    """The value of the input at `place` for one invoke."""
    noise = _noise(slot, step, place)
    return _patterned(noise, slot, step.pattern, place) if step.pattern else noise


def _patterned(noise: Any, slot: Slot, pattern: str, place: int) -> Any:
    """The noise itself, where the pattern is not for this type."""
    random, dtype = np.random.default_rng([PATTERNS.index(pattern), place]), noise.dtype
    is_masked, values = random.random(noise.shape) < 0.4, noise
    if pattern == ZEROS and dtype.kind in "biuf":
        values = np.zeros_like(noise)
    elif dtype.kind == "f":
        huge = min(1e9, float(np.finfo(dtype).max))
        values = {
            TIES: np.round(noise * 6) / 2,
            MASKS: np.where(is_masked, -huge, noise),
            INFINITIES: np.where(is_masked, -np.inf, noise),
            LARGE_VALUES: noise * min(30_000, huge**0.5),  # so that their products stay finite
        }.get(pattern, noise)
    elif pattern == TIES and slot.is_quantized:
        values = noise // 64 * 64
    elif dtype.kind in "iu" and dtype.itemsize > 2 and noise.size > _MOST_SIZES:
        if pattern == LARGE_IDS:
            values = random.integers(0, 50_000, noise.shape)
        elif pattern == MASKS:
            values = ~is_masked
    return np.asarray(values, dtype)


def nudged(value: Any, seed: int, share: float, moves_steps: bool) -> Any:
    """The input, moved as by rounding. Small whole and half numbers stay: a mask of 0 and 1 is exact."""
    signs = np.random.default_rng(seed // 2).choice([-1, 1], value.shape) * (-1) ** seed
    if value.dtype.kind in "fc":
        with np.errstate(invalid="ignore"):
            is_exact = (value * 2 == np.round(value * 2)) & (abs(value) < 100)
        return np.asarray(np.where(is_exact, value, value * (1 + share * signs)), value.dtype)
    if moves_steps and value.dtype.kind in "iu" and value.dtype.itemsize <= 2:
        limits = np.iinfo(value.dtype)
        return np.asarray(np.clip(value + signs, limits.min, limits.max), value.dtype)
    return value


def _noise(slot: Slot, step: Step, place: int) -> Any:
    style, turn, _, level, _ = step
    shape, dtype = shape_at(slot, step), np.dtype(slot.dtype)
    random = np.random.default_rng([turn, place])
    if dtype.kind in "SUO":
        # One string may be a file's name, which one signature saves and another restores.
        texts = [" ".join(random.choice(_WORDS, 4)) for _ in range(int(np.prod(shape)))]
        return np.array(texts, dtype="S").reshape(shape)
    if dtype.kind == "b":
        return np.asarray(random.random(shape) < 0.5)
    if dtype.kind in "iu":
        is_signal = style.has_signals and (slot.is_quantized or (dtype.itemsize <= 2 and style == STYLES[0]))
        limits = np.iinfo(dtype)
        span = range(limits.min, limits.max + 1) if is_signal else style.integers
        if level and is_signal:
            low, high = (span.start + int(share * (limits.max - limits.min)) for share in level.share)
            span = range(low, min(high, limits.max) + 1)
        elif level and style == STYLES[0]:
            span = range(int(level.share[1] * 100) + 1)
        return np.asarray(random.integers(span.start, span.stop, shape, dtype))
    # The first turn is positive, so that roots and logarithms give more than NaN.
    bounds = level.floats if level else (-1 if turn else 0.05, 1)
    values = random.uniform(bounds[0], bounds[1], shape)
    return np.asarray(values + 1j * random.uniform(-1, 1, shape) if dtype.kind == "c" else values, dtype)


def shape_at(slot: Slot, step: Step) -> tuple[int, ...]:
    if len(slot.shape_signature) != len(slot.shape):
        return slot.shape
    shape, free = slot.shape, [axis for axis, size in enumerate(slot.shape_signature) if size == -1]
    batch = 0 if len(shape) > 1 else None
    if step.style.extent:
        shape = _resized(shape, {axis: step.style.extent for axis in free if axis != batch})
    if step.style.batch and batch in free:
        shape = _resized(shape, {0: step.style.batch})
    if growth := step.growth:
        sizes = {axis: max(2 * shape[axis], growth.least) for axis in free if growth.least}
        if batch in free or (growth.is_forced and batch == 0 and shape[0] == 1):
            sizes[0] = shape[0] + growth.batch
        if 0 < growth.forced_axis < len(shape):
            sizes[growth.forced_axis] = 2 * shape[growth.forced_axis]
        shape = _resized(shape, sizes)
    return shape


def _resized(shape: tuple[int, ...], sizes: dict[int, int]) -> tuple[int, ...]:
    resized = tuple(sizes.get(axis, size) for axis, size in enumerate(shape))
    return resized if np.prod(resized, dtype=float) <= _MAX_RESIZED_ELEMENTS else shape
