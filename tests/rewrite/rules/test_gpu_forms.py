import numpy as np
import pytest

from tests.support.arithmetic import check_whole
from tests.support.fixing import run
from tests.support.oracles.gpu_kernels import run_on_gpu
from tests.support.oracles.isolation import isolated
from tests.support.wrong_gpu_cases import CASES, case

UNCURED = (None, "wrong-fused-tanh", "wrong-shift-left")
WRONG = {name: each for name, each in CASES.items() if each.hazard not in UNCURED}
WRONG["ties at the bottom"] = case("top-k", "TOPK_V2", np.float32([[3, -1, -1, 2, -1]]), 5, outputs=2)


@pytest.mark.parametrize("name", WRONG)
def test_the_real_kernels_get_the_cured_model_right(name, oracles):
    _, data, inputs = WRONG[name]
    new = check_whole(data, "gpu", 1e-5, inputs)
    found = isolated(run_on_gpu, new, inputs)
    assert found.value, found.log
    for actual, expected in zip(found.value, run(data, inputs), strict=True):
        np.testing.assert_allclose(actual, expected, rtol=1e-3, atol=1e-3)
