import re
from pathlib import Path

import pytest

from tflite_partition.errors import ConfigError
from tflite_partition.gate.config import NO_CONFIG, find_config, read_config
from tflite_partition.gate.paths import Globs, relative
from tflite_partition.gate.settings import ChainPolicy, Policy, make_layer, merge

SAMPLE = Path(__file__).parent / "samples/config_v1.toml"
DOCS = Path(__file__).parents[2] / "docs/ci.md"
GPU = ChainPolicy(("gpu",), 0, 2, True, min_delegated=90, partitions_at_most=3)
STOCK = ChainPolicy(require_full=True, partitions_at_most=1)
POLICY = Policy((GPU, STOCK), (), ("My*",), True, (2, 10, 0))


@pytest.mark.parametrize(
    ("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")]
)
def test_version_1_is_read_however_it_was_saved(tmp_path, encoding, newline):
    (tmp_path / "c.toml").write_text(SAMPLE.read_text(), encoding, newline=newline)
    config = read_config(str(tmp_path / "c.toml"))
    assert merge([config.layer]) == POLICY
    assert config.baseline == str(tmp_path / "baseline.json")
    assert str(tmp_path / "models/broken/a.tflite") in config.exclude


def test_later_layers_win():
    config = read_config(str(SAMPLE))
    lstm, npu = (override.layer for override in config.overrides)
    assert merge([config.layer, lstm]) == POLICY._replace(
        chains=(GPU, STOCK._replace(require_full=False)), allow_flex=("TensorList*",), allow_custom=()
    )
    assert merge([config.layer, npu]).chains == (
        ChainPolicy(("ops:ADD",), min_delegated=12.5, partitions_at_most=3),
    )
    assert merge([config.layer, lstm, make_layer({"no_flex": True})]).allow_flex == ()
    assert merge([config.layer, make_layer({"no_flex": False})]).allow_flex is None


def test_the_example_in_the_docs_is_valid(tmp_path):
    (tmp_path / "c.toml").write_text(re.search(r"```toml\n(.*?)```", DOCS.read_text("utf-8"), re.S)[1])
    chains = merge([read_config(str(tmp_path / "c.toml")).layer]).chains
    assert [chain.label for chain in chains] == ["gpu", "flex + xnnpack"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("no_flex = true", "did you mean 'no-flex'"),
        ('no-flex = "yes"', "must be true or false"),
        ('delegates = ["xnpack"]', "c.toml: delegates: unknown delegate 'xnpack' (did you mean 'xnnpack'?)"),
        ("delegates = []", "must name a delegate"),
        ("schema_version = 2\nnovel = 1", "reads version 1, not 2"),
        ("min-delegated = 0.9", 'write "90%" or "0.9%"'),
        ("min-delegated = 101", "not a percentage"),
        ("min-delegated = nan", "not a percentage"),
        ("oldest-runtime = 2.10", "must be a string"),
        ('oldest-runtime = "1.4"', "not a TensorFlow Lite release"),
        ("partitions-at-most = -1", "at least 0"),
        ('paths = [""]', "is not a path"),
        ("[[overrides]]\nno-flex = true", "'paths' is missing"),
        ('[[overrides]]\npath = "a"', "did you mean 'paths'"),
        ('[[chains]]\ndelegates = "gpu"\nno-flex = true', "does not belong here"),
        ('[[chains]]\ndelegates = "gpu"\n[[chains]]\ndelegates = "GPU"', "listed twice"),
        ('delegates = "gpu"\n[[chains]]\ndelegates = "gpu"', "either"),
        ("[tool.tflite_partition]\nno-flex = true", "did you mean 'tflite-partition'"),
        ("no-flex = true\n[tool.tflite-partition]\nno-dynamic = true", "outside"),
    ],
)
def test_a_fault_is_named(tmp_path, text, message):
    (tmp_path / "c.toml").write_text(text)
    with pytest.raises(ConfigError, match=re.escape(message)):
        read_config(str(tmp_path / "c.toml"))


def test_the_nearest_configuration_in_the_repository_is_found(tmp_path, monkeypatch):
    for folder in ("repo/.git", "repo/sub"):
        (tmp_path / folder).mkdir(parents=True)
    monkeypatch.chdir(tmp_path / "repo/sub")
    (tmp_path / "tflite-partition.toml").write_text("no-flex = true")
    Path("pyproject.toml").write_text("[tool.ruff]")
    assert find_config() is NO_CONFIG
    Path("../pyproject.toml").write_text("[tool.tflite-partition]\nno-dynamic = true")
    assert merge([find_config().layer]).no_dynamic
    Path("../tflite-partition.toml").write_text("no-flex = true")
    assert Path(find_config().path) == Path("../tflite-partition.toml")


@pytest.mark.parametrize(
    ("pattern", "path", "matches"),
    [
        ("m/*.tflite", "m/a.tflite", True),
        ("m/*.tflite", "m/sub/a.tflite", False),
        ("m/**/a.tflite", "m/a.tflite", True),
        ("**/a.tflite", "m/sub/a.tflite", True),
        ("./m/", "m/sub/a.tflite", True),
        ("m", "more/a.tflite", False),
        (".", "a.tflite", True),
        (".", "../a.tflite", False),
        ("m/*.task", "m/b.task::a.tflite", True),
        ("m/b.task::x*", "m/b.task::a.tflite", False),
        ("m/a[1].tflite", "m/a[1].tflite", True),
    ],
)
def test_globs(tmp_path, pattern, path, matches):
    assert (str(tmp_path / path) in Globs([pattern], str(tmp_path))) is matches


def test_keys_do_not_depend_on_links_or_on_how_accents_are_stored(tmp_path):
    for folder in ("repo", "store"):
        (tmp_path / folder).mkdir()
    (tmp_path / "link").symlink_to(tmp_path / "repo")
    (tmp_path / "repo/models").symlink_to(tmp_path / "store")
    for way_in, folder in (("link", "repo"), ("repo", "link")):
        path = str(tmp_path / way_in / "models/cafe\u0301.tflite")
        assert relative(path, str(tmp_path / folder)) == "models/caf\u00e9.tflite"
