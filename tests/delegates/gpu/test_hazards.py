import numpy as np
import pytest

from tests.support.fixing import make_model, run, tensor
from tests.support.oracles.gpu_kernels import run_on_gpu
from tests.support.oracles.isolation import isolated
from tests.support.wrong_gpu_cases import CASES, case, numbers, stored
from tflite_partition import load
from tflite_partition.delegates.chain import Options, apply_chain
from tflite_partition.delegates.gpu import wrong_results
from tflite_partition.delegates.registry import resolve_chain


def hazards(data, delegate="gpu"):
    return {each.id: each for each in apply_chain(load(data), resolve_chain([delegate]), Options()).hazards}


def wrong(data, delegate="gpu"):
    return [id for id in hazards(data, delegate) if id.startswith("wrong-")]


@pytest.mark.parametrize("name", CASES)
def test_a_pattern_is_reported_where_the_real_kernels_go_wrong(name, oracles):
    hazard, data, inputs = CASES[name]
    assert wrong(data) == ([hazard] if hazard else [])
    found = isolated(run_on_gpu, data, inputs).value
    is_right = found is not None and all(
        np.allclose(*pair, rtol=1e-3, atol=1e-3) for pair in zip(found, run(data, inputs), strict=True)
    )
    assert is_right == (hazard is None)


def test_every_pattern_has_a_case():
    ids = {pattern.id for patterns in wrong_results.LITERT.values() for pattern in patterns}
    assert ids <= {each.hazard for each in CASES.values()}


def test_float16_weights_count_as_constants():
    def body(build, x):
        return build.add(x, build.op("DEQUANTIZE", build.constant(np.ones((3, 5)), "FLOAT16")))

    assert wrong(make_model(body, tensor([3, 5]))) == ["wrong-constant-axes"]


def test_only_the_classic_delegate_ignores_adjoints():
    data = case(None, "BATCH_MATMUL", numbers(1, 3, 4), numbers(1, 5, 4), adj_y=True).data
    assert (wrong(data, "gpu-classic"), wrong(data)) == (["wrong-adjoint"], [])


def test_the_classic_delegate_gathers_only_from_computed_data():
    indices = np.int32([1, 0])
    assert wrong(case(None, "GATHER", stored(3, 4), indices).data, "gpu-classic") == ["wrong-constant-table"]
    assert wrong(case(None, "GATHER", numbers(3, 4), indices).data, "gpu-classic") == []


def test_the_classic_delegate_has_no_computed_scalars():
    data = make_model(lambda build, x: build.mul(x, build.sum(x, [0, 1])), tensor([1, 4]))
    assert (hazards(data, "gpu-classic")["wrong-scalar"].nodes, wrong(data, "gpu-classic")) == (
        (0, 1),
        ["wrong-scalar"],
    )
    assert wrong(make_model(lambda build, x: build.mul(x, 2), tensor([1, 4])), "gpu-classic") == []


def heads(batch, shape):
    def body(build, x):
        split = build.op("TANH", build.reshape(build.add(x, np.ones(8)), shape))
        return build.op("ABS", build.reshape(split, x.shape))

    return make_model(body, tensor([batch, 4, 8]))


@pytest.mark.parametrize("delegate", ["gpu", "gpu-classic"])
def test_the_batch_mismatch_lists_the_nodes_that_touch_another_batch(delegate):
    hazard = hazards(heads(1, [2, 4, 4]), delegate)["opengl-batch-mismatch"]
    assert hazard.nodes == (1, 2, 3)
    assert "expects 1 " in hazard.message
    assert "[2, 4, 4]" in hazard.message
    assert hazards(heads(1, [1, 2, 4, 4]), delegate) == hazards(heads(2, [2, 2, 16]), delegate) == {}


def test_a_composite_that_the_gpu_takes_is_a_hazard(shared):
    path = next(shared.glob("zoo/**/simple_group_norm_op.tflite"))
    assert hazards(path)["composite-crash"].nodes == (0,)
    assert "composite-crash" not in hazards(path, "gpu-classic")
