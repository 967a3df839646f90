"""Ten times the model costs about ten times the work. Work is counted in calls, which no load changes."""

import cProfile
import pstats

import pytest

from tests.support.model_builder import ModelBuilder


def signatures(count):
    """Each has a variable, and an initialiser of its own."""
    builder = ModelBuilder()

    def handle(graph, name):
        graph.node(
            "VAR_HANDLE", [], [tensor := graph.tensor([], "RESOURCE")], "VarHandleOptions", shared_name=name
        )
        return tensor

    for key in map(str, range(count)):
        graph, first = builder.main if key == "0" else builder.subgraph(key), builder.subgraph("init")
        first.node("ASSIGN_VARIABLE", [handle(first, key), first.constant([1] * 4)], [])
        graph.node("CALL_ONCE", [], [], "CallOnceOptions", init_subgraph_index=first.index)
        graph.node("READ_VARIABLE", [handle(graph, key)], [value := graph.tensor([4])])
        graph.outputs = [graph.apply("ADD", [graph.input([4]), value])]
        builder.signature(key, graph)
    return builder


def nested_ifs(count):
    builder = ModelBuilder()
    for graph in [builder.main, *(builder.subgraph("branch") for _ in range(count))]:
        condition, x = graph.input([], "BOOL"), graph.apply("TANH", [graph.input([4])])
        graph.outputs = [x if graph.index == count else graph.tensor([4])]
        if graph.index < count:
            branches = dict.fromkeys(("then_subgraph_index", "else_subgraph_index"), graph.index + 1)
            graph.node("IF", [condition, condition, x], graph.outputs, "IfOptions", **branches)
    return builder


def shape_chain(count):
    builder = ModelBuilder()
    graph = builder.main
    x, size, one = graph.input([4], "INT32"), graph.tensor([1], "INT32"), graph.constant([1], "INT32")
    graph.node("SHAPE", [x], [size], "ShapeOptions", out_type="INT32")
    for _ in range(count):
        size = graph.apply("ADD", [size, one])
        x = graph.apply("NEG", [graph.apply("ADD", [x, size])])
    graph.outputs = [x]
    return builder


@pytest.mark.parametrize(
    ("build", "count", "arguments"),
    [
        (signatures, 10, ["split", "--segments", 2, "-o", "parts"]),
        (nested_ifs, 20, ["-d", "ops:TANH", "-o", "new.tflite"]),
        (shape_chain, 20, ["split", "-d", "ops:NEG", "-o", "parts"]),
    ],
)
def test_work_grows_linearly(run_cli, monkeypatch, tmp_path, build, count, arguments):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("tflite_partition.cut.split.flow.MAX_COPIED", 8)
    calls = []
    for size in (1, count, 10 * count):  # the first pays for imports
        data = build(size).pack()
        with cProfile.Profile() as profile:
            assert run_cli(*arguments, "-", stdin=data).status == 0
        calls.append(pstats.Stats(profile).total_calls)
    assert calls[2] < 13 * calls[1]
