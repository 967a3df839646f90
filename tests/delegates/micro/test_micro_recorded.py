"""`micro` against what the real TFLite Micro did. docs/delegates/micro.md says how to record."""

import pytest

from tests.support.micro.answers import micro_plan, our_answer, recorded
from tests.support.micro.seeds import EDGES, seeds
from tests.support.oracles.micro import run_micro
from tests.support.sweep.notation import build
from tflite_partition.delegates.micro.kernels import KERNELS
from tflite_partition.delegates.rule import op_key

CASES = recorded()
# One node cannot hold these; test_micro_arena.py has them.
NOT_RECORDED = {"IF", "WHILE", "CALL_ONCE", "VAR_HANDLE", "READ_VARIABLE", "ASSIGN_VARIABLE"}


@pytest.fixture(scope="module")
def plans():
    return [micro_plan(build(case.text)) for case in CASES]


def test_every_answer_is_the_real_one(plans):
    assert [
        str(case) for case, plan in zip(CASES, plans, strict=True) if our_answer(plan) != case.answer
    ] == []


def test_every_seed_and_edge_is_recorded():
    assert {*seeds(), *EDGES.values()} - {case.text for case in CASES} == set()


def test_every_builtin_runs_in_some_case(plans):
    ran = {op_key(node) for plan in plans if not plan.failures for node in plan.model.subgraphs[0].nodes}
    assert {op for op in KERNELS.keys() - ran if not op.startswith("custom:")} == NOT_RECORDED


def test_every_rule_stops_some_case(plans):
    ids = {f"micro-{each.id}" for own in KERNELS.values() for each in own}
    assert ids - {failure.id for plan in plans for failure in plan.failures} == {"micro-subgraph-operands"}


def test_every_failure_has_a_way_round(plans):
    assert all(failure.workaround for plan in plans for failure in plan.failures)


def test_the_oracle_still_answers_a_sample_as_recorded_and_logs_our_line(plans, micro_oracle):
    for case, plan in list(zip(CASES, plans, strict=True))[::20]:
        run = run_micro(build(case.text))
        assert run.answer == case.answer, case
        assert all(failure.log in run.log for failure in plan.failures[:1] if failure.log), case
