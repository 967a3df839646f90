"""What a CI runner makes of the output."""

import json
import os
import re
from pathlib import Path
from xml.etree import ElementTree

import pytest

from tests.support.model_builder import ModelBuilder
from tflite_partition.render import formats, gate

NAMES = ["::error::x", "##[error]x", "##vso[task.complete]x"]


pytestmark = pytest.mark.usefixtures("repository")


def write(path, name="Erf"):
    builder = ModelBuilder()
    graph = builder.main
    graph.name, value = name, graph.input([1], name=name)
    for op in ("ABS", name, f"Flex{name}", "ABS"):
        value = graph.apply(op, [value])
        graph.tensors[value].name = name
    graph.outputs = [value]
    builder.signature(name, graph)
    Path(path).write_bytes(builder.pack())


def live(run):
    """As GitHub's and Azure's runners read a log."""
    lines = (run.out + run.err).splitlines()
    return [line for line in lines if line.lstrip().startswith("::") or re.search(r"##(vso)?\[", line)]


@pytest.mark.parametrize("name", NAMES)
def test_no_name_is_a_command(run_cli, name):
    write(name, name)
    lines = [
        *([name, "-v", "--format", each] for each in formats.FORMATS),
        *(["check", name, f"{name}?", "--no-flex", "--format", each] for each in list(gate.FORMATS)[:-1]),
        [name, name, f"{name}-missing"],
        [name, "-o", f"{name}.tflite"],
        ["split", name, "-o", f"{name}-parts"],
        ["extract", name, "--signature", name, "-o", f"{name}-cut.tflite"],
        ["delegates", "gpu", f"a\n{name}"],
    ]
    write(f"{name}?", name)
    for line in lines:
        run = run_cli(*line)
        assert run.status == (
            2 if "delegates" in line else 3 if f"{name}-missing" in line else "check" in line
        )
        assert live(run) == [], line


def test_wrapping_makes_no_command(run_cli):
    for padding in range(12):
        write("m", f"{'a' * 4 * padding} ::error::x {'b' * 30}::error::x")
        assert live(run_cli("m", "-v")) == []


def test_parsers_still_read_the_name(run_cli):
    name = "###[error]x"
    write(name, name)
    assert run_cli(name, "--format", "json").json()["models"][0]["path"] == name
    junit = ElementTree.fromstring(run_cli("check", name, "--no-flex", "--format", "junit").out)
    assert junit.find("testsuite/testcase").get("name") == name
    data = re.search(r'application/json">(.*?)</script>', run_cli(name, "--format", "html").out)[1]
    assert name in str(json.loads(data))


@pytest.mark.parametrize("name", NAMES)
def test_annotations_are_the_only_commands_and_those_past_ten_are_summarised(run_cli, name):
    paths = [f"{name}{number:02}" for number in range(12)]
    for path in paths:
        write(path, name)
    run = run_cli("check", *paths, "--no-flex", "--format", "github")
    assert len(live(run)) == 10
    assert all(line.startswith("::error ") and not re.search(r"##\w*\[", line) for line in live(run))
    assert "::3 more are in the log" in live(run)[-1]
    assert run.out.count("needs Flex") == 12
    assert "more are" not in run_cli("check", *paths[:10], "--no-flex", "--format", "github").out


def test_annotations_name_files_from_the_root(run_cli, monkeypatch, tmp_path):
    os.makedirs("app/models")
    write("app/models/m.tflite")
    monkeypatch.chdir("app")
    for path in ("models", tmp_path / "app/models"):
        run = run_cli("check", path, "--no-flex", "--format", "github")
        assert run.out.startswith("::error file=app/models/m.tflite,")
