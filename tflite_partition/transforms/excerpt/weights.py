"""The buffers of an excerpt: weights from the flatbuffer, from after it and from other files."""

import os
from collections.abc import Hashable
from typing import Any

from tflite_partition.errors import ModelError
from tflite_partition.format.flatbuffer.copy import Copier, Tail, require_known
from tflite_partition.format.flatbuffer.reader import Table
from tflite_partition.format.load.files import map_file
from tflite_partition.graph.model import Tensor
from tflite_partition.transforms.excerpt.original import Original

_PLAIN_PACKINGS = (None, "", "unpacked")


class OtherFiles:
    """The weights that a model keeps in other files. Only files in or below its folder are read."""

    def __init__(self, original: Original) -> None:
        self._path = original.model.path
        self.groups: list[Table] = original.root["external_buffer_groups"] or []
        self.entries: dict[int, Table] = {
            each["id"]: each for each in original.root["external_buffers"] or ()
        }
        self._files: dict[str, memoryview] = {}

    def name(self, entry: Table) -> str:
        return (self.groups[entry["group"]]["name"] or "") if entry["group"] < len(self.groups) else ""

    def entry(self, tensor: Tensor) -> Table:
        entry = self.entries.get(tensor.external_buffer)
        if entry is None or entry["group"] >= len(self.groups):
            raise ModelError(
                f"tensor {tensor.index} refers to an external buffer that the model does not define"
            )
        return entry

    def data(self, tensor: Tensor) -> memoryview | None:
        """None where the bytes are not at hand, or are not laid out as a constant's."""
        entry = self.entry(tensor)
        if entry["packing"] not in _PLAIN_PACKINGS or entry["length"] != tensor.dense_bytes:
            return None
        data = self._file(self.name(entry))[entry["offset"] : entry["offset"] + entry["length"]]
        return data if data and len(data) == entry["length"] else None

    def _file(self, name: str) -> memoryview:
        if name not in self._files:
            path = os.path.join(os.path.dirname(self._path), name)
            leaves = os.path.isabs(name) or os.path.splitdrive(name)[0] or os.pardir in name.split("/")
            is_beside = os.path.isfile(self._path) and not (leaves or "\\" in name) and os.path.isfile(path)
            self._files[name] = map_file(path) if is_beside else memoryview(b"")
        return self._files[name]


class Weights:
    """`outside_from` is None to keep the data in the flatbuffer, or else the tail's place in the file."""

    def __init__(self, original: Original, copier: Copier, tail: Tail, outside_from: int | None) -> None:
        self._original, self._copier, self._tail, self._outside_from = original, copier, tail, outside_from
        self._other_files = OtherFiles(original)
        self._buffers = [copier.table("Buffer", {})]
        self._numbers: dict[Hashable, int] = {}
        self._left_outside: dict[int, Table] = {}
        self.bytes_taken_in = 0  # from other files

    def tensor_fields(self, tensor: Tensor) -> dict[str, Any]:
        """The fields of the tensor's copy that say where its data is."""
        if tensor.is_embedded:
            require_known(self._original.buffer_tables[tensor.buffer])
            buffers = self._original.buffers
            span = buffers.starts[tensor.buffer], buffers.sizes[tensor.buffer]
            return {"buffer": self._buffer(span, buffers.view(tensor.buffer))}
        if not tensor.external_buffer:
            return {"buffer": 0}
        data, key = self._other_files.data(tensor), ("external", tensor.external_buffer)
        if data is None:
            self._left_outside[tensor.external_buffer] = self._other_files.entry(tensor)
            return {"buffer": 0}
        self.bytes_taken_in += 0 if key in self._numbers else len(data)
        return {"buffer": self._buffer(key, data), "external_buffer": 0}

    def _buffer(self, key: Hashable, data: memoryview) -> int:
        if key not in self._numbers:
            if self._outside_from is None or not data:
                fields = {"data": self._tail.vector(key, data)}
            else:
                fields = {"offset": self._outside_from + self._tail.add(key, data), "size": len(data)}
            self._numbers[key] = self._append(fields)
        return self._numbers[key]

    def inline(self, data: bytes) -> int:
        """A buffer for metadata, which the runtime reads only from inside the flatbuffer."""
        return self._append({"data": self._copier.blob(data)})

    def _append(self, fields: dict[str, int]) -> int:
        self._buffers.append(self._copier.table("Buffer", fields))
        return len(self._buffers) - 1

    def needed_files(self) -> list[str]:
        return sorted({self._other_files.name(entry) for entry in self._left_outside.values()})

    def model_fields(self) -> dict[str, int | None]:
        copier, entries = self._copier, list(self._left_outside.values())
        numbers = {
            group: number for number, group in enumerate(sorted({entry["group"] for entry in entries}))
        }
        groups = [copier.copy(self._other_files.groups[group]) for group in numbers]
        externals = [copier.copy(entry, group=numbers[entry["group"]]) for entry in entries]
        return {
            "buffers": copier.tables(self._buffers),
            "external_buffer_groups": copier.tables(groups) if groups else None,
            "external_buffers": copier.tables(externals) if externals else None,
        }
