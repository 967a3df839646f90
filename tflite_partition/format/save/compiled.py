"""Code compiled for an NPU lies after the flatbuffer, and the bytes that name it hold its offset."""

from bisect import bisect_left

from tflite_partition.format.flatbuffer import reader
from tflite_partition.format.flatbuffer.absolute import Absolute
from tflite_partition.format.flatbuffer.copy import Tail
from tflite_partition.format.flatbuffer.reader import Table
from tflite_partition.format.save.source import SourceTables
from tflite_partition.graph import flexbuffer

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
