"""Every tensor after Prepare, against the real kernels."""

import pytest

from tests.support.model_builder import ModelBuilder
from tests.support.oracles.prediction import first_dynamic
from tests.support.sweep.case import Case, folder_cases
from tests.support.sweep.generic import generic_cases
from tests.support.sweep.generic.draw import RECIPES
from tests.support.sweep.runner import Result, sweep
from tests.support.sweep.summary import summary
from tflite_partition.facts.prepare import Preparer
from tflite_partition.format.load.sources import load_one


def checked(builder):
    """The model, once the runtime has agreed with all that we say of it."""
    data = builder.pack()
    model, result = load_one(data), Result("prepare")
    result.compare(Case("case", data), model)
    assert result.agreed == 1, (summary(result), result.unusable)
    return model


def reshaped_at_invoke(graph, source):
    shape = graph.apply("ABS", [graph.constant(graph.tensors[source].shape, "INT32")])
    return graph.apply("RESHAPE", [source, shape])


def shape_of(graph, source):
    shape = graph.tensor([len(graph.tensors[source].shape)], "INT32")
    graph.node("SHAPE", [source], [shape], "ShapeOptions", out_type="INT32")
    return shape


def call(graph, body, arguments):
    output = graph.tensor([])
    options = {"name": "block", "composite_attributes": [0, 0, 1], "decomposition_subgraph_index": body.index}
    graph.node("STABLEHLO_COMPOSITE", arguments, [output], "StableHLOCompositeOptions", **options)
    return output


def loop(builder, body, arguments):
    """WHILE over a body whose first variable is the condition."""
    main, condition = builder.main, builder.subgraph("condition")
    for tensor in (body.tensors[index] for index in body.inputs):
        condition.input(tensor.shape, tensor.type)
    condition.outputs = [condition.apply("LOGICAL_NOT", condition.inputs[:1])]
    results = [main.tensor(main.tensors[index].shape, main.tensors[index].type) for index in arguments]
    indices = {"cond_subgraph_index": condition.index, "body_subgraph_index": body.index}
    main.node("WHILE", arguments, results, "WhileOptions", **indices)
    return results


def test_one_case_of_every_op_and_its_variants():
    result = sweep("prepare", (next(generic_cases(1, 1, [op])) for op in RECIPES))
    assert not result.disagreements, summary(result)
    assert result.agreed > 3 * len(RECIPES)
    assert result.refused > 30


def test_the_sample_models(models):
    result = sweep("prepare", folder_cases(models))
    assert not result.disagreements, summary(result)
    assert result.agreed > 10


def test_a_shape_from_shape_is_known_and_static():
    builder = ModelBuilder()
    graph = builder.main
    source = graph.input([1, 6], shape_signature=[-1, 6])
    shape = shape_of(graph, graph.input([2, 3]))
    graph.outputs = [graph.apply("RESHAPE", [source, shape], [])]
    model = checked(builder)
    prepared = Preparer(model).subgraph(0)
    assert prepared.known == {shape}
    assert prepared.tensors[graph.outputs[0]].shape == (2, 3)
    assert first_dynamic(model) is None


def test_transpose_conv_wants_a_stored_shape():
    builder = ModelBuilder()
    graph = builder.main
    source, output = graph.input([1, 2, 2, 1]), graph.tensor([1, 2, 2, 1], name="grown")
    operands = [shape_of(graph, source), graph.constant([[[[1.0]]]]), source]
    graph.node("TRANSPOSE_CONV", operands, [output], "TransposeConvOptions", stride_w=1, stride_h=1)
    graph.outputs = [output]
    assert first_dynamic(checked(builder)) == (
        "tensor 1 (grown) of subgraph 0 is dynamic: TRANSPOSE_CONV at node 1 makes it so, "
        "because its output shape input is not a stored constant"
    )


def test_shapes_behind_a_packed_shape_are_those_that_invoke_gives():
    builder = ModelBuilder()
    graph = builder.main
    source = graph.input([2, 3, 4])
    bounds = [graph.constant([value], "INT32") for value in (0, 1, 1)]
    operands = [shape_of(graph, source), *bounds]
    batch = graph.apply("STRIDED_SLICE", operands, [], "StridedSliceOptions", shrink_axis_mask=1)
    shape = graph.apply("PACK", [batch, graph.constant(-1, "INT32")], [2], "PackOptions", values_count=2)
    flat = graph.apply("RESHAPE", [source, shape], [1, 1])
    graph.outputs = [graph.apply("RELU", [flat])]
    prepared = Preparer(checked(builder)).subgraph(0)
    assert [each.tensor for each in prepared.dynamic] == [flat]
    assert prepared.tensors[graph.outputs[0]].shape == (2, 12)


def test_shapes_behind_a_size_that_depends_on_data_stay_the_files():
    builder = ModelBuilder()
    graph = builder.main
    found = graph.tensor([], "INT64")
    graph.node("WHERE", [graph.input([4], "BOOL")], [found])
    graph.outputs = [graph.apply("NEG", [found], [3, 1])]
    assert Preparer(checked(builder)).subgraph(0).tensors[graph.outputs[0]].shape == (3, 1)


