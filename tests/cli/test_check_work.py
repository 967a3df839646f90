"""The gate on the share of work, on models without an entry, and on delegates that are in doubt."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.model_builder import ModelBuilder
from tflite_partition.cli import check
from tflite_partition.delegates.xnnpack import Xnnpack
from tflite_partition.render.gate import FORMATS

BASELINE = ("-d", "ops:ABS", "--baseline", "b.json")
UPDATE = (*BASELINE, "--update-baseline")


pytestmark = pytest.mark.usefixtures("repository")


def write(path, **macs):
    """A node of each op, with that much work."""
    builder = ModelBuilder()
    builder.main.outputs = [builder.main.apply(op, [builder.main.input([size])]) for op, size in macs.items()]
    Path(path).write_bytes(builder.pack())


def recorded():
    return json.loads(Path("b.json").read_text())["models"]


@pytest.mark.parametrize(
    ("before", "after", "status", "line"),
    [
        ((9990, 10), (10, 9990), 1, "baseline: ops:ABS: 1 node of 2, >99% → <1% of the work; blocked by NEG"),
        ((9900, 100), (9700, 300), 1, "99% → 97% of the work"),
        ((900, 100), (400, 100), 1, "90% → 80% of the work"),
        ((900, 100), (700, 100), 0, "changed: ops:ABS: 1 node of 2, 90% → 88% of the work"),
        ((900, 100), (895, 105), 0, "Checked 1 model: 1 passed."),
        ((900, 100), (9000, 1000), 0, "Checked 1 model: 1 passed."),
        ((500, 500), (900, 100), 0, "improved: ops:ABS: 1 node of 2, 50% → 90% of the work"),
    ],
)
def test_a_real_fall_in_the_share_of_work_is_a_breach(run_cli, before, after, status, line):
    write("m", ABS=before[0], NEG=before[1])
    run_cli("check", "m", *UPDATE)
    write("m", ABS=after[0], NEG=after[1])
    run = run_cli("check", "m", *BASELINE)
    assert run.status == status
    assert line in run.out


def test_more_nodes_do_not_excuse_less_work(run_cli):
    chain = ("-d", "ops:ABS,EXP", "--baseline", "b.json")
    write("m", ABS=1000, NEG=1, SIN=1)
    run_cli("check", "m", *chain, "--update-baseline")
    write("m", ABS=1, EXP=1, SIN=1000)
    assert run_cli("check", "m", *chain).status == 1


@pytest.mark.parametrize(("before", "after", "status"), [((90, 10), (10, 90), 1), ((10, 90), (90, 10), 0)])
def test_work_may_move_only_to_an_earlier_delegate(run_cli, before, after, status):
    write("m", ABS=before[0], NEG=before[1])
    run_cli("check", "m", *UPDATE, "-d", "ops:NEG")
    write("m", ABS=after[0], NEG=after[1])
    assert run_cli("check", "m", *BASELINE, "-d", "ops:NEG").status == status


def test_a_version_1_baseline_judges_nodes_until_it_is_updated(run_cli):
    take = {"delegate": "ops", "nodes": 1, "of": 2, "partitions": 1, "rejected": {"NEG": 1}}
    entry = {"runtime": "1.13", "chains": {"ops:ABS": [take]}}
    Path("b.json").write_text(json.dumps({"schema_version": 1, "models": {"m": entry, "n": entry}}))
    write("m", ABS=3, NEG=1)
    run = run_cli("check", "m", *BASELINE)
    assert (run.status, run.out) == (0, "Checked 1 model: 1 passed.\n")
    assert "no share of the work for 1 model" in run.err
    run_cli("check", "m", *UPDATE)
    assert recorded()["m"]["chains"]["ops:ABS"] == [{**take, "work": 75, "macs": 4}]
    assert recorded()["n"] == entry
    assert run_cli("check", "m", *BASELINE).err == ""


def test_a_delegates_own_name_is_no_change(run_cli):
    write("m", ABS=1)
    run_cli("check", "m", *UPDATE)
    Path("b.json").write_text(Path("b.json").read_text().replace('"ops"', '"renamed"'))
    assert run_cli("check", "m", *BASELINE).out == "Checked 1 model: 1 passed.\n"


def test_min_work_and_the_pointer_to_it(run_cli):
    write("m", ABS=951, NEG=49)
    gate = ("check", "m", "-d", "ops:ABS")
    assert run_cli(*gate, "--min-work", "95.1").status == 0
    assert "(95% of the work, which --min-work judges)" in run_cli(*gate, "--min-delegated", 90).out
    Path("tflite-partition.toml").write_text("min-work = 95.2")
    run = run_cli(*gate)
    assert run.status == 1
    assert "min-work: ops:ABS: takes 95.1% of the work where 95.2% is required; blocked by NEG" in run.out


def test_min_work_counts_nodes_where_there_is_no_work(run_cli):
    write("m", RESHAPE=4)
    assert run_cli("check", "m", "-d", "ops:ABS", "--min-work", 50).status == 1
    assert run_cli("check", "m", "-d", "ops:RESHAPE", "--min-work", 50).status == 0


def test_a_renamed_model_fails_where_an_entry_is_required(run_cli):
    write("m", ABS=1)
    assert run_cli("check", "m", "--no-flex", "--require-baseline").status == 2
    assert run_cli("check", "m", *UPDATE, "--require-baseline").status == 0
    assert run_cli("check", "m", *BASELINE, "--require-baseline").status == 0
    os.rename("m", "n")
    Path("tflite-partition.toml").write_text("require-baseline = true")
    run = run_cli("check", "n", *BASELINE)
    assert (run.status, run.out.splitlines()[0]) == (1, "n: require-baseline: not in the baseline")


def test_an_update_keeps_what_another_recorded_meanwhile(run_cli, monkeypatch):
    write("m", ABS=1)
    write("n", ABS=1)
    judge_all = check._judge_all

    def overtaken(*arguments):
        subprocess.run([sys.executable, "-m", "tflite_partition", "check", "n", *UPDATE], check=True)
        return judge_all(*arguments)

    monkeypatch.setattr(check, "_judge_all", overtaken)
    run_cli("check", "m", *UPDATE)
    assert list(recorded()) == ["m", "n"]
    assert sorted(os.listdir()) == [".git", "b.json", "m", "n"]


def test_updates_take_turns(run_cli, monkeypatch):
    fcntl = pytest.importorskip("fcntl")
    folder, replace = os.open(".", os.O_RDONLY), os.replace

    def replace_while_locked(*paths):
        with pytest.raises(BlockingIOError):
            fcntl.flock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
        replace(*paths)

    write("m", ABS=1)
    monkeypatch.setattr(os, "replace", replace_while_locked)
    assert run_cli("check", "m", *UPDATE).status == 0
    fcntl.flock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
    os.close(folder)


@pytest.mark.parametrize("format_name", FORMATS)
@pytest.mark.parametrize(
    ("accuracy", "words"), [("upper-bound", "upper bound"), ("unchecked", "not checked")]
)
def test_a_gate_on_a_delegate_in_doubt_says_so(run_cli, monkeypatch, format_name, accuracy, words):
    write("m", ABS=1)
    gate = ("check", "m", "--require-full", "--format", format_name)
    assert words not in run_cli(*gate).out
    monkeypatch.setattr(Xnnpack, "accuracy", accuracy)
    run = run_cli(*gate)
    assert (run.status, run.out.count(words)) == (0, 1)
