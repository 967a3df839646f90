"""The sweep must notice a wrong answer."""

import sys

import pytest

from scripts import sweep as command
from tests.support.sweep import runner
from tests.support.sweep.case import Case
from tests.support.sweep.generic import generic_cases
from tests.support.sweep.generic.draw import RECIPES
from tflite_partition.ops.definition import DEFINITIONS


@pytest.fixture
def run_sweep(monkeypatch, capsys):
    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["sweep", *map(str, arguments)])
        return command.main(), capsys.readouterr().out

    return run


def test_a_case_depends_only_on_its_name():
    together = dict(generic_cases(seed=5, count=2, ops=["ADD", "WHILE"]))
    alone = next(generic_cases(seed=5, count=1, ops=["WHILE"]))
    assert together[alone.name] == alone.model
    assert alone.model != next(generic_cases(seed=6, count=1, ops=["WHILE"])).model


def test_every_kernel_that_can_be_dynamic_has_cases():
    assert {op for op, record in DEFINITIONS.items() if record.dynamic} <= RECIPES.keys()


def test_a_wrong_plan_is_reported_and_kept(run_sweep, monkeypatch, tmp_path):
    predict = runner.predict
    monkeypatch.setattr(runner, "predict", lambda model, _chain: predict(model, ["ops:MUL"]))
    status, out = run_sweep("xnnpack", "--ops", "ADD", "--count", 3, "--keep", tmp_path)
    assert status == 1
    assert "ADD: we say CPU [unsupported-op]; the runtime says xnnpack" in out
    monkeypatch.setattr(runner, "predict", predict)
    kept = len(list(tmp_path.iterdir()))
    status, out = run_sweep("xnnpack", "--models", tmp_path)
    assert status == 0
    assert f"xnnpack: {kept}/{kept} agree" in out
    assert "rules that no case breaks" in out


def test_nothing_compared_is_no_success(run_sweep, tmp_path):
    assert run_sweep("xnnpack", "--models", tmp_path)[0] == 1


def test_a_case_without_an_answer_is_counted_apart():
    result = runner.sweep("xnnpack", [Case("junk", b"not a model")])
    assert (result.agreed, result.disagreements, len(result.unusable)) == (0, [], 1)
