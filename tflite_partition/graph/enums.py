"""The base of the schema's enums."""

import re
from enum import StrEnum
from typing import Any, Self


class SchemaEnum(StrEnum):
    """Members are their names as strings.

    A code that is newer than our schema is a member too: UNKNOWN_211.
    """

    __repr__ = str.__repr__

    @classmethod
    def _missing_(cls, value: object) -> Self | None:
        if not (isinstance(value, str) and re.fullmatch(r"UNKNOWN_-?\d+", value)):
            return None
        member = str.__new__(cls, value)
        member._name_ = member._value_ = value
        return member

    def __reduce_ex__(self, protocol: object) -> tuple[Any, ...]:
        return type(self), (self.value,)
