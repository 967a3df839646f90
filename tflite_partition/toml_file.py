"""Reading a TOML file, and checking its keys and the types of its values.

Every fault is a ConfigError that names the file and the key.
"""

from collections.abc import Collection, Iterator, Mapping
from typing import Any, TypeVar, cast

from tflite_partition.errors import ConfigError, did_you_mean

MAX_BYTES = 16 << 20

_Value = TypeVar("_Value")
_KINDS = {
    bool: "true or false", int: "an integer", float: "a number",
    str: "a string", list: "an array", dict: "a table",
}  # fmt: skip


def read_toml(path: str) -> "TomlTable":
    import json
    import tomllib

    try:
        with open(path, "rb") as file:
            data = file.read(MAX_BYTES + 1)
    except (OSError, ValueError) as error:
        raise ConfigError(f"{path}: cannot be read: {getattr(error, 'strerror', error)}") from None
    if len(data) > MAX_BYTES:
        raise ConfigError(f"{path}: is larger than {MAX_BYTES >> 20} MiB, the limit for a TOML file")
    try:  # Windows editors write a byte order mark, and PowerShell's `>` writes UTF-16
        return TomlTable(tomllib.loads(data.decode(json.detect_encoding(data))), path)
    except UnicodeDecodeError:
        raise ConfigError(f"{path}: is not text in UTF-8") from None
    except ValueError as error:
        raise ConfigError(f"{path}: is not valid TOML: {error}") from None
    except RecursionError:
        raise ConfigError(f"{path}: is nested too deeply") from None


class TomlTable:
    """A TOML table that knows where it stands. Its getters return None, or nothing, for an absent key."""

    def __init__(self, values: Mapping[str, Any], path: str, place: str = "") -> None:
        self.values, self.path, self.place = values, path, place

    def __contains__(self, key: str) -> bool:
        return key in self.values

    def __iter__(self) -> Iterator[str]:
        return iter(self.values)

    def error(self, message: str, key: str = "") -> ConfigError:
        """Such as `npu.toml: ops.ADD.types: unknown type 'INT9'`."""
        return ConfigError(": ".join(filter(None, (self.path, self._place_of(key), message))))

    def allow_only(self, known: Collection[str], noun: str = "key") -> None:
        for key in self.values:
            if key not in known:
                raise self.error(unknown(noun, key, known))

    def get(self, key: str, kind: type[_Value]) -> _Value | None:
        """`kind` is bool, int, float (which takes integers too), str, list or dict."""
        return self._checked(self.values[key], kind, key) if key in self.values else None

    def require(self, key: str, kind: type[_Value]) -> _Value:
        if key not in self.values:
            raise self.error(f"the key {key!r} is missing")
        return self._checked(self.values[key], kind, key)

    def integer(self, key: str, least: int = 0) -> int | None:
        value = self.get(key, int)
        if value is not None and value < least:
            raise self.error(f"must be at least {least}, not {value}", key)
        return value

    def array(self, key: str, kind: type[_Value]) -> list[_Value] | None:
        """One value without brackets counts as an array of one."""
        if key not in self.values:
            return None
        items = self.values[key]
        if not isinstance(items, list):
            return [self._checked(items, kind, key)]
        return [self._checked(item, kind, f"{key}[{index}]") for index, item in enumerate(items)]

    def table(self, key: str) -> "TomlTable":
        return TomlTable(self.get(key, dict) or {}, self.path, self._place_of(key))

    def tables(self, key: str) -> list["TomlTable"]:
        """The entries of `[[key]]`."""
        entries = enumerate(self.array(key, dict) or ())
        return [TomlTable(values, self.path, self._place_of(f"{key}[{index}]")) for index, values in entries]

    def _place_of(self, key: str) -> str:
        return ".".join(filter(None, (self.place, key)))

    def _checked(self, value: Any, kind: type[_Value], key: str) -> _Value:
        if type(value) is not kind and not (kind is float and type(value) is int):
            raise self.error(f"must be {_KINDS[kind]}, not {_shown(value)}", key)
        return cast(_Value, value)


def unknown(noun: str, typed: str, known: Collection[str]) -> str:
    """A message with the nearest known name, or else with all of them if they are few."""
    choices = f" (choose from {', '.join(known)})" if 0 < len(known) <= 24 else ""
    return f"unknown {noun} {typed!r}{did_you_mean(typed, known) or choices}"


def _shown(value: Any) -> str:
    if isinstance(value, list | dict):
        return _KINDS[type(value)]
    if isinstance(value, str):
        return f"the string {value[:40]!r}"
    return "null" if value is None else str(value).lower()
