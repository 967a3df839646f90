"""Each rewrite, on random models of each of its ops, computes what the original does on the real runtime."""

from functools import cache

import pytest

from tests.support.fixing import apply_rule, assert_same
from tests.transforms.fixes.layout.samples import SAMPLES, Sample
from tflite_partition.transforms.fixes.layout import RULES
from tflite_partition.transforms.fixes.rule import EXACT

TRIES, ENOUGH = 150, 5


@cache
def sample(op, seed):
    return Sample(op, seed, batch=2 if seed % 4 == 3 else 1)


def rewritten(rule, op):
    for seed in range(TRIES):
        try:
            yield sample(op, seed), apply_rule(sample(op, seed).data, rule)
        except AssertionError:  # it is not this rewrite's pattern
            continue


@pytest.mark.parametrize(
    ("rule", "op"),
    [pytest.param(r, op, id=f"{r.id}{r.rank:+} {op}") for r in RULES for op in r.ops if op in SAMPLES],
)
def test_a_rewrite_keeps_the_outputs(rule, op):
    found = list(zip(range(ENOUGH), rewritten(rule, op), strict=False))
    assert found
    for _, (old, new) in found:
        tolerance = 0 if rule.error == EXACT else 1e-5 if old.type == "FLOAT32" else 1
        assert_same(old.data, new, old.inputs, tolerance)


def test_every_rewrite_has_samples():
    assert [rule.id for rule in RULES if SAMPLES.keys().isdisjoint(rule.ops)] == []
