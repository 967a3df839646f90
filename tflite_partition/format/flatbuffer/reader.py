"""Bounds-checked reads of a flatbuffer, driven by the schema table."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import count
from operator import add, itemgetter
from struct import Struct
from struct import error as StructError
from typing import Any

from tflite_partition.errors import ModelError
from tflite_partition.graph.schema import ENUMS, TABLES

_NUMBERS = {code: Struct("<" + code) for code in "?bBhHiIqQfd"}
_int32, _uint32, _uint16 = (_NUMBERS[code].unpack_from for code in "iIH")
# Tensors can share these vectors, and are read whole. A sparse tensor has two entries for each dimension.
_MAX_CHILDREN = {"dim_metadata": 64, "variant_tensors": 64}
_MAX_SLOTS = 24  # more than any table has
_SHORT_VECTOR = 8
_ABSENT = (0,) * _MAX_SLOTS

Spend = Callable[[int], None]  # is told how many numbers or characters each vector and string has


class OutOfBounds(ModelError):
    def __init__(self, data: memoryview) -> None:
        super().__init__(
            f"the file is truncated or damaged: it has {len(data):,} bytes and refers to data outside them"
        )


def enum_name(enum: str, value: int) -> str:
    """A value newer than our schema is still a value."""
    return ENUMS[enum].get(value) or f"UNKNOWN_{value}"


def number(data: memoryview, position: int, code: str) -> Any:
    try:
        if position >= 0:
            return _NUMBERS[code].unpack_from(data, position)[0]
    except (StructError, OverflowError):
        pass
    raise OutOfBounds(data)


def span(data: memoryview, start: int, size: int) -> memoryview:
    if start + size > len(data):
        raise OutOfBounds(data)
    return data[start : start + size]


def follow(data: memoryview, position: int) -> int:
    """Return where the offset stored at `position` points."""
    try:
        offset: int = _uint32(data, position)[0]
    except StructError:
        raise OutOfBounds(data) from None
    return position + offset


def vector_bytes(data: memoryview, position: int, width: int = 1) -> memoryview:
    return span(data, position + 4, number(data, position, "I") * width)


def vector(data: memoryview, position: int, code: str) -> tuple[Any, ...]:
    try:  # unpack_from checks the size before it allocates
        return _vector_reader(_uint32(data, position)[0], code)(data, position + 4)
    except StructError:
        raise OutOfBounds(data) from None


@lru_cache(maxsize=1024)
def _vector_reader(length: int, code: str) -> Callable[[memoryview, int], tuple[Any, ...]]:
    return Struct(f"<{length}{code}").unpack_from


def string(data: memoryview, position: int) -> str:
    try:
        end = position + 4 + _uint32(data, position)[0]
    except StructError:
        raise OutOfBounds(data) from None
    if end >= len(data):  # a zero byte follows it
        raise OutOfBounds(data)
    return str(data[position + 4 : end], "utf-8", "replace")


def table_positions(data: memoryview, position: int) -> list[int]:
    """Return where each table of the vector at `position` lies."""
    return list(map(add, count(position + 4, 4), vector(data, position, "I")))


def slot_offsets(data: memoryview, table_position: int) -> tuple[int, ...]:
    """Return each slot's offset from the table's start; 0 marks an absent field."""
    try:
        return _vtable(data, table_position - _int32(data, table_position)[0])
    except StructError:
        raise OutOfBounds(data) from None


def _vtable(data: memoryview, position: int) -> tuple[int, ...]:
    if position < 0:
        raise OutOfBounds(data)
    return _vtable_reader(_uint16(data, position)[0])(data, position + 4)


@lru_cache(maxsize=256)
def _vtable_reader(vtable_bytes: int) -> Callable[[memoryview, int], tuple[int, ...]]:
    return Struct(f"<{max(vtable_bytes // 2 - 2, 0)}H").unpack_from


class Table:
    """One table. `table["field"]` is its value, its default, or None for an absent offset."""

    __slots__ = ("data", "name", "offsets", "position")

    def __init__(self, data: memoryview, position: int, name: str) -> None:
        self.data, self.position, self.name = data, position, name
        self.offsets = slot_offsets(data, position)

    @classmethod
    def root(cls, data: memoryview, name: str = "Model") -> "Table":
        return cls(data, follow(data, 0), name)

    def slot_position(self, slot: int) -> int:
        """Where the slot's value is stored, or 0."""
        offset = self.offsets[slot] if slot < len(self.offsets) else 0
        return offset and self.position + offset

    def target(self, field: str) -> int:
        """Where a string, vector or table field points, or 0."""
        slot, offsets = TABLES[self.name][field][0], self.offsets
        if slot >= len(offsets) or not offsets[slot]:
            return 0
        return follow(self.data, self.position + offsets[slot])

    def __getitem__(self, field: str) -> Any:
        slot, kind, detail, default = TABLES[self.name][field]
        data, offsets = self.data, self.offsets
        stored = self.position + offsets[slot] if slot < len(offsets) and offsets[slot] else 0
        if kind == "scalar":
            return number(data, stored, detail) if stored else default
        if kind == "enum":
            return enum_name(detail, number(data, stored, "b") if stored else int(default or 0))
        if not stored:
            return None
        position = follow(data, stored)
        if kind == "string":
            return string(data, position)
        if kind == "vector":
            return vector_bytes(data, position) if detail == "B" else vector(data, position, detail)
        if kind == "table":
            return Table(data, position, detail)
        if kind == "tables":
            return [Table(data, each, detail) for each in table_positions(data, position)]
        member = self[field + "_type"]
        return Table(data, position, enum_name(detail, member)) if member else None

    def plain(self, spend: Spend | None = None) -> dict[str, Any]:
        """Every field that the schema knows, with tables as dictionaries."""
        return _layout(self.name, self.offsets[:_MAX_SLOTS]).read(self.data, self.position, spend)

    def length(self, field: str) -> int:
        """The number of elements that a vector declares, without reading them."""
        position = self.target(field)
        return position and int(number(self.data, position, "I"))

    def columns(self, field: str) -> "Columns":
        position = self.target(field)
        positions = table_positions(self.data, position) if position else []
        return Columns(self.data, positions, TABLES[self.name][field][2])


