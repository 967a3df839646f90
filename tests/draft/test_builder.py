import numpy as np
import pytest

from tests.support.fixing import assert_same, make_model, op_names, random_inputs, run, saved, scaled, tensor
from tflite_partition import load
from tflite_partition.draft.builder import Builder
from tflite_partition.draft.dead import remove_dead
from tflite_partition.draft.new_nodes import CannotBuild
from tflite_partition.draft.read import draft_of
from tflite_partition.draft.replace import fitted, replace_values
from tflite_partition.graph.options import option_defaults
from tflite_partition.graph.schema import OPTIONS_TABLES

WEIGHTS = np.random.default_rng(0).normal(size=(64, 64))


def replaced(data, op, make):
    draft = draft_of(load(data))
    graph = draft.graphs[0]
    (node,) = (node for node in graph.nodes if node.op == op)
    build = Builder(draft, graph, node)
    replacement = fitted({node.output: make(build, *node.operands)}, build, graph.outputs)
    replace_values(graph, replacement, build.added, graph.outputs)
    remove_dead(draft)
    return saved(draft)


def test_an_op_is_replaced_by_others():
    data = make_model(lambda build, x, y: build.op("SQUARED_DIFFERENCE", x, y), tensor([2, 3]), tensor([3]))
    new = replaced(data, "SQUARED_DIFFERENCE", lambda build, x, y: build.op("SQUARE", build.sub(x, y)))
    assert op_names(new) == ["SUB", "SQUARE"]
    assert_same(data, new)
    old_graph, new_graph = (load(each).subgraphs[0] for each in (data, new))
    assert new_graph.tensors[new_graph.outputs[0]].name == old_graph.tensors[old_graph.outputs[0]].name


def test_a_removed_op_takes_its_weights_with_it():
    def body(build, x):
        return build.op("TANH", build.op("FULLY_CONNECTED", x, build.constant(WEIGHTS), None))

    data = make_model(body, tensor([1, 64]))
    new = replaced(data, "FULLY_CONNECTED", lambda build, x, weights: x)
    assert op_names(new) == ["TANH"]
    assert len(new) < len(data) - WEIGHTS.size * 4 + 64
    inputs = random_inputs(data)
    np.testing.assert_allclose(run(new, inputs)[0], np.tanh(inputs[0]), atol=1e-6)


def convolution(build, x):
    weights = build.constant(np.ones((5, 3, 3, 3)))
    return build.op(
        "CONV_2D", x, weights, build.constant(np.zeros(5)), padding="VALID", stride_w=2, stride_h=2
    )


@pytest.mark.parametrize(
    ("signature", "body", "expected"),
    [
        ([-1, 9, 9, 3], convolution, (-1, 4, 4, 5)),
        ([-1, 1, 4], lambda build, x: build.add(x, np.ones((3, 1))), (-1, 3, 4)),
        ([-1, 4], lambda build, x: build.concat([x, x], -1), (-1, 8)),
        ([-1, 4, 6], lambda build, x: build.reshape(x, [-1, 24]), (-1, 24)),
        ([2, -1, 6], lambda build, x: build.transpose(x, [1, 2, 0]), (-1, 6, 2)),
        ([2, -1], lambda build, x: build.sum(x, [1]), (2,)),
        ([-1, -1], lambda build, x: build.copy(x), (-1, -1)),
        ([2, 6], lambda build, x: build.ops("TOPK_V2", x, 3, like=2)[1], (2, 3)),
        ([2, 6], lambda build, x: build.cast(build.binary("LESS", x, 0), "INT32"), (2, 6)),
    ],
)
def test_inferred_outputs_are_those_of_the_runtime(signature, body, expected):
    data = make_model(body, tensor(signature))
    graph = load(data).subgraphs[0]
    declared = graph.tensors[graph.outputs[0]]
    assert declared.shape_signature == expected
    (actual,) = run(data, random_inputs(data, resized_to=7))
    assert actual.shape == tuple(7 if size == -1 else size for size in expected)
    assert actual.dtype.name.upper() == declared.type


def test_moving_elements_keeps_the_scale_and_arithmetic_needs_one():
    x = tensor([2, 3], "INT8", scaled(0.5, 3))
    graph = load(make_model(lambda build, x: build.transpose(x, [1, 0]), x)).subgraphs[0]
    assert graph.tensors[graph.outputs[0]].quantization[:2] == ((0.5,), (3,))
    assert graph.nodes[0].version == 2
    with pytest.raises(CannotBuild, match="scale"):
        make_model(lambda build, x: build.add(x, x), x)


def test_reshapes_merge_and_float16_weights_stay_float16():
    def body(build, x):
        weights = build.op("DEQUANTIZE", build.constant(np.arange(6), "FLOAT16"))
        return build.add(build.reshape(build.reshape(x, [6]), [2, 3]), build.reshape(weights, [2, 3]))

    draft = draft_of(load(make_model(body, tensor([2, 3]))))
    remove_dead(draft)
    assert op_names(saved(draft)) == ["DEQUANTIZE", "ADD"]


def test_every_options_table_is_written_with_its_defaults():
    def body(build, x):
        return [build.op(op, x, x, x, like=x, shape=[1]) for op in simple]

    calls = ("IF", "WHILE", "CALL", "STABLEHLO_")
    simple = [op for op in OPTIONS_TABLES if not op.startswith(calls)]
    nodes = load(make_model(body, tensor([1]))).subgraphs[0].nodes
    assert {node.op: (node.options_type, node.options) for node in nodes} == {
        op: (OPTIONS_TABLES[op], option_defaults(op)) for op in simple
    }
