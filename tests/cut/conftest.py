import json
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

from scripts.check_cuts import chain_job
from tests.support.model_builder import ModelBuilder
from tests.support.writer_checks import compare_in_fork
from tflite_partition.cut.extract import Request, extract
from tflite_partition.format.load.sources import load_one
from tflite_partition.verification.cuts import extract_job


class Result(NamedTuple):
    said: str  # both streams, as one line
    models: list
    manifest: dict | None = None

    @property
    def ops(self):
        return [" ".join(node.name for node in model.subgraphs[0].nodes) for model in self.models]


@pytest.fixture
def saved(tmp_path):
    def save(model):
        if isinstance(model, Path):
            return model
        path = tmp_path / "model.tflite"
        path.write_bytes(model.pack() if isinstance(model, ModelBuilder) else model)
        return path

    return save


def _said(run):
    assert run.status == 0, run.err
    return " ".join((run.out + run.err).split())


def _require_identical(job):
    verdict = compare_in_fork(job)
    assert verdict.kind == "identical", verdict.detail


@pytest.fixture
def split(run_cli, saved, tmp_path):
    """Split, and require that the chain in the manifest gives the original's bits on LiteRT."""

    def run(model, *arguments, runs=True):
        path, folder = saved(model), tmp_path / "parts"
        said = _said(run_cli("split", path, "-o", folder, *arguments))
        manifest = json.loads((folder / "manifest.json").read_text())
        parts = {part["file"]: load_one(str(folder / part["file"])) for part in manifest["parts"]}
        if runs:
            _require_identical(chain_job(load_one(str(path)), str(path), manifest, parts))
        return Result(said, list(parts.values()), manifest)

    return run


@pytest.fixture
def cut(run_cli, saved, tmp_path):
    """Extract, and require the original's bits on LiteRT."""

    def run(model, inputs=(), outputs=(), signature=None, runs=True):
        path, target = saved(model), tmp_path / "new.tflite"
        flags = [f"--input={each}" for each in inputs] + [f"--output={each}" for each in outputs]
        flags += [f"--signature={signature}"] if signature else []
        said = _said(run_cli("extract", path, "-o", target, *flags))
        if runs:
            result = extract(load_one(str(path)), Request(inputs, outputs, signature))
            with extract_job(result, str(target)) as job:
                _require_identical(job)
        return Result(said, [load_one(str(target))])

    return run


@pytest.fixture
def layers():
    """x, then MUL, TANH, MUL: tensors 0, 2, 3 and 5, with weights 1 and 4."""
    builder = ModelBuilder()
    graph = builder.main
    x = graph.input([1, 64], name="x")
    hidden = graph.apply("TANH", [graph.apply("MUL", [x, graph.constant(np.linspace(0, 1, 64))])])
    graph.outputs = [graph.apply("MUL", [hidden, graph.constant(np.linspace(1, 2, 64))])]
    return builder


@pytest.fixture
def counters():
    """Two stages with a TANH between them. Each adds its input to a variable of its own, `a` or `b`."""
    builder = ModelBuilder()
    graph, initialiser = builder.main, builder.subgraph("init")

    def handle(owner, name):
        tensor = owner.tensor([], "RESOURCE")
        owner.node("VAR_HANDLE", [], [tensor], "VarHandleOptions", shared_name=name)
        return tensor

    def accumulate(variable, value, name):
        held, total = graph.tensor([4]), graph.tensor([4], name=name)
        graph.node("READ_VARIABLE", [variable], [held])
        graph.node("ADD", [held, value], [total])
        graph.node("ASSIGN_VARIABLE", [variable, total], [])
        return total

    for start, name in enumerate("ab", 1):
        initialiser.node(
            "ASSIGN_VARIABLE", [handle(initialiser, name), initialiser.constant([start] * 4)], []
        )
    graph.node("CALL_ONCE", [], [], "CallOnceOptions", init_subgraph_index=initialiser.index)
    a, b = handle(graph, "a"), handle(graph, "b")
    first = accumulate(a, graph.input([4], name="x"), "first")
    graph.outputs = [accumulate(b, graph.apply("TANH", [first]), "second")]
    return builder
