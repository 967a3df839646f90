"""Seeded input values. What a model accepts is not in its file, so several styles are tried in turn."""

from typing import Any, NamedTuple

import numpy as np

_WORDS = ("the", "model", "runs", "on", "a", "small", "phone", "and", "is", "very", "good", "bad")


class Style(NamedTuple):
    integers: range  # for integers that are not quantized: they are often indices, sizes or axes
    extent: int | None = None  # for each resizable dimension after the first; None keeps the file's
    has_signals: bool = True  # quantized inputs take their whole range


STYLES = (
    Style(range(8)),
    Style(range(2)),
    Style(range(1, 2)),
    Style(range(1)),
    Style(range(1, 100), has_signals=False),
    Style(range(2), 64),
    Style(range(2), 1024),
)
_MAX_RESIZED_ELEMENTS = 1 << 22


class Slot(NamedTuple):
    """An input, as the interpreter describes it."""

    dtype: Any
    shape: tuple[int, ...]
    shape_signature: tuple[int, ...]
    is_quantized: bool


def seeded(slot: Slot, style: Style, turn: int, place: int) -> Any:
    """The value of the input at `place` for one turn."""
    shape, dtype = _shape(slot, style), np.dtype(slot.dtype)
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
        return np.asarray(random.integers(span.start, span.stop, shape, dtype))
    # The first turn is positive, so that roots and logarithms give more than NaN.
    values = random.uniform(-1 if turn else 0.05, 1, shape)
    return np.asarray(values + 1j * random.uniform(-1, 1, shape) if dtype.kind == "c" else values, dtype)


def _shape(slot: Slot, style: Style) -> tuple[int, ...]:
    if style.extent is None or len(slot.shape_signature) != len(slot.shape):
        return slot.shape
    first = 1 if len(slot.shape) > 1 else 0
    resized = tuple(
        style.extent if axis >= first and slot.shape_signature[axis] == -1 else size
        for axis, size in enumerate(slot.shape)
    )
    return resized if np.prod(resized, dtype=float) <= _MAX_RESIZED_ELEMENTS else slot.shape
