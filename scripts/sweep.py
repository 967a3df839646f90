"""Compare our plans with a real delegate's, on seeded small models or on a folder of your own.

Exit status 1 if they disagree on any model, or if none could be compared.
"""

import argparse
import re
import sys
from collections.abc import Iterator
from pathlib import Path

from tests.support.sweep.case import Case, folder_cases, having_ops
from tests.support.sweep.edges import edge_cases
from tests.support.sweep.extremes import extreme_cases
from tests.support.sweep.generic import generic_cases
from tests.support.sweep.loading import LOADING_CHAINS
from tests.support.sweep.runner import TARGETS, Result, sweep
from tests.support.sweep.summary import summary, unusable_cases
from tflite_partition.delegates.registry import resolve

DEFAULT_COUNT = 10


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m scripts.sweep", description=__doc__)
    add = parser.add_argument
    add("delegate", choices=TARGETS)
    add("--seed", type=int, default=1)
    add(
        "--count", type=int, help=f"generic cases for each op: {DEFAULT_COUNT}, or 0 with --edges or --models"
    )
    add(
        "--ops",
        type=lambda text: text.split(","),
        default=[],
        metavar="A,B",
        help="only cases with these ops; `graph` is the generic graphs",
    )
    add("--edges", action="store_true", help="the cases aimed at this delegate's rules")
    add("--models", type=Path, metavar="FOLDER", help="every .tflite file under the folder")
    add("--keep", type=Path, metavar="FOLDER", help="write the models that disagree there")
    add("--show", type=int, default=2, help="examples to print for each group of disagreements")
    add("--unusable", action="store_true", help="list the cases that the runtime cannot take")
    return parser.parse_args()


def chosen_cases(args: argparse.Namespace) -> Iterator[Case]:
    if args.edges:
        yield from having_ops(edge_cases(args.delegate), args.ops)
    if args.models:
        yield from having_ops(folder_cases(args.models), args.ops)
    count = args.count or (0 if args.edges or args.models else DEFAULT_COUNT)
    if args.delegate in LOADING_CHAINS:
        yield from extreme_cases(args.seed, count, args.ops or [*resolve("xnnpack").rules.ops, "graph"])
        return
    yield from generic_cases(args.seed, count, args.ops, quantized=args.delegate.startswith("ethos"))


def keep(result: Result, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for case, _, _ in result.disagreements:
        stem = re.sub(r"[^\w.=+-]+", "_", case.name.removesuffix(".tflite"))[:200]
        (folder / f"{stem}.tflite").write_bytes(case.model)


def main() -> int:
    args = parse_arguments()
    result = sweep(args.delegate, chosen_cases(args))
    if args.keep:
        keep(result, args.keep)
    for line in (*(unusable_cases(result) if args.unusable else ()), *result.coverage.gaps(args.ops)):
        print(line)
    print(summary(result, args.show))
    return 1 if result.disagreements or not result.agreed else 0


if __name__ == "__main__":
    sys.exit(main())
