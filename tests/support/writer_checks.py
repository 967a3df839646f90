"""What the scripts that check writers share: seeded claims, comparing on LiteRT, and the tally."""

import argparse
import os
import random
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from typing import NamedTuple

from tests.support.oracles.isolation import isolated
from tflite_partition.format.load.sources import Source, find_sources
from tflite_partition.graph.model import Model
from tflite_partition.verification.compare import compare
from tflite_partition.verification.job import Job, Verdict

MAX_REFUSED = 0.02
FAILURES = ("different", "unloadable", "worse", "crashed", "slow")


class Finding(NamedTuple):
    task: str  # "outline ops"
    kind: str  # a verdict's, one of FAILURES, "refused" or "unchanged"
    detail: str


def claim_for(kind: str, model: Model, seed: int) -> str:
    """`ops` and `nodes` take a seeded half; any other kind is a delegate's name."""
    chance = random.Random(f"{seed} {os.path.basename(model.path)}")
    if kind == "ops":
        ops = sorted({n.op for each in model.subgraphs for n in each.nodes if not n.op.startswith("UNKNOWN")})
        return "ops:" + ",".join(chance.sample(ops, (len(ops) + 1) // 2) or ["ADD"])
    if kind == "nodes":
        count, stay = len(model.subgraphs[0].nodes), chance.choice((0.5, 0.9))
        taken, nodes = True, []
        for index in range(count):
            nodes += [index] if (taken := taken == (chance.random() < stay)) else []
        return "nodes:" + ",".join(map(str, nodes or [0]))
    return kind


def compare_in_fork(job: Job) -> Verdict:
    """What `--verify` does, without starting a Python for each model."""
    with tempfile.TemporaryDirectory() as folder:
        last = os.path.join(folder, "verdict")

        def announce(verdict: Verdict) -> None:
            with open(last, "w", encoding="utf-8") as file:
                file.write(f"{verdict.kind} {verdict.detail}")

        def compare_there() -> None:
            os.chdir(folder)
            announce(compare(job, announce))

        isolated(compare_there)
        with open(last, encoding="utf-8") as file:
            return Verdict._make(file.read().split(" ", 1))


def summary(findings: Sequence[Finding]) -> Iterator[str]:
    for task in dict.fromkeys(finding.task for finding in findings):
        kinds = Counter(finding.kind for finding in findings if finding.task == task)
        yield f"{task}: " + ", ".join(f"{count} {kind}" for kind, count in sorted(kinds.items()))


def passes(findings: Sequence[Finding]) -> bool:
    kinds = Counter(finding.kind for finding in findings)
    agreed = kinds["identical"] + kinds["close"]
    is_sound = not any(kinds[kind] for kind in FAILURES) and agreed > 0
    return is_sound and kinds["refused"] <= MAX_REFUSED * (agreed + kinds["refused"])


def new_parser(description: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("paths", nargs="+")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--share", type=float, default=1, help="try a seeded part of the models")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    parser.add_argument("--verbose", action="store_true", help="also list what could not be verified")
    return parser


def kinds_in(listed: str) -> list[str]:
    return [kind for kind in listed.split(",") if kind]


def run(check: Callable[[Source], list[Finding]], given: argparse.Namespace) -> int:
    """Check every model, print the findings, and return the exit status."""
    findings: list[Finding] = []
    chance = random.Random(given.seed)
    sources = [source for source in find_sources(given.paths) if chance.random() < given.share]
    with ProcessPoolExecutor(given.jobs, get_context("fork")) as pool:
        for found in pool.map(check, sources):
            findings += found
            for finding in found:
                if finding.kind in (*FAILURES, "refused") or (given.verbose and finding.kind == "unverified"):
                    print(f"{finding.kind}: {finding.task}: {finding.detail}", flush=True)
    print(*summary(findings), sep="\n")
    return 0 if passes(findings) else 1
