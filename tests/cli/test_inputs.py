"""No output may be an input."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.model_builder import ModelBuilder, make_table

DELEGATE = 'schema_version = 1\nname = "npu"\n[ops.ABS]'


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch, models, run_cli):
    monkeypatch.chdir(tmp_path)
    os.mkdir(".git")
    shutil.copy(models / "cnn_flex.tflite", "other.tflite")
    builder = ModelBuilder()
    builder.table.externalBufferGroups = [make_table("ExternalBufferGroup", name="weights.bin")]
    builder.table.externalBuffers = [make_table("ExternalBuffer", id=1, group=0, length=4)]
    weights = builder.main.tensor([1], external_buffer=1)
    builder.main.outputs = [builder.main.apply("ADD", [builder.main.input([1]), weights])]
    Path("m.tflite").write_bytes(builder.pack())
    Path("weights.bin").write_bytes(bytes(4))
    Path("npu.toml").write_text(DELEGATE)
    Path("deep.toml").write_text(DELEGATE)
    Path("tflite-partition.toml").write_text('[[overrides]]\npaths = "m.tflite"\ndelegates = "deep.toml"')
    run_cli("check", "m.tflite", "--baseline", "b.json", "--update-baseline")
    os.symlink("npu.toml", "link.tflite")


def contents():
    return {path: path.read_bytes() for path in Path().iterdir() if path.is_file()}


@pytest.mark.parametrize(
    "line",
    [
        "m.tflite -d npu.toml --format json -o npu.toml",
        "m.tflite -d npu.toml -o link.tflite",
        "m.tflite --format json -o weights.bin",
        "other.tflite m.tflite -j2 --format json -o weights.bin",
        *(
            f"check m.tflite -d npu.toml --baseline b.json --format json -o {name}"
            for name in (
                "m.tflite",
                "weights.bin",
                "npu.toml",
                "deep.toml",
                "tflite-partition.toml",
                "b.json",
            )
        ),
    ],
)
def test_it_is_refused_and_nothing_changes(run_cli, line):
    before = contents()
    run = run_cli(*line.split())
    assert run.status == 2
    assert "write to another file" in run.err
    assert contents() == before


def test_standard_input_counts():
    command = [sys.executable, "-m", "tflite_partition", "-", "--format", "json", "-o", "m.bin"]
    with open(shutil.copy("m.tflite", "m.bin"), "rb") as model:
        assert subprocess.run(command, stdin=model, capture_output=True).returncode == 2


def test_an_earlier_report_is_replaced(run_cli):
    Path("r.json").write_text("old")
    assert run_cli("m.tflite", "-d", "npu.toml", "-o", "r.json").status == 0
    assert Path("r.json").read_text().startswith("{")
