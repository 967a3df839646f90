"""Read FlexBuffers, the format of custom options and composite attributes."""

from struct import unpack_from
from typing import Any

from tflite_partition.errors import ModelError

MAX_DEPTH = 64
# Offsets may be shared, so a few bytes can spell a huge value. Decoding may cost this much and no more.
_BUDGET_PER_BYTE, _BASE_BUDGET = 8, 4096

_NULL, _INT, _UINT, _FLOAT, _KEY, _STRING = range(6)
_MAP, _VECTOR, _BLOB, _BOOL = 9, 10, 25, 26
_INLINE = frozenset((_NULL, _INT, _UINT, _FLOAT, _BOOL))
_INDIRECT = {6: _INT, 7: _UINT, 8: _FLOAT}
# A vector of strings (15) does not record the width of their lengths, so they are read as keys are.
_TYPED_VECTORS = {11: _INT, 12: _UINT, 13: _FLOAT, 14: _KEY, 15: _KEY, 36: _BOOL}
_FIXED_VECTORS = {16 + step: (_INT + step % 3, 2 + step // 3) for step in range(9)}  # (element, length)
_FLOAT_CODES = {2: "<e", 4: "<f", 8: "<d"}
_WIDTHS = (1, 2, 4, 8)
_SHORT_PAIR_END = bytes([_STRING << 2, _STRING << 2, 4, _VECTOR << 2, 1])  # the two types, and the root


def loads(data: memoryview | bytes) -> Any:
    """Decode a whole buffer. Strings and blobs come back as bytes, map keys as str, vectors as lists."""
    if len(data) < 3 or data[-1] not in _WIDTHS:
        raise _damaged("it has no root")
    width = data[-1]
    return _Reader(bytes(data)).packed(len(data) - 2 - width, width, data[-2], 0)


def second_of_short_pair(data: memoryview | bytes) -> bytes | None:
    """A quick way for two strings in under 256 bytes, which most Flex ops hold. None for anything else."""
    if len(data) < 10 or data[-8] != 2 or data[-5:] != _SHORT_PAIR_END:
        return None
    first, second = len(data) - 7 - data[-7], len(data) - 6 - data[-6]
    if min(first, second) < 1 or max(first + data[first - 1], end := second + data[second - 1]) > len(data):
        return None
    return bytes(data[second:end])


def _damaged(why: str) -> ModelError:
    return ModelError(f"a FlexBuffer is damaged: {why}")


class _Reader:
    def __init__(self, data: bytes) -> None:
        self._data = data
        self._budget = _BUDGET_PER_BYTE * len(data) + _BASE_BUDGET
        self._texts: dict[tuple[int, int], bytes] = {}
        self._names: dict[bytes, str] = {}

    def packed(self, at: int, width: int, packed_type: int, depth: int) -> Any:
        return self._value(at, width, packed_type >> 2, _WIDTHS[packed_type & 3], depth)

    def _value(self, at: int, width: int, kind: int, target_width: int, depth: int) -> Any:
        if kind in _INLINE:
            return self._scalar(at, width, kind)
        target = at - self._unsigned(at, width)
        if kind == _KEY:
            return self._text(target, 0)
        if kind in (_STRING, _BLOB):
            return self._text(target, target_width)
        if kind in _INDIRECT:
            return self._scalar(target, target_width, _INDIRECT[kind])
        if kind in _FIXED_VECTORS:
            return self._typed_vector(target, target_width, *_FIXED_VECTORS[kind])
        if kind in _TYPED_VECTORS:
            length = self._length(target, target_width)
            return self._typed_vector(target, target_width, _TYPED_VECTORS[kind], length)
        if kind == _VECTOR:
            return self._vector(target, target_width, depth + 1)
        if kind == _MAP:
            return self._map(target, target_width, depth + 1)
        raise _damaged(f"type {kind} is unknown")

    def _scalar(self, at: int, width: int, kind: int) -> bool | int | float | None:
        raw = self._slice(at, width)
        if kind == _FLOAT:
            if width not in _FLOAT_CODES:
                raise _damaged("a float is one byte wide")
            return float(unpack_from(_FLOAT_CODES[width], raw)[0])
        number = int.from_bytes(raw, "little", signed=kind == _INT)
        return None if kind == _NULL else bool(number) if kind == _BOOL else number

    def _text(self, at: int, length_width: int) -> bytes:
        """Without a length, the text ends at a zero byte. Builders share text, so each is read once."""
        text = self._texts.get((at, length_width))
        if text is None:
            size = self._length(at, length_width) if length_width else self._data.find(0, at) - at
            text = self._texts[at, length_width] = self._slice(at, size)
            self._spend(size)
        return text

    def _typed_vector(self, at: int, width: int, kind: int, length: int) -> list[Any]:
        self._spend(length)
        return [self._value(at + step * width, width, kind, 1, 0) for step in range(length)]

    def _vector(self, at: int, width: int, depth: int) -> list[Any]:
        if depth > MAX_DEPTH:
            raise _damaged(f"it is nested more than {MAX_DEPTH} deep")
        length = self._length(at, width)
        self._spend(length)
        types = self._slice(at + length * width, length)
        return [self.packed(at + step * width, width, packed, depth) for step, packed in enumerate(types)]

    def _map(self, at: int, width: int, depth: int) -> dict[str, Any]:
        keys_at = at - 3 * width - self._unsigned(at - 3 * width, width)
        keys_width = self._unsigned(at - 2 * width, width)
        if keys_width not in _WIDTHS or self._length(keys_at, keys_width) != self._length(at, width):
            raise _damaged("a map's keys do not match its values")
        keys = self._typed_vector(keys_at, keys_width, _KEY, self._length(at, width))
        return dict(zip(map(self._name, keys), self._vector(at, width, depth), strict=True))

    def _name(self, key: bytes) -> str:
        if key not in self._names:
            self._names[key] = key.decode(errors="replace")
        return self._names[key]

    def _length(self, at: int, width: int) -> int:
        return self._unsigned(at - width, width)

    def _unsigned(self, at: int, width: int) -> int:
        if width == 1 and 0 <= at < len(self._data):  # in nearly every Flex op
            return self._data[at]
        return int.from_bytes(self._slice(at, width), "little")

    def _slice(self, at: int, size: int) -> bytes:
        if at < 0 or size < 0 or at + size > len(self._data):
            raise _damaged("it points outside itself")
        return self._data[at : at + size]

    def _spend(self, cost: int) -> None:
        self._budget -= cost
        if self._budget < 0:
            raise _damaged("it describes far more values than it holds")
