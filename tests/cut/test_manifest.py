import json
import re
from pathlib import Path

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter

from tests.support.model_builder import ModelBuilder
from tflite_partition.cut.split.write import listed_files

SAMPLE = Path(__file__).with_name("manifest_v1.json")


@pytest.fixture
def manual(pytestconfig, tmp_path, monkeypatch, models):
    """The page's code blocks by language, in a working folder that has `models`."""
    text = (pytestconfig.rootpath / "docs/splitting.md").read_text(encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    (tmp_path / "models").symlink_to(models)
    return lambda language: re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)


def test_version_1_is_still_what_is_written(split, layers):
    assert split(layers, "-d", "ops:TANH").manifest == json.loads(SAMPLE.read_text())
    assert len(listed_files(str(SAMPLE))) == 4


def test_the_manuals_commands_and_lines_run(manual, run_cli):
    for line in "".join(manual("sh")).splitlines():
        if not line.startswith("#"):
            run = run_cli(*line.split()[1:])
            assert run.status == 0 and ("Verified" in run.err) == ("--verify" in line), run.err
    names = {}
    exec(manual("python")[0], names)
    original = Interpreter("models/cnn_float.tflite").get_signature_runner()
    image = np.random.default_rng(0).random(original.get_input_details()["image"]["shape"], np.float32)
    np.testing.assert_allclose(
        names["run"]({"image": image})["scores"], original(image=image)["scores"], 1e-5
    )


def test_an_empty_tensor_crosses_a_cut(manual, run_cli, saved):
    builder = ModelBuilder()
    graph = builder.main
    above, found, total = (
        graph.tensor([4], "BOOL"),
        graph.tensor([1, 1], "INT64"),
        graph.tensor([], "INT64", name="y"),
    )
    graph.node("GREATER", [graph.input([4], name="x"), graph.constant([2])], [above])
    graph.node("WHERE", [above], [found])
    graph.node("SUM", [found, graph.constant([0, 1], "INT32")], [total], "ReducerOptions")
    graph.outputs = [total]
    assert run_cli("split", saved(builder), "-d", "ops:SUM", "-o", "stages", "--verify").status == 0
    names = {}
    exec("".join(manual("python")), names)
    inputs = ([0, 0, 0, 0], [0, 3, 0, 3], [0, 0, 0, 0])
    assert [names["run"]({"x": np.float32(x)})["y"] for x in inputs] == [0, 4, 0]


def test_a_scalar_string_crosses_a_cut(manual, run_cli, saved):
    builder = ModelBuilder()
    graph = builder.main
    scalar = graph.apply("SQUEEZE", [graph.input([1], "STRING", name="x")], [], "SqueezeOptions")
    graph.outputs = [graph.tensor([1], "STRING", name="y")]
    graph.node("RESHAPE", [scalar, graph.constant([1], "INT32")], graph.outputs)
    assert run_cli("split", saved(builder), "-d", "ops:RESHAPE", "-o", "stages", "--verify").status == 0
    names = {}
    exec(manual("python")[0], names)
    texts = [b"some text", b""]
    assert [names["run"]({"x": np.array([text], object)})["y"][0] for text in texts] == texts
