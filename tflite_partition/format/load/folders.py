"""Searching folders, in an order that is the same on every machine."""

import os
from collections.abc import Iterable, Iterator

from tflite_partition.errors import ModelError
from tflite_partition.format.load.files import map_file
from tflite_partition.format.load.identify import (
    BUNDLE_SUFFIXES,
    LITERTLM,
    MODEL,
    MODEL_SUFFIXES,
    SOURCE_SUFFIXES,
    kind_of,
)


def search(folder: str) -> list[tuple[str, str | None, bool]]:
    """Each path to open, with any error that is known already, and whether it is a file of the folder."""
    found: list[tuple[str, str | None, bool]] = []
    for path, error in walk(folder):
        if error:
            found.append((path, error, False))
        elif is_taken(path):
            is_special = not os.path.isfile(path) and os.path.exists(path)
            found.append((path, "this is not a regular file" if is_special else None, True))
    return found or [(folder, _why_empty(folder), False)]


def _why_empty(folder: str) -> str:
    reason = f"the folder holds no model ({', '.join(MODEL_SUFFIXES + BUNDLE_SUFFIXES)} or a C array)"
    if others := passed_over([folder]):
        return f"{reason}; name the files that look like models, such as {others[0]} ({len(others)} in all)"
    return reason


def walk(folder: str, ancestors: frozenset[str] = frozenset()) -> Iterator[tuple[str, str | None]]:
    """Yield every file's path with None, and each unreadable folder's with the reason."""
    real = os.path.realpath(folder)
    if real in ancestors:  # a link back up
        return
    try:
        with os.scandir(folder) as listing:
            names = sorted(entry.name for entry in listing)
    except OSError as error:
        yield folder, f"cannot read the folder: {error.strerror}"
        return
    for name in names:
        path = folder + ("" if folder.endswith(("/", os.sep)) else "/") + name
        if name.startswith("._") or name in (".git", ".venv"):  # "._" holds macOS attributes
            continue
        if os.path.isdir(path):
            yield from walk(path, ancestors | {real})
        else:
            yield path, None


def is_taken(path: str) -> bool:
    """Whether a search takes this file: a model or a bundle by its suffix, C source if it holds a model."""
    if not path.lower().endswith(SOURCE_SUFFIXES):
        return path.lower().endswith(MODEL_SUFFIXES + BUNDLE_SUFFIXES)
    from tflite_partition.format.load.c_source import holds_model

    try:
        return os.path.isfile(path) and holds_model(map_file(path))
    except ModelError:
        return True  # it may hold one, so opening it has to say what is wrong


def passed_over(paths: Iterable[str]) -> list[str]:
    """The files under these folders that begin as a model does, but whose suffix a search does not take."""
    typed = list(paths)
    files = (path for folder in filter(os.path.isdir, typed) for path, _ in walk(folder))
    others = dict.fromkeys(
        path for path in files if not path.lower().endswith(MODEL_SUFFIXES + BUNDLE_SUFFIXES)
    )
    named = set(map(os.path.abspath, typed))
    return [path for path in others if _begins_as_model(path) and os.path.abspath(path) not in named]


def _begins_as_model(path: str) -> bool:
    if not os.path.isfile(path):  # opening a pipe would wait
        return False
    try:
        with open(path, "rb", buffering=0) as file:
            return kind_of(file.read(8)) in (MODEL, LITERTLM)
    except OSError:
        return False
