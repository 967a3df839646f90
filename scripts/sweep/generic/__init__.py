"""Seeded cases that know no delegate."""

from collections.abc import Collection, Iterator

from scripts.sweep.case import Case


def generic_cases(
    seed: int, count: int, ops: Collection[str] = (), quantized: bool = False
) -> Iterator[Case]:
    yield from ()
