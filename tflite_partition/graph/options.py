"""The options that each builtin op has, and their values where a file gives none."""

from collections.abc import Mapping
from functools import cache
from typing import Any

from tflite_partition.graph.schema import ENUMS, OPTIONS_TABLES, TABLES, Op


@cache
def option_kinds(op: Op) -> dict[str, type | tuple[str, ...]]:
    """For each option that holds one value: its Python type, or the members of its enum."""
    kinds: dict[str, type | tuple[str, ...]] = {}
    for name, (_, kind, detail, _) in _fields(op).items():
        if kind == "enum":
            kinds[name] = tuple(ENUMS[detail].values())
        elif kind != "vector":
            kinds[name] = str if kind == "string" else {"?": bool, "f": float}.get(detail, int)
    return kinds


@cache
def option_defaults(op: Op) -> Mapping[str, Any]:
    """The schema's defaults, which a new node starts from."""
    return {
        name: ENUMS[detail][int(default or 0)] if kind == "enum" else default
        for name, (_, kind, detail, default) in _fields(op).items()
    }


def option_of(op: Op, options: Mapping[str, Any], name: str) -> Any:
    """An option as the runtime reads it. Without an options table, that is zero or an enum's first member.

    Raises KeyError for a name that the op does not have, which is a mistake of ours.
    """
    if (value := options.get(name)) is not None:
        return value
    _, kind, detail, _ = _fields(op)[name]
    return ENUMS[detail][0] if kind == "enum" else () if kind == "vector" else "" if kind == "string" else 0


def _fields(op: Op) -> Mapping[str, tuple[int, str, str, float | None]]:
    return TABLES[OPTIONS_TABLES[op]] if op in OPTIONS_TABLES else {}
