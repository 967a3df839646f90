"""Each rule that keeps an outline's outputs identical, judged by the real runtime."""

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from flatbuffers import flexbuffers

from tests.support.model_builder import ModelBuilder, make_table

COMPOSITE = "STABLEHLO_COMPOSITE"
RAMP = np.linspace(-1, 1, 16).reshape(4, 4)


def started(shape=(1, 4), type="FLOAT32", **fields):
    builder = ModelBuilder()
    return builder, builder.main, builder.main.input(shape, type, **fields)


def add(graph, first, second):
    return graph.apply("ADD", [first, second], options="AddOptions")


def dense(graph, x, weights):
    return graph.apply("FULLY_CONNECTED", [x, weights, -1], [1, 4], "FullyConnectedOptions")


def handle(graph, name):
    resource = graph.tensor([], "RESOURCE")
    graph.node("VAR_HANDLE", [], [resource], "VarHandleOptions", container="", shared_name=name)
    return resource


def accumulator(builder, graph, x):
    """Nodes: CALL_ONCE, VAR_HANDLE, READ_VARIABLE, ADD, ASSIGN_VARIABLE."""
    init = builder.subgraph("init")
    init.node("ASSIGN_VARIABLE", [handle(init, "total"), init.constant(np.ones((1, 4)))], [])
    graph.node("CALL_ONCE", [], [], "CallOnceOptions", init_subgraph_index=init.index)
    total, value = handle(graph, "total"), graph.tensor([1, 4])
    graph.node("READ_VARIABLE", [total], [value])
    summed = add(graph, x, value)
    graph.node("ASSIGN_VARIABLE", [total, summed], [])
    return summed


def test_constants_go_inside_the_body_and_share_their_buffer(outline):
    builder, graph, x = started()
    weights = graph.constant(RAMP)
    graph.outputs = [graph.apply("TANH", [dense(graph, x, weights)])]
    done = outline(builder, "-d", "ops:FULLY_CONNECTED")
    parent, body = done.result.subgraphs
    assert done.ops() == [COMPOSITE, "TANH"]
    assert parent.nodes[0].inputs == (x,)
    assert [t.buffer for t in body.tensors if t.is_embedded] == [parent.tensors[weights].buffer]
    assert done.verdict() == "identical"


def test_a_variable_tensor_stays_in_the_parent_and_is_an_argument(outline):
    builder, graph, x = started()
    state = graph.tensor([1, 4], is_variable=True)
    operands = [x, graph.constant(RAMP), graph.constant(RAMP.T), graph.constant(RAMP[0]), state]
    graph.outputs = [graph.apply("RNN", operands, options="RNNOptions", fused_activation_function="TANH")]
    done = outline(builder, "-d", "ops:RNN")
    assert done.result.subgraphs[0].nodes[0].inputs == (x, state)
    assert done.verdict() == "identical"


@pytest.mark.parametrize("claim", ["ops:FULLY_CONNECTED", "nodes:0,1", "nodes:3"])
def test_a_dequantized_constant_is_cloned_into_each_reader(outline, claim):
    builder, graph, x = started()
    weights = graph.tensor([4, 4])
    graph.node("DEQUANTIZE", [graph.constant(RAMP, "FLOAT16")], [weights], op_version=3)
    graph.outputs = [dense(graph, graph.apply("TANH", [dense(graph, x, weights)]), weights)]
    done = outline(builder, "-d", claim)
    for index in range(len(done.result.subgraphs)):
        assert ("DEQUANTIZE" in done.ops(index)) == ("FULLY_CONNECTED" in done.ops(index))
    assert all(
        weights not in n.inputs + n.outputs for n in done.result.subgraphs[0].nodes if n.op == COMPOSITE
    )
    assert "node 0 (DEQUANTIZE)" in done.said
    assert done.verdict() == "identical"


