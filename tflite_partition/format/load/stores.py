"""The fields of tensors and nodes that are read only when asked for."""

from collections.abc import Mapping
from functools import cached_property
from operator import add
from typing import Any

from tflite_partition.format.flatbuffer import reader
from tflite_partition.format.flatbuffer.reader import Columns, Table, enum_name
from tflite_partition.format.load.limits import Budget
from tflite_partition.graph.model import Quantization


class Buffers:
    """Where each buffer's bytes lie, in the flatbuffer or after it."""

    def __init__(self, root: Table) -> None:
        data, tables = root.data, root.columns("buffers")
        vectors = tables.targets("data")
        self.data = data
        self.starts = [position and position + 4 for position in vectors]  # 0 for no data
        self.sizes = reader.lengths(data, vectors)
        self.inline = [position != 0 for position in vectors]
        offsets = tables.scalars("offset")
        outside = zip(offsets, tables.scalars("size"), strict=True) if any(offsets) else ()
        for index, (offset, size) in enumerate(outside):
            if offset > 1 and not vectors[index]:  # 1 is a placeholder
                self.starts[index], self.sizes[index] = offset, size
        reader.span(data, 0, max(map(add, self.starts, self.sizes), default=0))
        self.external_sizes = {each["id"]: each["length"] for each in root["external_buffers"] or ()}

    def __len__(self) -> int:
        return len(self.starts)

    def view(self, index: int) -> memoryview:
        return self.data[self.starts[index] : self.starts[index] + self.sizes[index]]


def _vector_positions(tables: Columns, field: str, budget: Budget) -> list[int]:
    positions = tables.targets(field)
    budget.spend_on_demand(sum(reader.lengths(tables.data, positions)))
    return positions


class FileTensors:
    def __init__(self, tables: Columns, buffers: Buffers, budget: Budget) -> None:
        self._tables, self._buffers, self._budget = tables, buffers, budget
        self.buffer_indices: list[int] = tables.scalars("buffer")
        self.external_ids: list[int] = tables.scalars("external_buffer")
        self._quantizations: dict[int, Quantization | None] = {}
        self._sparsities: dict[int, Mapping[str, Any]] = {}

    @cached_property
    def _name_positions(self) -> list[int]:
        return _vector_positions(self._tables, "name", self._budget)

    @cached_property
    def _quantization_positions(self) -> list[int]:
        return self._tables.targets("quantization")

    @cached_property
    def _sparsity_positions(self) -> list[int]:
        return self._tables.targets("sparsity")

    @cached_property
    def _signature_positions(self) -> list[int]:
        return _vector_positions(self._tables, "shape_signature", self._budget)

    def name(self, index: int) -> str:
        position = self._name_positions[index]
        return reader.string(self._tables.data, position) if position else ""

    def shape_signature(self, index: int) -> tuple[int, ...] | None:
        position = self._signature_positions[index]
        return reader.vector(self._tables.data, position, "i") if position else None

    def has_rank(self, index: int) -> bool:
        return bool(self._tables[index]["has_rank"])

    def has_subtypes(self, index: int) -> bool:
        return self._tables[index].length("variant_tensors") > 0

    def quantization(self, index: int) -> Quantization | None:
        if index not in self._quantizations:
            position = self._quantization_positions[index]
            self._quantizations[index] = self._read_quantization(position) if position else None
        return self._quantizations[index]

    def sparsity(self, index: int) -> Mapping[str, Any] | None:
        position = self._sparsity_positions[index]
        if position and position not in self._sparsities:
            table = Table(self._tables.data, position, "SparsityParameters")
            self._sparsities[position] = table.plain(self._budget.spend_on_demand)
        return self._sparsities.get(position)

    def data(self, index: int) -> memoryview | None:
        buffer = self.buffer_indices[index]
        return self._buffers.view(buffer) if buffer and self._buffers.starts[buffer] else None

    def stored_bytes(self, index: int) -> int:
        if external := self.external_ids[index]:
            return int(self._buffers.external_sizes.get(external, 0))
        buffer = self.buffer_indices[index]
        return buffer and self._buffers.sizes[buffer]

    def _read_quantization(self, position: int) -> Quantization | None:
        table = Table(self._tables.data, position, "QuantizationParameters")
        if not any(table.offsets):
            return None
        fields = table.plain(self._budget.spend_on_demand)
        scales, zero_points, details = fields["scale"] or (), fields["zero_point"] or (), fields["details"]
        if not scales and details is None:
            return None
        details_type = None if details is None else enum_name("QuantizationDetails", fields["details_type"])
        return Quantization(scales, zero_points, fields["quantized_dimension"], details_type, details or {})


class FileNodes:
    def __init__(self, tables: Columns, intermediates: list[tuple[int, ...]], budget: Budget) -> None:
        self._tables, self._intermediates, self._budget = tables, intermediates, budget
        self._options: dict[int, Mapping[str, Any]] = {}

    def options_type(self, index: int) -> str | None:
        table = self._option_tables[index]
        return table and table[1]

    def options(self, index: int) -> Mapping[str, Any]:
        if index not in self._options:
            table, spend = self._option_tables[index], self._budget.spend_on_demand
            self._options[index] = Table(self._tables.data, *table).plain(spend) if table else {}
        return self._options[index]

    def custom_options(self, index: int) -> memoryview:
        if position := self._custom_positions[index]:
            return reader.vector_bytes(self._tables.data, position)
        table = self._tables[index]
        offset = table["large_custom_options_offset"]
        return reader.span(table.data, offset, table["large_custom_options_size"] if offset > 1 else 0)

    def intermediates(self, index: int) -> tuple[int, ...]:
        return self._intermediates[index]

    @cached_property
    def _custom_positions(self) -> list[int]:
        return _vector_positions(self._tables, "custom_options", self._budget)

    @cached_property
    def _option_tables(self) -> list[tuple[int, str] | None]:
        """The position and name of each node's. Of a node that has both unions, the first counts."""
        found: list[tuple[int, str] | None] = [None] * len(self._tables)
        for union, field in (("BuiltinOptions2", "builtin_options_2"), ("BuiltinOptions", "builtin_options")):
            members, positions = self._tables.scalars(f"{field}_type"), self._tables.targets(field)
            if any(positions):
                names = {member: enum_name(union, member) for member in set(members)}
                found = [
                    (position, names[member]) if position and member else other
                    for position, member, other in zip(positions, members, found, strict=True)
                ]
        return found
