"""Taking turns at updating a file. The system frees the lock of a process that dies, and no file stays."""

import os
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

_WINDOWS_TRIES, _SECONDS_PER_TRY = 1200, 0.05


@contextmanager
def locked(path: str) -> Iterator[None]:
    """Where the file system has no such lock, the block runs without one."""
    with ExitStack() as locks:
        with suppress(OSError):
            _lock(os.path.realpath(path), locks)
        yield


def _lock(path: str, locks: ExitStack) -> None:
    if sys.platform == "win32":
        for _ in range(_WINDOWS_TRIES):
            with suppress(FileExistsError, PermissionError):  # the latter while it is being deleted
                locks.callback(os.close, os.open(f"{path}.lock", os.O_CREAT | os.O_EXCL | os.O_TEMPORARY))
                return
            time.sleep(_SECONDS_PER_TRY)
    else:
        import fcntl

        folder = os.open(os.path.dirname(path), os.O_RDONLY)  # the file itself is replaced, or not there yet
        locks.callback(os.close, folder)
        fcntl.flock(folder, fcntl.LOCK_EX)
