"""The rules that resizing needs, and those for TensorFlow 2.18, which alone runs Flex models."""

import numpy as np

from tests.support.model_builder import ModelBuilder
from tflite_partition.cut.outline.plan import outline as outlined
from tflite_partition.delegates.chain import apply_chain
from tflite_partition.delegates.registry import resolve_chain
from tflite_partition.draft.read import draft_of
from tflite_partition.format.load.sources import load_one
from tflite_partition.format.save import save
from tflite_partition.verification.job import Job, same_entry_points
from tflite_partition.verification.parent import verify

COMPOSITE = "STABLEHLO_COMPOSITE"


def half_precision_layers():
    """Twice: FULLY_CONNECTED, MUL and SIN, with float16 weights."""
    builder = ModelBuilder()
    graph = builder.main

    def weights(values):
        unpacked = graph.tensor(values.shape)
        graph.node("DEQUANTIZE", [graph.constant(values, "FLOAT16")], [unpacked], op_version=3)
        return unpacked

    x, chance = graph.input([1, 4]), np.random.default_rng(0)
    for _ in range(2):
        x = graph.apply("FULLY_CONNECTED", [x, weights(chance.random((4, 4))), -1])
        x = graph.apply("SIN", [graph.apply("MUL", [x, weights(chance.random(4))])])
    graph.outputs = [x]
    return builder


def test_only_filters_stay_packed_where_several_subgraphs_unpack_weights(outline):
    done = outline(half_precision_layers(), "-d", "ops:FULLY_CONNECTED,MUL")
    assert done.ops(0) == [COMPOSITE, "SIN"] * 2
    assert done.ops(1) == done.ops(2) == ["DEQUANTIZE", "FULLY_CONNECTED", "MUL"]
    assert "nodes 2,7 (DEQUANTIZE) are replaced by float32 constants" in done.said
    assert done.verdict() == "identical"


def test_weights_stay_packed_in_a_single_body(outline):
    done = outline(half_precision_layers(), "-d", "nodes:0-9")
    assert done.ops(1).count("DEQUANTIZE") == 4


def test_a_loop_that_resizing_makes_dynamic_shares_no_body(outline):
    builder, resizable = ModelBuilder(), {"shape_signature": [-1, 64]}
    graph, condition, body = builder.main, builder.subgraph("condition"), builder.subgraph("body")
    for each in (condition, body):
        each.input([1], "INT32"), each.input([1, 64]), each.input([1, 64])
    condition.outputs = [condition.tensor([1], "BOOL")]
    condition.node("LESS", [0, condition.constant([2], "INT32")], condition.outputs)
    body.outputs = [body.apply("ADD", [0, body.constant([1], "INT32")]), body.apply("ADD", [1, 2]), 2]
    x = graph.input([1, 64], **resizable)
    beside = graph.apply("COS", [negated := graph.apply("NEG", [x])])
    results = [
        graph.tensor([1], "INT32"),
        graph.tensor([1, 64], **resizable),
        graph.tensor([1, 64], **resizable),
    ]
    start = [graph.constant([0], "INT32"), graph.constant(np.ones((1, 64))), x]
    graph.node("WHILE", start, results, "WhileOptions", cond_subgraph_index=1, body_subgraph_index=2)
    graph.outputs = [graph.apply("MUL", [results[1], graph.apply("ADD", [beside, negated])])]
    done = outline(builder, "-d", "ops:COS,WHILE")
    assert done.verdict() == "identical"
    assert "WHILE" in done.ops() and "resizing makes an output there dynamic" in done.said


def test_flex_models_give_the_same_bits_on_tensorflow(shared, flex_python, tmp_path):
    """In one job, because TensorFlow is slow to start."""

    def written(draft, name):
        with open(tmp_path / name, "wb") as file:
            save(draft, file)
        return load_one(file.name)

    dag = draft_of(load_one(str(shared / "cases/dag_3.tflite")))
    for value in dag.graphs[0].inputs:
        value.signature = (-1, *value.shape[1:])
    dag, bert = written(dag, "dag"), load_one(str(shared / "cases/bert_erf_fp16.tflite"))
    trials = []
    for model, claim in ((bert, "flex+xnnpack"), (bert, "flex"), (dag, "nodes:2,11"), (dag, "nodes:3,23")):
        result = written(
            outlined(apply_chain(model, resolve_chain(claim.split("+")))).draft, str(len(trials))
        )
        (tmp_path / f"original_{len(trials)}").write_bytes(model.data)  # each has an interpreter of its own
        (trial,) = same_entry_points(model, str(tmp_path / f"original_{len(trials)}"), result).trials
        trials.append(trial._replace(label=claim))
    verdict = verify(Job(tuple(trials), needs_flex=True, with_xnnpack=True))
    assert verdict.kind == "identical", verdict.detail
    assert "at two shapes" in verdict.detail and "and with XNNPACK" in verdict.detail