def test_a_body_that_reads_only_weights_gets_a_constant_to_read(outline):
    builder, graph, x = started()
    weights = graph.tensor([1, 4])
    graph.node("DEQUANTIZE", [graph.constant(RAMP[:1], "FLOAT16")], [weights], op_version=3)
    graph.outputs = [add(graph, x, graph.apply("TANH", [weights]))]
    done = outline(builder, "-d", "ops:TANH")
    parent = done.result.subgraphs[0]
    assert [parent.tensors[tensor].is_embedded for tensor in parent.nodes[0].inputs] == [True]
    assert done.verdict() == "identical"


@pytest.mark.parametrize(
    ("arguments", "name"),
    [((), "tflite_partition.ops"), (("--composite-name", "odml.npu_call"), "odml.npu_call")],
)
def test_a_composite_has_a_name_and_attributes(outline, arguments, name):
    builder, graph, x = started()
    graph.outputs = [graph.apply("TANH", [x])]
    done = outline(builder, "-d", "ops:TANH", *arguments)
    options = done.result.subgraphs[0].nodes[0].options
    assert options["name"] == name
    assert flexbuffers.Loads(bytes(options["composite_attributes"])) == {}
    assert done.verdict() == "identical"


def test_blockwise_scales_and_intermediates_are_carried_and_renumbered(outline):
    builder, graph, x = started([1, 64])
    hidden = graph.apply("TANH", [x])
    scales = graph.constant(np.linspace(0.1, 0.8, 8).reshape(4, 2), "FLOAT16", name="scales")
    blockwise = make_table(
        "QuantizationParameters",
        details_type=schema.QuantizationDetails.BlockwiseQuantization,
        details=make_table("BlockwiseQuantization", scales=scales, zero_points=-1, block_size=32),
    )
    weights = graph.tensor([4, 64], "INT4", data=bytes(range(128)), quantization=blockwise)
    graph.outputs = [graph.tensor([1, 4])]
    extra = graph.tensor([0], name="intermediate")
    operands = [hidden, weights, -1]
    graph.node("FULLY_CONNECTED", operands, graph.outputs, "FullyConnectedOptions", intermediates=[extra])
    done = outline(builder, "-d", "ops:FULLY_CONNECTED")
    body = done.result.subgraphs[1]
    details = body.tensors[body.nodes[0].inputs[1]].quantization.details
    assert details["scales"] != scales
    assert (body.tensors[details["scales"]].name, details["zero_points"]) == ("scales", -1)
    assert [body.tensors[tensor].name for tensor in body.nodes[0].intermediates] == ["intermediate"]
    assert done.verdict() == "identical"


def test_a_value_known_at_prepare_time_is_computed_again_outside(outline):
    builder, graph, x = started()
    hidden, shape = graph.apply("TANH", [x]), graph.tensor([2], "INT32")
    graph.node("SHAPE", [hidden], [shape], "ShapeOptions", out_type="INT32")
    doubled = graph.apply("MUL", [shape, graph.constant([1, 2], "INT32")], options="MulOptions")
    filled = graph.tensor([1, 8])
    graph.node("FILL", [doubled, graph.constant(2.0)], [filled])
    graph.outputs = [graph.apply("RESHAPE", [hidden, shape]), filled]
    done = outline(builder, "-d", "ops:TANH,SHAPE,MUL,RESHAPE")
    assert done.ops() == [COMPOSITE, "SHAPE", "MUL", "FILL"]
    assert done.ops(1) == ["TANH", "SHAPE", "RESHAPE"]
    assert "node 1 (SHAPE) is repeated outside" in done.said
    assert "node 2 (MUL) is kept outside, because a value computed at Prepare time" in done.said
    assert done.verdict() == "identical"


@pytest.mark.parametrize(
    ("claim", "body"),
    [
        ("nodes:2,3", ["ADD"]),
        ("nodes:3,4", ["ADD"]),
        ("nodes:0-4", ["VAR_HANDLE", "READ_VARIABLE", "ADD", "ASSIGN_VARIABLE"]),
    ],
)
def test_the_ops_on_one_variable_stay_on_one_side(outline, claim, body):
    builder, graph, x = started()
    graph.outputs = [accumulator(builder, graph, x)]
    done = outline(builder, "-d", claim)
    assert done.ops(2) == body
    assert done.verdict() == "identical"


