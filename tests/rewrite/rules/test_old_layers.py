"""8-bit layers as older converters wrote them."""

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from tests.support.arithmetic import changes, check, check_whole, few, quantizations
from tests.support.fixing import assert_same, fixed, make_model, scaled, tensor
from tflite_partition.rewrite.rules.quantized import signed_weights


def stored(build, shape, quantization, type="UINT8"):
    return build.constant(np.random.default_rng(shape).integers(0, 256, shape), type, quantization)


@few
@given(quantizations, st.integers(1, 3), st.booleans(), st.sampled_from(["NONE", "RELU6"]))
def test_a_uint8_dense_layer_gives_the_same_steps_as_a_convolution(quantization, rows, has_bias, activation):
    def body(build, x):
        bias = stored(build, [9], scaled(quantization.scales[0] * 0.01), "INT32") if has_bias else None
        options = {"quantization": scaled(0.2, 120), "fused_activation_function": activation}
        return build.op("FULLY_CONNECTED", x, stored(build, [9, 20], scaled(0.01, 131)), bias, **options)

    check_whole(make_model(body, tensor([rows, 20], "UINT8", quantization)), "gpu")


@pytest.mark.parametrize(("op", "zero_point"), [("CONV_2D", 0), ("CONV_2D", 128), ("FULLY_CONNECTED", 0)])
def test_dynamic_range_weights_were_always_read_as_signed(op, zero_point):
    def body(build, x):
        shape, options = ([6, 1, 1, 8], {"stride_h": 1, "stride_w": 1}) if op == "CONV_2D" else ([6, 8], {})
        weights = stored(build, shape, scaled(0.01, zero_point))
        return build.op(op, x, weights, build.constant(np.arange(6)), **options)

    check(make_model(body, tensor([1, 2, 2, 8])), signed_weights, tolerance=0)


def with_addend(op, before, after, scale, is_first=False):
    def body(build, x):
        operands = [x, build.constant([127], "INT8", scaled(scale, -128))]
        total = build.op(op, *operands[:: -1 if is_first else 1], quantization=after)
        return build.add(total, total, like=total)

    return make_model(body, tensor([1, 4096], "INT8", before))


@settings(max_examples=40)
@given(st.sampled_from(["ADD", "SUB"]), quantizations, quantizations, st.integers(6, 13), st.booleans())
def test_an_epsilon_goes_only_where_no_step_changes(op, before, after, digits, is_first):
    data = with_addend(op, before, after, 10.0**-digits, is_first)
    new, result = fixed(data, "xnnpack")
    assume(result.draft)
    assert result.after.totals.cpu.nodes == 0
    assert_same(data, new)


def test_an_addend_that_tips_a_step_stays():
    assert changes(with_addend("ADD", scaled(0.05), scaled(0.05), 1e-9), "xnnpack") == ["addend-scale"]
    assert changes(with_addend("ADD", scaled(0.05), scaled(0.1), 1e-9), "xnnpack") == []
