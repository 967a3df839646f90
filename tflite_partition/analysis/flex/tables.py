"""The generated tables beside this file, read on first use."""

import os
from functools import cache


@cache
def builtin_types() -> dict[str, list[str]]:
    """For each TensorFlow op that has a builtin, the element types for which the converter uses it."""
    return _read("builtin_types.txt")


@cache
def library_by_op() -> dict[str, str]:
    """Every op of TensorFlow itself, and those of other libraries that the converter turns into Flex ops."""
    return {op: library for library, ops in _read("ops_by_library.txt").items() for op in ops}


def _read(name: str) -> dict[str, list[str]]:
    """After a comment, each row is `key: names`, and goes on in indented lines."""
    with open(os.path.join(os.path.dirname(__file__), name), encoding="utf-8") as file:
        rows = file.read().replace("\n ", " ").splitlines()[1:]
    return {key: names.split() for key, _, names in (row.partition(":") for row in rows)}
