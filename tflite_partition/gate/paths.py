"""Paths and globs relative to a folder, spelt the same on every machine."""

import os
import unicodedata
from collections.abc import Iterable, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from functools import lru_cache

from tflite_partition.format.load.identify import SEPARATOR
from tflite_partition.format.load.sources import STDIN, split_member


def native(path: str) -> str:
    """A path from a file's text, as this process names it. One that the locale cannot spell is UTF-8."""
    try:
        os.fsencode(path)
    except UnicodeEncodeError:
        return os.fsdecode(path.encode(errors="surrogateescape"))
    return path


def portable(path: str) -> str:
    """The reverse of `native`, with accents composed: macOS may store one apart from its letter."""
    with suppress(UnicodeEncodeError):
        path = path.encode(errors="surrogateescape").decode(errors="surrogateescape")
    return unicodedata.normalize("NFC", path)


def repository_root(folder: str) -> str | None:
    return next(
        (each for each in _ancestors(os.path.abspath(folder)) if os.path.exists(os.path.join(each, ".git"))),
        None,
    )


def _ancestors(path: str) -> list[str]:
    """Itself first."""
    found = [path]
    while (parent := os.path.dirname(found[-1])) != found[-1]:
        found.append(parent)
    return found


def relative(path: str, folder: str) -> str:
    """Return the path, which may name a bundle's member, as seen from `folder`."""
    file, member = split_member(native(path))
    if file != STDIN:
        parent, name = os.path.split(os.path.abspath(file))
        file = os.path.join(_relative_folder(parent, os.path.abspath(folder)), name)
        file = os.path.normpath(file).replace(os.sep, "/")
    return portable(file if member is None else file + SEPARATOR + member)


@lru_cache(maxsize=256)
def _relative_folder(path: str, folder: str) -> str:
    """Links that lead to `folder` are followed. Those below it are not: their targets vary by machine."""
    real = os.path.realpath(folder)
    start = next((each for each in reversed(_ancestors(path)) if os.path.realpath(each) == real), folder)
    try:
        return os.path.relpath(path, start)
    except ValueError:  # on another drive
        return path


class Globs:
    """Patterns relative to a folder. One that matches a folder or a bundle matches all that is in it."""

    def __init__(self, patterns: Iterable[str], folder: str) -> None:
        self.patterns, self.folder = tuple(patterns), folder
        self._parts = [self._parts_of(os.path.join(folder, pattern)) for pattern in self.patterns]

    def __contains__(self, path: str) -> bool:
        if not self._parts:
            return False
        parts = self._parts_of(path)
        return any(_matches(pattern, parts) for pattern in self._parts)

    def _parts_of(self, path: str) -> list[str]:
        if os.path.realpath(native(path)) == os.path.realpath(self.folder):
            return []
        return relative(path, self.folder).replace(SEPARATOR, "/").split("/")


def _matches(pattern: Sequence[str], parts: Sequence[str]) -> bool:
    if not pattern:
        return ".." not in parts
    if pattern[0] == "**":
        return any(_matches(pattern[1:], parts[skipped:]) for skipped in range(len(parts) + 1))
    if not parts or not (parts[0] == pattern[0] or fnmatchcase(parts[0], pattern[0])):
        return False
    return _matches(pattern[1:], parts[1:])
