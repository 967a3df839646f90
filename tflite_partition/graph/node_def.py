"""The TensorFlow NodeDef that a Flex op carries in its custom options.

The protobuf is read to a fixed depth, in time linear in its size. Large values are summed up.
"""

from collections.abc import Iterator
from itertools import islice
from math import isfinite
from struct import iter_unpack
from typing import Any, NamedTuple

from tflite_partition.errors import ModelError
from tflite_partition.graph import flexbuffer

MAX_TEXT_BYTES = 256  # a SentencePiece op holds its whole vocabulary in one attribute
MAX_LIST_ITEMS = 64

_DTYPES = (
    "invalid", "float32", "float64", "int32", "uint8", "int16", "int8", "string", "complex64", "int64",
    "bool", "qint8", "quint8", "qint32", "bfloat16", "qint16", "quint16", "uint16", "complex128", "float16",
    "resource", "variant", "uint32", "uint64", "float8_e5m2", "float8_e4m3fn", "float8_e4m3fnuz",
    "float8_e4m3b11fnuz", "float8_e5m2fnuz", "int4", "uint4", "int2", "uint2",
)  # fmt: skip

# Field numbers. Those from _TEXT to _TENSOR mean the same in an AttrValue and in its ListValue.
_NAME, _OP, _ATTRIBUTE = 1, 2, 5
_LIST, _TEXT, _INT, _FLOAT, _BOOL, _TYPE, _SHAPE, _TENSOR, _PLACEHOLDER, _FUNCTION = range(1, 11)
_LISTED_FUNCTION = 9
_FIXED_SIZES = {1: 8, 5: 4}  # by wire type
_WIRE_TYPES = frozenset({0, 2, *_FIXED_SIZES})
_TEXT_TAGS = frozenset(number << 3 | 2 for number in range(1, 16))

Field = int | bytes
SeenAttributes = dict[tuple[Field, ...], dict[str, Any]]  # by their serialized entries


class NodeDef(NamedTuple):
    name: str
    op: str
    attributes: dict[str, Any]  # sorted by name; every value is fit for JSON


def read_node_def(custom_options: memoryview | bytes, seen: SeenAttributes | None = None) -> NodeDef:
    """The options are a FlexBuffer vector of two strings: the op's name and the serialized NodeDef.

    A model's nodes repeat most of their attributes, so a `seen` that they share saves most of the work.
    """
    return _node_def(_serialized(custom_options), {} if seen is None else seen)


def exact_attributes(custom_options: memoryview | bytes) -> dict[str, Any]:
    """The attributes to compute with: floats are not rounded, and lists are whole."""
    entries = (dict(_fields(f)) for number, f in _fields(_serialized(custom_options)) if number == _ATTRIBUTE)
    return {_name(entry.get(1)): _attribute(entry.get(2), None) for entry in entries}


def _serialized(custom_options: memoryview | bytes) -> bytes:
    if (text := flexbuffer.second_of_short_pair(custom_options)) is not None:
        return text
    parts = flexbuffer.loads(custom_options)
    if isinstance(parts, list) and len(parts) == 2 and type(parts[0]) is type(parts[1]) is bytes:
        return parts[1]
    raise _damaged()


def _damaged() -> ModelError:
    return ModelError("a Flex op's options hold no valid NodeDef")


def _node_def(message: bytes, seen: SeenAttributes) -> NodeDef:
    last, listed = {}, []
    for number, field in _fields(message):
        if number == _ATTRIBUTE:
            listed.append(field)
        else:
            last[number] = field
    if (entries := tuple(listed)) not in seen:
        found = {
            _name(entry.get(1)): _for_display(_attribute(entry.get(2), MAX_LIST_ITEMS + 1))
            for entry in map(dict, map(_fields, entries))
        }
        seen[entries] = dict(sorted(found.items()))
    return NodeDef(_name(last.get(_NAME)), _name(last.get(_OP)), seen[entries])


