"""What `split` and `extract` do to the file system, and with bad input."""

import os
import random

import pytest

from tests.support.bundle_builder import zipped
from tflite_partition.cli import split as split_command
from tflite_partition.cut.split import write as folders


def tree(folder):
    return {str(path.relative_to(folder)): path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.fixture
def here(tmp_path, monkeypatch, layers, saved):
    saved(layers)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def test_an_earlier_split_is_replaced_and_other_files_stay(here, run_cli):
    assert run_cli("split", "model.tflite", "-d", "ops:TANH", "-o", "out/parts").status == 0
    (here / "out/parts/notes.txt").write_text("mine")
    assert run_cli("split", "model.tflite", "--segments", 2, "-o", "out/parts").status == 0
    assert sorted(os.listdir("out/parts")) == ["manifest.json", "notes.txt", "part_0.tflite", "part_1.tflite"]


@pytest.mark.parametrize("name", ["manifest.json", "part_0.tflite"])
def test_no_other_file_is_written_over(here, run_cli, name):
    (here / name).write_text("{}")
    before = tree(here)
    run = run_cli("split", "model.tflite", "--segments", 2, "-o", ".")
    assert run.status == 2 and "not from an earlier split" in run.err and tree(here) == before


def test_the_input_is_never_replaced(here, run_cli):
    run_cli("split", "model.tflite", "-d", "ops:TANH", "-o", "parts")
    os.link("model.tflite", "link.tflite")
    before = tree(here)
    for arguments in (
        ("split", "parts/part_0_cpu.tflite", "--segments", 1, "-o", "parts"),
        ("split", "model.tflite", "-o", "model.tflite"),
        ("extract", "model.tflite", "--input", "t3", "-o", "link.tflite"),
    ):
        assert run_cli(*arguments).status == 2 and tree(here) == before


@pytest.mark.parametrize("output", ["parts", "new/parts"])
def test_different_outputs_leave_nothing_behind(here, run_cli, monkeypatch, output):
    def write_wrongly(split, folder):
        written = write_split(split, folder)
        with open(os.path.join(folder, "part_0.tflite"), "r+b") as file:
            file.seek(-4, os.SEEK_END)
            file.write(bytes(4))
        return written

    run_cli("split", "model.tflite", "-d", "ops:TANH", "-o", "parts")
    before, write_split = tree(here), split_command.write_split
    monkeypatch.setattr(split_command, "write_split", write_wrongly)
    run = run_cli("split", "model.tflite", "--segments", 2, "-o", output, "--verify")
    assert run.status == 1 and "differs" in run.err and tree(here) == before


def test_a_failed_exchange_brings_the_earlier_split_back(here, run_cli, monkeypatch):
    def rename_or_fail(source, target):
        if target.endswith("part_1.tflite"):
            raise OSError(28, "No space left on device")
        rename(source, target)

    run_cli("split", "model.tflite", "-d", "ops:TANH", "-o", "parts")
    before, rename = tree(here), os.rename
    monkeypatch.setattr(folders.os, "rename", rename_or_fail)
    run = run_cli("split", "model.tflite", "--segments", 2, "-o", "parts")
    assert run.status == 3 and "No space left" in run.err and tree(here) == before


def test_members_and_standard_input_give_the_same_parts(here, run_cli, layers):
    (here / "bundle.task").write_bytes(zipped({"a.tflite": layers.pack(), "b.tflite": layers.pack()}))
    for number, source in enumerate(("model.tflite", "bundle.task::b.tflite", "-")):
        assert run_cli("split", source, "--segments", 2, "-o", number, stdin=layers.pack()).status == 0
    assert tree(here / "0") == tree(here / "1") == tree(here / "2")
    assert "holds 2 models" in run_cli("split", "bundle.task", "-o", "parts").err


def test_segments_take_no_delegate(here, run_cli):
    assert run_cli("split", "model.tflite", "--segments", 2, "-d", "flex", "-o", "parts").status == 2


def test_a_subgraph_that_cannot_run_is_refused(here, run_cli, layers, saved):
    layers.main.node("ADD", [5, 5], [5])
    run = run_cli("split", saved(layers), "-d", "ops:TANH", "-o", "parts")
    assert run.status == 3 and "cannot run" in run.err and os.listdir() == ["model.tflite"]


def test_damaged_models_get_a_sentence(here, run_cli, counters):
    chance, data = random.Random(0), counters.pack()
    commands = [("split", "-d", "ops:TANH"), ("split", "--segments", 3), ("extract", "--input", "first")]
    statuses = set()
    for _ in range(150):
        damaged = bytearray(data)
        damaged[chance.randrange(8, len(data)) & ~3] = chance.choice((0, 1, 2, 4, 8, 255))
        command, *flags = chance.choice(commands)
        statuses.add(run_cli(command, "-", *flags, "-o", command, stdin=damaged).status)
    assert {0, 3} <= statuses <= {0, 2, 3}
