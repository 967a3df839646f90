"""A file over a memoryview. BytesIO would copy it."""

import io
from typing import Any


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
