import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.arithmetic import changes, check_whole, shapes
from tests.support.fixing import finite_model, make_model, run, tensor
from tflite_partition.ops.traits import COMPARES, SELECTS


@settings(max_examples=30)
@given(st.sampled_from(sorted(COMPARES)), st.sampled_from(sorted(SELECTS)), shapes, st.booleans())
def test_xnnpack_takes_a_comparison_and_its_select(comparison, select, shape, is_negated):
    def body(build, x, y):
        condition = build.op(comparison, x, y)
        condition = build.op("LOGICAL_NOT", condition) if is_negated else condition
        return build.op(select, condition, build.op("TANH", x), y), build.cast(condition, "FLOAT32")

    data = finite_model(body, shape, shape)
    inputs = list(np.random.default_rng(shape).choice(np.int8([-128, 0, 1, 8]), [2, *shape]))
    new = check_whole(data, "xnnpack", inputs=inputs)
    np.testing.assert_allclose(run(new, inputs, xnnpack=True), run(data, inputs), atol=1e-5)


def test_rows_of_padding_are_masked_as_keras_does_it():
    def body(build, x):
        is_real = build.op("REDUCE_ANY", build.binary("NOT_EQUAL", x, 0), [1])
        return build.op("SELECT", is_real, x, build.add(x, 7))

    inputs = [np.float32([[0, 0, 0], [0, -2, 0], [1, 2, 3]])]
    check_whole(finite_model(body, [3, 3]), "xnnpack", inputs=inputs)


@pytest.mark.parametrize(
    "body",
    [
        lambda build, x: build.select(build.binary("EQUAL", x, 0), 0, build.div(1, x)),
        lambda build, x: build.select(build.binary("LESS", x, 0), build.op("EXP", x), x),
        lambda build, x: build.select(build.binary("LESS", x, 0), -np.inf, x),
        lambda build, x: build.select(build.binary("NOT_EQUAL", x, x), 0, x),
    ],
)
def test_a_select_that_hides_what_is_not_finite_stays(body):
    assert changes(make_model(body, tensor([1, 8])), "xnnpack") == []


def test_a_select_of_finite_values_that_divides_stays():
    def body(build, x):
        return build.select(build.binary("EQUAL", x, 0), 0, build.div(1, x))

    assert changes(finite_model(body, [1, 8]), "xnnpack") == []
