"""One piece of advice, tried on one model."""

from collections.abc import Callable
from typing import NamedTuple


class SourceCase(NamedTuple):
    change: str  # a key of KERAS or PYTORCH
    delegate: str
    before: Callable[[], bytes]
    after: Callable[[], bytes]
    same_values: bool = True  # False where the change is meant to alter shapes, types or precision
