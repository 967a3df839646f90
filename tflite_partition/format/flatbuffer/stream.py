"""Writing the bytes of a mapped file without holding them in memory."""

import mmap
from collections.abc import Mapping
from typing import BinaryIO

from tflite_partition.errors import ModelError

_CHUNK = 8 << 20


class Stream:
    def __init__(self, file: BinaryIO) -> None:
        self._file, self._resident = file, 0

    def write(self, data: memoryview) -> None:
        for start in range(0, len(data), _CHUNK):
            chunk = data[start : start + _CHUNK]
            self._file.write(chunk)
            self._resident += len(chunk)
            if (
                self._resident >= _CHUNK
                and isinstance(data.obj, mmap.mmap)
                and hasattr(mmap, "MADV_DONTNEED")
            ):
                data.obj.madvise(mmap.MADV_DONTNEED)  # or every page that was read stays resident
                self._resident = 0


def stream(data: memoryview, file: BinaryIO, patches: Mapping[int, bytes] | None = None) -> None:
    """Write `data`, with the bytes at some positions replaced."""
    output, done = Stream(file), 0
    for position, patch in [*sorted((patches or {}).items()), (len(data), b"")]:
        if position < done:
            raise ModelError("the file is damaged: two of its offsets overlap")
        output.write(data[done:position])
        file.write(patch)
        done = position + len(patch)
