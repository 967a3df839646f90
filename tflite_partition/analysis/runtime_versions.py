"""The oldest runtime that loads a model, from the versions of its ops.

Releases are TensorFlow's. The runtime resolves every operator code of a file, used or not.
"""

from functools import lru_cache
from typing import NamedTuple

from tflite_partition.facts.runtime_versions import (
    FIRST_RELEASE,
    Release,
    format_release,
    parse_release,
    release_of,
)
from tflite_partition.graph.model import Model
from tflite_partition.graph.schema import Op

__all__ = [
    "FIRST_RELEASE",
    "Need",
    "Release",
    "format_release",
    "is_newer",
    "oldest_runtime",
    "parse_release",
    "too_new_for",
]


class Need(NamedTuple):
    """What one version of a builtin op asks of the runtime."""

    release: str | None  # such as "2.14"; None where no known release has it
    op: str
    version: int


def oldest_runtime(model: Model) -> Need | None:
    """The need that decides, or None for a model without builtin ops."""
    return max(_needs(model), key=_rank, default=None)


def is_newer(need: Need, other: Need | None) -> bool:
    return _rank(need) > (_rank(other) if other else (False, FIRST_RELEASE))


def too_new_for(model: Model, release: Release) -> list[Need]:
    """The needs that this release does not meet, the highest first. One that is unknown is never met."""
    return sorted((need for need in _needs(model) if _rank(need) > (False, release)), key=_rank, reverse=True)


def _needs(model: Model) -> list[Need]:
    codes = sorted({(op, version) for op, _, version in model.operator_codes if op != Op.CUSTOM})
    return [Need(release_of(op, version), op, version) for op, version in codes]


@lru_cache(maxsize=1024)
def _rank(need: Need) -> tuple[bool, Release]:
    return need.release is None, parse_release(need.release or "") or FIRST_RELEASE
