"""The ZIP of label files and vocabularies that may be appended to a model."""

import re
from typing import BinaryIO

from tflite_partition.format.flatbuffer.reader import Table, number, vector_bytes
from tflite_partition.format.flatbuffer.stream import stream
from tflite_partition.format.flatbuffer.zip_offsets import zip_offsets
from tflite_partition.format.load.stores import Buffers

_END, _END_BYTES, _MAX_COMMENT, _MEMBER = b"PK\5\6", 22, 0xFFFF, b"PK\3\4"
_MOST_SEARCHED = 16 << 20  # compiled code may follow the weights, and is not worth reading
_MEMBER_HEADER = re.compile(rb"PK\x03\x04[\x0a-\x3f]\0..[\0\x08]\0", re.DOTALL)  # stored or deflated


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


def has_truncated_zip(data: memoryview) -> bool:
    """A ZIP begins after the model's weights and custom options, and has no end."""
    if zip_start(data) is not None:
        return False
    root = Table.root(data)
    buffers = Buffers(root)
    ends = [start + size for start, size in zip(buffers.starts, buffers.sizes, strict=True)]
    for operators in (subgraph.columns("operators") for subgraph in root["subgraphs"]):
        ends += [at + len(vector_bytes(data, at)) for at in operators.targets("custom_options") if at]
    return _MEMBER_HEADER.search(data, max([len(data) - _MOST_SEARCHED, *ends])) is not None


def append_zip(data: memoryview, start: int, file: BinaryIO, written: int) -> None:
    """`written` is how many bytes the file has so far."""
    patches = {offset.position - start: offset.moved(written - start) for offset in zip_offsets(data)}
    stream(data[start:], file, patches)
