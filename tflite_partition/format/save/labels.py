"""The ZIP of label files and vocabularies that may be appended to a model."""

from typing import BinaryIO

from tflite_partition.format.flatbuffer.reader import number
from tflite_partition.format.flatbuffer.stream import stream
from tflite_partition.format.flatbuffer.zip_offsets import zip_offsets

_END, _END_BYTES, _MAX_COMMENT, _MEMBER = b"PK\5\6", 22, 0xFFFF, b"PK\3\4"


def zip_start(data: memoryview) -> int | None:
    """Where the ZIP begins, whether its offsets count from there or from the file's start."""
    if offsets := zip_offsets(data):
        return min(offset.value for offset in offsets)
    searched = max(len(data) - _END_BYTES - _MAX_COMMENT, 0)
    end = searched + bytes(data[searched:]).rfind(_END)
    if not searched <= end <= len(data) - _END_BYTES:
        return None
    start: int = end - number(data, end + 12, "I") - number(data, end + 16, "I")
    return start if start > 0 and data[start : start + 4] == _MEMBER else None


def append_zip(data: memoryview, start: int, file: BinaryIO, written: int) -> None:
    """`written` is how many bytes the file has so far."""
    patches = {offset.position - start: offset.moved(written - start) for offset in zip_offsets(data)}
    stream(data[start:], file, patches)
