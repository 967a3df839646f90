"""The commands that a report advises do what it says."""

import shlex
import shutil

import pytest

from scripts.check_advice import broken_promises
from scripts.make_rewritten_ops import entries
from tests.support.model_builder import ModelBuilder
from tflite_partition.analysis.rewritten import table


def test_every_op_in_the_table_has_a_rewrite():
    assert table().keys() <= entries().keys(), "run python -m scripts.make_rewritten_ops"


@pytest.mark.parametrize(
    ("name", "delegate", "kinds"),
    [
        ("gpu_blocker", "gpu", {"fix", "outline"}),
        ("two_branches", "gpu", {"reorder", "outline"}),
        ("lstm_flex", "flex", {"fix"}),
    ],
)
def test_each_command_keeps_its_promise(
    run_cli, report, models, tmp_path, monkeypatch, name, delegate, kinds
):
    monkeypatch.chdir(tmp_path)
    path = shutil.copy(models / f"{name}.tflite", "-it's $a model.tflite")
    before = report(f"./{path}", "-d", delegate)
    assert kinds <= {action["action"] for action in before["advice"]}
    for action in before["advice"]:
        _, *arguments = shlex.split(action["command"])
        assert run_cli(*arguments).status == 0
        assert list(broken_promises(before, action, report(arguments[-1], "-d", delegate))) == []


@pytest.mark.parametrize(
    ("op", "type"),
    [("MyOp", "FLOAT32"), ("edgetpu-custom-op", "UINT8"), ("FlexStringLower", "STRING"), ("SVDF", "FLOAT32")],
)
def test_fix_is_not_advised_where_it_would_write_a_copy(report, tmp_path, op, type):
    builder = ModelBuilder()
    builder.main.outputs = [builder.main.apply(op, [builder.main.input([1, 4], type)])]
    (tmp_path / "model.tflite").write_bytes(builder.pack())
    assert report(tmp_path / "model.tflite", "-d", "gpu")["advice"] == []


def test_a_what_if_gets_no_command(report, models):
    assert report(models / "gpu_blocker.tflite", "-d", "gpu", "--keep-off", "0")["advice"] == []
