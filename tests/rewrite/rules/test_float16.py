"""Models that the real GPU kernels get wrong in float16, and right after `fix`."""

import numpy as np
import pytest

import tflite_partition
from tests.support.arithmetic import changes, weights
from tests.support.fixing import assert_same, fixed, make_model, op_names, run, scaled, tensor
from tests.support.gpu_checks import hazards
from tests.support.oracles.gpu_kernels import run_on_gpu
from tests.support.oracles.isolation import isolated
from tflite_partition.verification.difference import distance


def noise(*shape):
    return np.random.default_rng(shape).uniform(-1, 1, shape).astype(np.float32)


def mean(b, x, axes=(-1,), keep_dims=True):
    return b.op("MEAN", x, list(axes), keep_dims=keep_dims)


def rms_norm(b, x, epsilon=1e-6):
    """As PyTorch exports it."""
    squares = b.add(mean(b, b.mul(x, x), keep_dims=False), epsilon)
    return b.mul(x, b.op("RSQRT", b.reshape(squares, (*x.sizes[:-1], 1))))


def layer_norm(b, x, axes=(-1,), epsilon=1e-12):
    """As TensorFlow exports it."""
    center = mean(b, x, axes)
    variance = mean(b, b.binary("SQUARED_DIFFERENCE", x, center), axes)
    gain = b.mul(b.op("RSQRT", b.add(variance, epsilon)), weights(b, x.shape[-1]))
    return b.add(b.mul(x, gain), b.sub(weights(b, x.shape[-1]), b.mul(center, gain)))


def group_norm(b, x):
    return b.reshape(layer_norm(b, b.reshape(x, (1, 2, 2, 4, 16)), (1, 2, 4), 1e-3), x.shape)


def flax_norm(b, x):
    center = mean(b, x)
    variance = b.maximum(b.sub(mean(b, b.mul(x, x)), b.mul(center, center)), 0)
    return b.mul(b.sub(x, center), b.op("RSQRT", b.add(variance, 1e-6)))


def unit_length(b, x):
    return b.div(x, b.maximum(b.op("SQRT", b.sum(b.binary("POW", x, 2), [2], True)), 1e-12))


def in_two_steps(b, x):
    return b.div(x, b.op("SQRT", b.add(mean(b, mean(b, b.op("SQUARE", x)), (1,)), 1e-5)))


def softmax(b, x):
    return b.op("SOFTMAX", x, beta=1.0)


def long_layer(b, x):
    return b.op("FULLY_CONNECTED", x, b.constant(np.ones((4, 4096))), b.constant([1] * 4), keep_num_dims=True)


def excitation(b, x):
    return b.op("FULLY_CONNECTED", b.sum(x, [1, 2]), b.constant(noise(4, 4) / 4096), None)


def padded(b, x):
    return b.op("EXP", b.op("PADV2", x, [[0, 0], [1, 1], [1, 1], [0, 0]], b.constant(np.finfo("f4").min)))


ROWS = noise(1, 4, 64) * np.float32([0, 1e-3, 1, 5000]).reshape(4, 1)
LEFT_MASKED = np.float32([[[0] * 4 + [1] * 4, [0] * 8]])
CASES = {
    "RMS norm": ("norm", rms_norm, ROWS),
    "layer norm": ("norm", layer_norm, ROWS),
    "instance norm": ("norm", lambda b, x: layer_norm(b, x, (1, 2)), noise(1, 160, 160, 4) * 900),
    "group norm": (None, group_norm, ROWS),
    "Flax's norm": ("variance", flax_norm, ROWS),
    "unit length": ("norm", unit_length, ROWS),
    "two reductions": ("norm", in_two_steps, ROWS),
    "L2_NORMALIZATION": (None, lambda b, x: b.op("L2_NORMALIZATION", x), ROWS),
    "guarded division": ("epsilon", lambda b, x: b.div(x, b.add(b.sum(x, [2], True), 1e-12)), abs(ROWS) / 9),
    "guarded logarithm": ("epsilon", lambda b, x: b.op("LOG", b.add(x, 1e-10)), abs(ROWS).round(2)),
    "guarded root": ("epsilon", lambda b, x: b.mul(x, b.op("RSQRT", b.add(x, 1e-10))), abs(ROWS)),
    "mask times -1e9": (
        "constant",
        lambda b, x, keep: softmax(b, b.add(x, b.mul(b.sub(1, keep), -1e9))),
        noise(1, 2, 8),
        LEFT_MASKED,
    ),
    "selected mask": (
        "mask",
        lambda b, x, keep: softmax(b, b.select(b.binary("GREATER", keep, 0), x, np.finfo("f4").min)),
        noise(1, 2, 8),
        LEFT_MASKED,
    ),
    "the app's mask": (
        "mask",
        lambda b, x, y, mask: softmax(b, b.add(b.op("BATCH_MATMUL", x, y), mask)),
        noise(1, 2, 4),
        noise(1, 4, 8),
        (LEFT_MASKED - 1) * np.float32(1e9),
    ),
    "sum over a count": ("sum", lambda b, x: b.div(b.sum(x, [1, 2]), 4096), noise(1, 64, 64, 4) + 30),
    "sum into a layer": ("sum", excitation, noise(1, 64, 64, 4) + 30),
    "long layer": ("accumulation", long_layer, noise(1, 64, 4096) / 9 + 3.3),
    "long product": (
        "accumulation",
        lambda b, x, y: b.op("BATCH_MATMUL", x, y),
        noise(2, 4, 4096) / 9 + 3.3,
        noise(2, 4096, 4) / 9 + 1,
    ),
    "lowest padding": ("pad-value", padded, noise(1, 4, 4, 4)),
}


