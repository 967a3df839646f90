"""Putting a split's files into a folder all at once, or not at all."""

import os
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from tflite_partition.cut.split.manifest import FILE_NAME, listed_files
from tflite_partition.errors import ConfigError, ModelError


@contextmanager
def atomic_folder(path: str, files: Sequence[str], is_input: Callable[[str], bool]) -> Iterator[str]:
    """Yield a temporary folder, whose `files` move to `path` if the block ends without an error.

    An earlier split there is replaced. Every other file stays, the input above all.
    """
    target = os.path.realpath(path)
    try:
        if os.path.isdir(target):
            earlier = _earlier_split(path, files, is_input)
            with _temporary_in(target) as temporary:
                yield temporary
                _exchange(target, temporary, earlier, files)
        elif os.path.exists(target):
            raise ConfigError(f"{path} is a file; name a folder for the parts")
        else:
            top = _first_missing(target)
            with _temporary_in(os.path.dirname(top)) as temporary:
                inner = os.path.normpath(os.path.join(temporary, os.path.relpath(target, top)))
                os.makedirs(inner, exist_ok=True)
                yield inner
                os.rename(temporary, top)
    except OSError as error:
        raise ModelError(f"cannot write {path}: {error.strerror or error}") from None


def _first_missing(path: str) -> str:
    while not os.path.lexists(parent := os.path.dirname(path)) and parent != path:
        path = parent
    return path


@contextmanager
def _temporary_in(parent: str) -> Iterator[str]:
    temporary = os.path.join(parent, f".tflite-partition-{os.urandom(6).hex()}.tmp")
    os.mkdir(temporary)  # unlike mkdtemp, with the permissions of any other new folder
    try:
        yield temporary
    finally:
        shutil.rmtree(temporary, ignore_errors=True)


def _earlier_split(folder: str, files: Sequence[str], is_input: Callable[[str], bool]) -> list[str]:
    """The files to replace, the manifest first. Refuse if any other would be written over."""
    present = set(os.listdir(folder))
    listed = listed_files(os.path.join(folder, FILE_NAME)) & present
    earlier = {name for name in listed if os.path.isfile(os.path.join(folder, name))}
    earlier = {name for name in earlier if name == FILE_NAME or name.endswith(".tflite")}
    for name in sorted(earlier.union(files)):
        path = os.path.join(folder, name)
        if is_input(path):
            raise ConfigError(f"{path} is an input, and the parts would replace it; name another folder")
        if os.path.lexists(path) and name not in earlier:
            raise ConfigError(
                f"{path} is not from an earlier split and would be replaced; name another folder"
            )
    return sorted(earlier, key=lambda name: name != FILE_NAME)


def _exchange(folder: str, temporary: str, earlier: Sequence[str], files: Sequence[str]) -> None:
    """The folder itself stays: it may be a mount point, or the working folder.

    The old manifest leaves first and the new one comes last, so a manifest never lists the wrong parts.
    """
    moves = [(os.path.join(folder, name), os.path.join(temporary, f"old-{name}")) for name in earlier]
    arriving = sorted(files, key=lambda name: name == FILE_NAME)
    moves += [(os.path.join(temporary, name), os.path.join(folder, name)) for name in arriving]
    done = []
    try:
        for move in moves:
            os.rename(*move)
            done.append(move)
    except BaseException:
        for before, after in reversed(done):
            os.rename(after, before)
        raise
