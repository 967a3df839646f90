"""Deep copies of tables into a new file, driven by the schema table. Large data is streamed after them."""

from collections.abc import Hashable
from struct import calcsize, pack
from typing import Any, BinaryIO

from tflite_partition.errors import ModelError
from tflite_partition.format.flatbuffer import reader
from tflite_partition.format.flatbuffer.absolute import absolute_offsets, offset_field, zip_offsets
from tflite_partition.format.flatbuffer.reader import Table
from tflite_partition.format.flatbuffer.stream import Stream, stream
from tflite_partition.format.flatbuffer.writer import ALIGNMENT, Writer, require_known, stored_fields
from tflite_partition.graph.schema import TABLES

_LARGE, _LARGE_ALIGNMENT = 4096, 64  # a cache line costs little from this size on
# Vectors may overlap, so a small damaged file can describe a huge one.
_MAX_GROWTH, _FREE_BYTES = 4, 1 << 20


class Tail:
    """The bytes that follow the tables. They stay where they are until the file is written."""

    def __init__(self) -> None:
        self.size = 0
        self._pieces: list[tuple[bytes, memoryview]] = []  # padding and length, then the data
        self._positions: dict[Hashable, int] = {}

    def add(self, key: Hashable, data: memoryview) -> int:
        """Return the data's position. It is stored once for each key, after its length, as a vector is."""
        if key not in self._positions:
            padding = -(self.size + 4) % (_LARGE_ALIGNMENT if len(data) >= _LARGE else ALIGNMENT)
            self._pieces.append((bytes(padding) + pack("<I", len(data) & 0xFFFFFFFF), data))
            self._positions[key] = self.size + padding + 4
            self.size = self._positions[key] + len(data)
        return self._positions[key]

    def vector(self, key: Hashable, data: memoryview) -> int:
        """The reference by which a table points at the data. References count back from the tail's start."""
        return 4 - self.add(key, data)

    def write(self, file: BinaryIO) -> None:
        output = Stream(file)
        for lead, data in self._pieces:
            file.write(lead)
            output.write(data)


class Copier(Writer):
    """Copies from one file. What its tables share, the copies share too."""

    def __init__(self, source: memoryview) -> None:
        super().__init__()
        self._copies: dict[tuple[int, str, str], int] = {}
        self._strings: dict[bytes, int] = {}
        self._bytes_left = byte_limit(source)

    def copy(self, table: Table, **changes: Any) -> int:
        """Write `table` and all that it points at, but for the fields in `changes`."""
        require_known(table)
        self._spend(4)
        fields, targets = stored_fields(table, changes)
        for field, target in targets.items():
            _, kind, detail, _ = TABLES[table.name][field]
            if kind != "union":
                fields[field] = self._child(table.data, target, kind, detail)
            elif member := table[field]:
                fields[field] = self._child(table.data, member.position, "table", member.name)
        return self.table(table.name, fields | changes)

    rebuilt = copy

    def kept(self, table: Table) -> int:
        return self._child(table.data, table.position, "table", table.name)

    def string(self, text: str) -> int:
        return self._shared_string(text.encode(errors="replace"))

    def head(self, root: int) -> bytearray:
        """The file up to its tail."""
        return self.finish(root, _LARGE_ALIGNMENT)

    def _child(self, data: memoryview, position: int, kind: str, detail: str) -> int:
        key = (position, kind, detail)
        if key not in self._copies:
            self._copies[key] = self._new_child(data, position, kind, detail)
        return self._copies[key]

    def _new_child(self, data: memoryview, position: int, kind: str, detail: str) -> int:
        if kind == "table":
            return self.copy(Table(data, position, detail))
        width = calcsize(detail) if kind == "vector" else 4 if kind == "tables" else 1
        elements = reader.vector_bytes(data, position, width)
        self._spend(len(elements))
        if kind == "tables":
            children = reader.table_positions(data, position)
            return self.tables([self._child(data, child, "table", detail) for child in children])
        if kind == "string":
            return self._shared_string(bytes(elements))
        return self._elements(bytes(elements), len(elements) // width, ALIGNMENT if detail == "B" else width)

    def _shared_string(self, text: bytes) -> int:
        """Names need not be UTF-8, and a signature repeats those of its tensors."""
        if text not in self._strings:
            self._strings[text] = self._string(text)
        return self._strings[text]

    def _spend(self, size: int) -> None:
        self._bytes_left -= size
        if self._bytes_left < 0:
            raise Overlapping


class Overlapping(ModelError):
    def __init__(self) -> None:
        super().__init__("the file is damaged: its data overlap, and a copy would be many times its size")


def byte_limit(source: memoryview) -> int:
    return _MAX_GROWTH * len(source) + _FREE_BYTES


# Changing a model by putting a new root in front of its bytes.
#
# Offsets in a flatbuffer only point forward, so new tables can refer to any old one. What is not rebuilt is
# never parsed, and so cannot be lost; the old bytes are streamed after the new ones.


_MIN_ALIGNMENT, _MAX_ALIGNMENT = 64, 1 << 16  # a cache line, and the largest page
_MAX_FLATBUFFER = (1 << 31) - 2
_LARGE_OPTIONS = "large_custom_options_offset"


def old(position: int) -> int:
    """The reference to what lies at `position` of the original."""
    return -position


class Prefix(Writer):
    def __init__(self, data: memoryview) -> None:
        super().__init__()
        self.root = Table.root(data)
        self._with_large_options: list[int] = []

    def kept(self, table: Table) -> int:
        return old(table.position)

    def rebuilt(self, table: Table, **changes: Any) -> int:
        """Write `table` again with some fields changed. Its other children stay where they are."""
        require_known(table)
        fields, targets = stored_fields(table, changes)
        for field, target in targets.items():
            reader.span(table.data, target, 4)
            fields[field] = old(target)
        reference = self.table(table.name, fields | changes)
        if fields.get(_LARGE_OPTIONS, 0) > 1:
            self._with_large_options.append(reference)
        return reference

    def write(self, root: int, file: BinaryIO) -> int:
        """Return the size of the file."""
        data = self.root.data
        outside = list(absolute_offsets(self.root))
        # Data that can be mapped by itself stays so: the lowest set bit of an offset is its alignment.
        alignment = max(
            [_MIN_ALIGNMENT, *(min(each.value & -each.value, _MAX_ALIGNMENT) for each in outside)]
        )
        head = self.finish(root, alignment)
        shift = len(head)
        inside = min([len(data), *(each.value for each in outside)])
        if inside <= _MAX_FLATBUFFER < inside + shift:
            raise ModelError("the result would pass 2 GiB, which is the limit of a flatbuffer")
        for reference in self._with_large_options:
            field = offset_field(Table(memoryview(head), shift - reference, "Operator"), _LARGE_OPTIONS)
            head[field.position : field.position + field.width] = field.moved(shift)
        patches = {each.position: each.moved(shift) for each in outside + zip_offsets(data)}
        file.write(head)
        stream(data, file, patches)
        return shift + len(data)
