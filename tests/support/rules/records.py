"""The files of tests/delegates/recorded. A delegate's folder has two, with a case on each line:

edges.txt    CASE => ANSWER
rules.txt    OP RULE: CASE => ANSWER
"""

import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from tests.support.rules.pairs import Pair

FOLDER = Path(__file__).parents[2] / "delegates/recorded"
_ARROW = " => "


class Recorded(NamedTuple):
    text: str
    answer: str


def recorded_delegates() -> list[str]:
    return sorted(path.parent.name for path in FOLDER.glob("*/rules.txt"))


def edge_answers(delegate: str) -> dict[str, str]:
    return dict(map(_parse, _lines(delegate, "edges.txt")))


def rule_cases(delegate: str) -> dict[Pair, Recorded]:
    named = (line.split(": ", 1) for line in _lines(delegate, "rules.txt"))
    return {Pair(*name.split()): _parse(rest) for name, rest in named}


def write_edge_answers(delegate: str, answers: Mapping[str, str]) -> None:
    _write(delegate, "edges.txt", map(_ARROW.join, answers.items()))


def write_rule_cases(delegate: str, cases: Mapping[Pair, Recorded]) -> None:
    _write(delegate, "rules.txt", (f"{pair}: {_ARROW.join(case)}" for pair, case in sorted(cases.items())))


def unbreakable(delegate: str) -> dict[Pair, str]:
    """Each pair that has no case, with why."""
    return {
        Pair(op, rule): entry["why"]
        for entry in _entries("unbreakable.toml", "pairs", delegate)
        for op in entry["ops"].split()
        for rule in entry["rules"].split()
    }


def known_disagreements(delegate: str) -> dict[str, str]:
    """The oracle's answer to each case that our rules get wrong."""
    entries = _entries("known_disagreements.toml", "disagreement", delegate)
    return dict(_parse(line) for entry in entries for line in entry["cases"])


def _entries(file: str, key: str, delegate: str) -> list[dict[str, str]]:
    entries = tomllib.loads((FOLDER / file).read_text("utf-8")).get(key, [])
    return [entry for entry in entries if delegate in entry["delegates"].split()]


def _parse(line: str) -> Recorded:
    return Recorded(*line.split(_ARROW))


def _lines(delegate: str, file: str) -> list[str]:
    path = FOLDER / delegate / file
    return path.read_text("utf-8").splitlines() if path.exists() else []


def _write(delegate: str, file: str, lines: Iterable[str]) -> None:
    (FOLDER / delegate).mkdir(exist_ok=True)
    (FOLDER / delegate / file).write_text("".join(f"{line}\n" for line in lines), "utf-8")
