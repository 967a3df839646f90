import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.rewrite.passes.models import packed, settled, size
from tests.support.fixing import (
    apply_rule,
    assert_same,
    fixed,
    make_model,
    op_names,
    random_inputs,
    run,
    scaled,
    tensor,
    unguarded_ops,
)
from tflite_partition import load
from tflite_partition.draft.builder import Builder
from tflite_partition.facts.prepare import Preparer
from tflite_partition.rewrite.passes.folding import fold, fold_blocker, fold_functions
from tflite_partition.rewrite.passes.static_forms import static_tensors


def halves(build, x):
    shape = packed(build, size(build, x, 0), 2, build.binary("FLOOR_DIV", size(build, x, 1), 2))
    return build.op("TANH", build.op("RESHAPE", x, shape, shape=[-1, -1, -1]))


@settings(max_examples=10)
@given(st.integers(1, 4), st.integers(1, 4))
def test_pinned_shape_arithmetic_goes(batch, half):
    data = make_model(halves, tensor([-1, -1]))
    new, result = fixed(data, "gpu", shapes=[f"x0={batch},{2 * half}"])
    assert unguarded_ops(new) == ["RESHAPE", "TANH"]
    assert result.after.totals.cpu.nodes == 0
    assert_same(data, new, random_inputs(new))


def test_sizes_that_pass_through_floats_are_folded():
    def enlarged(build, x):
        sizes = build.cast(packed(build, size(build, x, 1), size(build, x, 2)), "FLOAT32")
        return build.op(
            "RESIZE_BILINEAR", x, build.cast(build.mul(sizes, 1.5), "INT32"), shape=[1, -1, -1, 2]
        )

    data = make_model(enlarged, tensor([1, 3, 4, 2]))
    new = apply_rule(data, fold)
    assert op_names(new) == ["RESIZE_BILINEAR"]
    assert settled(new).graphs[0].outputs[0].signature == (1, 4, 6, 2)
    assert_same(data, new)


@pytest.mark.parametrize(
    ("middle", "is_idle"),
    [
        (lambda b, x: b.op("TILE", x, [1, 1]), True),
        (lambda b, x: b.op("CAST", x, type="FLOAT32"), True),
        (lambda b, x: b.op("BROADCAST_TO", x, b.op("SHAPE", x, out_type="INT32"), shape=[-1, 3]), True),
        (lambda b, x: b.op("STRIDED_SLICE", x, [0, 0], [0, 3], [1, 1], end_mask=1), True),
        (lambda b, x: b.op("STRIDED_SLICE", x, [0, 0], [1, 3], [1, 1]), False),
        (lambda b, x: b.op("STRIDED_SLICE", x, [0, 0], [0, 0], [1, -1], begin_mask=3, end_mask=3), False),
        (lambda b, x: b.op("GATHER", x, [0, 2, 1], axis=1), False),
        (lambda b, x: b.mul(x, 1, fused_activation_function="RELU"), False),
        (lambda b, x: b.op("TRANSPOSE", x, [1, 0]), False),
    ],
)
def test_only_nodes_that_change_nothing_go(middle, is_idle):
    data = make_model(lambda b, x: b.op("NEG", middle(b, x)), tensor([-1, 3]))
    if is_idle:
        new = apply_rule(data, fold)
        assert op_names(new) == ["NEG"]
        assert_same(data, new, random_inputs(data, resized_to=3))
    else:
        assert not list(fold.edit(settled(data)))


def test_a_reshape_to_another_scale_stays():
    def body(build, x):
        return build.op("DEQUANTIZE", build.op("RESHAPE", x, [2, 3], quantization=scaled(0.5)))

    assert not list(fold.edit(settled(make_model(body, tensor([2, 3], "INT8", scaled(0.1))))))


def test_an_output_keeps_a_node_that_writes_it():
    data = make_model(lambda b, x: [b.op("NEG", x), b.add(size(b, x, 1), 1)], tensor([2, 3]))
    new = apply_rule(data, fold)
    assert op_names(new) == ["NEG", "ADD"]
    assert_same(data, new)


def test_functions_of_constants_are_folded_apart_from_what_is_exact():
    data = make_model(lambda b, x: b.add(x, b.op("SIN", b.constant([1, 2, 3]))), tensor([2, 3]))
    assert not list(fold.edit(settled(data)))
    new = apply_rule(data, fold_functions)
    assert op_names(new) == ["ADD"]
    assert_same(data, new, tolerance=1e-6)


