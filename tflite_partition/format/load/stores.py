"""The fields of tensors and nodes that are read only when asked for."""

from collections.abc import Mapping
from functools import cached_property
from operator import add
from typing import Any

from tflite_partition.format.flatbuffer import reader
from tflite_partition.format.flatbuffer.reader import Columns, PlainReader, Table, enum_name
from tflite_partition.format.load.validate import Budget
from tflite_partition.graph.model import Quantization


class Buffers:
    """Where each buffer's bytes lie, in the flatbuffer or after it."""

    def __init__(self, root: Table) -> None:
        data, tables = root.data, root.columns("buffers")
        vectors = tables.targets("data")
        self.data = data
        self.starts = [position and position + 4 for position in vectors]  # 0 for no data
        self.sizes = reader.lengths(data, vectors)
        self.inline = list(map(bool, vectors))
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


class FileTensors:
    def __init__(self, tables: Columns, buffers: Buffers, budget: Budget) -> None:
        self._tables, self._buffers, self._spend = tables, buffers, budget.spend_on_demand
        self._reader = PlainReader(tables.data, self._spend)
        self.buffer_indices: list[int] = tables.scalars("buffer")
        self.external_ids: list[int] = tables.scalars("external_buffer")
        self._names: dict[int, str] = {}
        self._signatures: dict[int, tuple[int, ...] | None] = {}
        self._quantizations: dict[int, Quantization | None] = {}
        self._sparsities: dict[int, Mapping[str, Any]] = {}

    def name(self, index: int) -> str:
        if (name := self._names.get(index)) is None:
            position = self._tables.target(index, "name")
            name = reader.string(self._tables.data, position) if position else ""
            self._spend(len(name))
            self._names[index] = name
        return name

    def shape_signature(self, index: int) -> tuple[int, ...] | None:
        if index not in self._signatures:
            position = self._tables.target(index, "shape_signature")
            signature = reader.vector(self._tables.data, position, "i") if position else None
            if signature:
                self._spend(len(signature))
            self._signatures[index] = signature
        return self._signatures[index]

    def has_rank(self, index: int) -> bool:
        return bool(self._tables[index]["has_rank"])

    def has_subtypes(self, index: int) -> bool:
        return self._tables[index].length("variant_tensors") > 0

    def quantization(self, index: int) -> Quantization | None:
        if index not in self._quantizations:
            position = self._tables.target(index, "quantization")
            self._quantizations[index] = self._read_quantization(position) if position else None
        return self._quantizations[index]

    def is_sparse(self, index: int) -> bool:
        return self._tables.target(index, "sparsity") != 0

    def sparsity(self, index: int) -> Mapping[str, Any] | None:
        position = self._tables.target(index, "sparsity")
        if position and position not in self._sparsities:
            self._sparsities[position] = self._reader.read(position, "SparsityParameters")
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
        fields = self._reader.read(position, "QuantizationParameters")
        scales, zero_points, details = fields["scale"] or (), fields["zero_point"] or (), fields["details"]
        if not scales and details is None:
            return None
        details_type = None if details is None else enum_name("QuantizationDetails", fields["details_type"])
        return Quantization(scales, zero_points, fields["quantized_dimension"], details_type, details or {})


class FileNodes:
    def __init__(self, tables: Columns, intermediates: list[tuple[int, ...]], budget: Budget) -> None:
        self._tables, self._intermediates, self._budget = tables, intermediates, budget
        self._reader = PlainReader(tables.data, budget.spend_on_demand)
        self._options: list[Mapping[str, Any] | None] = [None] * len(tables)

    def options_type(self, index: int) -> str | None:
        table = self._options_table(index)
        return table[1] if table else None

    def options(self, index: int) -> Mapping[str, Any]:
        if (options := self._options[index]) is None:
            table = self._options_table(index)
            options = self._options[index] = self._reader.read(*table) if table else {}
        return options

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
        positions = self._tables.targets("custom_options")
        self._budget.spend_on_demand(sum(reader.lengths(self._tables.data, positions)))
        return positions

    def _options_table(self, index: int) -> tuple[int, str] | None:
        """Its position and name. Of a node that has both unions, the first counts."""
        tables = self._tables
        return tables.member(index, "builtin_options") or tables.member(index, "builtin_options_2")
