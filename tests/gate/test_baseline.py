from pathlib import Path

import pytest

from tflite_partition.errors import ConfigError
from tflite_partition.gate.baseline import Record, TakeRecord, format_baseline, read_baseline

SAMPLE = Path(__file__).parent / "samples/baseline_v1.json"


def test_version_1_is_read_and_written_back_sorted():
    baseline = read_baseline(str(SAMPLE))
    take = TakeRecord("gpu", 164, 164, 1, False, {})
    assert baseline["models/café.tflite"] == Record("1.14", {}, {}, {}, {"gpu --max-partitions 0": [take]})
    assert format_baseline(dict(reversed(baseline.items()))) == SAMPLE.read_text()


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_windows_may_have_saved_it(tmp_path, encoding):
    (tmp_path / "b").write_text(SAMPLE.read_text(), encoding, newline="\r\n")
    assert read_baseline(str(tmp_path / "b")) == read_baseline(str(SAMPLE))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"schema_version": 1', '"schema_version": 2', "reads version 1, not 2"),
        ('"schema_version": 1,', "", "'schema_version' is missing"),
        ('"models": {', '<<<<<<< HEAD\n"models": {', "not valid JSON"),
        ('"nodes": 164', '"nodes": null', "must be an integer"),
        ('"nodes": 164', '"nodes": 165', "not possible"),
        ('"custom"', '"costum"', "did you mean 'custom'"),
        ('{"FlexErf": 2}', "[]", "must be a table"),
    ],
)
def test_damage_is_named(tmp_path, old, new, message):
    (tmp_path / "b").write_text(SAMPLE.read_text().replace(old, new))
    with pytest.raises(ConfigError, match=message):
        read_baseline(str(tmp_path / "b"))
