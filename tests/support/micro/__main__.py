"""Compare `micro` with the real TFLite Micro. The exit status is 1 if any case disagrees."""

import argparse
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from tests.support.micro.answers import RECORD, Recorded, compare, micro_plan, our_answer
from tests.support.micro.mutants import named_cases
from tests.support.oracles.micro import run_micro
from tests.support.sweep.case import Case, folder_cases
from tests.support.sweep.generic import generic_cases
from tests.support.sweep.notation import build


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m tests.support.micro", description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--tries", type=int, default=110, help="mutations drawn for each seed node")
    parser.add_argument("--ops", type=lambda text: text.split(","), default=())
    source = parser.add_mutually_exclusive_group()
    source.add_argument("--generic", type=int, metavar="COUNT", help="the generic cases, COUNT for each op")
    source.add_argument("--models", type=Path, metavar="FOLDER")
    source.add_argument("--record", action="store_true", help=f"write the agreed cases to {RECORD.name}")
    return parser.parse_args()


def _cases(arguments: argparse.Namespace) -> Iterator[tuple[Case, str]]:
    if arguments.models:
        return ((case, "") for case in folder_cases(arguments.models))
    if arguments.generic:
        return ((case, "") for case in generic_cases(arguments.seed, arguments.generic, arguments.ops))
    named = named_cases(arguments.seed, arguments.tries, arguments.ops)
    return ((Case(name, build(text)), text) for name, text in named)


def main() -> int:
    arguments, counts = _arguments(), Counter[str]()
    kept: dict[object, Recorded] = {}
    for case, text in _cases(arguments):
        plan, run = micro_plan(case.model), run_micro(case.model)
        counts[verdict := compare(plan, run)] += 1
        if verdict == "disagree":
            print(f"{case.name}: {text}\n  we: {our_answer(plan)}; Micro: {run.answer}: {run.log[:200]!r}")
        elif text and our_answer(plan) == run.answer:
            # Every seed and edge, and one mutant for each op and failure, and for each type that runs.
            nodes = plan.model.subgraphs[0].nodes
            outcome = plan.failures[0].id if plan.failures else plan.model.subgraphs[0].tensors[-1].type
            key = (nodes[-1].name, outcome) if "," in case.name else text
            kept.setdefault(key, Recorded(case.name, text, run.answer))
    if arguments.record:
        RECORD.write_text("".join(f"{each}\n" for each in kept.values()))
    print(", ".join(f"{count} {verdict}" for verdict, count in counts.most_common()))
    return int("disagree" in counts or not counts)


if __name__ == "__main__":
    sys.exit(main())
