"""A fixed model passes within its tolerance, and only there."""

import numpy as np
import pytest

from tests.support.model_builder import ModelBuilder
from tests.verify.built import dense, detector, flex_sine, recurrent, reduced, unary, with_constant
from tflite_partition.errors import ConfigError
from tflite_partition.verify.fix import verify_fix
from tflite_partition.verify.given import read_given
from tflite_partition.verify.job import FixTerms
from tflite_partition.verify.tolerance import gap


@pytest.fixture
def judge(pair, tmp_path):
    def verdict(original, result, timed=False, **arrays):
        np.savez(tmp_path / "in.npz", **arrays)
        return verify_fix(
            *pair(original, result), inputs=str(tmp_path / "in.npz") if arrays else None, timed=timed
        )

    return verdict


def test_the_largest_error_is_held_against_the_tolerance(judge):
    close = judge(with_constant("MUL", 2), with_constant("MUL", 2.001), timed=True)
    assert close.kind == "close"
    assert close.error / close.tolerance == pytest.approx(0.5, abs=0.01)
    assert (
        close.seconds_before >= 0 and close.seconds_after >= 0 and close.timed_on == "in LiteRT with XNNPACK"
    )
    far = judge(with_constant("MUL", 2), with_constant("MUL", 2.004))
    assert (far.kind, far.seconds_before) == ("different", None)
    assert far.error / far.tolerance == pytest.approx(2, abs=0.01)


def test_other_nodes_with_the_same_values_are_identical(judge):
    assert judge(unary("NEG", "ABS"), unary("ABS"))[:3:2] == ("identical", 0)


def one_in(count, value, type):
    return np.array([value] + [0] * (count - 1), type)


@pytest.mark.parametrize(
    ("expected", "actual", "terms", "passes"),
    [
        (np.float32([100, 0]), [100, 0.09], {}, True),
        (np.float32([100, 0]), [100, 0.11], {}, False),
        (np.float32([100, 0]), [100, 1.9], {"has_8_bit_tensors": True}, True),
        (np.float16([100, 0]), [100, 1.9], {}, True),
        (np.float16([100, 0]), [100, 2.1], {}, False),
        (np.complex64([1, 1j]), [1, -1j], {}, False),
        (np.float32([1, 2]), [1, np.nan], {}, False),
        (np.float32([1, 2]), [1, np.inf], {}, False),
        (np.float32([1, np.inf]), [1, np.inf], {}, True),
        (np.float32([1, np.inf]), [1, -np.inf], {}, False),
        (np.float32([1, np.inf]), [2, np.inf], {}, False),
        (np.float32([1, np.nan]), [1, 0], {}, True),
        (np.float32([1, np.nan]), [2, np.nan], {}, False),
        (np.int8([0, 5]), [2, 3], {}, True),
        (np.int8([0, 5]), [3, 5], {}, False),
        (np.int8([-128]), [127], {}, False),
        (one_in(100, 7, "int32"), [0] * 100, {}, True),
        (one_in(99, 7, "int32"), [0] * 99, {}, False),
        (one_in(100, 7, "int32"), [0] * 100, {"rounds": False}, False),
        (np.array([True, False]), [True, True], {}, False),
    ],
)
def test_tolerances_by_type(expected, actual, terms, passes):
    terms = FixTerms({}, {}, frozenset(), frozenset(), False, True, False)._replace(**terms)
    assert gap(terms, True, expected, np.array(actual, expected.dtype)).is_within == passes


def test_pinned_shapes_are_the_only_ones_tried(judge):
    assert judge(reduced("SUM"), reduced("MEAN", resizable=False)).kind == "identical"
    assert judge(reduced("SUM"), reduced("MEAN", 3, resizable=False)).kind == "different"
    assert judge(reduced("SUM"), reduced("MEAN")).kind == "different"


def test_int64_may_become_int32(judge):
    assert (
        judge(with_constant("ADD", 1, type="INT64"), with_constant("ADD", 1, type="INT32")).kind
        == "identical"
    )


def test_state_and_saturation_are_seen(judge):
    assert "at invoke 2" in judge(recurrent(0.5), recurrent(0.4)).detail
    assert "inner tensor 'score' of the main subgraph differs" in judge(detector(1), detector(0)).detail


def test_signatures_may_move_but_not_change(judge):
    def signed(spare, order=1):
        builder = unary("NEG")
        for graph in [builder.subgraph("spare") for _ in range(spare)]:
            graph.outputs = [graph.input([1])]
        graph = builder.subgraph("second")
        graph.outputs = [graph.apply("SUB", [graph.input([4]), graph.input([4])])]
        graph.inputs = graph.inputs[::order]
        builder.signature("other", graph)
        return builder

    assert "2 outputs" in judge(signed(2), signed(0)).detail
    assert judge(signed(0), signed(0, -1)).kind == "different"
    assert judge(signed(0), unary("NEG")).kind == "different"


