"""The few numbers in a model file that count from its start, and so must follow when its bytes move."""

from collections.abc import Iterator
from typing import NamedTuple

from tflite_partition.errors import ModelError
from tflite_partition.format.flatbuffer import reader
from tflite_partition.format.flatbuffer.reader import Columns, OutOfBounds, Table, number
from tflite_partition.graph import flexbuffer
from tflite_partition.graph.schema import TABLES

_BYTECODE_KEY = "bytecode_offset"
_FLEXBUFFER_INTEGERS = (1, 2)
_BYTECODE_METADATA, _BYTECODE_MARK, _BYTECODE_DIGITS = "NPU_BYTE_CODE", b"<npu_byte_code>", 10


class Absolute(NamedTuple):
    """An offset from the file's start, and where it is stored."""

    position: int
    width: int
    value: int
    holder: str  # for a message
    is_decimal: bool = False

    def moved(self, shift: int) -> bytes:
        value = self.value + shift
        if value >= (10 if self.is_decimal else 256) ** self.width:
            raise ModelError(f"an offset in {self.holder} would no longer fit its field")
        if self.is_decimal:
            return str(value).encode().ljust(self.width, b"\0")
        return value.to_bytes(self.width, "little")


def stored_at(data: memoryview, position: int, width: int, holder: str) -> Absolute:
    return Absolute(position, width, int.from_bytes(reader.span(data, position, width), "little"), holder)


def absolute_offsets(root: Table) -> Iterator[Absolute]:
    """Those that point at weights, custom options and compiled code after the flatbuffer."""
    yield from _offset_fields(root.columns("buffers"), "offset")
    names = [code["custom_code"] for code in root["operator_codes"] or ()]
    for subgraph in root["subgraphs"]:
        operators = subgraph.columns("operators")
        yield from _offset_fields(operators, "large_custom_options_offset")
        if "DISPATCH_OP" in names:
            for index, code in enumerate(operators.scalars("opcode_index")):
                if names[code] == "DISPATCH_OP":
                    yield from _bytecode_offset(operators[index])
    for entry in root["metadata"] or ():
        if entry["name"] == _BYTECODE_METADATA and entry["buffer"] < root.length("buffers"):
            yield from _bytecode_mark(root.columns("buffers")[entry["buffer"]])


def offset_field(table: Table, field: str) -> Absolute:
    return Absolute(
        table.slot_position(TABLES[table.name][field][0]), 8, table[field], f"a {table.name} table"
    )


def _offset_fields(tables: Columns, field: str) -> Iterator[Absolute]:
    # 0 is absent, and 1 is a placeholder.
    return (
        offset_field(tables[index], field) for index, value in enumerate(tables.scalars(field)) if value > 1
    )


def _bytecode_offset(operator: Table) -> Iterator[Absolute]:
    """A DISPATCH_OP's options are a FlexBuffer map, whose values are patched where they lie."""
    data, holder = operator.data, "a DISPATCH_OP's options"
    if inline := operator.target("custom_options"):
        start, options = inline + 4, reader.vector_bytes(data, inline)
    else:
        start = operator["large_custom_options_offset"]
        options = reader.span(data, start, operator["large_custom_options_size"] if start > 1 else 0)
    try:
        fields = flexbuffer.loads(options)
    except ModelError:
        return  # no runtime finds an offset there either
    if not isinstance(fields, dict) or not fields.get(_BYTECODE_KEY):
        return
    root = len(options) - 2 - options[-1]
    values = root - int.from_bytes(options[root:-2], "little")
    width, place = 1 << (options[-2] & 3), list(fields).index(_BYTECODE_KEY)
    if options[values + len(fields) * width + place] >> 2 not in _FLEXBUFFER_INTEGERS:
        raise ModelError(f"the {_BYTECODE_KEY} in {holder} is not a plain integer")
    yield stored_at(data, start + values + place * width, width, holder)


def _bytecode_mark(buffer: Table) -> Iterator[Absolute]:
    """Early NPU compilers wrote the offset into metadata, as text."""
    text = bytes((buffer["data"] or b"")[: len(_BYTECODE_MARK) + _BYTECODE_DIGITS])
    digits = text.removeprefix(_BYTECODE_MARK)
    if text.startswith(_BYTECODE_MARK) and len(digits) == _BYTECODE_DIGITS and digits.rstrip(b"\0").isdigit():
        position = buffer.target("data") + 4 + len(_BYTECODE_MARK)
        yield Absolute(position, len(digits), int(digits.rstrip(b"\0")), _BYTECODE_METADATA, is_decimal=True)


# The offsets of a ZIP that is appended to a model. Metadata writers count them from the file's start.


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
