"""Our answer in the oracle's words, and the file of the oracle's recorded answers."""

from pathlib import Path
from typing import NamedTuple

from tests.support.oracles.micro import MicroRun
from tests.support.oracles.prediction import predict
from tflite_partition.delegates.micro.arena import arena_of
from tflite_partition.delegates.plan import Plan

RECORD = Path(__file__).parents[2] / "delegates/micro/recorded.txt"
HOST_POINTER_BYTES = 8


class Recorded(NamedTuple):
    name: str
    text: str
    answer: str  # "head 32", "fails in load" or "fails in invoke"

    def __str__(self) -> str:
        return f"{self.name}: {self.text} => {self.answer}"


def recorded() -> list[Recorded]:
    lines = (line.partition(": ") for line in RECORD.read_text().splitlines())
    return [Recorded(name, *rest.split(" => ")) for name, _, rest in lines]


def micro_plan(model: bytes) -> Plan:
    return predict(model, ["micro"])


def our_answer(plan: Plan) -> str:
    if plan.failures:
        return f"fails in {'invoke' if all(each.in_invoke for each in plan.failures) else 'load'}"
    arena = arena_of(plan, HOST_POINTER_BYTES)
    return f"head {arena and arena.head}"


def compare(plan: Plan, run: MicroRun) -> str:
    if our_answer(plan) == run.answer:
        return "agree"
    if plan.failures and run.stage:
        return "fail at another stage"
    if "op code CUSTOM" in run.log:
        return "need the app's own op"
    return "crash after a hazard" if plan.hazards and "the process died" in run.log else "disagree"
