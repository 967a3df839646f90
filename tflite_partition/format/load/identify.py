"""Telling by content what a file is, and naming it when it is no model."""

from typing import NamedTuple

from tflite_partition.errors import ModelError
from tflite_partition.graph.model import CNames

MODEL, ZIP, LITERTLM = "model", "zip", "litertlm"
HEAD_BYTES = 512
SEPARATOR = "::"  # between a bundle and its member
MODEL_SUFFIXES = (".tflite", ".lite", ".tfl")
ARCHIVE_SUFFIXES = (".zip", ".apk", ".aar", ".aab", ".xapk", ".apks", ".ipa")  # these need not hold a model
BUNDLE_SUFFIXES = (".task", ".litertlm", *ARCHIVE_SUFFIXES)
SOURCE_SUFFIXES = (".c", ".cc", ".cpp", ".cxx", ".h", ".hh", ".hpp", ".hxx", ".inc", ".ino")
INPUT_SUFFIXES = MODEL_SUFFIXES + BUNDLE_SUFFIXES + SOURCE_SUFFIXES
EMPTY_BUNDLE = "the bundle holds no TFLite model"

_CONVERT = "convert it to .tflite first"
_UNPACK = "unpack it first"
_TEXT, _JSON = "text", "JSON text"
_SIGNATURES = (
    (0, b"version https://git-lfs", "a Git LFS pointer", "run `git lfs pull`"),
    (0, b"/annex/objects/", "a git-annex pointer", "run `git annex get`"),
    (0, b"\x1f\x8b", "gzip data", _UNPACK),
    (0, b"BZh", "bzip2 data", _UNPACK),
    (0, b"\xfd7zXZ\0", "xz data", _UNPACK),
    (0, b"\x28\xb5\x2f\xfd", "zstd data", _UNPACK),
    (0, b"7z\xbc\xaf\x27\x1c", "a 7-Zip archive", _UNPACK),
    (257, b"ustar", "a tar archive", _UNPACK),
    (0, b"\x89HDF\r\n\x1a\n", "an HDF5 (Keras) file", _CONVERT),
    (0, b"GGUF", "a GGUF model", _CONVERT),
    (4, b"ET12", "an ExecuTorch program", _CONVERT),
    (4, b"ORTM", "an ONNX Runtime model", _CONVERT),
    (8, b'{"', "a safetensors file", _CONVERT),
    *((0, b"\x80" + bytes([protocol]), "a Python pickle (PyTorch?)", _CONVERT) for protocol in range(2, 6)),
    (0, b"\x89PNG", "a PNG image", ""),
    (0, b"\xff\xd8\xff", "a JPEG image", ""),
    (0, b"\x7fELF", "an ELF program or library", ""),
)


def kind_of(head: bytes) -> str | None:
    if head[4:8] == b"TFL3":
        return MODEL
    if head.startswith(b"LITERTLM"):
        return LITERTLM
    # MediaPipe pads a .task before its first header, to align the members.
    if head[:16].lstrip(b"\0").startswith((b"PK\3\4", b"PK\5\6")) or head[2:6] == b"PK\3\4":
        return ZIP
    return None


def may_be_source(head: bytes) -> bool:
    """Whether a file that `kind_of` does not know is worth searching for C arrays."""
    return (_recognise(head) or ("",))[0] in (_TEXT, _JSON)


def why_no_model(head: bytes) -> str:
    """A sentence for a file that `kind_of` does not know."""
    if not head:
        return "the file is empty"
    found = _recognise(head)
    if found is None and len(head) < 8:
        return f"the file is truncated: it has only {len(head)} bytes"
    if found is None:
        return "this is not a TFLite model: bytes 4 to 7 are not the identifier TFL3"
    what, advice = found
    return f"this is {what}, not a TFLite model" + (f"; {advice}" if advice else "")


def _recognise(head: bytes) -> tuple[str, str] | None:
    for offset, magic, what, advice in _SIGNATURES:
        if head.startswith(magic, offset):
            return what, advice
    text = head.removeprefix(b"\xef\xbb\xbf").lstrip().lower()
    if text.startswith(b"<"):
        is_html = b"html" in text or b"<head" in text or b"<body" in text
        return "an HTML page" if is_html else "an XML document", "the download may have failed"
    if head[:1] == b"\x08" and head[2:3] == b"\x12" and head[1] == 1:
        return "a protocol buffer (a TensorFlow SavedModel?)", _CONVERT
    if head[:1] == b"\x08" and head[2:3] in (b"\x12", b"\x3a"):
        return "a protocol buffer (an ONNX model?)", _CONVERT
    if head[:1] == b"\n" and b"Placeholder" in head:
        return "a protocol buffer (a TensorFlow GraphDef?)", _CONVERT
    from json import detect_encoding

    characters = str(head, detect_encoding(head), "replace")
    is_readable = all(each >= " " or each.isspace() for each in characters)
    may_be_cut_model = len(head) < 4 or (len(head) < 8 and 0 in head)  # it begins with a small offset
    if not may_be_cut_model and is_readable and any(map(str.isascii, characters)):
        return _JSON if text.startswith((b"{", b"[")) else _TEXT, ""
    if len(head) >= 8 and not any(head):
        return "a run of zero bytes", "the download or copy may have failed"
    return None


class FoundModel(NamedTuple):
    """In a bundle or in C source."""

    path: str
    data: memoryview | ModelError  # or why it cannot be read
    c_names: CNames | None = None
