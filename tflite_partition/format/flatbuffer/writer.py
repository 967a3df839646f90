"""Writing tables by their fields' names, driven by the schema table.

The `flatbuffers` package makes several Python calls for each field, which is too slow for a large graph.
Here a table is one `Struct.pack`.
"""

from collections.abc import Container, Mapping, Sequence
from functools import cache, lru_cache
from struct import Struct, calcsize, pack
from typing import Any, NamedTuple

from tflite_partition.errors import ModelError
from tflite_partition.format.flatbuffer.reader import Table, follow, number
from tflite_partition.graph.schema import ENUMS, TABLES

FILE_IDENTIFIER = b"TFL3"
ALIGNMENT = 16  # the schema asks this of buffers and custom options

_KNOWN_SLOTS = {
    name: max((slot for slot, *_ in rows.values()), default=-1) + 1 for name, rows in TABLES.items()
}
_NUMBERS = ("scalar", "enum")


class UnknownField(ModelError):
    def __init__(self, table: Table) -> None:
        super().__init__(
            f"its {table.name} table has a field that is newer than this tool's schema and would be lost"
        )


@cache
def enum_value(enum: str, name: str) -> int:
    """The inverse of `enum_name`."""
    values = {known: value for value, known in ENUMS[enum].items()}
    return int(name.removeprefix("UNKNOWN_")) if name not in values and "UNKNOWN_" in name else values[name]


def has_unknown_fields(table: Table) -> bool:
    """Such a table cannot be written again: nothing says whether the field is a number or an offset."""
    return table.name not in TABLES or any(table.offsets[_KNOWN_SLOTS[table.name] :])


def require_known(table: Table) -> None:
    if any(table.offsets[_KNOWN_SLOTS.get(table.name, 0) :]):
        raise UnknownField(table)


def stored_fields(table: Table, skipped: Container[str]) -> tuple[dict[str, Any], dict[str, int]]:
    """The numbers that a table holds, and where each of its other fields points."""
    numbers, targets, data, position = {}, {}, table.data, table.position
    for field, offset, code in _present(table.name, table.offsets[: _KNOWN_SLOTS.get(table.name, 0)]):
        if field in skipped:
            continue
        if code:
            numbers[field] = number(data, position + offset, code)
        else:
            targets[field] = follow(data, position + offset)
    return numbers, targets


def _code(kind: str, detail: str) -> str:
    """A number's struct code; empty for an offset."""
    return detail if kind == "scalar" else "b" if kind == "enum" else ""


@lru_cache(maxsize=4096)
def _present(name: str, offsets: tuple[int, ...]) -> list[tuple[str, int, str]]:
    return [
        (field, offsets[slot], _code(kind, detail))
        for field, (slot, kind, detail, _) in TABLES.get(name, {}).items()
        if slot < len(offsets) and offsets[slot]
    ]


class _TableFormat(NamedTuple):
    """How tables with one set of fields are laid out."""

    struct: Struct
    fields: list[tuple[str, int]]  # in order, each with its place in the table if it is an offset, or 0
    is_wide: bool  # its first field takes eight bytes
    vtable: int


class Writer:
    """Writes back to front, children before their table. Each method returns a reference to what it wrote:
    its distance from the end."""

    def __init__(self) -> None:
        self._chunks: list[bytes] = []
        self._size = 0  # always a multiple of 4
        self._formats: dict[tuple[str, ...], _TableFormat] = {}

    def table(self, name: str, fields: Mapping[str, Any]) -> int:
        """Scalars and enums are numbers, the other fields references. None leaves a field out."""
        rows = TABLES[name] if fields else {}
        key = (name, *[f for f, value in fields.items() if value is not None and value != rows[f][3]])
        struct, order, is_wide, vtable = self._formats.get(key) or self._new_format(key)
        if is_wide and (self._size + struct.size) % 8 != 4:
            self._add(bytes(4))
        reference = self._size + struct.size
        values = [reference - place - fields[field] if place else fields[field] for field, place in order]
        return self._add(struct.pack(vtable - reference, *values))

    def plain(self, name: str, values: Mapping[str, Any]) -> int:
        """The inverse of `Table.plain`."""
        return self.table(name, self.plain_fields(name, values))

    def plain_fields(self, name: str, values: Mapping[str, Any]) -> dict[str, Any]:
        """Write what the values need, and return them as `table` takes them."""
        fields = dict(values)
        for field, value in values.items():
            _, kind, detail, _ = TABLES[name][field]
            if value is None or kind == "scalar":
                continue
            if kind == "enum":
                fields[field] = enum_value(detail, value) if isinstance(value, str) else value
            elif kind == "string":
                fields[field] = self.string(value)
            elif kind == "vector":
                fields[field] = self.blob(bytes(value)) if detail == "B" else self.vector(detail, value)
            elif kind == "tables":
                fields[field] = self.tables([self.plain(detail, each) for each in value])
            else:
                member = detail if kind == "table" else ENUMS[detail][values[field + "_type"]]
                fields[field] = self.plain(member, value)
        return fields

    def string(self, text: str) -> int:
        return self._string(text.encode(errors="replace"))

    def vector(self, code: str, values: Sequence[Any]) -> int:
        return self._elements(pack(f"<{len(values)}{code}", *values), len(values), calcsize(code))

    def blob(self, data: bytes, alignment: int = ALIGNMENT) -> int:
        return self._elements(data, len(data), alignment)

    def tables(self, references: Sequence[int]) -> int:
        places = range(self._size + 4 * len(references), self._size, -4)
        return self.vector("I", [place - each for place, each in zip(places, references, strict=True)])

    def finish(self, root: int, alignment: int) -> bytearray:
        """The result's length is a multiple of `alignment`."""
        padding = -(self._size + 8) % alignment
        start = pack("<I", self._size + 8 + padding - root) + FILE_IDENTIFIER + bytes(padding)
        return bytearray().join([start, *reversed(self._chunks)])

    def _string(self, text: bytes) -> int:
        return self._elements(text + b"\0", len(text), 4)

    def _elements(self, data: bytes, count: int, alignment: int) -> int:
        padding = -(self._size + len(data)) % (alignment if alignment > 4 else 4)
        return self._add(count.to_bytes(4, "little") + data + bytes(padding))

    def _add(self, chunk: bytes) -> int:
        self._chunks.append(chunk)
        self._size += len(chunk)
        return self._size

    def _new_format(self, key: tuple[str, ...]) -> _TableFormat:
        rows = TABLES.get(key[0], {})
        codes = {field: _code(*rows[field][1:3]) or "I" for field in key[1:]}
        slots = [0] * max((rows[field][0] + 1 for field in codes), default=0)
        layout, order = "<i", []
        for field in sorted(codes, key=lambda field: -calcsize(codes[field])):
            slot, kind, _, _ = rows[field]
            slots[slot] = calcsize(layout)
            order.append((field, 0 if kind in _NUMBERS else slots[slot]))
            layout += codes[field]
        struct = Struct(layout + "x" * (-calcsize(layout) % 4))
        vtable = pack(f"<{len(slots) + 2}H", 4 + 2 * len(slots), struct.size, *slots)
        is_wide = any(calcsize(code) == 8 for code in codes.values())
        self._formats[key] = _TableFormat(struct, order, is_wide, self._add(vtable + bytes(len(vtable) % 4)))
        return self._formats[key]
