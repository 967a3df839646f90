"""Causes, their order and their running totals."""

import numpy as np
import pytest

from tests.support.model_builder import ModelBuilder


@pytest.fixture
def route(report, tmp_path):
    def steps(builder, *flags):
        (tmp_path / "model.tflite").write_bytes(builder.pack())
        return report(tmp_path / "model.tflite", *flags)["route"]["steps"]

    return steps


def causes(steps):
    return [(step["cause"], sorted(each["node"] for each in step["nodes"])) for step in steps]


def emit(graph, op, inputs, shape, type="FLOAT32", **fields):
    graph.outputs = [graph.tensor(shape, type)]
    graph.node(op, inputs, graph.outputs, **fields)
    return graph.outputs[0]


def test_the_most_work_comes_first_not_the_most_nodes(route):
    builder = ModelBuilder()
    graph = builder.main
    small = graph.input([1])
    for op in ("SIN", "SIN", "SIN"):
        small = graph.apply(op, [small])
    graph.outputs = [small, graph.apply("COS", [graph.input([1000])])]
    steps = route(builder, "-d", "ops:ABS")
    assert causes(steps) == [("op:COS", [3]), ("op:SIN", [0, 1, 2])]
    assert [step["after"]["macs"] for step in steps] == [1000, 1003]


def test_int64_is_one_cause_with_the_float_nodes_whose_version_it_raised(route):
    builder = ModelBuilder()
    graph, shape = builder.main, [1, 2, 2, 2]
    x = graph.input(shape)
    scaled = emit(graph, "MUL", [x, graph.constant(2.0)], shape, op_version=5)
    wide = emit(graph, "CAST", [scaled], shape, "INT64")
    emit(graph, "MUL", [wide, graph.constant(2, "INT64")], shape, "INT64", op_version=5)
    assert causes(route(builder, "-d", "gpu-classic")) == [("type:INT64", [0, 1, 2])]


def test_a_node_waits_for_every_rule_that_it_breaks(route):
    builder = ModelBuilder()
    graph = builder.main
    ids = graph.input([2, 2], "INT32")
    emit(graph, "GATHER", [graph.input([4], "INT64"), ids], [2, 2], "INT64")
    steps = route(builder, "-d", "gpu")
    assert sorted(causes(steps)) == [("rule:gather-indices-rank", [0]), ("type:INT64", [0])]
    assert [step["after"]["nodes"] for step in steps] == [0, 1]


def reshaped_by_its_shape(graph, x):
    shape = emit(graph, "SHAPE", [x], [2], "INT32")
    same = emit(graph, "ADD", [shape, graph.constant(np.zeros(2), "INT32")], [2], "INT32")
    return emit(graph, "RESHAPE", [x, same], [1, 1])


def test_shape_arithmetic_is_one_cause_that_lifts_the_refusal(route):
    builder = ModelBuilder()
    reshaped_by_its_shape(builder.main, builder.main.input([1, 1], shape_signature=[-1, 1]))
    steps = route(builder, "-d", "gpu-classic")
    assert (causes(steps), steps[0]["after"]["nodes"]) == ([("shapes", [0, 1, 2])], 3)


def test_the_shape_of_what_the_data_sizes_is_no_shape_to_pin(route):
    builder = ModelBuilder()
    graph = builder.main
    found = emit(graph, "WHERE", [graph.input([4], "BOOL")], [1, 1], "INT64")
    reshaped_by_its_shape(graph, emit(graph, "CAST", [found], [1, 1]))
    found = [step["cause"] for step in route(builder, "-d", "gpu")]
    assert found[0] == "dynamic"
    assert "shapes" not in found


@pytest.mark.parametrize("delegate", ["xnnpack", "gpu", "gpu-classic", "ethos-u55"])
def test_each_running_total_is_what_a_what_if_gives(run_cli, report, models, delegate):
    def taken(entry, *flags):
        share = report(entry["path"], "-d", delegate, *flags)["totals"]["delegates"][0]
        return {key: share[key] for key in ("nodes", "partitions", "macs")}

    entries = run_cli(models, "-d", delegate, "--format", "json", "-j1").json()["models"]
    routed = [entry for entry in entries if entry["route"]]
    assert len(routed) >= 5
    for entry in routed:
        first, *later = steps = entry["route"]["steps"]
        assert taken(entry, *entry["route"]["what_if"]) == steps[-1]["after"], entry["path"]
        waiting = {each["node"] for step in later for each in step["nodes"]}
        freed = {each["node"] for each in first["nodes"]} - waiting
        if later and freed and len(entry["subgraphs"]) == 1 and not entry["delegates"][0]["refused"]:
            assert taken(entry, "--assume-supported", ",".join(map(str, freed))) == first["after"]
