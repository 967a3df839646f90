"""One model to compare, and where such models come from."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple


class Case(NamedTuple):
    name: str
    model: bytes


def folder_cases(folder: Path) -> Iterator[Case]:
    for path in sorted(folder.rglob("*.tflite")):
        yield Case(path.relative_to(folder).as_posix(), path.read_bytes())