class _Layout:
    """The fields that one vtable has, sorted by how they are read."""

    def __init__(self, name: str, offsets: tuple[int, ...]) -> None:
        self._name = name
        self._defaults: dict[str, Any] = {}
        self._numbers: list[tuple[str, int, Any, str | None]] = []
        self._vectors: list[tuple[str, int, str | None]] = []  # strings too
        self._others: list[str] = []
        for field, (slot, kind, detail, default) in TABLES.get(name, {}).items():
            enum = detail if kind == "enum" else None
            self._defaults[field] = enum_name(enum, int(default or 0)) if enum else default
            offset = offsets[slot] if slot < len(offsets) else 0
            if offset and kind in ("scalar", "enum"):
                self._numbers.append((field, offset, _NUMBERS["b" if enum else detail].unpack_from, enum))
            elif offset and (kind == "string" or (kind == "vector" and detail != "B")):
                self._vectors.append((field, offset, detail if kind == "vector" else None))
            elif offset:
                self._others.append(field)

    def read(self, data: memoryview, start: int, spend: Spend | None) -> dict[str, Any]:
        values = self._defaults.copy()
        try:
            for field, offset, read, enum in self._numbers:
                value = read(data, start + offset)[0]
                values[field] = enum_name(enum, value) if enum else value
            for field, offset, code in self._vectors:
                position = start + offset + _uint32(data, start + offset)[0]
                value = values[field] = vector(data, position, code) if code else string(data, position)
                if spend:
                    spend(len(value))
        except StructError:
            raise OutOfBounds(data) from None
        for field in self._others:
            value = Table(data, start, self._name)[field]
            if isinstance(value, list):
                if len(value) > _MAX_CHILDREN.get(field, len(value)):
                    raise ModelError(f"the file is damaged: a tensor has {len(value):,} entries of {field}")
                value = [child.plain(spend) for child in value]
            values[field] = value.plain(spend) if isinstance(value, Table) else value
        return values


_layout = lru_cache(maxsize=4096)(_Layout)


class PlainReader:
    """As `Table.plain`, for many tables of one file. They share a few vtables, and each is read once."""

    def __init__(self, data: memoryview, spend: Spend) -> None:
        self._data, self._spend = data, spend
        self._layouts: dict[tuple[str, int], _Layout] = {}

    def read(self, position: int, name: str) -> dict[str, Any]:
        data = self._data
        try:
            key = name, position - _int32(data, position)[0]
        except StructError:
            raise OutOfBounds(data) from None
        if (layout := self._layouts.get(key)) is None:
            layout = self._layouts[key] = _layout(name, slot_offsets(data, position)[:_MAX_SLOTS])
        return layout.read(data, position, self._spend)


