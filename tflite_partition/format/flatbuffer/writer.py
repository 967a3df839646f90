"""Writing tables by their fields' names, driven by the schema table."""

from collections.abc import Container, Mapping, Sequence
from struct import calcsize, pack
from typing import Any

import flatbuffers
from flatbuffers import number_types

from tflite_partition.format.flatbuffer.reader import Table, follow, number
from tflite_partition.format.flatbuffer.schema import ENUMS, TABLES

FILE_IDENTIFIER = b"TFL3"

_FLAGS = {
    "?": number_types.BoolFlags, "b": number_types.Int8Flags, "B": number_types.Uint8Flags,
    "h": number_types.Int16Flags, "H": number_types.Uint16Flags, "i": number_types.Int32Flags,
    "I": number_types.Uint32Flags, "q": number_types.Int64Flags, "Q": number_types.Uint64Flags,
    "f": number_types.Float32Flags, "d": number_types.Float64Flags,
}  # fmt: skip
_KNOWN_SLOTS = {
    name: max((slot for slot, *_ in rows.values()), default=-1) + 1 for name, rows in TABLES.items()
}


def enum_value(enum: str, name: str) -> int:
    return next(value for value, known in ENUMS[enum].items() if known == name)


def has_unknown_fields(table: Table) -> bool:
    """Such a table cannot be written again: nothing says whether the field is a number or an offset."""
    return table.name not in TABLES or any(table.offsets[_KNOWN_SLOTS[table.name] :])


def stored_fields(table: Table, skipped: Container[str]) -> tuple[dict[str, Any], dict[str, int]]:
    """The numbers that a table holds, and where each of its other fields points."""
    numbers, targets = {}, {}
    for field, (slot, kind, detail, _) in TABLES[table.name].items():
        if field in skipped or not (stored := table.slot_position(slot)):
            continue
        if kind in ("scalar", "enum"):
            numbers[field] = number(table.data, stored, detail if kind == "scalar" else "b")
        else:
            targets[field] = follow(table.data, stored)
    return numbers, targets


class Writer:
    """Each method returns a reference to what it wrote. Children are written before their table."""

    def __init__(self) -> None:
        self._builder = flatbuffers.Builder(1 << 16)

    def table(self, name: str, fields: Mapping[str, Any]) -> int:
        """Scalars and enums are numbers, the other fields references. None leaves a field out."""
        builder, layout = self._builder, TABLES[name]
        builder.StartObject(_KNOWN_SLOTS[name])
        for field, value in fields.items():
            slot, kind, detail, default = layout[field]
            if value is None or value == default:
                continue
            if kind in ("scalar", "enum"):
                builder.Prepend(_FLAGS[detail if kind == "scalar" else "b"], value)
            else:
                builder.PrependUOffsetTRelative(value)
            builder.Slot(slot)
        return int(builder.EndObject())

    def string(self, text: str) -> int:
        return int(self._builder.CreateString(text, errors="replace"))

    def vector(self, code: str, values: Sequence[Any]) -> int:
        return self._elements(pack(f"<{len(values)}{code}", *values), len(values), calcsize(code))

    def blob(self, data: bytes, alignment: int = 16) -> int:
        return self._elements(data, len(data), alignment)

    def tables(self, references: Sequence[int]) -> int:
        self._builder.StartVector(4, len(references), 4)
        for reference in reversed(references):
            self._builder.PrependUOffsetTRelative(reference)
        return int(self._builder.EndVector())

    def finish(self, root: int, alignment: int) -> bytearray:
        """The result's length is a multiple of `alignment`; a reference counts back from its end."""
        self._builder.minalign = alignment
        self._builder.Finish(root, FILE_IDENTIFIER)
        return bytearray(self._builder.Output())

    def _elements(self, data: bytes, count: int, alignment: int) -> int:
        builder = self._builder
        builder.StartVector(1, len(data), alignment)
        builder.head -= len(data)
        builder.Bytes[builder.head : builder.head + len(data)] = data
        builder.vectorNumElems = count
        return int(builder.EndVector())
