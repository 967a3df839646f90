import numpy as np
import pytest

from tests.rewrite.passes.models import (
    blank,
    branch,
    composite,
    edited,
    loop,
    output_signatures,
    packed,
    rnn,
    settled,
    size,
)
from tests.support.fixing import assert_same, fixed, make_model, run, saved, tensor
from tflite_partition import load
from tflite_partition.draft.graph import DraftNode
from tflite_partition.errors import ConfigError
from tflite_partition.facts.input_shapes import resolve_input_shapes, with_input_shapes
from tflite_partition.facts.prepare import Preparer


def without_signatures(data):
    def forget(graph):
        for node in graph.nodes:
            for value in node.results:
                value.signature = value.shape

    return edited(data, forget)


def custom(build, x, name="Mine"):
    return build.insert(DraftNode("CUSTOM", (x,), (blank(x),), custom_name=name)).output


def convolution(build, x):
    filters, bias = build.constant(np.ones((4, 3, 3, 2))), build.constant(np.ones(4))
    return build.op("CONV_2D", x, filters, bias, padding="VALID", stride_h=1, stride_w=1)


def grown(build, x):
    return loop(build, 2, lambda b, _, rows: [b.concat([rows, rows], 0)], x)


def either(build, x):
    condition = build.op("LESS", build.sum(x, [0, 1]), build.constant(0))
    return branch(build, condition, lambda b, x: [b.op("NEG", x)], lambda b, x: [b.concat([x, x], 1)], x)


def heads(build, x):
    return build.op("RESHAPE", x, packed(build, size(build, x, 0), -1, 2), shape=[-1, -1, 2])


@pytest.mark.parametrize(
    ("body", "given", "expected"),
    [
        (convolution, [-1, 5, -1, 2], (-1, 3, -1, 4)),
        (heads, [-1, 6], (-1, 3, 2)),
        (lambda b, x: b.op("STRIDED_SLICE", x, [0, 0], [5, 2], [1, 1]), [-1, 4], (-1, 2)),
        (lambda b, x: b.op("WHERE", x, shape=[1, 2]), [3, 4], (-1, 2)),
        (lambda b, x: b.op("SQUEEZE", x, shape=[4]), [-1, 4], None),
        (custom, [-1, 4], (-1, -1)),
        (custom, [2, 4], (2, 4)),
        (grown, [2, 4], (-1, 4)),
        (either, [2, 4], (2, -1)),
        (lambda b, x: composite(b, lambda b, x: [b.op("NEG", x)], x), [-1, 4], (-1, 4)),
    ],
)
def test_sizes_that_can_change_are_marked_where_the_file_does_not(body, given, expected):
    data = without_signatures(make_model(body, tensor(given)))
    assert output_signatures(settled(data)) == [expected]


def test_stale_shapes_and_types_are_replaced():
    def spoil(graph):
        graph.outputs[0].shape, graph.outputs[0].signature, graph.outputs[0].type = (), None, "INT8"

    (output,) = settled(edited(make_model(lambda b, x: b.add(x, x), tensor([2, 3])), spoil)).graphs[0].outputs
    assert (output.type, output.shape, output.signature) == ("FLOAT32", (2, 3), (2, 3))


def test_a_pinned_batch_reaches_bodies_and_the_saved_outputs():
    data = rnn(3, -1, 4)
    new = saved(settled(data, "x0=3,5,4"))
    main, _, body = load(new).subgraphs
    assert [main.tensors[t].shape_signature for t in main.outputs] == [(5, 4), (3, 5, 4)]
    assert body.tensors[body.inputs[3]].shape_signature == (5, 4)
    assert_same(data, new, [np.ones((3, 5, 4), np.float32)])


def test_a_size_that_is_not_resizable_changes_where_the_model_can_take_it():
    data = make_model(
        lambda b, x: b.slice(convolution(b, x), [0, 1, 0, 0], [-1, 2, -1, -1]), tensor([1, 5, 5, 2])
    )
    new = saved(settled(data, batch=3))
    assert run(new, [np.ones((3, 5, 5, 2), np.float32)])[0].shape == (3, 2, 3, 4)
    assert output_signatures(settled(data, "x0=1,9,7,2")) == [(1, 2, 5, 4)]


@pytest.mark.parametrize(
    ("body", "shape", "op"),
    [
        (convolution, "1,5,5,3", "CONV_2D"),
        (convolution, "1,1,5,2", "CONV_2D"),
        (lambda b, x: b.reshape(x, [1, 50]), "2,5,5,2", "RESHAPE"),
        (lambda b, x: b.add(x, np.ones((5, 2))), "1,5,4,2", "ADD"),
        (lambda b, x: composite(b, lambda b, x: [convolution(b, x)], x), "1,5,5,3", "CONV_2D.*subgraph 1"),
    ],
)
def test_a_shape_that_a_kernel_rejects_is_refused_by_name(body, shape, op):
    data = make_model(body, tensor([1, 5, 5, 2]))
    with pytest.raises(ConfigError, match=f"input 'x0'.*{op}"):
        settled(data, f"x0={shape}")
    model = load(data)
    with pytest.raises(ConfigError, match=f"input 'x0'.*{op}"):
        with_input_shapes(model, resolve_input_shapes(model, [f"x0={shape}"], None))


def test_a_batch_leaves_other_sizes_resizable_though_their_placeholders_do_not_fit():
    def placeholders(graph):
        graph.inputs[0].shape, graph.inputs[0].signature = (1, 1, 1, 2), (-1, -1, -1, 2)

    data = edited(make_model(convolution, tensor([1, 5, 5, 2])), placeholders)
    assert output_signatures(settled(data, batch=2)) == [(2, -1, -1, 4)]


def test_a_batch_needs_an_input_that_has_one():
    model = load(make_model(lambda b, x: b.op("NEG", x), tensor([100])))
    assert resolve_input_shapes(model, [], 1) == {}
    with pytest.raises(ConfigError, match=r"no batch size.*'x0'"):
        resolve_input_shapes(model, [], 2)


def test_a_resized_model_is_prepared_at_the_new_shapes():
    model = load(make_model(convolution, tensor([-1, 5, 5, 2])))
    resized = with_input_shapes(model, resolve_input_shapes(model, [], 7))
    assert Preparer(resized).subgraph(0).tensors[model.subgraphs[0].outputs[0]].shape == (7, 3, 3, 4)


def test_a_shape_that_fails_behind_a_flex_op_is_refused():
    data = make_model(lambda b, x: b.add(custom(b, x, "FlexTanh"), np.ones(4)), tensor([1, 4]))
    settled(data, "x0=1,5")
    with pytest.raises(ConfigError, match=r"input 'x0'.*ADD"):
        fixed(data, "flex", shapes=["x0=1,5"])
