"""Paths and globs relative to a folder, spelt the same on every machine."""

import os
import unicodedata
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from functools import lru_cache

from tflite_partition.format.load.identify import SEPARATOR
from tflite_partition.format.load.sources import STDIN, split_member


def relative(path: str, folder: str) -> str:
    """Return the path, which may name a bundle's member, as seen from `folder`."""
    file, member = split_member(path)
    if file != STDIN:
        parent, name = os.path.split(os.path.abspath(file))
        file = os.path.join(_relative_folder(parent, os.path.abspath(folder)), name)
        file = os.path.normpath(file).replace(os.sep, "/")
    # macOS may store an accent apart from its letter.
    return unicodedata.normalize("NFC", file if member is None else file + SEPARATOR + member)


@lru_cache(maxsize=256)
def _relative_folder(path: str, folder: str) -> str:
    """Links that lead to `folder` are followed. Those below it are not: their targets vary by machine."""
    real, ancestors = os.path.realpath(folder), [path]
    while (parent := os.path.dirname(ancestors[-1])) != ancestors[-1]:
        ancestors.append(parent)
    start = next((each for each in reversed(ancestors) if os.path.realpath(each) == real), folder)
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
        if os.path.realpath(path) == os.path.realpath(self.folder):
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
