"""Neither can be run here. The cases follow the Core ML delegate's source and Coral's constraints."""

import numpy as np
import pytest

from tests.support.fixing import make_model, scaled, tensor
from tflite_partition import partition

IMAGE = [1, 4, 4, 8]


def rule_of_last(delegate, body, x):
    result = partition(make_model(body, x), delegate, min_nodes=1)
    reason = result.reasons(max(node for subset in result.subsets() for node in subset.nodes)).get(delegate)
    return reason and reason.rule


def pool(activation):
    sizes = dict.fromkeys(("stride_w", "stride_h", "filter_width", "filter_height"), 2)
    return lambda b, x: b.op("MAX_POOL_2D", x, fused_activation_function=activation, **sizes)


def dense(b, x):
    return b.op("FULLY_CONNECTED", x, b.constant(np.ones((3, 8))), b.constant(np.ones(3)))


@pytest.mark.parametrize(
    ("body", "shape", "rule"),
    [
        (lambda b, x: b.add(x, np.ones(8)), IMAGE, None),
        (lambda b, x: b.add(x, np.ones((4, 8))), IMAGE, "broadcast"),
        (lambda b, x: b.mul(x, 2), [2, 4, 4, 8], None),
        (lambda b, x: b.mul(x, np.ones(8)), [2, 4, 4, 8], "broadcast"),
        (lambda b, x: b.concat([x, x], 3), IMAGE, None),
        (lambda b, x: b.concat([x, x], 1), IMAGE, "concatenation-axis"),
        (pool("NONE"), IMAGE, None),
        (pool("RELU"), IMAGE, "fused-activation"),
        (dense, [1, 8], None),
        (dense, [2, 8], "one-row"),
        (lambda b, x: b.op("PAD", x, [[0, 0], [1, 1], [1, 1], [0, 0]]), IMAGE, None),
        (lambda b, x: b.op("PAD", x, [[0, 0], [0, 0], [0, 0], [0, 1]]), IMAGE, "padded-axes"),
        (
            lambda b, x: b.op("MIRROR_PAD", x, [[0, 0], [1, 1], [1, 1], [0, 0]], mode="SYMMETRIC"),
            IMAGE,
            "mirror-mode",
        ),
        (lambda b, x: b.op("MEAN", x, [1, 2], keep_dims=True), IMAGE, None),
        (lambda b, x: b.op("MEAN", x, [1, 2]), IMAGE, "mean-axes"),
        (lambda b, x: b.op("SOFTMAX", x, beta=2.0), IMAGE, "softmax-beta"),
        (lambda b, x: b.reshape(x, [4, 4, 8]), IMAGE, "unsupported-op"),
        (lambda b, x: b.op("RESIZE_BILINEAR", x, [8, 8], half_pixel_centers=True), IMAGE, "version-above-1"),
    ],
)
def test_core_ml_rules(body, shape, rule):
    assert rule_of_last("coreml", body, tensor(shape)) == rule


def test_core_ml_drops_a_single_node_unless_it_is_the_whole_model():
    def plan(body):
        return [subset.delegate for subset in partition(make_model(body, tensor(IMAGE)), "coreml").subsets()]

    assert plan(lambda b, x: b.op("TANH", x)) == ["coreml"]
    assert plan(lambda b, x: b.op("SIN", b.op("TANH", x))) == [None]


def with_constant(stored):
    return lambda b, x: b.concat([x, b.constant(np.full(IMAGE, stored), "INT8", x.quantization)], 3)


@pytest.mark.parametrize(
    ("body", "shape", "rule"),
    [
        (pool("NONE"), IMAGE, None),
        (pool("NONE"), [2, 4, 4, 8], "outer-dimensions"),
        (pool("RELU"), IMAGE, "fused-activation"),
        (with_constant(-3), IMAGE, None),
        (with_constant(0), IMAGE, "constant-part"),
        (lambda b, x: b.op("STRIDED_SLICE", x, [0], [8], [2]), [8], "slice-form"),
        (lambda b, x: b.op("RESIZE_BILINEAR", x, [8, 8]), IMAGE, None),
        (lambda b, x: b.op("RESIZE_BILINEAR", x, [33, 33]), [1, 1, 1, 8], "resize-factor"),
        (lambda b, x: b.op("TANH", b.op("DEQUANTIZE", x)), IMAGE, "not-8-bit"),
    ],
)
def test_edge_tpu_rules(body, shape, rule):
    assert rule_of_last("edgetpu", body, tensor(shape, "INT8", scaled(0.1, -3))) == rule


def test_the_edge_tpu_gets_the_first_partition_and_not_the_largest():
    def body(build, x):
        for op in ("RELU", "HARD_SWISH", "RELU", "RELU"):
            x = build.op(op, x, like=x)
        return x

    data = make_model(body, tensor(IMAGE, "INT8", scaled(0.1)))
    for limit, expected in ((None, [(0,)]), (0, [(0,), (2, 3)])):
        subsets = partition(data, "edgetpu", max_partitions=limit).subsets()
        assert [subset.nodes for subset in subsets if subset.delegate] == expected
