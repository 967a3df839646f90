"""Changing a model by putting a new root in front of its bytes.

Offsets in a flatbuffer only point forward, so new tables can refer to any old one. What is not rebuilt is
never parsed, and so cannot be lost; the old bytes are streamed after the new ones.
"""

from typing import Any, BinaryIO

from tflite_partition.errors import ModelError
from tflite_partition.format.flatbuffer import reader
from tflite_partition.format.flatbuffer.absolute import absolute_offsets, offset_field
from tflite_partition.format.flatbuffer.reader import Table
from tflite_partition.format.flatbuffer.stream import stream
from tflite_partition.format.flatbuffer.writer import Writer, require_known, stored_fields
from tflite_partition.format.flatbuffer.zip_offsets import zip_offsets

_MIN_ALIGNMENT, _MAX_ALIGNMENT = 64, 1 << 16  # a cache line, and the largest page
_MAX_FLATBUFFER = (1 << 31) - 2
_LARGE_OPTIONS = "large_custom_options_offset"


def old(position: int) -> int:
    """The reference to what lies at `position` of the original."""
    return -position


class Prefix(Writer):
    def __init__(self, data: memoryview) -> None:
        super().__init__()
        self.root = Table.root(data)
        self._with_large_options: list[int] = []

    def kept(self, table: Table) -> int:
        return old(table.position)

    def rebuilt(self, table: Table, **changes: Any) -> int:
        """Write `table` again with some fields changed. Its other children stay where they are."""
        require_known(table)
        fields, targets = stored_fields(table, changes)
        for field, target in targets.items():
            reader.span(table.data, target, 4)
            fields[field] = old(target)
        reference = self.table(table.name, fields | changes)
        if fields.get(_LARGE_OPTIONS, 0) > 1:
            self._with_large_options.append(reference)
        return reference

    def write(self, root: int, file: BinaryIO) -> int:
        """Return the size of the file."""
        data = self.root.data
        outside = list(absolute_offsets(self.root))
        # Data that can be mapped by itself stays so: the lowest set bit of an offset is its alignment.
        alignment = max(
            [_MIN_ALIGNMENT, *(min(each.value & -each.value, _MAX_ALIGNMENT) for each in outside)]
        )
        head = self.finish(root, alignment)
        shift = len(head)
        inside = min([len(data), *(each.value for each in outside)])
        if inside <= _MAX_FLATBUFFER < inside + shift:
            raise ModelError("the result would pass 2 GiB, which is the limit of a flatbuffer")
        for reference in self._with_large_options:
            field = offset_field(Table(memoryview(head), shift - reference, "Operator"), _LARGE_OPTIONS)
            head[field.position : field.position + field.width] = field.moved(shift)
        patches = {each.position: each.moved(shift) for each in outside + zip_offsets(data)}
        file.write(head)
        stream(data, file, patches)
        return shift + len(data)
