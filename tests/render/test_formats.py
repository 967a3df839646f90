import json
import shutil
import subprocess
from importlib.resources import files

import jsonschema
import pytest
from markdown_it import MarkdownIt

from tflite_partition import load
from tflite_partition.render.formats import FORMATS


def closed(schema):
    """The schema, with every object refusing keys that it does not describe."""
    if isinstance(schema, dict):
        for key, value in schema.items():
            for child in value.values() if key == "properties" else [value] if key == "items" else ():
                if "$ref" in child or "properties" in child:
                    child["unevaluatedProperties"] = False
            closed(value)
    return schema


@pytest.mark.parametrize("delegates", [[], ["-d", "gpu-classic", "-d", "xnnpack"]])
def test_json_follows_its_schema(run_cli, models, hostile, delegates):
    schema = json.loads(files("tflite_partition.render").joinpath("report.schema.json").read_text())
    document = run_cli(models, hostile, "missing.tflite", *delegates, "--format", "json", "-j1").json()
    jsonschema.validate(document, closed(schema))
    assert [model["path"] for model in document["models"] if model["error"]] == ["missing.tflite"]


@pytest.mark.parametrize("delegate", ["flex", "xnnpack", "gpu", "gpu-classic", "ethos-u85", "nodes:1"])
def test_every_node_on_the_cpu_has_a_reason(run_cli, models, delegate):
    for model in run_cli(models, "-d", delegate, "--format", "json", "-j1").json()["models"]:
        for subgraph in model["subgraphs"]:
            on_cpu = sorted(
                n for subset in subgraph["subsets"] if not subset["delegate"] for n in subset["nodes"]
            )
            assert [reason["node"] for reason in subgraph["reasons"]] == on_cpu, model["path"]


@pytest.mark.parametrize("name", [name for name in FORMATS if name != "model-explorer"])
def test_processes_do_not_change_the_bytes(run_cli, models, name):
    alone, together = (run_cli(models, "--format", name, "--jobs", jobs) for jobs in (1, 2))
    assert alone == together
    assert "cnn_flex.tflite" in alone.out


@pytest.mark.parametrize("copies", [1, 2])
def test_markdown_keeps_names_as_text(run_cli, hostile, copies):
    out = run_cli(*[hostile] * copies, "-v", "--format", "markdown").out
    inline = [
        child
        for token in MarkdownIt("js-default", {"html": True}).parse(out)
        for child in token.children or ()
    ]
    assert {child.type for child in inline} <= {"text", "text_special", "strong_open", "strong_close"}
    assert "</script><img src=x" in "".join(child.content for child in inline)


@pytest.mark.skipif(not shutil.which("dot"), reason="needs Graphviz")
def test_graphviz_draws_each_subset_as_a_cluster(run_cli, report, models, hostile):
    for path in (models / "lstm_flex.tflite", hostile):
        source = run_cli(path, "--format", "dot").out
        drawn = subprocess.run(["dot", "-Tjson0"], input=source, capture_output=True, text=True, check=True)
        assert drawn.stderr == ""
        objects = json.loads(drawn.stdout)["objects"]
        clusters = {each["name"]: {objects[n]["name"] for n in each.get("nodes", ())} for each in objects}
        for subgraph in report(path)["subgraphs"]:
            for place, subset in enumerate(subgraph["subsets"]):
                index = subgraph["index"]
                assert clusters[f"cluster_{index}_{place}"] == {
                    f"n{index}_{node}" for node in subset["nodes"]
                }


def test_model_explorer_keys_are_names_where_those_are_unique(run_cli, models, hostile):
    results = run_cli(models / "cnn_flex.tflite", "--format", "model-explorer").json()["main"]["results"]
    assert len(results) == 15
    assert results["ExtractImagePatches"]["value"] == "flex, subset 1"
    (graph,) = run_cli(hostile, "--format", "model-explorer").json().values()
    assert sorted(graph["results"]) == ["0", "1", "2", "3"]
    assert run_cli(models, "--format", "model-explorer").status == 2


def test_model_explorer_finds_every_node(run_cli, models):
    adapters = pytest.importorskip("model_explorer.builtin_tflite_flatbuffer_adapter")
    for path in models.glob("*.tflite"):
        ours = run_cli(path, "--format", "model-explorer").json()
        (collection,) = adapters.BuiltinTfliteFlatbufferAdapter().convert(
            str(path), {"const_element_count_limit": 1}
        )["graphCollections"]
        for graph, subgraph in zip(collection.graphs, load(path).subgraphs, strict=True):
            keys = {node["id"] for node in graph["nodes"]}
            outputs = [output for node in graph["nodes"] for output in node.get("outputsMetadata", ())]
            keys |= {
                each["value"]
                for output in outputs
                for each in output["attrs"]
                if each["key"] == "tensor_name"
            }
            assert len(keys & ours[graph["id"]]["results"].keys()) == len(subgraph.nodes)
