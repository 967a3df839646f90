"""Both GPU delegates against what the real ones did. tests/support/sweep/edges/gpu_record.py records it."""

from pathlib import Path

import pytest

from tests.support.sweep.coverage import Coverage
from tests.support.sweep.differences import plan_difference
from tests.support.sweep.edges.gpu_record import DELEGATES, recorded
from tests.support.sweep.notation import build
from tests.support.sweep.truth import ask
from tflite_partition.delegates.chain import apply_chain
from tflite_partition.delegates.registry import resolve
from tflite_partition.format.load.sources import load_one

RECORDED = Path(__file__).with_name("recorded.json")

# The runtime loads no model with these ops, and CompiledModel none with a full LSTM's variable tensors.
BEYOND_THE_ORACLE = {
    "gpu": [
        "gpu: ops that no case has on the delegate (7): STABLEHLO_BROADCAST_IN_DIM, STABLEHLO_CBRT, "
        "STABLEHLO_CLAMP, STABLEHLO_REMAINDER, STABLEHLO_SHIFT_LEFT, "
        "custom:custom_call.absolute_positional_embedding, custom:custom_call.rotary_positional_embedding",
        "gpu: rules that no case breaks (1): lstm-layer-norm",
    ],
    "gpu-classic": [],
}


@pytest.fixture(scope="module")
def cases():
    return [(text, load_one(build(text)), answers) for text, answers in recorded(RECORDED).items() if answers]


@pytest.fixture(scope="module", params=DELEGATES)
def compared(request, cases):
    """The delegate's name, and each case's text, our plan and the real answer."""
    name, chain = request.param, [resolve(request.param)]
    return name, [(text, apply_chain(model, chain), by[name]) for text, model, by in cases if name in by]


def test_every_plan_is_the_real_delegates(compared):
    _, results = compared
    assert len(results) > 1500
    assert {text: found for text, plan, answer in results if (found := plan_difference(plan, answer))} == {}


def test_every_rule_has_a_case_on_each_side(compared):
    name, results = compared
    coverage = Coverage()
    for _, plan, _ in results:
        coverage.add(plan)
    assert list(coverage.gaps()) == BEYOND_THE_ORACLE[name]


def test_just_the_nodes_on_the_cpu_have_a_reason(compared):
    for text, plan, _ in compared[1]:
        for index, subsets in enumerate(plan.subsets):
            for subset in subsets:
                reasons = [plan.outcomes[0].reason(index, node) for node in subset.nodes]
                assert all(bool(why and why.found) == (subset.delegate is None) for why in reasons), text


def test_a_sample_is_still_answered_as_recorded(oracles, cases):
    for text, model, answers in cases[::100]:
        assert {name: ask(name, model).answer for name in answers} == answers, text
