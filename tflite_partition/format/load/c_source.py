"""Finding the models that C or C++ source holds as arrays of bytes.

An array is known by its content, whatever its type and attributes. Nothing is preprocessed.
"""

import json
import re
from collections import Counter
from collections.abc import Iterator

from tflite_partition.errors import ModelError, did_you_mean
from tflite_partition.format.load.identify import HEAD_BYTES, SEPARATOR, why_no_model
from tflite_partition.format.load.validate import MAX_BUNDLE_MEMBERS, MAX_TEXT_BYTES, TEXT_TOO_LONG

_CHUNK = 1 << 20
_LONGEST_DECLARATION = 1000

# No pattern may scan far and then fail from many starts: that would take quadratic time.
_NOT_CODE = re.compile(r"""//[^\r\n]*|/\*.*?(?:\*/|\Z)|"[^"\r\n]*"?|'"'""", re.DOTALL)
_CAST = r"(?:\([\w\s]{1,40}\)\s*)?"
_IDENTIFIER = ",".join(rf"\s*{_CAST}(?:0x0*{byte:x}|{byte}|0{byte:o})u?\s*" for byte in b"TFL3")
_FIRST_ELEMENTS = r"(?:[^,{};]*,){4}" + _IDENTIFIER + r"(?![^,}])"
# Where #if chooses between two declarations, their #endif comes before the first element.
_ARRAY_START = re.compile(r"\{(?:\s*#\s*endif)?(?=" + _FIRST_ELEMENTS + ")", re.IGNORECASE)
_BARE_LIST = re.compile(_FIRST_ELEMENTS, re.IGNORECASE)  # from `xxd -i < model`, for an #include
_ELEMENT = re.compile(_CAST + r"([-+]?)(?:(0x[0-9a-f]{1,16}|[1-9][0-9]{0,2})|(0[0-7]{0,3}))u?", re.IGNORECASE)
_NAME = re.compile(r"\b(\w+)\s*(?:\[(?!\[)|=)")

_HINTS = (
    (r"\bINCBIN\(", "it embeds another file with INCBIN; name that .tflite file"),
    (r"\btensor_data0\b", "Edge Impulse's EON Compiler leaves none; export without it"),
    (r"\bextern\b[^;=]{1,200}\[\]", "it only declares an array; name the file that defines it"),
    (r"\]\s{0,80}=\s{0,80}\{", "none of its arrays has the identifier TFL3 as elements 4 to 7"),
)


class _Bytes(dict[str, int]):
    """An array has millions of elements but few spellings, so each is worked out once."""

    def __missing__(self, text: str) -> int:
        if found := _ELEMENT.fullmatch(text.strip()):
            value = int(found[1] + found[2], 0) if found[2] else int(found[1] + found[3], 8)
            if -128 <= value <= 255:
                return self.setdefault(text, value & 255)
        shown = " ".join(text.strip()[:40].split())
        what = f"{shown!r}, which is not a byte" if shown else "two commas with nothing between them"
        raise ModelError(f"the C array holds {what}")


def holds_model(data: memoryview) -> bool:
    return len(data) <= MAX_TEXT_BYTES and bool(_arrays(_code(data)))


def find_arrays(
    data: memoryview, path: str, wanted: str | None
) -> Iterator[tuple[str, memoryview | ModelError]]:
    """Yield each model's path and bytes, or why it cannot be read. A file's only array goes by the file."""
    try:
        code = _code(data)
        arrays = _arrays(code)
        if not arrays:
            raise ModelError(_why_no_array(code, data))
        if wanted is not None and wanted not in arrays:
            raise ModelError(
                f"the file has no model array {wanted!r}{did_you_mean(wanted, list(arrays)[:1000])}"
            )
    except ModelError as error:
        yield path if wanted is None else path + SEPARATOR + wanted, error
        return
    for name in arrays if wanted is None else [wanted]:
        shown = path if wanted is None and len(arrays) == 1 else path + SEPARATOR + name
        try:
            yield shown, _elements(code, *arrays[name])
        except ModelError as error:
            yield shown, error


def _code(data: memoryview) -> str:
    """The text without its comments and strings."""
    if len(data) > MAX_TEXT_BYTES:
        raise ModelError(TEXT_TOO_LONG)
    text = str(data, json.detect_encoding(bytes(data[:4])), "replace")
    for escape in ("\\\r\n", "\\\n", "\\\\", '\\"'):
        text = text.replace(escape, "")
    return _NOT_CODE.sub(" ", text)


def _arrays(code: str) -> dict[str, tuple[int, int]]:
    """By name, where each array's elements start and end. The end is -1 if it is never closed."""
    if "{" not in code:
        return {"array": (0, len(code))} if _BARE_LIST.match(code) else {}
    arrays: dict[str, tuple[int, int]] = {}
    copies: Counter[str] = Counter()
    position = 0
    while found := _ARRAY_START.search(code, position):
        name = _name(code[max(position, found.start() - _LONGEST_DECLARATION) : found.start()])
        copies[name] += 1
        position = code.find("}", found.end())
        arrays[name if copies[name] == 1 else f"{name}~{copies[name]}"] = found.end(), position
        if position < 0:
            break
        if len(arrays) > MAX_BUNDLE_MEMBERS:
            raise ModelError(f"the file has more than {MAX_BUNDLE_MEMBERS:,} arrays, which is the limit")
    return arrays


def _name(before: str) -> str:
    """The last name before a `[`, or else before a `=`: an attribute may stand between the two."""
    names = list(_NAME.finditer(before.rpartition(";")[2]))
    chosen = [found for found in names if found[0].endswith("[")] or names
    return chosen[-1][1] if chosen else "array"


def _elements(code: str, start: int, end: int) -> memoryview:
    if end < 0:
        raise ModelError("the file is truncated: the C array has no closing brace")
    model, byte_of = bytearray(), _Bytes().__getitem__
    while start < end:
        comma = code.find(",", start + _CHUNK, end)
        elements = code[start : end if comma < 0 else comma].split(",")
        if comma < 0 and not elements[-1].strip():
            elements.pop()
        model.extend(map(byte_of, elements))
        start = end if comma < 0 else comma + 1
    return memoryview(bytes(model))


def _why_no_array(code: str, data: memoryview) -> str:
    for pattern, hint in _HINTS:
        if re.search(pattern, code):
            return f"this C source holds no TFLite model: {hint}"
    return why_no_model(bytes(data[:HEAD_BYTES]))
