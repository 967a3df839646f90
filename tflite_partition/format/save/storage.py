"""Where weights, custom options and metadata go, in each of the two ways of writing a model."""

import mmap
import re
from bisect import bisect_left
from collections.abc import Hashable
from hashlib import sha256
from typing import Any, BinaryIO

from tflite_partition.draft.graph import Value
from tflite_partition.draft.read import stored_data
from tflite_partition.errors import ModelError
from tflite_partition.format.flatbuffer import reader
from tflite_partition.format.flatbuffer.absolute import Absolute, zip_offsets
from tflite_partition.format.flatbuffer.copy import Copier, Prefix, Tail, old
from tflite_partition.format.flatbuffer.reader import Table, number, vector_bytes
from tflite_partition.format.flatbuffer.stream import stream
from tflite_partition.format.flatbuffer.writer import require_known
from tflite_partition.format.load.stores import Buffers
from tflite_partition.format.save.source import SourceTables
from tflite_partition.graph import flexbuffer

# Code compiled for an NPU lies after the flatbuffer, and the bytes that name it hold its offset.


DISPATCH_OP = "DISPATCH_OP"


class CompiledCode:
    def __init__(self, source: SourceTables, tail: Tail, tail_start: int) -> None:
        self._source, self._data, self._tail, self._tail_start = (
            source,
            source.model.data,
            tail,
            tail_start,
        )
        self.is_used = False  # whether anything depends on `tail_start`

    def options(self, operator: Table, options: memoryview) -> bytes:
        """A DISPATCH_OP's options, pointing at a copy of its code."""
        inline = operator.target("custom_options")
        start = inline + 4 if inline else operator["large_custom_options_offset"]
        offset = self._offset_in(start, len(options))
        if offset is None:
            return bytes(options)
        size = flexbuffer.loads(options).get("bytecode_size")
        return self._moved(start, options, offset, size if isinstance(size, int) else None)

    def metadata(self, start: int, content: memoryview) -> bytes:
        """The same for early compilers, whose code is the rest of the file."""
        offset = self._offset_in(start, len(content))
        return bytes(content) if offset is None else self._moved(start, content, offset, None)

    def _offset_in(self, start: int, size: int) -> Absolute | None:
        offsets = self._source.absolute_offsets
        at = bisect_left(offsets, start, key=lambda offset: offset.position)
        found = offsets[at] if at < len(offsets) else None
        return found if found and found.position + found.width <= start + size else None

    def _moved(self, start: int, holder: memoryview, offset: Absolute, size: int | None) -> bytes:
        code = self._data[offset.value :] if size is None else reader.span(self._data, offset.value, size)
        position = self._tail_start + self._tail.add((offset.value, len(code)), code)
        self.is_used = True
        at = offset.position - start
        return bytes(holder[:at]) + offset.moved(position - offset.value) + bytes(holder[at + offset.width :])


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


# The ZIP of label files and vocabularies that may be appended to a model.


_END, _END_BYTES, _MAX_COMMENT, _MEMBER = b"PK\5\6", 22, 0xFFFF, b"PK\3\4"
_MOST_SEARCHED = 16 << 20  # compiled code may follow the weights, and is not worth reading
_MEMBER_HEADER = re.compile(rb"PK\x03\x04[\x0a-\x3f]\0..[\0\x08]\0", re.DOTALL)  # stored or deflated


def zip_start(data: memoryview) -> int | None:
    """Where the ZIP begins, whether its offsets count from there or from the file's start."""
    if offsets := zip_offsets(data):
        return min(offset.value for offset in offsets)
    searched = max(len(data) - _END_BYTES - _MAX_COMMENT, 0)
    end = searched + bytes(data[searched:]).rfind(_END)
    if not searched <= end <= len(data) - _END_BYTES:
        return None
    start: int = end - number(data, end + 12, "I") - number(data, end + 16, "I")
    return start if start > 0 and data[start : start + 4] == _MEMBER else None


def has_truncated_zip(data: memoryview) -> bool:
    """A ZIP begins after the model's weights and custom options, and has no end."""
    if zip_start(data) is not None:
        return False
    root = Table.root(data)
    buffers = Buffers(root)
    ends = [start + size for start, size in zip(buffers.starts, buffers.sizes, strict=True)]
    for operators in (subgraph.columns("operators") for subgraph in root["subgraphs"]):
        ends += [at + len(vector_bytes(data, at)) for at in operators.targets("custom_options") if at]
    return _MEMBER_HEADER.search(data, max([len(data) - _MOST_SEARCHED, *ends])) is not None


def append_zip(data: memoryview, start: int, file: BinaryIO, written: int) -> None:
    """`written` is how many bytes the file has so far."""
    patches = {offset.position - start: offset.moved(written - start) for offset in zip_offsets(data)}
    stream(data[start:], file, patches)
