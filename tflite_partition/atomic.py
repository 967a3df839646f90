"""Writing a file so that it appears whole or not at all."""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO

from tflite_partition.errors import ModelError


@contextmanager
def atomic_file(path: str) -> Iterator[BinaryIO]:
    """Yield a temporary file (see its `name`) that becomes `path` if the block ends without an error."""
    try:
        if os.path.exists(path) and not os.path.isfile(path):  # a device or a pipe must not be replaced
            with open(path, "wb") as stream:
                yield stream
            return
        target = os.path.realpath(path)
        temporary = os.path.join(os.path.dirname(target), f".tflite-partition-{os.urandom(6).hex()}.tmp")
        try:
            with open(temporary, "xb") as file:
                yield file
            if os.path.exists(target):
                os.chmod(temporary, stat.S_IMODE(os.stat(target).st_mode))
            os.replace(temporary, target)
        finally:
            with suppress(OSError):
                os.unlink(temporary)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise ModelError(f"cannot write {path}: {error.strerror or error}") from None


def is_same_file(first: str, second: str) -> bool:
    """True through links too; false if either is missing."""
    try:
        return os.path.samefile(first, second)
    except (OSError, ValueError):
        return False
