import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.arithmetic import check, check_whole, few, shapes
from tests.support.fixing import make_model, random_inputs, tensor
from tflite_partition.rewrite.rules import reductions as normalization


def unary(op, shape, **options):
    return make_model(lambda build, x: build.op(op, x, like=x, **options), tensor(shape))


@few
@given(shapes)
def test_l2_normalization_keeps_the_kernels_epsilon(shape):
    data = unary("L2_NORMALIZATION", shape)
    for size in (0, 1e-8, 1e-6, 1):
        inputs = [random_inputs(data)[0] * size]
        check(data, normalization.l2_normalization, "L2_NORMALIZATION", 1e-6, inputs)


@few
@given(st.integers(1, 9), st.integers(0, 5), st.floats(0.5, 2), st.floats(0.01, 1), st.floats(0.25, 1))
def test_local_response_normalization(channels, radius, bias, alpha, beta):
    op = "LOCAL_RESPONSE_NORMALIZATION"
    data = unary(op, [2, 2, 3, channels], radius=radius, bias=bias, alpha=alpha, beta=beta)
    check(data, normalization.response_normalization, op)


@few
@given(shapes, st.sampled_from([0.1, 0.5, 3.0]))
def test_softmax_with_a_beta(shape, beta):
    check(unary("SOFTMAX", shape, beta=beta), normalization.softmax_beta)
    check(unary("SOFTMAX", shape, beta=1.0), normalization.softmax, "SOFTMAX")


@few
@given(shapes)
def test_log_softmax_stays_finite_for_unlikely_classes(shape):
    data = unary("LOG_SOFTMAX", shape)
    check(data, normalization.log_softmax, "LOG_SOFTMAX", inputs=[random_inputs(data)[0] * np.float32(500)])


@pytest.mark.parametrize("delegate", ["gpu", "gpu-classic", "xnnpack"])
@pytest.mark.parametrize("op", ["L2_NORMALIZATION", "LOG_SOFTMAX"])
def test_delegates_take_the_result(op, delegate):
    check_whole(unary(op, [1, 4, 4, 8]), delegate, 1e-5)
