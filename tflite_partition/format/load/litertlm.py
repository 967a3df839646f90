"""The models inside a .litertlm file (LiteRT-LM, schema/core/litertlm_header_schema.fbs)."""

from collections.abc import Iterator

from tflite_partition.errors import ModelError
from tflite_partition.format.flatbuffer import reader
from tflite_partition.format.flatbuffer.reader import Table
from tflite_partition.format.load.limits import MAX_BUNDLE_MEMBERS

_MAJOR_VERSION = 1
_HEADER_START = 32
_MODEL_SECTION = 3
_STRING_VALUE = 9
_MAX_ITEMS = 256


def model_sections(data: memoryview) -> Iterator[tuple[str, int, int]]:
    """Yield each model's name, start and size. The name is its `model_type`, or else its section's number."""
    if (major := reader.number(data, 8, "I")) != _MAJOR_VERSION:
        raise ModelError(f"this .litertlm file has format version {major}; only {_MAJOR_VERSION} is known")
    header = reader.span(data, 0, reader.number(data, 24, "Q"))[_HEADER_START:]
    root = Table.root(header, "LiteRTLMMetaData")
    sections = _children(Table(header, _target(root, 1), "SectionMetadata"), 0, MAX_BUNDLE_MEMBERS)
    for index, section in enumerate(sections):
        if _scalar(section, 3, "B") == _MODEL_SECTION:
            start, end = _scalar(section, 1, "Q"), _scalar(section, 2, "Q")
            yield f"{_model_type(section) or f'section_{index}'}.tflite", start, max(end - start, 0)


def _model_type(section: Table) -> str | None:
    for item in _children(section, 0, _MAX_ITEMS) if section.slot_position(0) else ():
        if _scalar(item, 1, "B") == _STRING_VALUE and _text(item) == "model_type":
            return _text(Table(item.data, _target(item, 2), "StringValue"))
    return None


def _scalar(table: Table, slot: int, code: str) -> int:
    stored = table.slot_position(slot)
    return stored and int(reader.number(table.data, stored, code))


def _target(table: Table, slot: int) -> int:
    if not (stored := table.slot_position(slot)):
        raise ModelError("the .litertlm header is damaged: a required field is missing")
    return reader.follow(table.data, stored)


def _text(table: Table) -> str:
    return str(reader.vector_bytes(table.data, _target(table, 0))[:256], "utf-8", "replace")


def _children(table: Table, slot: int, limit: int) -> list[Table]:
    position = _target(table, slot)
    if len(reader.vector_bytes(table.data, position, 4)) > 4 * limit:
        raise ModelError(f"the .litertlm header lists more than {limit:,} entries, which is the limit")
    return [Table(table.data, child, "") for child in reader.table_positions(table.data, position)]
