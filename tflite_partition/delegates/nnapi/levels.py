"""Ops and rules that hold at some of Android's API levels. One table serves them all."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from tflite_partition.delegates.rule import Rule

LEVELS = range(27, 32)  # Android 8.1 to 12


class AtLevels(NamedTuple):
    rule: Rule
    levels: range


class Support(NamedTuple):
    first_level: int
    rules: Sequence[AtLevels]

    def at(self, level: int) -> tuple[Rule, ...]:
        return tuple([rule for rule, levels in self.rules if level in levels])


SupportTable = Mapping[str, Support]


def ops(names: str, first_level: int, *rules: Rule | AtLevels) -> dict[str, Support]:
    """The ops, separated by spaces, that the delegate knows from this level on. A bare rule always holds."""
    ranged = [each if isinstance(each, AtLevels) else AtLevels(each, LEVELS) for each in rules]
    return dict.fromkeys(names.split(), Support(first_level, ranged))


def until(last: int, rule: Rule) -> AtLevels:
    return AtLevels(rule, range(LEVELS.start, last + 1))


def since(first: int, rule: Rule) -> AtLevels:
    return AtLevels(rule, range(first, LEVELS.stop))


def only_at(level: int, rule: Rule) -> AtLevels:
    return AtLevels(rule, range(level, level + 1))
