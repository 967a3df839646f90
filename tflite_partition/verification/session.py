"""Sequences of invokes."""

from types import MappingProxyType
from typing import NamedTuple

from tflite_partition.verification.inputs import Growth, Level, Step, Style
from tflite_partition.verification.recording import Probes

TURNS = 3  # lost state shows from the second


class Session(NamedTuple):
    """The invokes that one interpreter makes, in order."""

    steps: tuple[Step, ...]
    xnnpack: bool = False
    probes: Probes = MappingProxyType({})

    @property
    def kernels(self) -> str:
        return "with XNNPACK" if self.xnnpack else "on the CPU kernels"


def first_session(style: Style, level: Level | None = None) -> Session:
    return Session(tuple(Step(style, turn, level=level) for turn in range(TURNS)))


def there_and_back(style: Style, growth: Growth) -> Session:
    return Session(tuple(Step(style, TURNS + turn, growth if turn % 2 else None) for turn in range(4)))
