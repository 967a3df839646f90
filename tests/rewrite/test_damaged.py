from random import Random

import pytest

from tests.support.damage import damaged
from tests.support.sweep.generic import generic_cases
from tflite_partition import ModelError, fix, load


@pytest.mark.parametrize("delegate", ["gpu-classic", "xnnpack"])
def test_no_rewrite_stumbles_over_a_damaged_node(delegate):
    random, changed = Random(delegate), 0
    for case in generic_cases(seed=1, count=2):
        try:
            changed += fix(
                load(damaged(case.model, random, 0.3)), delegate, allow="slower", verify=False
            ).changed
        except ModelError:
            continue
    assert changed > 10
