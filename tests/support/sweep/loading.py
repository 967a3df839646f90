"""Comparing our failures with the stock interpreter's: does it allocate, and what does it log?"""

import os
import pickle
import subprocess
from functools import cache
from pathlib import Path

from ai_edge_litert import interpreter

from tests.support.oracles import FLEX_PYTHON
from tests.support.sweep import stock
from tests.support.sweep.differences import Difference, plan_difference
from tests.support.sweep.stock import Allocation
from tests.support.sweep.truth import REFUSED
from tflite_partition.delegates.plan import Plan

LOADING_CHAINS = {"xnnpack-loads": ("flex", "xnnpack"), "xnnpack@2.18": ("flex", "xnnpack@2.18")}
_ROLLED_BACK = "Restored original execution plan"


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
    python = os.environ.get("TFLITE_FLEX_PYTHON", FLEX_PYTHON)
    return subprocess.Popen(
        [python, "-m", stock.__name__],
        cwd=Path(__file__).parents[3],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
    )


def xnnpack_fails(answer: Allocation) -> bool:
    return answer.plans is None or _ROLLED_BACK in answer.log


def loading_difference(plan: Plan, answer: Allocation) -> Difference | None:
    failures = [each for each in plan.failures if not each.in_invoke]
    if xnnpack_fails(answer):
        if not failures:
            return Difference("a failure that we miss", answer.log)
        # The runtime stops at one of them. It has no line for a crash.
        if not any((each.log or "the process died") in answer.log for each in failures):
            return Difference(f"another line in the log for {failures[0].id}", str(failures[0].log))
    elif failures:
        return Difference(f"a false failure: {failures[0].id}", failures[0].message)
    if "only supports static-sized tensors" in answer.log:
        return plan_difference(plan, REFUSED)
    return plan_difference(plan, answer.plans) if answer.plans else None
