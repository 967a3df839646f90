import io

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter

from tests.support.model_builder import ModelBuilder
from tflite_partition.draft.arrays import constant
from tflite_partition.draft.dead import remove_dead
from tflite_partition.draft.freeze import freeze
from tflite_partition.draft.graph import DraftNode, Value
from tflite_partition.draft.read import draft_of
from tflite_partition.errors import ModelError
from tflite_partition.format.load.parse import parse_model
from tflite_partition.format.save import save
from tflite_partition.graph.model import Quantization

WAYS = pytest.mark.parametrize("way", ["prefix", "copy"])
X = np.arange(1024, dtype=np.float32)[None]


def parsed(data):
    return parse_model(memoryview(data), "model")


def saved(draft, way=None):
    file = io.BytesIO()
    assert save(draft, file, way).size == file.tell()
    return file.getvalue()


def run(data):
    return Interpreter(model_content=data).get_signature_runner()(x=X).popitem()[1]


def described(model):
    return model.signatures, [
        (
            each.name, each.inputs, each.outputs, each.control_edges,
            [(t.name, t.type, t.shape, t.shape_signature, t.has_rank, t.quantization, t.sparsity, t.data)
             for t in each.tensors],
            [(n.op, n.name, n.version, n.inputs, n.outputs, n.options_type, n.custom_options, n.intermediates)
             for n in each.nodes],
        )
        for each in model.subgraphs
    ]  # fmt: skip


@pytest.fixture
def draft():
    """y = (x + 1) * 2"""
    builder = ModelBuilder()
    graph = builder.main
    total = graph.apply(
        "ADD", [graph.input([1, 1024], name="x"), graph.constant([1] * 1024)], None, "AddOptions"
    )
    graph.outputs = [graph.apply("MUL", [total, graph.constant([2] * 1024)])]
    builder.signature("main", graph)
    builder.metadata("licence", b"free")
    return draft_of(parsed(builder.pack()))


@WAYS
def test_a_node_is_replaced_by_new_ones(draft, way):
    (graph,) = draft.graphs
    add, mul = graph.nodes
    between = Value("FLOAT32", (1, 1024), (-1, 1024), "between")
    options = {"fused_activation_function": "RELU6"}
    graph.insert(
        DraftNode("SUB", (add.output, constant(3, "FLOAT32")), (between,), options, "SubOptions"), mul
    )
    graph.remove(mul)
    graph.insert(DraftNode("MUL", (between, constant(3, "FLOAT32")), mul.outputs))
    data = saved(draft, way)
    assert np.array_equal(run(data), np.clip(X - 2, 0, 6) * 3)
    model = parsed(data)
    assert described(model) == described(freeze(draft).model)
    first, second = (model.subgraphs[0].tensors[node.inputs[1]] for node in model.subgraphs[0].nodes[1:])
    assert first.buffer == second.buffer


@WAYS
def test_every_field_of_a_value_and_a_node_can_change(draft, way):
    add, mul = draft.graphs[0].nodes
    weights = add.inputs[1]
    weights.type, weights.shape, weights.signature, weights.name = "INT8", (2, 2), (2, 2), "other"
    weights.data, weights.quantization = weights.data[4:8], Quantization((0.5, 2), (0, 1), 1, None, {})
    dimension = {
        "format": "SPARSE_CSR", "dense_size": 0, "array_segments_type": 1, "array_segments": {"values": (1,)},
        "array_indices_type": 0, "array_indices": None,
    }  # fmt: skip
    weights.sparsity = {"traversal_order": (0, 1), "block_map": None, "dim_metadata": [dimension]}
    add.output.signature = None
    add.options, add.version = {**add.options, "fused_activation_function": "RELU"}, 2
    mul.op, mul.custom_name, mul.custom_options = "CUSTOM", "Mine", memoryview(b"abc")
    draft.graphs[0].control_edges = [(add, mul)]
    draft.metadata = {"note": memoryview(b"new")}
    model = parsed(saved(draft, way))
    assert described(model) == described(freeze(draft).model)
    assert model.subgraphs[0].nodes[0].options == add.options
    assert not model.subgraphs[0].tensors[2].has_rank
    assert set(model.operator_codes) == {("ADD", "ADD", 2), ("CUSTOM", "Mine", 1)}
    assert set(model.metadata) == {"note", "model_control_dependencies"}


@WAYS
def test_a_node_moves_into_a_new_subgraph(draft, way):
    main, body = draft.graphs[0], draft.add_graph("body")
    mul = main.nodes[1]
    inner = body.insert(mul.copy({value: value.copy() for value in mul.operands + mul.results}))
    body.inputs, body.outputs = [inner.inputs[0]], [inner.output]
    main.remove(mul)
    options = {"name": "twice", "composite_attributes": bytes([0, 0, 1, 0, 0, 36, 1])}
    call = DraftNode("STABLEHLO_COMPOSITE", mul.inputs[:1], mul.outputs, options, "StableHLOCompositeOptions")
    main.insert(call).calls = (body,)
    assert np.array_equal(run(saved(draft, way)), (X + 1) * 2)


def test_a_removed_node_takes_its_weights_and_its_code_along(draft):
    (graph,) = draft.graphs
    add = graph.nodes[0]
    graph.replace_uses(add.output, add.inputs[0])
    remove_dead(draft)
    data = saved(draft)
    assert np.array_equal(run(data), X * 2)
    assert len(data) < len(draft.source.data) - 4000
    assert parsed(data).operator_codes == (("MUL", "MUL", 1),)
    assert parsed(data).metadata == {"licence": b"free"}


def test_an_unknown_field_keeps_dead_weights_rather_than_being_lost(monkeypatch, request):
    def end(builder):
        builder.PrependInt32Slot(20, 7, 0)
        return builder.EndObject()

    monkeypatch.setattr(schema, "BufferStart", lambda builder: builder.StartObject(21))
    monkeypatch.setattr(schema, "BufferEnd", end)
    draft = request.getfixturevalue("draft")
    add = draft.graphs[0].nodes[0]
    draft.graphs[0].replace_uses(add.output, add.inputs[0])
    remove_dead(draft)
    data = saved(draft)
    assert data.endswith(draft.source.data) and np.array_equal(run(data), X * 2)
    assert set(parsed(data).operator_codes) == {("MUL", "MUL", 1)}
    with pytest.raises(ModelError, match="would be lost"):
        saved(draft, "copy")


@WAYS
@pytest.mark.parametrize(("stated", "result"), [(b"1.5.0", b"2.9.0"), (b"2.14.0", b"2.14.0"), (b"?", b"?")])
def test_a_new_op_raises_the_stated_runtime_version(draft, way, stated, result):
    draft.metadata["min_runtime_version"] = memoryview(stated.ljust(16, b"\0"))
    mul = draft.graphs[0].nodes[1]
    draft.graphs[0].remove(mul)
    draft.graphs[0].insert(DraftNode("GELU", mul.inputs[:1], mul.outputs))
    assert parsed(saved(draft, way)).metadata["min_runtime_version"] == result.ljust(16, b"\0")
