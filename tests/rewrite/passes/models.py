"""Models with subgraphs, and the sweep's cases as drafts."""

import numpy as np
from flatbuffers import flexbuffers

from tests.support.fixing import make_model, saved, tensor
from tflite_partition import load
from tflite_partition.draft.builder import Builder
from tflite_partition.draft.declared_shapes import infer_shapes
from tflite_partition.draft.graph import DraftNode, Value
from tflite_partition.draft.read import draft_of
from tflite_partition.facts.input_shapes import resolve_input_shapes


def settled(data, *shapes, batch=None):
    model = load(data)
    draft = draft_of(model)
    infer_shapes(draft, resolve_input_shapes(model, shapes, batch))
    return draft


def output_signatures(draft):
    return [value.signature for value in draft.graphs[0].outputs]


def blank(value):
    return Value(value.type, value.shape, value.signature, value.name, value.quantization)


def subgraph(build, body, arguments):
    graph = build.draft.add_graph(f"graph_{len(build.draft.graphs)}")
    graph.inputs = list(map(blank, arguments))
    graph.outputs = list(body(Builder(build.draft, graph), *graph.inputs))
    return graph


def call(build, op, table, inputs, graphs, like, **options):
    node = DraftNode(op, tuple(inputs), tuple(map(blank, like)), options, table, calls=tuple(graphs))
    return build.insert(node).results


def loop(build, count, body, *variables):
    """`body` gets a builder, the turn and the variables. `count` is a number or a value."""
    limit = count if isinstance(count, Value) else build.constant(count, "INT32")
    arguments = [build.constant(0, "INT32"), limit, *variables]
    condition = subgraph(build, lambda b, turn, limit, *_: [b.op("LESS", turn, limit)], arguments)
    step = subgraph(
        build, lambda b, turn, limit, *rest: [b.add(turn, 1), limit, *body(b, turn, *rest)], arguments
    )
    return call(build, "WHILE", "WhileOptions", arguments, [condition, step], arguments)[2:]


def branch(build, condition, then, otherwise, *arguments):
    graphs = [subgraph(build, body, arguments) for body in (then, otherwise)]
    return call(build, "IF", "IfOptions", [condition, *arguments], graphs, graphs[0].outputs)


def composite(build, body, *arguments):
    graph = subgraph(build, body, arguments)
    options = {"name": "a.b", "composite_attributes": bytes(flexbuffers.Dumps({}))}
    return call(
        build,
        "STABLEHLO_COMPOSITE",
        "StableHLOCompositeOptions",
        arguments,
        [graph],
        graph.outputs,
        **options,
    )


def size(build, x, axis):
    shape = build.op("SHAPE", x, out_type="INT32")
    return build.op("STRIDED_SLICE", shape, [axis], [axis + 1], [1], shrink_axis_mask=1)


def packed(build, *sizes):
    return build.op("PACK", *sizes, values_count=len(sizes))


def set_by_slices(build, rows, turn, row):
    """As the converter writes TensorListSetItem."""
    head = build.concat([build.reshape(turn, [1]), build.constant([-1, -1], "INT32")], 0)
    tail = build.concat([build.reshape(build.add(turn, 1), [1]), build.constant([0, 0], "INT32")], 0)
    open_shape = (-1, *rows.signature[1:])
    before = build.op("SLICE", rows, [0, 0, 0], head, shape=open_shape)
    after = build.op("SLICE", rows, tail, [-1, -1, -1], shape=open_shape)
    joined = build.concat([before, row, after], 0)
    joined.shape, joined.signature = rows.shape, rows.signature
    return joined


def set_by_update(build, rows, turn, row):
    return build.op("DYNAMIC_UPDATE_SLICE", rows, row, packed(build, turn, 0, 0))


def rnn(steps, batch, width, set_row=set_by_slices, backwards=False):
    """A Keras RNN on a time-major input. A `batch` of -1 is resizable."""
    weights = np.random.default_rng(0).uniform(-1, 1, (width, width))

    def step(build, turn, x, state, rows):
        at = build.sub(steps - 1, turn) if backwards else turn
        mixed = build.op("FULLY_CONNECTED", state, build.constant(weights), None)
        state = build.op("TANH", build.add(mixed, build.op("GATHER", x, at)))
        return x, state, set_row(build, rows, at, build.op("EXPAND_DIMS", state, 0))

    def whole(build, x):
        zero, shape = build.constant(0), build.op("SHAPE", x, out_type="INT32")
        state = build.op("FILL", packed(build, size(build, x, 1), width), zero, shape=(batch, width))
        rows = build.op("FILL", shape, zero, shape=x.signature)
        return [build.op("NEG", each) for each in loop(build, size(build, x, 0), step, x, state, rows)[1:]]

    return make_model(whole, tensor([steps, batch, width]))


def edited(data, edit):
    draft = draft_of(load(data))
    edit(draft.graphs[0])
    return saved(draft)
