"""A sweep's result as text."""

from collections.abc import Iterator
from textwrap import indent

from tests.support.sweep.runner import Disagreement, Result
from tflite_partition.formatting import shorten

_CHATTER = ("INFO:", "WARNING:", "VERBOSE:", "Warning:", "I0000", "W0000")
_LOG_LINES = 6


def summary(result: Result, show: int = 2) -> str:
    """Disagreements by group, each with `show` examples, and then the totals."""
    return "\n".join([*_groups(result, show), _totals(result)])


def unusable_cases(result: Result) -> Iterator[str]:
    for name, log in result.unusable:
        yield f"{name}: {' | '.join(_telling_lines(log)[-2:])}"


def _groups(result: Result, show: int) -> Iterator[str]:
    groups: dict[str, list[Disagreement]] = {}
    for each in result.disagreements:
        groups.setdefault(each.difference.group, []).append(each)
    for group, members in sorted(groups.items(), key=lambda item: -len(item[1])):
        yield f"{len(members)} × {group}"
        for case, difference, log in members[:show]:
            yield f"  {case.name}"
            yield indent("\n".join(shorten(line, 600) for line in difference.detail.splitlines()), "    ")
            yield from (f"    log: {line}" for line in _telling_lines(log)[:_LOG_LINES])


def _telling_lines(log: str) -> list[str]:
    return [shorten(line, 300) for line in log.splitlines() if line.strip() and not line.startswith(_CHATTER)]


def _totals(result: Result) -> str:
    compared = result.agreed + len(result.disagreements)
    return (
        f"{result.target}: {result.agreed}/{compared} agree ({result.refused} with dynamic tensors); "
        f"the runtime cannot take {len(result.unusable)} more"
    )
