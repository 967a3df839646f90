"""From the paths that a user typed to models. An error is a result, so it never hides another model."""

import os
import sys
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from tflite_partition.errors import ModelError
from tflite_partition.format.load.files import map_file, spool
from tflite_partition.format.load.identify import (
    BUNDLE_SUFFIXES,
    EMPTY_BUNDLE,
    HEAD_BYTES,
    MODEL,
    MODEL_SUFFIXES,
    SEPARATOR,
    kind_of,
    why_no_model,
)
from tflite_partition.format.load.parse import parse_model
from tflite_partition.format.load.validate import check_lazy_fields
from tflite_partition.graph.model import Model

STDIN = "-"
_GENERAL_ARCHIVES = (".zip", ".apk", ".aar", ".aab")


class Source(NamedTuple):
    """A file to open, small enough to send to another process."""

    path: str  # as reports show it
    error: str | None = None  # known before opening
    from_folder: bool = False


class Failure(NamedTuple):
    path: str
    error: str


def find_sources(paths: Iterable[str]) -> list[Source]:
    """Replace each folder with the files under it, in an order that is the same on every machine."""
    sources = []
    for path in paths:
        if path != STDIN and os.path.isdir(path):
            suffixes = ", ".join(MODEL_SUFFIXES + BUNDLE_SUFFIXES)
            sources += list(_walk(path, set())) or [Source(path, f"the folder holds no model ({suffixes})")]
        else:
            sources.append(Source(path))
    return sources


def _walk(folder: str, ancestors: set[str]) -> Iterator[Source]:
    real = os.path.realpath(folder)
    if real in ancestors:  # a link back up
        return
    try:
        with os.scandir(folder) as listing:
            entries = sorted(listing, key=lambda entry: entry.name)
    except OSError as error:
        yield Source(folder, f"cannot read the folder: {error.strerror}")
        return
    for entry in entries:
        path = folder + ("" if folder.endswith(("/", os.sep)) else "/") + entry.name
        if entry.name.startswith("._") or entry.name in (".git", ".venv"):  # "._" holds macOS attributes
            continue
        if os.path.isdir(path):
            yield from _walk(path, ancestors | {real})
        elif entry.name.lower().endswith(MODEL_SUFFIXES + BUNDLE_SUFFIXES):
            is_special = os.path.exists(path) and not os.path.isfile(path)
            yield Source(path, "this is not a regular file" if is_special else None, from_folder=True)


def open_source(source: Source) -> Iterator[Model | Failure]:
    """Yield the source's models one at a time, so that each can be released before the next."""
    if source.error:
        yield Failure(source.path, source.error)
        return
    path, member = split_member(source.path)
    try:
        data = _read_stdin() if path == STDIN else map_file(path)
    except ModelError as error:
        yield Failure(source.path, str(error))
        return
    may_hold_none = source.from_folder and path.lower().endswith(_GENERAL_ARCHIVES)
    for result in open_bytes(data, path, member):
        if not (may_hold_none and result == Failure(path, EMPTY_BUNDLE)):
            yield result


def open_bytes(data: memoryview, path: str, member: str | None = None) -> Iterator[Model | Failure]:
    if kind_of(bytes(data[:HEAD_BYTES])) not in (None, MODEL):
        from tflite_partition.format.load.bundles import find_models

        for name, found in find_models(data, path, member):
            yield Failure(name, str(found)) if isinstance(found, ModelError) else _parse(found, name)
    elif member is None:
        yield _parse(data, path)
    else:
        yield Failure(path + SEPARATOR + member, f"{path} is not a bundle, so it has no members")


def split_member(path: str) -> tuple[str, str | None]:
    """Split `bundle.task::member` into the file and the member. A file's own name may hold `::` too."""
    end = -1 if os.path.lexists(path) else path.find(SEPARATOR)
    while end >= 0:
        if path[:end] == STDIN or os.path.isfile(path[:end]):
            return path[:end], path[end + len(SEPARATOR) :]
        end = path.find(SEPARATOR, end + 1)
    return path, None


def load_one(source: str | bytes) -> Model:
    """Load the one model that a path, or the bytes of a file, stands for."""
    if isinstance(source, str) and os.path.isdir(source):
        raise ModelError("this is a folder; name one model")
    results = (
        open_source(Source(source)) if isinstance(source, str) else open_bytes(memoryview(source), "<bytes>")
    )
    first, *others = results
    if others:
        raise ModelError(f"the bundle holds {len(others) + 1} models; name one, as in {first.path}")
    if isinstance(first, Failure):
        raise ModelError(first.error)
    return first


def load_whole(path: str) -> Model:
    """As `load_one`, for a writer: damage that a report might never read is found at once."""
    model = load_one(path)
    check_lazy_fields(model)
    return model


def _read_stdin() -> memoryview:
    if sys.stdin is None:
        raise ModelError("standard input is closed")
    try:
        return spool(sys.stdin.buffer)
    except OSError as error:
        raise ModelError(f"cannot read standard input: {error.strerror}") from None


def _parse(data: memoryview, path: str) -> Model | Failure:
    head = bytes(data[:HEAD_BYTES])
    try:
        return parse_model(data, path) if kind_of(head) == MODEL else Failure(path, why_no_model(head))
    except ModelError as error:
        return Failure(path, str(error))
