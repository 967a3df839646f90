import os
import subprocess
import sys

import pytest

from scripts.make_rule_tables import FOLDER, pages
from tflite_partition.delegates.registry import BUILT_IN, resolve

OWN = """schema_version = 1
name = "npu"
summary = "Caf\\u00e9 | <b> \\u001b[31m"
ops = { ADD = {}, MUL = {}, SUB = { types = ["INT16"] } }
defaults = { types = ["INT8"] }
"""


@pytest.fixture
def own(tmp_path):
    (tmp_path / "npu.toml").write_text(OWN)
    return tmp_path / "npu.toml"


def test_the_list_has_every_kind_of_delegate(run_cli):
    run = run_cli("delegates")
    listed = [line.split()[0] for line in run.out.split("\n\n")[0].splitlines() if line[0] != " "]
    assert (run.status, listed) == (
        0,
        [*(name for name in BUILT_IN if name != "nnapi"), "ops:CONV_2D,ADD", "nodes:0-5,9", "my-npu.toml"],
    )
    assert max(map(len, run.out.splitlines())) <= 80


def test_the_list_as_json_has_limits_and_versions(run_cli):
    by_name = {entry["name"]: entry for entry in run_cli("delegates", "--format", "json").json()["delegates"]}
    assert (by_name["gpu"]["max_partitions"], by_name["gpu"]["static_only"]) == (1, True)
    assert by_name["ethos-u55"]["checked_against"] == "Vela 5.2.0"


@pytest.mark.parametrize("name", BUILT_IN)
def test_text_has_each_op_and_rule_in_80_columns(run_cli, name):
    out, book = run_cli("delegates", name.upper()).out, resolve(name).rules
    rules = [*(rule for own in book.ops.values() for rule in own), *book.every_op]
    said = [*((rule.id, rule.sentence) for rule in rules), *book.afterwards]
    flowed = " ".join(out.split())
    assert all(f"{id} {sentence}" in flowed for id, sentence in said)
    assert all(op in flowed for op in book.ops)
    assert out.isascii() and max(map(len, out.splitlines())) <= 80


def test_a_rule_stands_once_with_its_ops(run_cli, own):
    [entry] = run_cli("delegates", own, "--format", "json").json()["delegates"]
    assert [(rule["id"], rule["ops"]) for rule in entry["rules"]] == [
        ("type", ["ADD", "MUL"]),
        ("sub-type", ["SUB"]),
    ]
    markdown = run_cli("delegates", own, "--format", "markdown").out
    assert "| type | Tensors other than constants are INT8. | every op but SUB |\n" in markdown
    assert "<b>" not in markdown


def test_a_summary_stays_text_on_an_ascii_console(own):
    command = [sys.executable, "-m", "tflite_partition", "delegates", own]
    run = subprocess.run(
        command, capture_output=True, env={**os.environ, "PYTHONIOENCODING": "ascii"}, check=True
    )
    assert rb"Caf\xe9 | <b> \x1b[31m" in run.stdout


def test_a_misspelt_name_is_a_usage_error(run_cli):
    run = run_cli("delegates", "xnpack")
    assert (run.status, run.out) == (2, "")
    assert "did you mean 'xnnpack'?" in run.err


def test_the_docs_tables_are_current():
    written = {path.name: path.read_text("utf-8") for path in FOLDER.iterdir()}
    assert written == pages(), "run python -m scripts.make_rule_tables"
