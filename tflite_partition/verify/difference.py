"""How far one array is from another."""

from typing import Any

from tflite_partition.formatting import counted
from tflite_partition.verify.runtime import Unreadable


def unequal_bits(expected: Any, actual: Any) -> str | None:
    if isinstance(actual, Unreadable) and not isinstance(expected, Unreadable):
        return "it is empty and cannot be read"
    is_text = expected.dtype.kind in "SO"
    if expected.shape != actual.shape or (expected.dtype != actual.dtype and not is_text):
        return f"it is {actual.dtype}{list(actual.shape)}, not {expected.dtype}{list(expected.shape)}"
    if is_text:
        unequal = int((expected != actual).sum())
    elif expected.tobytes() == actual.tobytes():
        return None
    else:
        bits = f"V{expected.itemsize}"
        unequal = int((expected.ravel().view(bits) != actual.ravel().view(bits)).sum())
    return f"{unequal:,} of {counted(expected.size, 'element')}" if unequal else None
