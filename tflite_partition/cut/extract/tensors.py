"""From what follows `--input` or `--output` to a tensor, and back."""

import re

from tflite_partition.cut.submodel.section import Ports
from tflite_partition.errors import ConfigError, did_you_mean
from tflite_partition.formatting import counted, shorten
from tflite_partition.graph.model import Subgraph

_INDEX = re.compile(r"(?:[Tt]?#)?([0-9]{1,18})")  # T#12 is how TensorFlow's Analyzer writes it
_MAX_SHOWN = 8


class TensorFinder:
    """A tensor's own name wins over a signature's name for another, and both win over a bare index."""

    def __init__(self, subgraph: Subgraph, ports: Ports) -> None:
        self._subgraph = subgraph
        self._by_name: dict[str, list[int]] = {}
        for tensor in subgraph.tensors:
            self._by_name.setdefault(tensor.name, []).append(tensor.index)
        self._by_name.pop("", None)
        for name, index in ports:
            self._by_name.setdefault(name, [index])

    def find(self, typed: str) -> int:
        count = len(self._subgraph.tensors)
        if named := self._by_name.get(typed):
            if len(named) > 1:
                choices = ", ".join(f"T#{index}" for index in named[:_MAX_SHOWN])
                raise ConfigError(
                    f"{len(named)} tensors are named {typed!r}; give an index, such as {choices}"
                )
            return named[0]
        if not (found := _INDEX.fullmatch(typed)):
            raise ConfigError(f"no tensor is named {typed!r}{self._suggestion(typed)}")
        if int(found[1]) >= count:
            where = f"subgraph {self._subgraph.index} has {counted(count, 'tensor')}"
            raise ConfigError(f"there is no tensor {found[1]}: {where}, numbered from 0")
        return int(found[1])

    def _suggestion(self, typed: str) -> str:
        """Converters join the names of fused ops, so a user often knows only a piece of the name."""
        holders = [name for name in self._by_name if typed and typed.casefold() in name.casefold()]
        return (
            f" (did you mean {min(holders, key=len)!r}?)" if holders else did_you_mean(typed, self._by_name)
        )


def described(subgraph: Subgraph, index: int) -> str:
    name = subgraph.tensors[index].name
    return f"T#{index} ({shorten(name, 60)})" if name else f"T#{index}"


def listed(subgraph: Subgraph, indices: list[int]) -> str:
    shown = ", ".join(described(subgraph, index) for index in indices[:_MAX_SHOWN])
    return shown + (f" and {len(indices) - _MAX_SHOWN} more" if len(indices) > _MAX_SHOWN else "")
