"""The first way in which our plan differs from the runtime's."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from tests.support.oracles.prediction import plans_of
from tests.support.oracles.probe import Plans, Step
from tests.support.sweep.describe import describe_node
from tests.support.sweep.truth import REFUSED
from tflite_partition.delegates.plan import Plan
from tflite_partition.delegates.rule import PARTITION_LIMIT


class Difference(NamedTuple):
    group: str  # the same for differences that are likely to have one cause
    detail: str


def plan_difference(plan: Plan, answer: Any) -> Difference | None:
    refusal = next((outcome.refused for outcome in plan.outcomes if outcome.refused), None)
    if refusal and answer != REFUSED:
        return Difference("we refuse the delegate; the runtime applies it", refusal)
    if answer == REFUSED:
        missed = Difference("the runtime refuses the delegate; we apply it", _describe_first(plan))
        return None if refusal else missed
    return _steps_difference(plan, answer) if isinstance(answer, dict) else _vela_difference(plan, answer)


def _describe_first(plan: Plan) -> str:
    main = plan.model.subgraphs[0]
    return "\n".join(describe_node(main, node) for node in main.nodes[:3])


def _owners(steps: Sequence[Step]) -> dict[int, str | None]:
    owners: dict[int, str | None] = {}
    for step in steps:
        owners.update(
            {step: None} if isinstance(step, int) else dict.fromkeys(step["nodes"], step["delegate"])
        )
    return owners


def _steps_difference(plan: Plan, truth: Plans) -> Difference | None:
    for index, steps in plans_of(plan).items():
        if index not in truth:
            if any(_owners(steps).values()):
                return Difference("the runtime offers the subgraph to no delegate", f"subgraph {index}")
        elif steps != truth[index]:
            ours, theirs = _owners(steps), _owners(truth[index])
            wrong = {node: owner for node, owner in theirs.items() if ours.get(node) != owner}
            if wrong:
                return _misplaced(plan, index, ours, wrong)
            detail = f"subgraph {index}\nours:   {steps}\ntheirs: {truth[index]}"
            return Difference("same placement, but other order, grouping or boundary tensors", detail)
    return None


def _vela_difference(plan: Plan, placement: Any) -> Difference | None:
    ours = _owners(plans_of(plan)[0])
    wrong: dict[int, str | None] = {node: None for node in placement.cpu if ours.get(node)}
    wrong.update({node: "the NPU" for node in placement.npu if not ours.get(node)})
    return _misplaced(plan, 0, ours, wrong) if wrong else None


def _misplaced(
    plan: Plan, index: int, ours: dict[int, str | None], wrong: dict[int, str | None]
) -> Difference:
    """Blame a node that a rule decided on, where there is one: the others only follow it."""
    subgraph = plan.model.subgraphs[index]
    reasons = {
        node: [reason for outcome in plan.outcomes if (reason := outcome.reason(index, node))]
        for node in wrong
    }
    blamed = min(wrong, key=lambda node: (any(r.rule == PARTITION_LIMIT for r in reasons[node]), node))
    if blamed >= len(subgraph.nodes):
        return Difference("the runtime has a node that the file lacks", f"subgraph {index}, node {blamed}")
    node, why = subgraph.nodes[blamed], reasons[blamed]
    rules = "".join(f" [{reason.rule}]" for reason in why)
    lines = [
        f"subgraph {index}, {len(wrong)} misplaced: {describe_node(subgraph, node)}",
        *(f"our reason: {reason.sentence} Found: {reason.found}" for reason in why),
    ]
    group = (
        f"{node.name}: we say {ours.get(blamed) or 'CPU'}{rules}; the runtime says {wrong[blamed] or 'CPU'}"
    )
    return Difference(group, "\n".join(lines))
