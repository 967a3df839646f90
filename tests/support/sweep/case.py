"""One model to compare, and where such models come from."""

from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from tflite_partition.errors import ModelError
from tflite_partition.format.load.sources import load_one


class Case(NamedTuple):
    name: str
    model: bytes


def folder_cases(folder: Path) -> Iterator[Case]:
    for path in sorted(folder.rglob("*.tflite")):
        yield Case(path.relative_to(folder).as_posix(), path.read_bytes())


def having_ops(cases: Iterable[Case], ops: Collection[str]) -> Iterator[Case]:
    """The cases with one of `ops`, or all if none is given."""
    return (case for case in cases if not ops or not _ops_of(case).isdisjoint(ops))


def _ops_of(case: Case) -> set[str]:
    try:
        return {node.name for subgraph in load_one(case.model).subgraphs for node in subgraph.nodes}
    except ModelError:
        return set()