def test_large_weights_are_folded_only_where_they_block_and_stay_float16():
    def body(build, x):
        weights = build.op("DEQUANTIZE", build.constant(np.arange(8192).reshape(64, 128) % 9, "FLOAT16"))
        return build.op("FULLY_CONNECTED", x, build.op("TRANSPOSE", weights, [1, 0]), None)

    data = make_model(body, tensor([1, 64]))
    assert not list(fold.edit(settled(data)))
    new = apply_rule(data, fold_blocker)
    assert op_names(new) == ["DEQUANTIZE", "FULLY_CONNECTED"]
    assert len(new) < 1.1 * len(data)
    assert_same(data, new)


def test_a_huge_constant_is_not_made():
    data = make_model(lambda b, x: b.concat([x, b.op("FILL", [2**24], b.constant(2))], 0), tensor([1]))
    draft = settled(data)
    assert not list(fold.edit(draft))
    graph = draft.graphs[0]
    assert "16,777,216 elements" in fold_blocker.apply(Builder(draft, graph, node=graph.nodes[0])).why


def dense(build, x):
    batch, length = size(build, x, 0), size(build, x, 1)
    flat = build.op("RESHAPE", x, packed(build, build.mul(batch, length), 4), shape=[-1, 4])
    mixed = build.op("FULLY_CONNECTED", flat, build.constant(np.arange(12).reshape(3, 4)), None)
    return build.op("RESHAPE", mixed, packed(build, batch, length, 3), shape=[-1, -1, 3])


def unit_axes(build, x):
    return build.op("RESHAPE", x, packed(build, size(build, x, 0), size(build, x, 2), 1), shape=[-1, -1, 1])


def token(build, x):
    tiled = build.op(
        "TILE", build.constant([[[1, 2]]]), packed(build, size(build, x, 0), 1, 1), shape=[-1, 1, 2]
    )
    return build.concat([tiled, x], 1)


def row(build, x):
    at = build.cast(build.op("REDUCE_MIN", x, [0, 1]), "INT32")  # 0 or -1
    bounds = packed(build, 0, at), packed(build, 0, build.add(at, 1)), [1, 1]
    return build.op("STRIDED_SLICE", x, *bounds, end_mask=1, shrink_axis_mask=2, shape=[-1])


@pytest.mark.parametrize("xnnpack", [False, True])
@pytest.mark.parametrize(
    ("body", "signature"),
    [
        (halves, [-1, 6]),
        (dense, [-1, -1, 4]),
        (unit_axes, [-1, 1, -1]),
        (token, [-1, 3, 2]),
        (row, [-1, 5]),
        (
            lambda b, x: b.op("FILL", packed(b, size(b, x, 0), 3), b.constant(7, "INT32"), shape=[-1, 3]),
            [-1, 2],
        ),
        (lambda b, x: b.op("SLICE", x, [0, 1], [-1, 2]), [-1, 4]),
        (lambda b, x: b.op("SLICE", x, [0, 1], packed(b, size(b, x, 0), 2), shape=[-1, 2]), [-1, 4]),
        (lambda b, x: b.op("SEGMENT_SUM", x, [0, 0, 1]), [3, 4]),
    ],
)
def test_dynamic_tensors_go_and_the_model_stays_resizable(body, signature, xnnpack):
    data = make_model(body, tensor(signature))
    new = apply_rule(data, static_tensors)
    assert Preparer(load(data)).why_dynamic(0) and not Preparer(load(new)).why_dynamic(0)
    for count in (1, 3):
        inputs = random_inputs(data, resized_to=count)
        np.testing.assert_allclose(run(new, inputs, xnnpack)[0], run(data, inputs)[0], atol=1e-5, strict=True)


@pytest.mark.parametrize("weights", [("FLOAT32", None), ("INT8", scaled(0.1))])
def test_a_layer_on_zeros_becomes_its_bias(weights):
    def body(build, x):
        state, bias = build.constant(np.zeros((1, 3, 3, 2))), build.constant([1, -2, 3, 4])
        filters = build.constant(np.ones((4, 2, 2, 2)), *weights)
        options = {"padding": "SAME", "stride_h": 1, "stride_w": 1, "fused_activation_function": "RELU"}
        return build.add(x, build.op("CONV_2D", state, filters, bias, **options))

    data = make_model(body, tensor([1, 3, 3, 4]))
    new = apply_rule(data, fold_functions)
    assert op_names(new) == ["ADD"]
    assert_same(data, new)
