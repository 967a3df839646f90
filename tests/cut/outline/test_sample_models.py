"""Models from the real converter, under seeded claims."""

import os
import subprocess
import sys

import pytest

from tests.support.writer_checks import claim_for
from tflite_partition.format.load.sources import load_one
from tflite_partition.verification.job import same_entry_points
from tflite_partition.verification.parent import verify

FLEX_PYTHON = os.environ.get("TFLITE_FLEX_PYTHON")


@pytest.mark.parametrize("kind", ["ops", "nodes", "xnnpack", "gpu"])
@pytest.mark.parametrize("name", ["cnn_fp16", "cnn_int8", "gpu_blocker"])
def test_outputs_are_identical(outline, models, name, kind):
    model = load_one(str(models / f"{name}.tflite"))
    done = outline(bytes(model.data), "-d", claim_for(kind, model, 0))
    assert len(done.result.subgraphs) > len(model.subgraphs)
    assert done.verdict() == "identical"


def test_an_outline_can_be_outlined_again(outline, models):
    once = bytes(outline((models / "gpu_blocker.tflite").read_bytes(), "-d", "gpu").result.data)
    twice = outline(once, "-d", "ops:STABLEHLO_COMPOSITE,CONV_2D")
    names = [subgraph.name for subgraph in twice.result.subgraphs]
    assert len(set(names)) == len(names) > len(twice.original.subgraphs)
    assert twice.verdict() == "identical"


def test_a_loop_body_is_outlined_too(outline, models):
    done = outline((models / "lstm_flex.tflite").read_bytes(), "-d", "flex")
    own = len(done.original.subgraphs)
    ops = [done.ops(index) for index in range(len(done.result.subgraphs))]
    assert not any(op.startswith("Flex") for each in ops[:own] for op in each)
    assert all(op.startswith("Flex") for each in ops[own:] for op in each)
    assert any("STABLEHLO_COMPOSITE" in each for each in ops[1:own])


@pytest.mark.skipif(not FLEX_PYTHON, reason="set TFLITE_FLEX_PYTHON to a Python with tensorflow-cpu 2.18.1")
@pytest.mark.parametrize("name", ["cnn_flex", "lstm_flex", "training_flex"])
def test_outputs_are_identical_under_the_real_flex_delegate(outline, models, name):
    done = outline((models / f"{name}.tflite").read_bytes(), "-d", "flex")
    verdict = verify(same_entry_points(done.original, done.original.path, done.result), FLEX_PYTHON)
    assert verdict.kind == "identical", verdict.detail
    assert "TensorFlow" in verdict.detail


def test_the_check_script_passes_on_a_folder(models, pytestconfig):
    command = [sys.executable, "-m", "scripts.check_rewrites", models / "two_branches.tflite", "--jobs", "1"]
    run = subprocess.run(command, cwd=pytestconfig.rootpath, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout + run.stderr
    assert "outline ops: 1 identical" in run.stdout