class _IntReaders(dict[int, Callable[[memoryview, int], tuple[int, ...]]]):
    """By a vector's length. Tables can share a vector, so a long one is paid for before each read."""

    def __init__(self, spend: Spend) -> None:
        self._spend, self.spent = spend, 0

    def __missing__(self, length: int) -> Callable[[memoryview, int], tuple[int, ...]]:
        if length <= _SHORT_VECTOR:
            return self.setdefault(length, _vector_reader(length, "i"))
        self._spend(length)
        self.spent += length
        return _vector_reader(length, "i")


class Columns:
    """A vector of tables, read one field at a time: several times faster than a `Table` for each."""

    def __init__(self, data: memoryview, positions: list[int], name: str) -> None:
        self.data, self.positions, self.name, self._fields = data, positions, name, TABLES[name]
        try:
            vtables = [position - _int32(data, position)[0] for position in positions]
            padded = {at: (_vtable(data, at) + _ABSENT)[:_MAX_SLOTS] for at in set(vtables)}
        except StructError:
            raise OutOfBounds(data) from None
        self._offsets = list(map(padded.__getitem__, vtables))  # for each table, by slot
        self._distinct = padded.values()

    def __len__(self) -> int:
        return len(self.positions)

    def __getitem__(self, index: int) -> Table:
        return Table(self.data, self.positions[index], self.name)

    def has(self, field: str) -> bool:
        """Whether any of the tables stores the field."""
        return any(map(itemgetter(self._fields[field][0]), self._distinct))

    def scalars(self, field: str) -> list[Any]:
        """Enums are given as numbers."""
        slot, kind, detail, default = self._fields[field]
        if not self.has(field):
            return [default] * len(self.positions)
        data, read = self.data, _NUMBERS["b" if kind == "enum" else detail].unpack_from
        places = zip(self.positions, self._offsets, strict=True)
        try:
            return [read(data, start + at[slot])[0] if at[slot] else default for start, at in places]
        except StructError:
            raise OutOfBounds(data) from None

    def targets(self, field: str) -> list[int]:
        """Where each table's string, vector or table field points, or 0."""
        if not self.has(field):
            return [0] * len(self.positions)
        data, slot = self.data, self._fields[field][0]
        places = zip(self.positions, self._offsets, strict=True)
        try:
            return [
                at[slot] and (stored := start + at[slot]) + _uint32(data, stored)[0] for start, at in places
            ]
        except StructError:
            raise OutOfBounds(data) from None

    def int_vectors(self, field: str, spend: Spend) -> list[tuple[int, ...]]:
        """An absent one is empty."""
        if not self.has(field):
            return [()] * len(self.positions)
        data, slot, readers = self.data, self._fields[field][0], _IntReaders(spend)
        try:
            vectors = [
                readers[_uint32(data, to := (at := start + offset) + _uint32(data, at)[0])[0]](data, to + 4)
                if (offset := offsets[slot])
                else ()
                for start, offsets in zip(self.positions, self._offsets, strict=True)
            ]
        except StructError:
            raise OutOfBounds(data) from None
        spend(sum(map(len, vectors)) - readers.spent)
        return vectors

    def member(self, index: int, field: str) -> tuple[int, str] | None:
        """The position and name of the table in one table's union. The slot before it holds its type."""
        slot, _, union, _ = self._fields[field]
        offset = self._offsets[index][slot - 1]
        try:
            member = offset and self.data[self.positions[index] + offset]
        except IndexError:
            raise OutOfBounds(self.data) from None
        position = member and self.target(index, field)
        return (position, enum_name(union, member)) if position else None

    def target(self, index: int, field: str) -> int:
        """One of `targets`."""
        if not (offset := self._offsets[index][self._fields[field][0]]):
            return 0
        stored = self.positions[index] + offset
        try:
            distance: int = _uint32(self.data, stored)[0]
        except StructError:
            raise OutOfBounds(self.data) from None
        return stored + distance


def lengths(data: memoryview, positions: Sequence[int]) -> list[int]:
    """The length of the vector at each position; position 0 is an absent vector."""
    try:
        return [position and _uint32(data, position)[0] for position in positions]
    except StructError:
        raise OutOfBounds(data) from None
