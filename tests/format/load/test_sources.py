import os
import zipfile

import pytest

from tests.support.bundle_builder import litertlm, zipped
from tflite_partition import ModelError, load
from tflite_partition.format.load import bundles
from tflite_partition.format.load.validate import MAX_BUNDLE_DEPTH


@pytest.fixture
def model(models):
    return (models / "cnn_flex.tflite").read_bytes()


@pytest.fixture
def found(run_cli, tmp_path, monkeypatch):
    """Write files, run on paths, and return each reported path with its error."""
    monkeypatch.chdir(tmp_path)

    def run(files, *paths, stdin=b""):
        for name, data in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_bytes(data)
        result = run_cli(*(paths or files), "-d", "flex", "--format", "json", stdin=stdin)
        entries = {entry["path"]: entry["error"] for entry in result.json()["models"]}
        assert result.status == (3 if any(entries.values()) else 0)
        return entries

    return run


def test_content_decides_not_the_name(found, model):
    assert found({"weights.bin": model, "a::b": model, "fake.zip": model}) == dict.fromkeys(
        ["weights.bin", "a::b", "fake.zip"]
    )


def test_a_model_with_labels_appended_is_one_model(found, model):
    assert found({"m.tflite": zipped({"labels.txt": b"cat"}, prefix=model)}) == {"m.tflite": None}


def test_folders_are_searched_in_order(found, model, tmp_path):
    files = {
        "zoo/b/deep/M.TFLITE": model,
        "zoo/a.lite": model,
        "zoo/._a.tflite": b"attributes",
        "zoo/notes.txt": b"text",
        "zoo/images.zip": zipped({"cat.png": b"image"}),
        "zoo/c.task": zipped({"m.tflite": model}),
    }
    (tmp_path / "zoo").mkdir()
    os.symlink("..", tmp_path / "zoo/up")
    os.symlink(".", tmp_path / "zoo/loop")
    assert list(found(files, "zoo/")) == ["zoo/a.lite", "zoo/b/deep/M.TFLITE", "zoo/c.task::m.tflite"]


def test_a_folder_without_models_is_an_error(found):
    assert "holds no model" in found({"zoo/notes.txt": b"text"}, "zoo")["zoo"]


def test_standard_input_takes_models_and_bundles(found, model):
    assert found({}, "-", stdin=model + bytes(2 << 20)) == {"-": None}
    assert found({}, "-", stdin=zipped({"m.tflite": model})) == {"-::m.tflite": None}


@pytest.mark.parametrize("compression", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
def test_nested_bundles(found, model, compression):
    task = zipped({"detector": model, "labels.txt": b"cat", "cut.tflite": model[:99]}, prefix=b"\0\0")
    entries = found({"app.apk": zipped({"assets/hands.task": task, "classes.dex": b"dex"}, compression)})
    assert entries.pop("app.apk::assets/hands.task::detector") is None
    assert "truncated" in entries.pop("app.apk::assets/hands.task::cut.tflite")
    assert not entries
    member = "app.apk::assets/hands.task::detector"
    assert found({}, member) == {member: None}
    assert "did you mean 'detector'" in found({}, member + "s")[member + "s"]


def test_litertlm_sections_get_distinct_names(found, model):
    names = found({"m.litertlm": litertlm([("embedder", model), (None, model), ("embedder", model)])})
    assert names == dict.fromkeys(
        f"m.litertlm::{name}.tflite" for name in ("embedder", "section_1", "embedder~2")
    )
    assert found({}, *names) == names


def test_load_wants_one_model(model):
    assert len(load(zipped({"only.tflite": model})).subgraphs) == 1
    with pytest.raises(ModelError, match="holds 2 models"):
        load(zipped({"a.tflite": model, "b.tflite": model}))


@pytest.mark.parametrize(
    ("bundle", "cause"),
    [
        (zipped({"model.weights.h5": b"x", "config.json": b"{}"}), "Keras archive"),
        (zipped({}), "holds no TFLite model"),
        (zipped({"m.tflite": bytes(500)})[:300], "truncated"),
        (litertlm([("a", bytes(500))])[:60], "truncated"),
    ],
    ids=["keras", "empty", "cut zip", "cut litertlm"],
)
def test_bad_bundles(bundle, cause):
    with pytest.raises(ModelError, match=cause):
        load(bundle)


def test_nesting_limit(model):
    for _ in range(MAX_BUNDLE_DEPTH):
        model = zipped({"inner": model})
    assert load(model).subgraphs
    with pytest.raises(ModelError, match="nested more than"):
        load(zipped({"inner": model}))


def test_a_bomb_is_refused_before_it_is_unpacked(model, monkeypatch):
    monkeypatch.setattr(bundles, "UNCHECKED_BYTES", 1 << 20)
    with pytest.raises(ModelError, match="unpacks to more than"):
        load(zipped({"m.tflite": model[:64] + bytes(8 << 20)}, zipfile.ZIP_DEFLATED))


def test_a_folder_search_opens_app_packages(found, model):
    split = zipped({"base.apk": zipped({"m.tflite": model})})
    files = {"apps/a.ipa": zipped({"m": model}), "apps/b.xapk": split, "apps/c.apks": split}
    assert found({**files, "apps/none.ipa": zipped({"Info.plist": b"<"})}, "apps") == dict.fromkeys(
        ["apps/a.ipa::m", "apps/b.xapk::base.apk::m.tflite", "apps/c.apks::base.apk::m.tflite"]
    )
