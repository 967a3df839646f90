"""Comparing our failures with the stock interpreter's: does it allocate, and what does it log?"""

import pickle
import subprocess
from functools import cache
from pathlib import Path

from ai_edge_litert import interpreter

from tests.support.oracles import FLEX_PYTHON
from tests.support.sweep import stock
from tests.support.sweep.differences import Difference, plan_difference
from tests.support.sweep.stock import Allocation
from tflite_partition.delegates.plan import Plan

LOADING_CHAINS = {"xnnpack-loads": ("flex", "xnnpack"), "xnnpack-loads@2.18": ("flex", "xnnpack@2.18")}


def ask_stock(target: str, model: bytes) -> Allocation:
    if target == "xnnpack-loads":
        return stock.allocate(interpreter, model)
    server = _tensorflow()
    assert server.stdin and server.stdout
    pickle.dump(model, server.stdin)
    server.stdin.flush()
    return Allocation(*pickle.load(server.stdout))


@cache
def _tensorflow() -> "subprocess.Popen[bytes]":
    """It ends when this process does, which closes its input."""
    return subprocess.Popen(
        [FLEX_PYTHON, "-m", stock.__name__],
        cwd=Path(__file__).parents[3],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
    )


def loading_difference(plan: Plan, answer: Allocation) -> Difference | None:
    failures = [each for each in plan.failures if not each.in_invoke]
    if answer.plans and failures and stock.UNRESOLVED not in answer.log:
        return Difference(f"a false failure: {failures[0].id}", failures[0].message)
    if answer.plans:
        return plan_difference(plan, answer.plans)
    if not failures:
        return Difference("a failure that we miss", answer.log)
    # The runtime stops at one of them. It has no line for a crash.
    if not any((each.log or "the process died") in answer.log for each in failures):
        return Difference(f"another line in the log for {failures[0].id}", str(failures[0].log))
    return None
