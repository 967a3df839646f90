"""Small models whose faults show only in some conditions."""

import numpy as np
from flatbuffers import flexbuffers

from tests.support.model_builder import ModelBuilder


def unary(*ops, type="FLOAT32", shape=(4,), **fields):
    builder = ModelBuilder()
    last = builder.main.input(shape, type, **fields)
    for op in ops:
        last = builder.main.apply(op, [last])
    builder.main.outputs = [last]
    return builder


def with_constant(op, value, shape=(4,), type="FLOAT32", **fields):
    builder = ModelBuilder()
    graph = builder.main
    graph.outputs = [graph.apply(op, [graph.input(shape, type, **fields), graph.constant(value, type)])]
    return builder


def recurrent(feedback):
    builder = ModelBuilder()
    graph = builder.main
    weights = [graph.constant([[1.0]]), graph.constant([[feedback]]), graph.constant([0.0])]
    operands = [graph.input([1, 1]), *weights, graph.tensor([1, 1], is_variable=True)]
    graph.outputs = [graph.apply("RNN", operands, options="RNNOptions")]
    return builder


def reduced(op, batch=1, resizable=True):
    """At batch 1, every reduction over the batch is the same."""
    builder = ModelBuilder()
    graph = builder.main
    x = graph.input([batch, 4], shape_signature=[-1 if resizable else batch, 4])
    graph.outputs = [graph.apply(op, [x, graph.constant([0], "INT32")], [4], "ReducerOptions")]
    return builder


def detector(weight, threshold=1e9, name="score"):
    """It fires only where its score is above the threshold."""
    builder = ModelBuilder()
    graph = builder.main
    copy = graph.apply("NEG", [graph.input([1, 4])])
    score = graph.tensor([1, 1], name=name)
    weights = graph.constant([[weight, -weight, 2 * weight, weight]])
    graph.node("FULLY_CONNECTED", [copy, weights, -1], [score], "FullyConnectedOptions")
    graph.outputs = [graph.tensor([1, 1], "BOOL")]
    graph.node("GREATER", [score, graph.constant(threshold)], graph.outputs)
    return builder


def dense(rank):
    """XNNPACK claims a FULLY_CONNECTED of rank 7, and then cannot run it."""
    builder = ModelBuilder()
    graph = builder.main
    shape = [1] * (rank - 1) + [4]
    x = graph.apply("RESHAPE", [graph.input([1, 4]), graph.constant(shape, "INT32")], shape)
    y = graph.apply(
        "FULLY_CONNECTED",
        [x, graph.constant(np.eye(4)), -1],
        None,
        "FullyConnectedOptions",
        keep_num_dims=True,
    )
    graph.outputs = [graph.apply("RESHAPE", [y, graph.constant([1, 4], "INT32")], [1, 4])]
    return builder


def flex_sine():
    """FlexSin, then an op that XNNPACK takes."""
    builder = ModelBuilder()
    graph = builder.main
    node_def = b"\x12\x03Sin\x1a\x00\x2a\x07\x0a\x01T\x12\x02\x30\x01"  # T is DT_FLOAT
    options = bytes(flexbuffers.Dumps(["Sin", node_def.decode()]))
    graph.outputs = [graph.apply("ABS", [graph.apply("FlexSin", [graph.input([4])], custom_options=options)])]
    return builder
