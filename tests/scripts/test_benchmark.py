"""The benchmark's rows do the work that they name. Nothing here is timed."""

import sys

import pytest

import tflite_partition
from scripts.benchmark import __main__ as benchmark
from scripts.benchmark import large_models, rows


def cpu_ops(model):
    nodes = tflite_partition.load(model).subgraphs[0].nodes
    subsets = tflite_partition.partition(model, "xnnpack").subsets()
    return [nodes[index].op for each in subsets if each.delegate is None for index in each.nodes]


@pytest.mark.parametrize(
    "write",
    [
        lambda path, is_blocked: large_models.write_transformer(32, path, is_blocked),
        lambda path, is_blocked: large_models.write_heavy(path, is_blocked, layers=2, depth=8),
    ],
)
def test_fix_has_a_blocker_to_rewrite(write, tmp_path):
    blocked, unblocked = tmp_path / "blocked.tflite", tmp_path / "unblocked.tflite"
    write(blocked, True)
    write(unblocked, False)
    assert cpu_ops(blocked) == ["L2_NORMALIZATION"]
    assert cpu_ops(unblocked) == cpu_ops(tflite_partition.fix(blocked, "xnnpack").to_bytes()) == []


def test_every_large_model_has_a_writer_and_a_row(tmp_path):
    every = [*rows.report_rows(tmp_path), *rows.command_rows(tmp_path)]
    words = {word for row in every for word in (*row.ours, *row.peer)}
    used = {word.name for word in words if getattr(word, "parent", None) == tmp_path}
    assert used == {*large_models.WRITERS, rows.FIXED}


@pytest.mark.parametrize(("peer_seconds", "status", "ending"), [(2, 0, "0.50 | 0.6 |"), (1, 1, "missed |")])
def test_a_chosen_row_runs_alone_and_a_miss_fails(
    peer_seconds, status, ending, tmp_path, monkeypatch, capsys
):
    monkeypatch.setattr(benchmark, "run", lambda command: (1 if command[0] == rows.TOOL else peer_seconds, 0))
    monkeypatch.setattr(benchmark.compileall, "compile_dir", lambda *_, **__: True)
    monkeypatch.setattr(sys, "argv", ["benchmark", str(tmp_path), "--only", "json"])
    assert benchmark.main() == status
    _, _, row = capsys.readouterr().out.splitlines()
    assert row.endswith(ending)
