import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.fixing import make_model, tensor
from tflite_partition import load
from tflite_partition.analysis.diff.matching import match_models


def chain(ops, names=None, size=8):
    def body(build, x):
        for place, op in enumerate(ops):
            x = build.sum(x, [1], True) if op == "SUM" else build.op(op, x, *([0] if op == "CUMSUM" else []))
            x.name = f"model/{names[place]}/{op.title()}" if names else ""
        return build.copy(x)

    return make_model(body, tensor([1, size]))


@pytest.fixture
def diff(run_cli, tmp_path):
    def run(old, new, *flags):
        (tmp_path / "old.tflite").write_bytes(old)
        (tmp_path / "new.tflite").write_bytes(new)
        result = run_cli("diff", tmp_path / "old.tflite", tmp_path / "new.tflite", *flags)
        assert result.status == 0, result.err
        return result

    return run


@settings(max_examples=30)
@given(st.lists(st.sampled_from(["ABS", "TANH", "SIN"]), min_size=1, max_size=12), st.data(), st.booleans())
def test_an_inserted_node_is_the_only_one_without_a_partner(ops, data, has_names):
    place = data.draw(st.integers(0, len(ops)))
    names = [f"layer_{index}" for index in range(len(ops))]
    old = chain(ops, has_names and names)
    new = chain([*ops[:place], "COS", *ops[place:]], has_names and [*names[:place], "new", *names[place:]])
    partners = match_models(load(old), load(new))
    assert partners == {(0, index + (index >= place)): (0, index) for index in range(len(ops) + 1)}


def test_renumbered_layers_are_no_change(diff):
    ops = ["ABS", "TANH", "ABS", "TANH"]
    found = diff(chain(ops, "abcd"), chain(ops, "wxyz"), "--format", "json").json()
    assert (found["nodes"], found["ops"]) == ([], [])


def test_the_new_blocker_is_named_with_what_it_costs(diff):
    old = chain(["ABS"] * 5, "abcde")
    new = chain(["ABS", "ABS", "ABS", "LOG_SOFTMAX", "ABS", "ABS"], "abcXde")
    (change,) = diff(old, new, "-d", "gpu-classic", "--format", "json").json()["delegates"]
    (cause,) = change["causes"]
    assert (cause["kind"], cause["ops"], cause["layers"], cause["origin"]) == (
        "blocker",
        ["LOG_SOFTMAX"],
        ["X"],
        "added",
    )
    assert cause["nodes_at_stake"] == 7 - change["new"]["nodes"] and len(change["lost"]) == 3
    comment = diff(old, new, "-d", "gpu-classic", "--format", "markdown").out
    assert "#### Why gpu-classic is worse off" in comment and "LOG_SOFTMAX (new) in X" in comment


def test_a_larger_partition_that_displaces_the_work_is_the_cause(diff):
    head = ["ABS", "ABS", "ABS", "SUM", "LOG_SOFTMAX"]
    old, new = (chain([*head, *["TANH"] * count], size=10_000) for count in (1, 5))
    text = " ".join(diff(old, new, "-d", "gpu").out.split())
    assert "gpu: >99% → <1% of the work" in text
    assert "TANH ×4 (new): they make another partition larger" in text


def test_new_flex_ops_and_refusals_are_causes(run_cli, models):
    def kinds(new, *flags):
        found = run_cli("diff", models / "cnn_float.tflite", models / new, "--format", "json", *flags).json()
        return [cause["kind"] for cause in found["delegates"][0]["causes"]]

    assert kinds("cnn_flex.tflite") == ["flex"]
    assert kinds("dynamic_where.tflite", "-d", "gpu") == ["refusal"]
    assert kinds("cnn_float.tflite", "-d", "gpu") == []


def test_a_changed_input_is_shown(diff):
    assert "x0 float32[1,8] → x0 float32[1,16]" in diff(chain(["ABS"]), chain(["ABS"], size=16)).out


def test_an_unreadable_model_is_named(run_cli, models):
    run = run_cli("diff", models / "cnn_float.tflite", "missing.tflite")
    assert run.status == 3 and "missing.tflite" in run.err
