"""Building bundles of models, for tests and as seeds for fuzzing."""

import io
import struct
import zipfile
from collections.abc import Mapping, Sequence

import flatbuffers

_MODEL_SECTION, _STRING_VALUE, _HEADER_START, _BLOCK = 3, 9, 32, 1024


def zipped(members: Mapping[str, bytes], compression: int = zipfile.ZIP_STORED, prefix: bytes = b"") -> bytes:
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        for name, data in members.items():
            archive.writestr(zipfile.ZipInfo(name), data, compression)
    return prefix + file.getvalue()


def litertlm(models: Sequence[tuple[str | None, bytes]]) -> bytes:
    """Each model comes with its `model_type`, or None."""
    builder = flatbuffers.Builder()

    def table(offsets: Mapping[int, int], numbers: Mapping[int, int]) -> int:
        builder.StartObject(4)
        for slot, offset in offsets.items():
            builder.PrependUOffsetTRelativeSlot(slot, offset, 0)
        for slot, number in numbers.items():  # little-endian, so a byte field reads its value too
            builder.PrependUint64Slot(slot, number, 0)
        return int(builder.EndObject())

    def vector(tables: Sequence[int]) -> int:
        builder.StartVector(4, len(tables), 4)
        for offset in reversed(tables):
            builder.PrependUOffsetTRelative(offset)
        return int(builder.EndVector())

    def item(key: str, text: str) -> int:
        value = table({0: builder.CreateString(text)}, {})
        return table({0: builder.CreateString(key), 2: value}, {1: _STRING_VALUE})

    sections, start = [], _BLOCK
    for model_type, data in models:
        items = vector([item("model_type", model_type)] if model_type else [])
        sections.append(table({0: items}, {1: start, 2: start + len(data), 3: _MODEL_SECTION}))
        start += len(data)
    builder.Finish(table({1: table({0: vector(sections)}, {})}, {}))
    header = bytes(builder.Output())
    head = struct.pack("<8s4IQ", b"LITERTLM", 1, 5, 0, 0, _HEADER_START + len(header)) + header
    return head.ljust(_BLOCK, b"\0") + b"".join(data for _, data in models)
