"""Where weights, custom options and metadata go, in each of the two ways of writing a model."""

import mmap
from collections.abc import Hashable
from hashlib import sha256
from typing import Any

from tflite_partition.draft.graph import Value
from tflite_partition.draft.read import stored_data
from tflite_partition.errors import ModelError
from tflite_partition.format.flatbuffer.copy import Copier, Tail
from tflite_partition.format.flatbuffer.prefix import Prefix, old
from tflite_partition.format.flatbuffer.reader import Table
from tflite_partition.format.flatbuffer.writer import require_known
from tflite_partition.format.save.compiled import DISPATCH_OP, CompiledCode
from tflite_partition.format.save.source import SourceTables

NO_CUSTOM_OPTIONS = dict.fromkeys(
    ("custom_options", "large_custom_options_offset", "large_custom_options_size")
)


def stored_buffer(source: SourceTables, value: Value) -> int:
    """The source's buffer whose bytes the value still has, or 0."""
    origin = value.origin
    is_stored = (
        origin and value.data is not None and value.data is stored_data(origin) and source.holds(origin)
    )
    return origin.buffer if origin and is_stored else 0


def _content_key(data: memoryview) -> Hashable:
    """Mapped bytes are not read: that would keep them in memory."""
    return id(data) if isinstance(data.obj, mmap.mmap) else sha256(_as_bytes(data)).digest()


def _as_bytes(data: memoryview) -> memoryview:
    return data.cast("B") if data.c_contiguous and data.nbytes else memoryview(data.tobytes())


class InPlace:
    """The source's buffers keep their numbers, and new ones follow."""

    keeps_unnamed_metadata = True

    def __init__(self, source: SourceTables) -> None:
        self.source, self.writer = source, Prefix(source.model.data)
        self._buffers = [old(position) for position in source.buffer_tables.positions]
        self._numbers: dict[Hashable, int] = {}

    def buffer(self, value: Value) -> int:
        if value.data is None:
            origin = value.origin  # the converter gives each tensor a buffer, if an empty one
            return origin.buffer if origin and not origin.is_embedded and self.source.holds(origin) else 0
        if stored := stored_buffer(self.source, value):
            return stored
        if (key := _content_key(value.data)) not in self._numbers:
            self._numbers[key] = self.new_metadata(value.data.tobytes())
        return self._numbers[key]

    def kept_metadata(self, buffer: int) -> int:
        return buffer

    def new_metadata(self, data: bytes) -> int:
        if not self._buffers:
            self._buffers.append(self.writer.table("Buffer", {}))  # buffer 0 means "no data"
        self._buffers.append(self.writer.table("Buffer", {"data": self.writer.blob(data)}))
        return len(self._buffers) - 1

    def kept_custom_options(self, name: str, operator: Table, options: memoryview) -> dict[str, Any]:
        return {}

    def model_fields(self) -> dict[str, Any]:
        is_changed = len(self._buffers) > len(self.source.buffer_tables)
        return {"buffers": self.writer.tables(self._buffers)} if is_changed else {}

    def needed_files(self) -> list[str]:
        return sorted(set(self.source.model.external_files))


class Copied:
    """Only what is used is stored. With `is_outside`, weights lie after the flatbuffer, not in it."""

    def __init__(self, source: SourceTables, tail_start: int, is_outside: bool, labels: bool) -> None:
        self.keeps_unnamed_metadata = labels
        self.source, self.writer, self.tail = source, Copier(source.model.data), Tail()
        self.compiled = CompiledCode(source, self.tail, tail_start)
        self.is_outside, self._tail_start = is_outside, tail_start
        self.new_bytes = 0
        self._buffers = [self.writer.table("Buffer", {})]
        self._numbers: dict[Hashable, int] = {}
        self._groups, self._externals = source.external_groups, source.externals
        self._used_externals: dict[int, Table] = {}

    def buffer(self, value: Value) -> int:
        if value.external_buffer:
            self._use_external(value)
        if value.data is None:
            return 0
        key: Hashable
        if stored := stored_buffer(self.source, value):
            require_known(self.source.buffer_tables[stored])
            key = self.source.buffers.starts[stored], self.source.buffers.sizes[stored]
        else:
            key = _content_key(value.data)
        if key not in self._numbers:
            data = value.data if stored else _as_bytes(value.data)
            self.new_bytes += 0 if stored else len(data) + 64
            if self.is_outside and data:
                fields = {"offset": self._tail_start + self.tail.add(key, data), "size": len(data)}
            else:
                fields = {"data": self.tail.vector(key, data)}
            self._numbers[key] = self._append(fields)
        return self._numbers[key]

    def kept_metadata(self, buffer: int) -> int:
        buffers = self.source.buffers
        if not 0 <= buffer < len(buffers) or not buffers.starts[buffer]:
            return 0
        if (key := ("metadata", buffer)) not in self._numbers:
            require_known(self.source.buffer_tables[buffer])
            content = self.compiled.metadata(buffers.starts[buffer], buffers.view(buffer))
            self._numbers[key] = self.new_metadata(content)
        return self._numbers[key]

    def new_metadata(self, data: bytes) -> int:
        """The runtime reads metadata only from inside the flatbuffer."""
        return self._append({"data": self.writer.blob(data)})

    def kept_custom_options(self, name: str, operator: Table, options: memoryview) -> dict[str, Any]:
        """They may hold a whole compiled model, so they are streamed as weights are."""
        if name == DISPATCH_OP:
            moved = self.compiled.options(operator, options)
            return NO_CUSTOM_OPTIONS | {"custom_options": self.writer.blob(moved)}
        inline = operator.target("custom_options")
        key = (inline, operator["large_custom_options_offset"], len(options))
        if not self.is_outside:
            return NO_CUSTOM_OPTIONS | {"custom_options": self.tail.vector(key, options)}
        if inline:
            return {"large_custom_options_offset": None, "large_custom_options_size": None}
        return {"large_custom_options_offset": self._tail_start + self.tail.add(key, options)}

    def model_fields(self) -> dict[str, Any]:
        copier, entries = self.writer, list(self._used_externals.values())
        numbers = {group: at for at, group in enumerate(sorted({entry["group"] for entry in entries}))}
        groups = [copier.kept(self._groups[group]) for group in numbers]
        externals = [copier.rebuilt(entry, group=numbers[entry["group"]]) for entry in entries]
        return {
            "buffers": copier.tables(self._buffers),
            "external_buffer_groups": copier.tables(groups) if groups else None,
            "external_buffers": copier.tables(externals) if externals else None,
        }

    def needed_files(self) -> list[str]:
        return sorted({self._groups[entry["group"]]["name"] or "" for entry in self._used_externals.values()})

    def _use_external(self, value: Value) -> None:
        entry = self._externals.get(value.external_buffer)
        if entry is None or entry["group"] >= len(self._groups):
            raise ModelError(
                f"tensor {value.name!r} refers to an external buffer that the model does not define"
            )
        self._used_externals[value.external_buffer] = entry

    def _append(self, fields: dict[str, int]) -> int:
        self._buffers.append(self.writer.table("Buffer", fields))
        return len(self._buffers) - 1


Storage = InPlace | Copied
