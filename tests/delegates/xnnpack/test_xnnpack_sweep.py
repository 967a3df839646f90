"""XNNPACK's rules against the real runtime."""

from tests.support.sweep.case import folder_cases
from tests.support.sweep.generic import generic_cases
from tests.support.sweep.runner import sweep
from tests.support.sweep.summary import summary


def test_a_seeded_case_of_every_op():
    result = sweep("xnnpack", generic_cases(seed=7, count=1))
    assert not result.disagreements, summary(result)
    assert result.agreed > 5 * len(result.unusable)


def test_models_from_the_converter(models):
    result = sweep("xnnpack", folder_cases(models))
    assert not result.disagreements, summary(result)
    assert result.agreed > len(result.unusable)
