"""Changes to the verdicts, for asking what a fix would gain."""

from collections.abc import Iterable

from tflite_partition.delegates.delegate import Delegate
from tflite_partition.delegates.rule import Reason
from tflite_partition.delegates.scope import Scope


class WhatIf:
    def __init__(
        self, supported: Iterable[str] = (), kept_off: Iterable[str] = (), static: bool = False
    ) -> None:
        self.static = static

    def apply(self, delegate: Delegate, scope: Scope, rejected: dict[int, Reason]) -> dict[int, Reason]:
        return rejected
