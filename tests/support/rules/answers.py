"""An oracle's answer as a few words, and whether a plan agrees with it.

cpu(0) gpu(1,2; 0,3 -> 4) / 1: cpu(0)     the steps: a macro node's nodes, inputs and outputs. Then subgraph 1
takes all but 0,2                         of a compiler, which only tells each node's side
"""

import re
from itertools import groupby

from tests.support.oracles.probe import Plans, Step
from tests.support.oracles.vela import ACCELERATORS, Placement, VelaFailed, placement
from tests.support.sweep.differences import plan_difference
from tests.support.sweep.truth import REFUSED, Truth, ask
from tflite_partition.delegates.plan import Plan
from tflite_partition.graph.model import Model

FAILS = "fails"  # the oracle cannot take the model
_TAKES_ALL = "takes all"


def ask_oracle(delegate: str, model: Model) -> Truth:
    """The answer is text."""
    if delegate in ACCELERATORS:  # unlike the sweep, this counts a model that Vela empties as taken
        try:
            return Truth(as_text(placement(bytes(model.data), delegate)), "")
        except VelaFailed as failure:
            return Truth(FAILS, str(failure))
    answer, log = ask(delegate, model)
    return Truth(as_text(answer), log)


def as_text(answer: Plans | Placement | str | None) -> str:
    if answer is None or isinstance(answer, str):
        return answer or FAILS
    if isinstance(answer, Placement):
        return _all_but(answer.cpu)
    return " / ".join(f"{index}: " * bool(index) + _steps_text(steps) for index, steps in answer.items())


def agrees(plan: Plan, answer: str) -> bool:
    """A failure is agreed on if we warn of it."""
    warns = any(outcome.delegate.warning(plan.model) for outcome in plan.outcomes)
    if answer == FAILS or warns:
        return answer == FAILS and warns
    if answer.startswith(_TAKES_ALL):
        on_cpu = [node for subset in plan.subsets[0] if not subset.delegate for node in subset.nodes]
        return answer == _all_but(on_cpu)
    return plan_difference(plan, answer if answer == REFUSED else _plans(answer)) is None


def _all_but(nodes: list[int]) -> str:
    return f"{_TAKES_ALL} but {_joined(sorted(nodes))}" if nodes else _TAKES_ALL


def _joined(numbers: list[int]) -> str:
    return ",".join(map(str, numbers))


def _steps_text(steps: list[Step]) -> str:
    words = []
    for on_cpu, group in groupby(steps, lambda step: isinstance(step, int)):
        run = list(group)
        words += [f"cpu({','.join(map(str, run))})"] if on_cpu else [*map(_macro_text, run)]
    return " ".join(words) or "cpu()"


def _macro_text(step: Step) -> str:
    assert isinstance(step, dict)
    nodes, inputs, outputs = (_joined(step[key]) for key in ("nodes", "inputs", "outputs"))
    return f"{step['delegate']}({nodes}; {inputs} -> {outputs})"


def _plans(text: str) -> Plans:
    plans: Plans = {}
    for subgraph in text.split(" / "):
        index, _, listed = subgraph.rpartition(": ")
        steps = plans[int(index or 0)] = []
        for owner, inside in re.findall(r"(\S+)\((.*?)\)", listed):
            lists = [[int(n) for n in re.findall(r"-?\d+", part)] for part in re.split(";|->", inside)]
            if owner == "cpu":
                steps += lists[0]
            else:
                steps.append(
                    {"delegate": owner, **dict(zip(("nodes", "inputs", "outputs"), lists, strict=True))}
                )
    return plans