@pytest.mark.parametrize(("signature", "is_dynamic"), [([2], False), ([-1], True)])
def test_slice_trusts_a_fully_declared_output(signature, is_dynamic):
    builder = ModelBuilder()
    graph = builder.main
    graph.outputs = [graph.tensor([2], shape_signature=signature)]
    graph.node(
        "SLICE", [graph.input([4]), graph.input([1], "INT32"), graph.input([1], "INT32")], graph.outputs
    )
    assert bool(first_dynamic(checked(builder))) == is_dynamic


def test_a_constant_has_no_dimension_of_unspecified_size():
    builder = ModelBuilder()
    graph = builder.main
    bounds = [graph.constant([1], "INT32")] * 2
    graph.outputs = [graph.apply("SLICE", [graph.constant([1.0, 2.0], shape_signature=[-1]), *bounds], [])]
    assert first_dynamic(checked(builder)) is None


def test_strided_slice_with_an_offset_needs_no_constant_begin():
    builder = ModelBuilder()
    graph = builder.main
    operands = [graph.input([9]), graph.input([1], "INT32"), *(graph.constant([n], "INT32") for n in (5, 2))]
    graph.outputs = [graph.apply("STRIDED_SLICE", operands, [], "StridedSliceOptions", offset=True)]
    assert Preparer(checked(builder)).subgraph(0).tensors[graph.outputs[0]].shape == (3,)


@pytest.mark.parametrize("is_output", [False, True])
def test_a_string_input_counts_only_as_an_output(is_output):
    builder = ModelBuilder()
    graph = builder.main
    text = graph.input([2], "STRING", name="text")
    graph.outputs = [shape_of(graph, text), text][: 1 + is_output]
    expected = "tensor 0 (text) of subgraph 0 is dynamic: it is an output of type STRING"
    assert first_dynamic(checked(builder)) == (expected if is_output else None)


def test_a_body_has_the_shapes_of_its_last_caller():
    builder = ModelBuilder()
    main, body = builder.main, builder.subgraph("body")
    body.outputs = [body.apply("RELU", [body.input([])])]
    main.outputs = [call(main, body, [main.input(shape)]) for shape in ([2], [3, 4], [2], [5])]
    preparer = Preparer(checked(builder))
    assert preparer.subgraph(1).tensors[body.outputs[0]].shape == (5,)
    assert preparer.subgraph(0).tensors[main.outputs[1]].shape == (3, 4)


def test_a_dynamic_tensor_in_a_nested_body_reaches_the_outermost_call():
    builder = ModelBuilder()
    main, outer, inner = builder.main, builder.subgraph("outer"), builder.subgraph("inner")
    reshaped_at_invoke(inner, inner.input([2]))
    inner.outputs = [inner.apply("RELU", inner.inputs)]
    outer.outputs = [call(outer, inner, [outer.input([2])])]
    main.outputs = [call(main, outer, [main.input([2])])]
    assert first_dynamic(checked(builder)).endswith(
        "STABLEHLO_COMPOSITE at node 0 makes it so, because RESHAPE at node 1 of subgraph 2, "
        "which it calls, has a dynamic output: its shape input is not constant"
    )


def test_a_subgraph_that_nothing_calls_counts_unless_it_is_for_validation():
    for name, is_dynamic in (("other", True), ("VALIDATION:main", False)):
        builder = ModelBuilder()
        builder.main.outputs = [builder.main.apply("RELU", [builder.main.input([2])])]
        other = builder.subgraph(name)
        other.outputs = [reshaped_at_invoke(other, other.input([2]))]
        assert bool(first_dynamic(checked(builder))) == is_dynamic


@pytest.mark.parametrize(
    ("before", "after", "is_dynamic"), [([], [1], False), ([2], [2], False), ([2], [1, 2], True)]
)
def test_a_loop_variable_that_changes_shape(before, after, is_dynamic):
    builder = ModelBuilder()
    main, body = builder.main, builder.subgraph("body")
    flag, value = body.input([], "BOOL"), body.input(before)
    body.outputs = [flag, body.apply("RESHAPE", [value, body.constant(after, "INT32")], after)]
    main.outputs = loop(builder, body, [main.input([], "BOOL"), main.input(before)])
    assert bool(first_dynamic(checked(builder))) == is_dynamic


@pytest.mark.parametrize("in_loop", [False, True])
def test_a_variable_is_static_until_its_handle_goes_through_a_loop(in_loop):
    builder = ModelBuilder()
    main = builder.main
    handle, main.outputs = main.tensor([], "RESOURCE"), [main.tensor([2])]
    main.node("VAR_HANDLE", [], [handle], "VarHandleOptions", container="", shared_name="state")
    if in_loop:
        body = builder.subgraph("body")
        body.outputs = [body.input([], "BOOL"), body.input([], "RESOURCE")]
        handle = loop(builder, body, [main.input([], "BOOL"), handle])[1]
    main.node("READ_VARIABLE", [handle], main.outputs)
    assert bool(first_dynamic(checked(builder))) == in_loop
