"""What converters leave in a model that no output needs, or that need not be computed again."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.rewrite.passes.models import call, settled, subgraph
from tests.support.arithmetic import check, weights
from tests.support.fixing import apply_rule, fixed, make_model, op_names, tensor
from tests.support.model_builder import ModelBuilder
from tflite_partition import load
from tflite_partition.draft.arrays import evaluated
from tflite_partition.draft.read import draft_of
from tflite_partition.graph.model import OPTIONAL
from tflite_partition.rewrite.passes.folding import fold, fold_functions
from tflite_partition.rewrite.passes.subgraphs import frozen_variables, unused_loops


def with_counter(is_read):
    def handle(build):
        return build.op("VAR_HANDLE", type="RESOURCE", shape=[], shared_name="seed", container="")

    def initialise(build):
        build.ops("ASSIGN_VARIABLE", handle(build), build.constant([1, 2, 3]), like=0)
        return []

    def body(build, x):
        call(build, "CALL_ONCE", "CallOnceOptions", [], [subgraph(build, initialise, [])], [])
        count = build.add(build.op("READ_VARIABLE", seed := handle(build), type="FLOAT32", shape=[3]), 1)
        build.ops("ASSIGN_VARIABLE", seed, count, like=0)
        return build.mul(x, count if is_read else x)

    return make_model(body, tensor([3]))


def test_a_counter_goes_unless_an_output_depends_on_it():
    assert op_names(check(with_counter(is_read=False), frozen_variables, tolerance=0)) == ["MUL"]
    assert not list(frozen_variables.edit(settled(with_counter(is_read=True))))


def test_only_unused_subgraphs_of_loops_go():
    def body(build, x):
        for name in ("while_body_12_frozen0", "invoked_by_index"):
            subgraph(build, lambda inner, y: [inner.op("ABS", y)], [x]).name = name
        return build.op("NEG", x)

    new = check(make_model(body, tensor([3])), unused_loops, tolerance=0)
    assert [each.name for each in load(new).subgraphs[1:]] == ["invoked_by_index"]


steps = st.tuples(st.integers(1, 3), st.integers(1, 3))


@settings(max_examples=30)
@given(st.booleans(), steps, steps, steps, st.sampled_from(["SAME", "VALID"]))
def test_a_convolution_of_constants_is_computed_once(is_depthwise, kernel, strides, dilations, padding):
    names = ("stride_h", "stride_w", "dilation_h_factor", "dilation_w_factor")
    options = dict(zip(names, strides + dilations, strict=True), padding=padding)
    op, shape = ("DEPTHWISE_CONV_2D", (1, *kernel, 4)) if is_depthwise else ("CONV_2D", (4, *kernel, 2))

    def body(build, x):
        operands = weights(build, 2, 8, 9, 2), weights(build, *shape), weights(build, 4)
        return build.add(x, build.op(op, *operands, fused_activation_function="RELU", **options))

    check(make_model(body, tensor([4])), fold_functions, gone=op)


@pytest.mark.parametrize("op", ["DIV", "MUL"])
def test_a_factor_of_1_goes_but_not_as_an_exact_change(op):
    def body(build, x):
        ones = build.op("FILL", build.op("SHAPE", x, out_type="INT32"), build.constant(1), shape=[-1, 3])
        return build.op("NEG", build.binary(op, build.op("TANH", x), ones))

    data = make_model(body, tensor([-1, 3]))
    assert op_names(apply_rule(data, fold)) == ["TANH", op, "NEG"]
    assert op_names(check(data, fold_functions, tolerance=0)) == ["TANH", "NEG"]


@pytest.mark.parametrize("delegate", ["gpu", "gpu-classic", "xnnpack"])
@pytest.mark.parametrize("shape", [[2**24], [1, 256, 256, 256]])
def test_a_large_fill_does_not_become_a_large_constant(delegate, shape):
    def body(build, x):
        return build.concat([x, build.op("FILL", shape, build.constant(2))], -1)

    assert len(fixed(make_model(body, tensor(shape)), delegate)[0]) < 20 << 20


def test_zeros_of_a_fixed_shape_need_no_layer_to_tell_it():
    def body(build, x):
        return build.maximum(x, build.op("ZEROS_LIKE", build.op("TANH", x)))

    assert op_names(check(make_model(body, tensor([2, 3])), fold, tolerance=0)) == ["MAXIMUM"]
    assert not list(fold.edit(settled(make_model(body, tensor([-1, 3])))))


@pytest.mark.parametrize("missing", [0, 1])
def test_a_node_that_lacks_an_operand_is_not_evaluated(missing):
    builder = ModelBuilder()
    graph = builder.main
    operands = [graph.constant([[1.0, 2.0]]), graph.constant([[3.0, 4.0]])]
    operands[missing] = OPTIONAL
    graph.outputs = [graph.tensor([1, 1])]
    graph.node("FULLY_CONNECTED", operands, graph.outputs)
    (node,) = draft_of(load(builder.pack())).graphs[0].nodes
    assert evaluated(node) is None
