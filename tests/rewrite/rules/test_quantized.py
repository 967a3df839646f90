import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.arithmetic import changes, check, check_whole, few, quantizations
from tests.support.fixing import make_model, scaled, tensor
from tflite_partition.rewrite.rules.quantized import quantized_in_float, requantization, rescaling_reshape

types = st.sampled_from(["INT8", "UINT8"])
paddings = st.sampled_from(["SAME", "VALID"])
SHAPE = [1, 8, 8, 16]
FIXED_SCALES = {
    "L2_NORMALIZATION": scaled(1 / 128),
    "LOGISTIC": scaled(1 / 256, -128),
    "LOG_SOFTMAX": scaled(1 / 16, 127),
    "SOFTMAX": scaled(1 / 256, -128),
    "TANH": scaled(1 / 128),
}
OPTIONS = {"LEAKY_RELU": {"alpha": 0.2}, "SOFTMAX": {"beta": 1.0}}


def unary(op, before, after, then=lambda _, x: x):
    def body(build, x):
        return then(build, build.op(op, x, quantization=FIXED_SCALES.get(op, after), **OPTIONS.get(op, {})))

    return make_model(body, tensor(SHAPE, "INT8", before))


@settings(max_examples=30)
@given(
    types, quantizations, st.integers(1, 8), st.integers(1, 8), paddings, st.sampled_from(["NONE", "RELU6"])
)
def test_an_average_rounds_its_halves_as_before(type, quantization, height, width, padding, activation):
    def body(build, x):
        options = {"padding": padding, "fused_activation_function": activation, "stride_h": 1, "stride_w": 2}
        return build.op("AVERAGE_POOL_2D", x, filter_height=height, filter_width=width, **options)

    check(make_model(body, tensor(SHAPE, type, quantization)), quantized_in_float, tolerance=0)


@few
@given(quantizations, quantizations)
def test_ops_that_may_be_anywhere_give_the_same_steps(before, after):
    for op in ("ELU", "EXP", "GELU", "LOGISTIC", "TANH"):
        check(unary(op, before, after), quantized_in_float, tolerance=0)
    for op in ("ABS", "RELU", "RELU6", "RELU_0_TO_1", "RELU_N1_TO_1"):
        check(unary(op, before, before), quantized_in_float, tolerance=0)


@few
@given(quantizations, quantizations)
def test_last_ops_are_within_a_step(before, after):
    for op in ("HARD_SWISH", "L2_NORMALIZATION", "LEAKY_RELU", "LOG_SOFTMAX", "RELU", "SOFTMAX"):
        check(unary(op, before, after), quantized_in_float, tolerance=1)
    for op in ("MEAN", "SUM"):
        data = make_model(
            lambda build, x, op=op: build.op(op, x, [1], quantization=after), tensor(SHAPE, "INT8", before)
        )
        check(data, quantized_in_float, tolerance=1)
    for op in ("ADD", "MUL", "PRELU", "SQUARED_DIFFERENCE", "SUB"):
        data = make_model(
            lambda build, x, y, op=op: build.op(op, x, y, quantization=after),
            tensor(SHAPE, "INT8", before),
            tensor(SHAPE[-1:], "INT8", after),
        )
        check(data, quantized_in_float, tolerance=1)


@few
@given(types, quantizations)
def test_a_reshape_keeps_the_stored_numbers(type, quantization):
    def body(build, x):
        return build.op("RESHAPE", x, [64, 16], quantization=scaled(0.5, 9))

    check(make_model(body, tensor(SHAPE, type, quantization)), rescaling_reshape, tolerance=0)


@pytest.mark.parametrize("op", ["HARD_SWISH", "SOFTMAX"])
def test_an_op_that_rounds_differently_is_rewritten_only_at_the_end(op):
    scale = scaled(0.05)
    check_whole(unary(op, scale, scale, lambda build, x: build.reshape(x, [64, 16])), "xnnpack", 1)
    assert changes(unary(op, scale, scale, lambda build, x: build.add(x, x, like=x)), "xnnpack") == []


@few
@given(quantizations, st.booleans())
def test_a_change_of_sign_keeps_every_step_anywhere(unsigned, is_to_signed):
    signed = scaled(unsigned.scales[0], unsigned.zero_points[0] - 128)
    ends = [tensor(SHAPE, "UINT8", unsigned), tensor(SHAPE, "INT8", signed)]
    old, new = ends if is_to_signed else ends[::-1]

    def body(build, x):
        x = build.op("QUANTIZE", x, like=new)
        return build.add(x, x, like=x)

    check(make_model(body, old), requantization, tolerance=0)
