"""Changes to the verdicts, for asking what a fix would gain."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from tflite_partition.delegates.delegate import Delegate
from tflite_partition.delegates.rule import Finding
from tflite_partition.delegates.scope import Scope

if TYPE_CHECKING:
    from tflite_partition.delegates.verdict_change import VerdictChange


class WhatIf:
    """Each spec is `[DELEGATE:]ITEM,...`, and an item is an op, a range of nodes or a rule's id."""

    def __init__(
        self,
        chain: Sequence[Delegate] = (),
        supported: Sequence[str] = (),
        kept_off: Sequence[str] = (),
        static: bool = False,
    ) -> None:
        self.static = static
        self._changes: list[VerdictChange] = []
        if supported or kept_off:
            from tflite_partition.delegates.verdict_change import parse_change

            self._changes += [parse_change(spec, chain, False) for spec in supported]
            self._changes += [parse_change(spec, chain, True) for spec in kept_off]
        self.flags = [
            *(f"--assume-supported {spec}" for spec in supported),
            *(f"--keep-off {spec}" for spec in kept_off),
            *(["--assume-static"] if static else []),
        ]

    def last_node(self, keeps_off: bool) -> int:
        """The highest index that the specs of one flag name, or -1."""
        return max((each.nodes.last for each in self._changes if each.keeps_off == keeps_off), default=-1)

    def apply(self, delegate: Delegate, scope: Scope, rejected: dict[int, Finding]) -> dict[int, Finding]:
        for change in self._changes:
            if change.delegate == delegate.name:
                rejected = change.apply(scope, rejected)
        return rejected