def error_in_float16(data, inputs, expected):
    found = isolated(run_on_gpu, data, inputs, True).value
    return max(map(distance, expected, found)) if found else np.inf


@pytest.mark.parametrize("name", CASES)
def test_the_cure_is_right_in_float16_and_the_same_in_float32(name, oracles):
    hazard, body, *inputs = CASES[name]
    data = make_model(body, *(tensor(each.shape) for each in inputs))
    expected, (new, result) = run(data, inputs), fixed(data, "gpu")
    if hazard:
        assert f"float16-{hazard}" in hazards(data)
        assert error_in_float16(data, inputs, expected) > 0.1
    assert result.after.score.is_whole and not result.after.score.risks
    assert error_in_float16(new, inputs, expected) < 0.02
    assert_same(data, new, inputs, 1e-5)
    assert fixed(new, "gpu")[1].draft is None


@pytest.mark.parametrize("body", [rms_norm, layer_norm, unit_length])
@pytest.mark.parametrize("size", [1e-7, 1e-5, 1e9])
def test_a_cured_norm_keeps_its_epsilon_and_can_be_resized(body, size):
    data = make_model(body, tensor([-1, 4, 64]))
    new, result = fixed(data, "gpu")
    assert "float16-norm" in [each.id for each in result.changes]
    assert_same(data, new, [noise(3, 4, 64) * np.float32(size)], 1e-5)


def test_a_norm_of_bounded_values_and_a_target_in_float32_need_no_cure():
    assert (
        hazards(make_model(lambda b, x: layer_norm(b, b.op("TANH", x), epsilon=1e-3), tensor([1, 4, 8])))
        == {}
    )
    assert changes(make_model(rms_norm, tensor([1, 4, 8])), "xnnpack") == []


def stream(b, x):
    """Its sums reach 200,000."""
    for _ in range(3):
        hidden = b.op(
            "FULLY_CONNECTED", rms_norm(b, x), b.constant(noise(16, 16) * 100), None, keep_num_dims=True
        )
        wide = b.constant(noise(16, 16) * 100)
        x = b.add(x, b.op("FULLY_CONNECTED", b.op("RELU", hidden), wide, weights(b, 16), keep_num_dims=True))
    return rms_norm(b, x)


def test_a_residual_stream_is_scaled_down_by_what_a_run_shows(oracles, monkeypatch):
    monkeypatch.setenv("VK_ICD_FILENAMES", "none")
    data, inputs = make_model(stream, tensor([1, 4, 16])), [noise(1, 4, 16)]
    expected, unscaled, result = run(data, inputs), fixed(data, "gpu")[0], tflite_partition.fix(data, "gpu")
    assert error_in_float16(unscaled, inputs, expected) > 0.1
    assert error_in_float16(result.to_bytes(), inputs, expected) < 0.02
    assert result.to_dict()["problems"] == []
    assert_same(unscaled, result.to_bytes(), inputs)


def test_a_stream_before_a_dynamic_range_layer_is_scaled_down_too(oracles, monkeypatch):
    def body(b, x):
        steps = b.constant(np.arange(64).reshape(4, 16), "INT8", scaled(0.01))
        return b.op("FULLY_CONNECTED", stream(b, x), steps, None)

    monkeypatch.setenv("VK_ICD_FILENAMES", "none")
    data, inputs = make_model(body, tensor([1, 4, 16])), [noise(1, 4, 16)]
    result = tflite_partition.fix(data, "gpu")
    assert result.to_dict()["problems"] == [] and "IF" not in op_names(result.to_bytes())
    assert error_in_float16(result.to_bytes(), inputs, run(data, inputs)) < 0.05


def test_a_node_that_overflows_in_a_run_is_kept_off(oracles, monkeypatch):
    monkeypatch.setenv("VK_ICD_FILENAMES", "none")
    data = make_model(lambda b, x: b.op("EXP", b.mul(b.op("TANH", x), 30)), tensor([1, 64]))
    new, inputs = tflite_partition.fix(data, "gpu").to_bytes(), [noise(1, 64)]
    assert op_names(new) == ["TANH", "MUL", "IF", "EXP"]
    assert error_in_float16(new, inputs, run(data, inputs)) < 0.05


@pytest.mark.parametrize("norm", [rms_norm, layer_norm])
def test_a_norm_before_a_dynamic_range_layer_keeps_its_bits(norm):
    def body(b, x):
        normed = norm(b, x)
        steps = b.constant(np.arange(256).reshape(4, 64) % 100, "INT8", scaled(0.01))
        return normed, b.op("FULLY_CONNECTED", normed, steps, None)

    model = make_model(body, tensor([1, 8, 64]))
    new, result = fixed(model, "gpu")
    assert "float16-norm" in [change.id for change in result.changes]
    assert_same(model, new, [noise(1, 8, 64) * 300])
