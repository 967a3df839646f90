"""The offsets of a ZIP that is appended to a model. Metadata writers count them from the file's start."""

from collections.abc import Iterator

from tflite_partition.format.flatbuffer.absolute import Absolute, stored_at
from tflite_partition.format.flatbuffer.reader import OutOfBounds, number

_END, _LOCATOR_64, _END_64, _ENTRY = b"PK\5\6", b"PK\6\7", b"PK\6\6", b"PK\1\2"
_END_BYTES, _LOCATOR_BYTES, _ENTRY_BYTES, _MAX_COMMENT = 22, 20, 46, 0xFFFF
_IN_ZIP_64 = 0xFFFFFFFF  # the real value is in a wider field
_HOLDER = "the appended ZIP"


def zip_offsets(data: memoryview) -> list[Absolute]:
    """Empty without a ZIP, and for one that counts from its own start: moving leaves that one right."""
    tail = max(len(data) - _END_BYTES - _MAX_COMMENT, 0)
    end = bytes(data[tail:]).rfind(_END)
    try:
        return list(_offsets(data, tail + end)) if end >= 0 else []
    except OutOfBounds:  # weights that only look like a ZIP
        return []


def _offsets(data: memoryview, end: int) -> Iterator[Absolute]:
    size, start = number(data, end + 12, "I"), stored_at(data, end + 16, 4, _HOLDER)
    found = [] if start.value == _IN_ZIP_64 else [start]
    if _has(data, end - _LOCATOR_BYTES, _LOCATOR_64):
        locator = stored_at(data, end - _LOCATOR_BYTES + 8, 8, _HOLDER)
        end = locator.value
        if not _has(data, end, _END_64):
            return
        size, start = number(data, end + 40, "Q"), stored_at(data, end + 48, 8, _HOLDER)
        found += [locator, start]
    if start.value + size != end:
        return
    yield from found
    entry = start.value
    while entry < end and _has(data, entry, _ENTRY):
        name, extra, comment = (number(data, entry + at, "H") for at in (28, 30, 32))
        yield from _member_offset(data, entry, entry + _ENTRY_BYTES + name, extra)
        entry += _ENTRY_BYTES + name + extra + comment


def _member_offset(data: memoryview, entry: int, extra: int, extra_size: int) -> Iterator[Absolute]:
    offset = stored_at(data, entry + 42, 4, _HOLDER)
    if offset.value != _IN_ZIP_64:
        yield offset
        return
    wide_sizes = sum(number(data, entry + at, "I") == _IN_ZIP_64 for at in (20, 24))
    field = extra
    while field < extra + extra_size:
        if number(data, field, "H") == 1:
            yield stored_at(data, field + 4 + 8 * wide_sizes, 8, _HOLDER)
        field += 4 + number(data, field + 2, "H")


def _has(data: memoryview, position: int, signature: bytes) -> bool:
    return position >= 0 and data[position : position + 4] == signature
