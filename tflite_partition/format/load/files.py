"""Getting at the bytes of a file or stream without holding them on the heap."""

import io
import mmap
import os
import stat
from io import BufferedReader
from typing import IO, Any

from tflite_partition.errors import ModelError
from tflite_partition.format.load.identify import HEAD_BYTES, kind_of, may_be_source
from tflite_partition.format.load.validate import MAX_TEXT_BYTES, MAX_UNPACKED_BYTES, TEXT_TOO_LONG

_SMALL_FILE = 256 << 10  # reading these is quicker than mapping, and holds no descriptor
_CHUNK = 1 << 20


def map_file(path: str) -> memoryview:
    try:
        with open(path, "rb", buffering=0) as file:
            status = os.fstat(file.fileno())
            if not stat.S_ISREG(status.st_mode):
                return spool(BufferedReader(file))
            return memoryview(file.read()) if status.st_size <= _SMALL_FILE else _map(file)
    except OSError as error:
        raise ModelError(f"cannot read the file: {error.strerror or error}") from None
    except ValueError as error:  # a NUL in the path, or a file that was emptied meanwhile
        raise ModelError(f"cannot read the file: {error}") from None


def spool(stream: IO[bytes]) -> memoryview:
    """Read a stream to its end; a long one goes through a temporary file."""
    chunk = stream.read(_CHUNK)
    if len(chunk) < _CHUNK:
        return memoryview(chunk)
    is_binary = kind_of(chunk[:HEAD_BYTES]) is not None
    if not (is_binary or may_be_source(chunk[:HEAD_BYTES])):  # enough to name what it is
        return memoryview(chunk)
    from tempfile import TemporaryFile

    with TemporaryFile() as file:
        while chunk:
            file.write(chunk)
            if not is_binary and file.tell() > MAX_TEXT_BYTES:
                raise ModelError(TEXT_TOO_LONG)
            if file.tell() > MAX_UNPACKED_BYTES:
                raise ModelError(
                    f"the stream is longer than {MAX_UNPACKED_BYTES >> 30} GiB, which is the limit"
                )
            chunk = stream.read(_CHUNK)
        file.flush()
        return _map(file)


def _map(file: IO[bytes]) -> memoryview:
    return memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))


# A file over a memoryview. BytesIO would copy it.


class ViewFile(io.RawIOBase):
    def __init__(self, data: memoryview) -> None:
        self._data, self._position = data, 0

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        position = offset + (0, self._position, len(self._data))[whence]
        if position < 0:
            raise OSError("an offset points before the start")
        self._position = position
        return position

    def read(self, size: int | None = -1) -> Any:
        chunk = self._data[self._position :][: None if size is None or size < 0 else size]
        self._position += len(chunk)
        return bytes(chunk)
