"""A model's next edition: subgraphs replaced or added, and the root's other lists kept in step."""

from collections.abc import Iterator, Sequence
from typing import BinaryIO

from tflite_partition.format.flatbuffer.prefix import Prefix, old
from tflite_partition.format.flatbuffer.reader import Table
from tflite_partition.format.flatbuffer.stream import stream
from tflite_partition.format.load import control_edges
from tflite_partition.graph.model import ControlEdges, Model


class Edition:
    def __init__(self, model: Model) -> None:
        self.prefix = Prefix(model.data)
        self._lists: dict[str, list[int]] = {}

    def entries(self, field: str) -> list[int]:
        """One of the root's lists of tables, to be changed in place."""
        if field not in self._lists:
            self._lists[field] = old_tables(self.prefix.root, field)
        return self._lists[field]

    def add(self, field: str, table: int) -> int:
        """Return the table's index."""
        self.entries(field).append(table)
        return len(self.entries(field)) - 1

    def add_buffer(self, data: bytes) -> int:
        if not self.entries("buffers"):
            self.add("buffers", self.prefix.table("Buffer", {}))  # buffer 0 means "no data"
        return self.add("buffers", self.prefix.table("Buffer", {"data": self.prefix.blob(data)}))

    def replace_metadata(self, name: str, data: bytes) -> None:
        buffer = self.add_buffer(data)
        for place, entry in enumerate(self.prefix.root["metadata"]):
            if entry["name"] == name:
                self.entries("metadata")[place] = self.prefix.rebuilt(entry, buffer=buffer)

    def replace_control_edges(self, edges: Sequence[ControlEdges]) -> None:
        self.replace_metadata(control_edges.METADATA_NAME, encode_control_edges(edges))

    def write(self, file: BinaryIO) -> None:
        lists = {field: self.prefix.tables(entries) for field, entries in self._lists.items()}
        self.prefix.write(self.prefix.rebuilt(self.prefix.root, **lists), file)


def write_copy(model: Model, file: BinaryIO) -> None:
    stream(model.data, file)


def old_tables(parent: Table, field: str) -> list[int]:
    return [old(position) for position in parent.columns(field).positions]


def encode_control_edges(edges: Sequence[ControlEdges]) -> bytes:
    numbers = [control_edges.VERSION, len(edges)]
    for own in edges:
        numbers += [len(own), *(end << 1 if end >= 0 else ~end << 1 | 1 for edge in own for end in edge)]
    return bytes(byte for number in numbers for byte in _varint(number))


def _varint(number: int) -> Iterator[int]:
    while number >= 0x80:
        yield number & 0x7F | 0x80
        number >>= 7
    yield number
