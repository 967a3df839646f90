"""`-o NEW.tflite`: its inputs, its exit statuses, and what it leaves on the disk."""

import shutil
import zipfile
from importlib.util import find_spec

import pytest

from tests.support.model_builder import ModelBuilder
from tflite_partition.cli import write
from tflite_partition.format.load.sources import load_one


@pytest.fixture
def model(models, tmp_path):
    return shutil.copy(models / "two_branches.tflite", tmp_path / "model.tflite")


def test_a_member_of_a_bundle_is_written_and_verified(run_cli, model, tmp_path):
    with zipfile.ZipFile(tmp_path / "app.task", "w") as bundle:
        bundle.write(model, "inner.tflite")
    run = run_cli(
        f"{tmp_path}/app.task::inner.tflite", "-d", "gpu", "-o", tmp_path / "new.tflite", "--verify"
    )
    assert run.status == 0
    assert "in 1 composite." in run.err
    assert "Verified: identical to the bit" in run.err
    assert len(load_one(str(tmp_path / "new.tflite")).subgraphs) == 2


def test_standard_input_gives_the_same_bytes(run_cli, model, tmp_path):
    run_cli(model, "-d", "gpu", "-o", tmp_path / "first.tflite")
    run_cli("-", "-d", "gpu", "-o", tmp_path / "second.tflite", stdin=model.read_bytes())
    assert (tmp_path / "first.tflite").read_bytes() == (tmp_path / "second.tflite").read_bytes()


def test_the_input_is_never_written(run_cli, model, tmp_path):
    before = model.read_bytes()
    (tmp_path / "link.tflite").symlink_to(model)
    for output in (model, tmp_path / "link.tflite"):
        assert run_cli(model, "-d", "gpu", "-o", output).status == 2
    assert model.read_bytes() == before


@pytest.mark.parametrize("flags", [["--composite-name", ""], ["--composite-name", "name", "--reorder"]])
def test_a_useless_composite_name_is_a_usage_error(run_cli, model, tmp_path, flags):
    assert run_cli(model, "-o", tmp_path / "new.tflite", *flags).status == 2


def test_different_outputs_exit_with_1_and_keep_the_earlier_file(run_cli, monkeypatch, tmp_path):
    def unary(op):
        builder = ModelBuilder()
        builder.main.outputs = [builder.main.apply(op, [builder.main.input([4])])]
        return builder.pack()

    monkeypatch.setattr(write, "save", lambda draft, file, way: file.write(unary("COS")))
    output = tmp_path / "new.tflite"
    output.write_bytes(b"earlier")
    run = run_cli("-", "-d", "ops:SIN", "-o", output, "--verify", stdin=unary("SIN"))
    assert run.status == 1
    assert "output 0 of the main subgraph differs" in run.err
    assert (list(tmp_path.iterdir()), output.read_bytes()) == ([output], b"earlier")


@pytest.mark.skipif(bool(find_spec("tensorflow")), reason="TensorFlow may have the Flex delegate")
def test_could_not_verify_exits_with_3_and_writes_nothing(run_cli, models, tmp_path, monkeypatch):
    monkeypatch.delenv("TFLITE_FLEX_PYTHON", raising=False)
    run = run_cli(models / "cnn_flex.tflite", "-d", "flex", "-o", tmp_path / "new.tflite", "--verify")
    assert run.status == 3
    assert "could not verify: the original needs the Flex delegate" in run.err
    assert not list(tmp_path.iterdir())


def test_reordering_with_nothing_to_gain_writes_a_copy(run_cli, model, tmp_path):
    run = run_cli(model, "-d", "flex", "--reorder", "-o", tmp_path / "new.tflite")
    assert "nothing to gain" in run.err
    assert (tmp_path / "new.tflite").read_bytes() == model.read_bytes()


def test_an_outline_says_which_runtime_it_needs(run_cli, model, tmp_path):
    run = run_cli(model, "-d", "gpu", "-o", first := tmp_path / "first.tflite")
    assert "Composites need runtime 2.17 or newer" in run.err
    assert bytes(load_one(str(first)).metadata["min_runtime_version"]).startswith(b"2.17.0\0")
    assert "Composites need" not in run_cli(first, "-d", "gpu", "-o", tmp_path / "second.tflite").err


def test_an_outline_past_the_limit_of_subgraphs_is_refused_before_any_work(run_cli, model, monkeypatch):
    monkeypatch.setattr("tflite_partition.cut.outline.plan.MAX_SUBGRAPHS", 1)
    monkeypatch.setattr("tflite_partition.cut.outline.plan.draft_of", None)
    run = run_cli(model, "-d", "gpu", "-o", model.with_name("new.tflite"))
    assert run.status == 3 and "this tool's limit is 1 in a model" in run.err


@pytest.mark.parametrize("command", [["-d", "gpu"], ["--reorder"], ["extract", "--output", "T#0"]])
def test_a_source_suffix_gets_a_c_array(run_cli, model, tmp_path, command):
    for name in ("new.tflite", "new.cc"):
        assert run_cli(*command, model, "-o", tmp_path / name).status == 0
    assert "g_new[] = {" in (tmp_path / "new.cc").read_text()
    assert load_one(str(tmp_path / "new.cc")).data == (tmp_path / "new.tflite").read_bytes()


@pytest.mark.parametrize("command", [["-d", "gpu"], ["split"], ["extract", "--output", "T#0"]])
def test_a_truncated_zip_of_labels_gets_a_warning(run_cli, model, tmp_path, command):
    with zipfile.ZipFile(model, "a") as archive:
        archive.writestr("labels.txt", "cat\ndog\n")
    for data, is_truncated in ((model.read_bytes(), False), (model.read_bytes()[:-30], True)):
        run = run_cli(*command, "-", "-o", tmp_path / "new.tflite", stdin=data)
        assert run.status == 0 and ("labels at its end is truncated" in run.err) == is_truncated


def test_a_second_signature_gets_a_warning(run_cli, models, tmp_path):
    keys = ["--signature", "train", "--signature", "infer"]
    run = run_cli("extract", models / "training_flex.tflite", *keys, "-o", tmp_path / "new.tflite")
    assert run.status == 0 and "only the last, 'infer'" in run.err


def test_no_part_replaces_a_delegate_file(run_cli, model, tmp_path):
    run_cli("split", model, "-o", parts := tmp_path / "parts")
    part = min(parts.glob("*.tflite"))
    part.write_text(text := 'schema_version = 1\nname = "npu"\nops = ["ADD"]\n')
    (tmp_path / "npu.toml").symlink_to(part)
    run = run_cli("split", model, "-d", tmp_path / "npu.toml", "-o", parts)
    assert run.status == 2 and "is an input" in run.err and part.read_text() == text
