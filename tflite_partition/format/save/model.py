"""The two ways of writing a draft, and the choice between them.

A new root in front of the source's bytes keeps fields that are newer than this tool, but drops no byte.
A copy holds only what the draft uses, but cannot carry a field that it does not know.
"""

from collections.abc import Sequence
from contextlib import suppress
from typing import BinaryIO, Literal, NamedTuple

from tflite_partition.draft.freeze import Frozen, freeze
from tflite_partition.draft.graph import Draft
from tflite_partition.format.flatbuffer.copy import Overlapping, byte_limit
from tflite_partition.format.flatbuffer.stream import stream
from tflite_partition.format.flatbuffer.writer import UnknownField
from tflite_partition.format.save.root import Metadata, updated_metadata, write_root
from tflite_partition.format.save.source import SourceTables
from tflite_partition.format.save.storage import Copied, InPlace, append_zip, stored_buffer, zip_start
from tflite_partition.graph.model import Model

Way = Literal["prefix", "copy"]

MAX_FLATBUFFER = (1 << 31) - (1 << 24)  # runtimes verify the whole file, so a ZIP needs room too
_ANY_START = 64  # a head's size does not depend on the offsets in it


class Saved(NamedTuple):
    way: Way
    size: int
    metadata: Sequence[str]
    has_labels: bool
    needed_files: Sequence[str]  # other files that hold its weights


def save(draft: Draft, file: BinaryIO, way: Way | None = None) -> Saved:
    """Without `way`, a draft that has lost nodes or weights is copied, unless that would lose a field."""
    return Saver(draft.source).save(draft, file, way)


class Saver:
    """Reads one source for many drafts, so that each takes time only for what it holds."""

    def __init__(self, source: Model) -> None:
        self._source = SourceTables(source)

    def save(self, draft: Draft, file: BinaryIO, way: Way | None = None, labels: bool = True) -> Saved:
        """Without `labels`, a copy leaves out the appended ZIP, and old metadata that has no name."""
        source, frozen = self._source, freeze(draft)
        metadata = updated_metadata(draft.source, frozen.model)
        if way == "copy":
            return _save_copy(source, draft, frozen, metadata, file, labels)
        if way is None and _has_shrunk(source, frozen):
            with suppress(UnknownField):  # raised before a byte is written
                return _save_copy(source, draft, frozen, metadata, file, labels)
        storage = InPlace(source)
        size = storage.writer.write(write_root(storage, draft, frozen, metadata), file)
        has_labels = zip_start(draft.source.data) is not None
        return Saved("prefix", size, list(metadata), has_labels, storage.needed_files())


def save_unchanged(model: Model, file: BinaryIO) -> None:
    stream(model.data, file)


def _has_shrunk(source: SourceTables, frozen: Frozen) -> bool:
    subgraphs, values = source.model.subgraphs, [value for own in frozen.values for value in own]
    if any(subgraph.left_out for subgraph in frozen.model.subgraphs):  # no copy can be made of one
        return False
    nodes = {id(node.origin) for own in frozen.nodes for node in own}
    buffers = {stored_buffer(source, value) for value in values}
    externals = {0, *(value.external_buffer for value in values)}
    return any(id(node) not in nodes for subgraph in subgraphs for node in subgraph.nodes) or any(
        (tensor.is_embedded and tensor.buffer not in buffers) or tensor.external_buffer not in externals
        for subgraph in subgraphs
        for tensor in subgraph.tensors
    )


def _save_copy(
    source: SourceTables, draft: Draft, frozen: Frozen, metadata: Metadata, file: BinaryIO, labels: bool
) -> Saved:
    def lay_out(tail_start: int, is_outside: bool) -> tuple[bytearray, Copied]:
        storage = Copied(source, tail_start, is_outside, labels)
        return storage.writer.head(write_root(storage, draft, frozen, metadata)), storage

    head, storage = lay_out(_ANY_START, False)
    is_large = len(head) + storage.tail.size > MAX_FLATBUFFER
    if is_large:
        head, storage = lay_out(_ANY_START, True)
    if is_large or storage.compiled.is_used:
        head, storage = lay_out(len(head), is_large)
    data, size = source.model.data, len(head) + storage.tail.size
    if storage.tail.size > byte_limit(data) + storage.new_bytes:
        raise Overlapping
    file.write(head)
    storage.tail.write(file)
    start = zip_start(data) if labels else None
    if start is not None:
        append_zip(data, start, file, size)
        size += len(data) - start
    return Saved("copy", size, list(metadata), start is not None, storage.needed_files())
