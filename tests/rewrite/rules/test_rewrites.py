"""Each rewrite, on random models of each of its ops, computes what the original does on the real runtime."""

from functools import cache
from itertools import islice, product

import pytest

from tests.rewrite.rules.samples import SAMPLES, Sample
from tests.support.fixing import apply_rule, assert_same, run
from tflite_partition.draft.new_nodes import CannotBuild
from tflite_partition.rewrite.catalog import FAMILIES
from tflite_partition.rewrite.rule import EXACT

TRIES, ENOUGH = 200, 4


@cache
def sample(op, seed):
    return Sample(op, seed, batch=2 if seed % 4 == 3 else 1)


RULES = FAMILIES["Ranks, and ops that move elements"]


def rewritten(rule, op):
    for seed in range(TRIES):
        try:
            yield sample(op, seed), apply_rule(sample(op, seed).data, rule)
        except AssertionError:  # it is not this rewrite's pattern
            continue


def resized(rule):
    for seed, op in product(range(TRIES), sorted(SAMPLES.keys() & set(rule.ops))):
        try:
            data, feeds = sample(op, seed).resizable()
            run(data, feeds[1])
            yield sample(op, seed), data, apply_rule(data, rule), feeds
        except (AssertionError, CannotBuild, RuntimeError):  # or the original takes no other batch
            continue


def tolerance(rule, old):
    steps = 2 if "two quantization steps" in rule.error else 1
    return 0 if rule.error == EXACT else 1e-5 if old.type == "FLOAT32" else steps


@pytest.mark.parametrize(
    ("rule", "op"),
    [pytest.param(r, op, id=f"{r.id} {op}") for r in RULES for op in r.ops if op in SAMPLES],
)
def test_a_rewrite_keeps_the_outputs(rule, op):
    found = list(islice(rewritten(rule, op), ENOUGH))
    assert found
    for old, new in found:
        assert_same(old.data, new, old.inputs, tolerance(rule, old))


@pytest.mark.parametrize(
    "rule",
    [rule for rule in RULES if rule.resizable],
    ids=lambda r: f"{r.id}",
)
def test_a_resizable_rewrite_keeps_the_outputs_at_another_batch(rule):
    found = list(islice(resized(rule), ENOUGH))
    assert found
    for old, data, new, feeds in found:
        for inputs in feeds:
            assert_same(data, new, inputs, tolerance(rule, old))


def test_every_rewrite_has_samples():
    assert [rule.id for rule in RULES if SAMPLES.keys().isdisjoint(rule.ops)] == []
