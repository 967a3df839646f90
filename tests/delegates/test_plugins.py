"""The expected plans and refusals are those of apply_plugin_main in ai-edge-litert 2.4.1."""

import pytest

from tests.support.model_builder import ModelBuilder, make_table
from tflite_partition import partition

PLUGINS = ("intel", "google-tensor", "qualcomm", "mediatek")


def partitions(data, delegate):
    return [subset.nodes for subset in partition(data, delegate).subsets() if subset.delegate]


def interleaved():
    """Two independent chains, of which the plugins take only one."""
    builder = ModelBuilder()
    graph = builder.main
    taken = left = graph.input([4])
    for _ in range(3):
        taken, left = graph.apply("TANH", [taken]), graph.apply("IMAG", [left])
    graph.outputs = [taken, left]
    return builder.pack()


@pytest.mark.parametrize("plugin", PLUGINS)
def test_a_partition_is_a_run_of_the_file_and_reordering_joins_them(run_cli, tmp_path, plugin):
    assert partitions(interleaved(), plugin) == [(0,), (2,), (4,)]
    run = run_cli("-", "-d", plugin, "--reorder", "-o", tmp_path / "new.tflite", stdin=interleaved())
    assert run.status == 0
    assert [len(nodes) for nodes in partitions(tmp_path / "new.tflite", plugin)] == [3]


def with_output(op="ABS", input_shape=(1,), **fields):
    builder = ModelBuilder()
    graph = builder.main
    graph.outputs = [graph.tensor(**{"shape": [1], **fields})]
    graph.node(op, [graph.input(input_shape)], graph.outputs)
    return builder.pack()


@pytest.mark.parametrize(
    ("fields", "why"),
    [
        ({"is_variable": True}, "is a variable"),
        ({"shape": [1] * 9}, "9 dimensions"),
        ({"type": "INT8", "scales": [1.0, 2.0], "zero_points": [0]}, "2 scales and 1 zero points"),
        ({"op": "STABLEHLO_CBRT"}, "newer than"),
        ({"type": "VARIANT", "variant_tensors": [make_table("VariantSubType")]}, "is a variant"),
        ({"type": "VARIANT"}, None),
        ({"shape": [1] * 8}, None),
        ({"type": "COMPLEX128"}, None),
    ],
)
def test_models_that_litert_does_not_read(fields, why):
    refused = partition(with_output(**fields), "google-tensor").refused
    assert why in refused["google-tensor"] if why else not refused


def test_only_intel_refuses_an_input_of_rank_6():
    data = with_output(input_shape=[1] * 6)
    assert [bool(partition(data, plugin).refused) for plugin in PLUGINS] == [True, False, False, False]
    assert not partition(with_output(input_shape=[1] * 5), "intel").refused


@pytest.mark.parametrize(("type", "is_taken"), [("FLOAT32", True), ("INT64", False), ("INT8", False)])
def test_mediatek_needs_a_type_of_its_own(type, is_taken):
    assert bool(partitions(with_output(type=type), "mediatek")) == is_taken


@pytest.mark.parametrize(
    ("name", "inner", "is_taken"),
    [
        ("odml.rms_norm", "IMAG", True),
        ("mine", "TANH", True),
        ("mine", "IMAG", False),
        ("odml.cpu_call", "TANH", False),
    ],
)
def test_composites(name, inner, is_taken):
    builder = ModelBuilder()
    graph, body = builder.main, builder.subgraph("body")
    body.outputs = [body.apply(inner, [body.input([4])])]
    options = {"options": "StableHLOCompositeOptions", "name": name, "decomposition_subgraph_index": 1}
    graph.outputs = [graph.apply("STABLEHLO_COMPOSITE", [graph.input([4])], **options)]
    result = partition(builder.pack(), "intel")
    assert [bool(result.subsets(index)[0].delegate) for index in (0, 1)] == [is_taken, False]


@pytest.mark.parametrize("delegate", [*PLUGINS, "coreml", "edgetpu"])
@pytest.mark.parametrize("format_name", ["text", "markdown", "html", "json"])
def test_every_format_says_that_the_answer_is_not_exact(run_cli, models, delegate, format_name):
    words = " ".join(run_cli(models / "cnn_int8.tflite", "-d", delegate, "--format", format_name).out.split())
    assert "can refuse more" in words or "unchecked" in words