def test_an_output_that_changes_its_type_stays_outside(outline):
    builder, graph, x = started()
    wrong = graph.tensor([1, 4], "INT32")
    graph.node("NEG", [graph.apply("TANH", [x])], [wrong])
    graph.outputs = [add(graph, x, wrong)]
    done = outline(builder, "-d", "ops:TANH,NEG")
    assert done.ops() == [COMPOSITE, "NEG", "ADD"]
    assert "does not have the type that it declares" in done.said
    assert done.verdict() == "identical"


def test_a_model_output_that_may_be_empty_stays_outside(outline):
    builder, graph, x = started([4])
    mask, found = graph.tensor([4], "BOOL"), graph.tensor([1, 1], "INT64", shape_signature=[-1, 1])
    graph.node("GREATER", [x, graph.constant(5.0)], [mask])
    graph.node("WHERE", [mask], [found])
    graph.outputs = [graph.tensor([1, 1], shape_signature=[-1, 1])]
    graph.node("CAST", [found], graph.outputs)
    done = outline(builder, "-d", "nodes:0-2")
    assert done.ops() == [COMPOSITE, "CAST"]
    assert done.verdict() == "identical"


def test_a_seeded_random_op_stays_outside(outline):
    builder, graph, x = started()
    noise = graph.tensor([1, 4])
    graph.node("RANDOM_UNIFORM", [graph.constant([1, 4], "INT32")], [noise], "RandomOptions", seed=1, seed2=2)
    graph.outputs = [add(graph, x, noise)]
    done = outline(builder, "-d", "nodes:0-1")
    assert done.ops() == ["RANDOM_UNIFORM", COMPOSITE]
    assert done.verdict() == "identical"


def test_a_sum_of_squares_is_not_parted(outline):
    builder, graph, x = started([1, 768])
    squares = graph.apply("MUL", [graph.apply("TANH", [x])] * 2, options="MulOptions")
    graph.outputs = [graph.apply("SUM", [squares, graph.constant([1], "INT32")], [1], "ReducerOptions")]
    done = outline(builder, "-d", "ops:TANH,MUL")
    assert done.ops() == [COMPOSITE, "MUL", "SUM"]
    assert done.verdict() == "identical"


def test_a_shared_variable_tensor_needs_its_users_in_one_order(outline):
    builder, graph, x = started()
    state = graph.tensor([1, 4], is_variable=True)
    weights = [graph.constant(RAMP), graph.constant(RAMP.T), graph.constant(RAMP[0]), state]
    late = graph.apply("TANH", [graph.apply("NEG", [x])])
    graph.outputs = [graph.apply("RNN", [each, *weights], options="RNNOptions") for each in (late, x)]
    assert "several nodes use variable tensor 1" in outline(builder, "-d", "nodes:0,2,3").said

    graph.operators[3].inputs[0] = graph.outputs[0]
    done = outline(builder, "-d", "nodes:0,3")
    assert done.ops() == [COMPOSITE, "TANH", "RNN", COMPOSITE]
    assert done.verdict() == "identical"


def test_random_ops_keep_the_files_order(outline):
    builder, graph, x = started([2], "INT32")
    for shape in (graph.apply("ABS", [graph.apply("NEG", [x])]), x):
        graph.outputs.append(graph.tensor([1, 1]))
        graph.node("RANDOM_UNIFORM", [shape], graph.outputs[-1:], "RandomOptions", seed=1, seed2=2)
    done = outline(builder, "-d", "ops:ABS")  # the runtime would run node 3 before node 2
    assert done.ops() == ["NEG", COMPOSITE, "RANDOM_UNIFORM", "RANDOM_UNIFORM"]


