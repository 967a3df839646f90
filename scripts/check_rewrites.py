"""Outline and reorder every model of a folder, and compare each result with its original on LiteRT.

    python -m scripts.check_rewrites FOLDER [--seed N] [--claims ops,nodes,flex] [--reorder xnnpack,...]

Fails if a result differs, crashes, no longer loads or is delegated worse, or if over 2% are refused.
With TFLITE_FLEX_PYTHON set to a Python that has tensorflow-cpu 2.18.1, Flex models are compared there.
"""

import argparse
import os
import random
import sys
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from typing import BinaryIO, NamedTuple

import tflite

from scripts.oracles.interpreter import interpreter_plans, new_interpreter
from scripts.oracles.isolation import isolated
from tflite_partition.analysis.reorder import best_order
from tflite_partition.delegates.chain import Options, apply_chain
from tflite_partition.delegates.registry import resolve_chain
from tflite_partition.errors import ModelError
from tflite_partition.graph.model import Model
from tflite_partition.loader.sources import Source, find_sources, load_one, open_source
from tflite_partition.rewrite.outline.layout import lay_out
from tflite_partition.rewrite.outline.write import write_outline
from tflite_partition.rewrite.reorder import write_reordered
from tflite_partition.rewrite.verify.compare import compare
from tflite_partition.rewrite.verify.job import Job, Verdict, as_file, same_entry_points
from tflite_partition.rewrite.verify.parent import verify

MAX_REFUSED = 0.02
FAILURES = ("different", "unloadable", "worse")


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


def check_outline(model: Model, claim: str, folder: str) -> tuple[str, str]:
    layouts = lay_out(apply_chain(model, resolve_chain(claim.split("+"))))
    if not any(layout.bodies for layout in layouts):
        return "unchanged", ""
    return judge(model, _written(partial(write_outline, model, layouts, None), folder))


def check_reorder(model: Model, claim: str, folder: str) -> tuple[str, str]:
    """The real runtime must take what was promised, which is more than before."""
    found = best_order(apply_chain(model, resolve_chain(claim.split("+"))), Options())
    if found is None:
        return "unchanged", ""
    result = _written(partial(write_reordered, model, found.orders), folder)
    promised = (found.nodes_before, found.partitions_before), (found.nodes_after, found.partitions_after)
    real = tuple(isolated(_taken, bytes(each.data), claim, found.delegate).value for each in (model, result))
    if real[0] is not None and real != promised:
        return "worse", f"promised {promised} as (nodes, partitions), and the runtime gave {real}"
    return judge(model, result)


def _taken(data: bytes, claim: str, delegate: str) -> tuple[int, int]:
    if claim == "gpu":
        from scripts.oracles.gpu import gpu_plans

        plans = gpu_plans(data)
    else:
        plans = interpreter_plans(data, claim.split("+"))
    steps = [step for own in plans.values() for step in own]
    sizes = [len(step["nodes"]) for step in steps if isinstance(step, dict) and step["delegate"] == delegate]
    return sum(sizes), len(sizes)


def _written(write: Callable[[BinaryIO], None], folder: str) -> Model:
    descriptor, path = tempfile.mkstemp(".tflite", dir=folder)
    with open(descriptor, "wb") as file:
        write(file)
    return load_one(path)


def judge(model: Model, result: Model) -> tuple[str, str]:
    if _operators_by_tflite(result) != [len(each.nodes) + len(each.left_out) for each in result.subgraphs]:
        return "unloadable", "the tflite package reads other operators"
    with as_file(model) as path:
        job = same_entry_points(model, path, result)
        if job.needs_flex and (flex_python := os.environ.get("TFLITE_FLEX_PYTHON")):
            verdict = verify(job, flex_python)
        else:
            verdict = compare_in_fork(job._replace(needs_flex=False))
    if verdict.kind == "unverified" and not _loads(result) and _loads(model):
        return "unloadable", "LiteRT loads only the original"
    return verdict


def compare_in_fork(job: Job) -> Verdict:
    """What `--verify` does, without starting a Python for each model."""
    with tempfile.TemporaryDirectory() as folder:
        last = os.path.join(folder, "verdict")

        def announce(verdict: Verdict) -> None:
            with open(last, "w", encoding="utf-8") as file:
                file.write(f"{verdict.kind} {verdict.detail}")

        def run() -> None:
            os.chdir(folder)
            announce(compare(job, announce))

        isolated(run)
        with open(last, encoding="utf-8") as file:
            return Verdict._make(file.read().split(" ", 1))


def _operators_by_tflite(model: Model) -> list[int]:
    root = tflite.Model.GetRootAs(bytes(model.data))
    subgraphs = [root.Subgraphs(index) for index in range(root.SubgraphsLength())]
    return [
        sum(
            each.Operators(n).OpcodeIndex() < root.OperatorCodesLength()
            for n in range(each.OperatorsLength())
        )
        for each in subgraphs
    ]


def _loads(model: Model) -> bool:
    return bool(isolated(lambda: bool(new_interpreter(bytes(model.data)))).value)


def check_source(claims: Sequence[str], reorders: Sequence[str], seed: int, source: Source) -> list[Finding]:
    findings = []
    tasks = [("outline", check_outline, kind) for kind in claims]
    tasks += [("reorder", check_reorder, kind) for kind in reorders]
    for model in (each for each in open_source(source) if isinstance(each, Model)):
        with tempfile.TemporaryDirectory() as folder:
            for name, check, kind in tasks:
                claim = claim_for(kind, model, seed)
                try:
                    found, detail = check(model, claim, folder)
                except ModelError as error:
                    found, detail = "refused", str(error)
                findings.append(Finding(f"{name} {kind}", found, f"{model.path} -d {claim}: {detail}"))
    return findings


def summary(findings: Sequence[Finding]) -> Iterator[str]:
    for task in dict.fromkeys(finding.task for finding in findings):
        kinds = Counter(finding.kind for finding in findings if finding.task == task)
        yield f"{task}: " + ", ".join(f"{count} {kind}" for kind, count in sorted(kinds.items()))


def passes(findings: Sequence[Finding]) -> bool:
    kinds = Counter(finding.kind for finding in findings)
    is_sound = not any(kinds[kind] for kind in FAILURES) and kinds["identical"] > 0
    return is_sound and kinds["refused"] <= MAX_REFUSED * (kinds["identical"] + kinds["refused"])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("paths", nargs="+")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--claims", default="ops,nodes,flex", help="to outline; join a chain with +")
    parser.add_argument("--reorder", default="ops,xnnpack", help="gpu and gpu-classic need their oracles")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    parser.add_argument("--verbose", action="store_true", help="also list what could not be verified")
    given = parser.parse_args()
    claims, reorders = ([kind for kind in each.split(",") if kind] for each in (given.claims, given.reorder))
    findings: list[Finding] = []
    with ProcessPoolExecutor(given.jobs, get_context("fork")) as pool:
        for found in pool.map(partial(check_source, claims, reorders, given.seed), find_sources(given.paths)):
            findings += found
            for finding in found:
                if finding.kind in (*FAILURES, "refused") or (given.verbose and finding.kind == "unverified"):
                    print(f"{finding.kind}: {finding.task}: {finding.detail}", flush=True)
    print(*summary(findings), sep="\n")
    return 0 if passes(findings) else 1


if __name__ == "__main__":
    sys.exit(main())