def test_only_the_original_may_fail_under_xnnpack(judge):
    cured, broken = judge(dense(7), dense(2)), judge(dense(2), dense(7))
    assert cured.passed and "only the result runs" in cured.detail
    assert broken.kind == "different" and "with XNNPACK" in broken.detail


def test_only_what_a_random_op_reaches_is_compared_by_shape(judge):
    def noisy(op, size=8):
        builder = unary(op)
        graph = builder.main
        graph.outputs.append(graph.tensor([size]))
        graph.node("RANDOM_UNIFORM", [graph.constant([size], "INT32")], graph.outputs[1:], "RandomOptions")
        return builder

    verdict = judge(noisy("SIN"), noisy("SIN"))
    assert verdict.kind == "close" and "1 output of random ops compared only by shape" in verdict.detail
    assert judge(noisy("SIN"), noisy("COS")).kind == "different"
    assert judge(noisy("SIN"), noisy("SIN", 9)).kind == "different"


def test_your_inputs_find_what_seeded_ones_miss(judge):
    verdict = judge(with_constant("MINIMUM", 5), with_constant("MINIMUM", 6), t0=np.float32([1, 2, 3, 9]))
    assert verdict.kind == "different" and "on your inputs" in verdict.detail


def test_your_inputs_run_a_model_that_takes_no_seeded_ones(judge):
    builder = ModelBuilder()
    graph = builder.main
    graph.outputs = [graph.apply("RESHAPE", [graph.input([202]), graph.input([2], "INT32")], [2, 101])]
    assert judge(builder, builder).kind == "unverified"
    verdict = judge(builder, builder, t0=np.arange(202, dtype="float32"), t1=np.int32([2, 101]))
    assert verdict.kind == "identical" and "on your inputs alone" in verdict.detail


@pytest.fixture
def given(pair, tmp_path):
    builder = ModelBuilder()
    graph = builder.main
    graph.outputs = [
        graph.input([1, 2], name="x", shape_signature=[-1, 2]),
        graph.input([], "STRING", name="text"),
    ]
    builder.signature("run", graph)
    graph.tensors[0].name = "run_x:0"

    def read(**arrays):
        if arrays:
            np.savez(tmp_path / "in.npz", **arrays)
        return read_given(str(tmp_path / "in.npz"), *pair(builder, builder))

    return read


X = np.ones((3, 2), "float32")


@pytest.mark.parametrize("key", ["x", "run/x", "run_x:0", "T#0"])
def test_an_input_has_several_names(given, key):
    values = given(**{key: np.asfortranarray(X.astype(">f4"))}, text="é")
    assert values["signature 'run'", "input 'x'"].tobytes() == X.tobytes()
    assert values["signature 'run'", "input 'text'"].item() == "é".encode()


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"x": X}, "has no array for input 'text' of signature 'run'"),
        ({"x": X, "txet": "a"}, "no input 'txet' (did you mean 'text'?); it has 'x', 'text'"),
        ({"x": X.T, "text": "a"}, "input 'x' has shape [2, 3], and the model takes [?, 2]"),
        ({"x": X.astype(float), "text": "a"}, "input 'x' is float64, and the model takes float32"),
        ({"x": X, "text": np.array("a", object)}, "it holds Python objects"),
        ({"x": X, "T#0": X, "text": "a"}, "'T#0' names an input that another array is given for"),
        ({}, "cannot read"),
    ],
)
def test_wrong_inputs_are_named(given, arrays, message):
    with pytest.raises(ConfigError) as error:
        given(**arrays)
    assert message in str(error.value)


@pytest.mark.parametrize(("data", "message"), [(b"\x93NUMPY", "not an .npz"), (b"PK\x03\x04", "cannot read")])
def test_a_file_that_is_no_npz(given, tmp_path, data, message):
    (tmp_path / "in.npz").write_bytes(data)
    with pytest.raises(ConfigError, match=message):
        given()


def test_a_flex_original_runs_in_tensorflow_and_its_result_on_litert_too(judge, flex_python):
    verdict = judge(flex_sine(), unary("SIN", "ABS"), t0=np.float32([1, 2, 3, 4]))
    assert verdict.passed
    assert "in TensorFlow 2.18.1 on the CPU kernels and with XNNPACK" in verdict.detail
    assert "agrees on LiteRT" in verdict.detail