def test_a_tensor_that_is_written_twice_stays_in_the_parent(outline):
    builder, graph, x = started()
    shared = graph.apply("NEG", [x])
    first = graph.apply("TANH", [shared])
    graph.node("ABS", [x], [shared])
    graph.outputs = [graph.apply("SIN", [add(graph, first, shared)])]
    done = outline(builder, "-d", "nodes:0-4")
    assert done.ops() == ["NEG", "TANH", "ABS", "ADD", COMPOSITE]
    assert done.verdict() == "identical"


def test_the_body_of_a_reduction_is_left_alone(outline):
    builder, graph, x = started([4])
    body = builder.subgraph("sum")
    body.outputs = [body.apply("STABLEHLO_ADD", [body.input([]), body.input([])])]
    window = {"window_dimensions": [2], "window_strides": [1], "base_dilations": [1], "window_dilations": [1]}
    operands, options = [x, graph.constant(0.0)], "StablehloReduceWindowOptions"
    graph.outputs = [
        graph.apply(
            "STABLEHLO_REDUCE_WINDOW", operands, [3], options, padding=[0, 0], body_subgraph_index=1, **window
        )
    ]
    done = outline(builder, "-d", "ops:STABLEHLO_ADD,STABLEHLO_REDUCE_WINDOW")
    assert (done.ops(0), done.ops(1)) == ([COMPOSITE], ["STABLEHLO_ADD"])
    assert done.verdict() == "identical"


def test_a_model_with_a_case_op_gets_no_new_subgraph(outline):
    builder, graph, x = started()
    for op in ("SIN", "COS"):
        branch = builder.subgraph(op)
        branch.outputs = [branch.apply(op, [branch.input([1, 4])])]
    graph.outputs = [graph.tensor([1, 4])]
    operands = [graph.constant(1, "INT32"), graph.apply("TANH", [x])]
    graph.node(
        "STABLEHLO_CASE", operands, graph.outputs, "StablehloCaseOptions", branch_subgraph_indices=[1, 2]
    )
    done = outline(builder, "-d", "ops:TANH")
    assert done.result.data == done.original.data
    assert "STABLEHLO_CASE kernel" in done.said


def test_a_basic_lstm_stays_outside(outline):
    builder, graph, x = started()
    weights, bias = graph.constant(np.linspace(-1, 1, 128).reshape(16, 8)), graph.constant(np.zeros(16))
    operands = [graph.apply("TANH", [x]), graph.input([1, 4]), weights, bias, graph.input([1, 4])]
    outputs = [graph.tensor([1, width]) for width in (4, 4, 8, 16)]
    graph.node("LSTM", operands, outputs, "LSTMOptions", op_version=2, kernel_type="BASIC")
    graph.outputs = outputs[:2]
    done = outline(builder, "-d", "ops:TANH,LSTM")
    assert done.ops() == [COMPOSITE, "LSTM"]
    assert done.verdict() == "identical"


def test_a_hybrid_op_whose_weights_change_stays_outside(outline):
    builder, graph, x = started()
    operands = [graph.apply("TANH", [x]), graph.input([4, 4], "INT8", scales=[0.01]), -1]
    options = "FullyConnectedOptions"
    graph.outputs = [
        graph.apply("FULLY_CONNECTED", operands, [1, 4], options, asymmetric_quantize_inputs=True)
    ]
    done = outline(builder, "-d", "ops:TANH,FULLY_CONNECTED")
    assert done.ops() == [COMPOSITE, "FULLY_CONNECTED"]
    assert done.verdict() == "identical"


def test_a_custom_op_that_may_keep_state_stays_outside(outline):
    builder, graph, x = started()
    graph.outputs = [graph.apply("ABS", [graph.apply("RunningMean", [graph.apply("TANH", [x])])])]
    outlined = outline(builder, "-d", "nodes:0-2")
    assert outlined.ops() == [COMPOSITE, "RunningMean", COMPOSITE] and "may keep state" in outlined.said
