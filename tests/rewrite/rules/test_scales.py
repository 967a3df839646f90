import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.arithmetic import changes, check_whole, few
from tests.support.fixing import make_model, run, scaled, tensor
from tflite_partition.graph.model import Quantization

SMALL = [np.random.default_rng(0).integers(-1, 2, (1, 4, 4, 2)).astype(np.int8)]


def layer(op, filter_scales, bias_scales, zero_point):
    def stored(build, values, type, scales, axis=0):
        scales = tuple(np.float32(scales).tolist())
        return build.constant(values, type, Quantization(scales, (0,) * len(scales), axis, None, {}))

    def body(build, x):
        shape, options = (
            ((2, 2), {}) if op == "FULLY_CONNECTED" else ((2, 1, 1, 2), {"stride_h": 1, "stride_w": 1})
        )
        filters = stored(build, np.reshape([1, -2, 3, 1], shape), "INT8", filter_scales)
        bias = stored(build, [0, 1], "INT32", bias_scales)
        return build.op(op, x, filters, bias, quantization=scaled(1e-6, zero_point), **options)

    return make_model(body, tensor([1, 4, 4, 2], "INT8", scaled(1)))


def check_under_xnnpack(data):
    with pytest.raises(RuntimeError):
        run(data, SMALL, xnnpack=True)
    new = check_whole(data, "xnnpack", inputs=SMALL)
    np.testing.assert_array_equal(run(new, SMALL, xnnpack=True), run(data, SMALL))


@few
@given(st.sampled_from(["CONV_2D", "FULLY_CONNECTED"]), st.floats(3e-4, 0.1), st.sampled_from([-128, 0, 127]))
def test_a_saturated_channel_loads_under_xnnpack(op, scale, zero_point):
    check_under_xnnpack(layer(op, [scale, 4e-6], [scale, 4e-6], zero_point))


def test_a_layer_whose_cpu_kernel_can_overflow_is_left():
    assert changes(layer("CONV_2D", [9.0], [9.0], 0), "xnnpack") == []


def test_a_bias_gets_a_scale_for_each_channel():
    check_under_xnnpack(layer("CONV_2D", [2e-6, 4e-6], [2e-6], 0))