def _for_display(value: Any) -> Any:
    """Floats are rounded to what a float32 holds. JSON has no NaN or infinity, so those are text."""
    if isinstance(value, list):
        return [*map(_for_display, value[:MAX_LIST_ITEMS]), *["..."] * (len(value) > MAX_LIST_ITEMS)]
    if isinstance(value, float):
        return float(f"{value:.7g}") if isfinite(value) else str(value)
    return value


def _attribute(message: Field | None, most_items: int | None) -> Any:
    for number, field in _fields(message):
        if number == _LIST:
            return list(islice(_items(field), most_items))
        if number <= _FUNCTION:
            return _value(number, field)
    return None


def _items(message: Field) -> Iterator[Any]:
    for number, field in _fields(message):
        if number == _FLOAT:
            yield from _floats(field)
        elif number in (_INT, _BOOL, _TYPE) and not isinstance(field, int):
            at = 0
            while at < len(field):
                item, at = _varint(field, at)
                yield _value(number, item)
        elif _TEXT <= number <= _LISTED_FUNCTION:
            yield _value(_FUNCTION if number == _LISTED_FUNCTION else number, field)


def _value(number: int, field: Field) -> Any:
    if number in (_TEXT, _PLACEHOLDER):
        return _text(_bytes(field))
    if number == _FLOAT:
        return next(_floats(field), None)
    if number == _SHAPE:
        return _shape(field)
    if number == _TENSOR:
        tensor = dict(_fields(field))
        return {"dtype": _value(_TYPE, tensor.get(1, 0)), "shape": _shape(tensor.get(2))}
    if number == _FUNCTION:
        return _name(dict(_fields(field)).get(_NAME))
    if not isinstance(field, int):
        raise _damaged()
    if number == _TYPE:
        return _DTYPES[field] if 0 <= field < len(_DTYPES) else f"dtype_{field}"
    return bool(field) if number == _BOOL else field


def _shape(message: Field | None) -> list[int] | None:
    """None where the rank is unknown."""
    if dict(_fields(message)).get(3):
        return None
    dimensions = (dict(_fields(field)) for number, field in _fields(message) if number == 2)
    return [_value(_INT, dimension.get(1, 0)) for dimension in islice(dimensions, MAX_LIST_ITEMS)]


def _floats(field: Field) -> Iterator[float]:
    data = _bytes(field)
    if len(data) % 4:
        raise _damaged()
    return (x for (x,) in iter_unpack("<f", data))


def _text(data: bytes) -> str:
    text = str(data[:MAX_TEXT_BYTES], "utf-8", "replace")
    return text if len(data) <= MAX_TEXT_BYTES and "\ufffd" not in text else f"<{len(data)} bytes>"


def _name(field: Field | None) -> str:
    return "" if field is None else str(_bytes(field), "utf-8", "replace")


def _bytes(field: Field) -> bytes:
    if isinstance(field, int):
        raise _damaged()
    return field


def _fields(message: Field | None) -> Iterator[tuple[int, Field]]:
    data, at = b"" if message is None else _bytes(message), 0
    end = len(data)
    while at < end:
        tag = data[at]
        if tag in _TEXT_TAGS and at + 1 < end and (size := data[at + 1]) < 0x80 and at + 2 + size <= end:
            at += 2 + size  # nearly every field is such: a byte each for its tag and its length
            yield tag >> 3, data[at - size : at]
            continue
        tag, at = _varint(data, at)
        number, wire_type = tag >> 3, tag & 7
        if number < 1 or wire_type not in _WIRE_TYPES:
            raise _damaged()
        value, at = (_FIXED_SIZES[wire_type], at) if wire_type in _FIXED_SIZES else _varint(data, at)
        if wire_type == 0:
            yield number, value
        elif 0 <= value <= end - at:
            yield number, data[at : at + value]
            at += value
        else:
            raise _damaged()


def _varint(data: bytes, start: int) -> tuple[int, int]:
    """A signed 64-bit number, and the position after it."""
    if start < len(data) and data[start] < 0x80:
        return data[start], start + 1
    value = 0
    for step, byte in enumerate(data[start : start + 10]):
        value |= (byte & 0x7F) << 7 * step
        if byte < 0x80:
            return (value + 2**63) % 2**64 - 2**63, start + step + 1
    raise _damaged()
