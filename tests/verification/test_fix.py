"""A fixed model passes within its tolerance, and only there."""

import zipfile
from types import SimpleNamespace

import numpy as np
import pytest

from tests.support.fixing import make_model, tensor
from tests.support.model_builder import ModelBuilder
from tests.verification.built import dense, detector, flex_sine, recurrent, reduced, unary, with_constant
from tflite_partition.errors import ConfigError
from tflite_partition.verification.fix import verify_fix
from tflite_partition.verification.given import read_given
from tflite_partition.verification.job import FixTerms
from tflite_partition.verification.tolerance import gap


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
    assert close.error / close.tolerance == pytest.approx(0.45, abs=0.05)
    assert (
        close.seconds_before >= 0 and close.seconds_after >= 0 and close.timed_on == "in LiteRT with XNNPACK"
    )
    far = judge(with_constant("MUL", 2), with_constant("MUL", 2.004))
    assert (far.kind, far.seconds_before) == ("different", None)
    assert far.error / far.tolerance == pytest.approx(1.8, abs=0.2)


def test_other_nodes_with_the_same_values_are_identical(judge):
    assert judge(unary("NEG", "ABS"), unary("ABS"))[:3:2] == ("identical", 0)


def one_in(count, value, type):
    return np.array([value] + [0] * (count - 1), type)


@pytest.mark.parametrize(
    ("expected", "actual", "terms", "passes"),
    [
        (np.float32([100, 0]), [100.1, 0.009], {}, True),
        (np.float32([100, 0]), [100, 0.011], {}, False),
        (np.float32([100, 0]), [100.12, 0], {}, False),
        (np.float32([-1e9, -1e9, 100]), [-1.0001e9, -1e9, 100], {}, True),
        (np.float32([-1e9, -1e9, 100]), [-1e9, -1e9, 99], {}, False),
        (np.float32([-1e9, 0]), [-1e9, 1], {}, False),
        (np.float32([1, np.inf]), [1, np.finfo("float32").max], {}, True),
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
        (one_in(1000, 7, "int32"), [0] * 1000, {}, False),
        (np.array([True, False]), [True, True], {}, False),
    ],
)
def test_tolerances_by_type(expected, actual, terms, passes):
    terms = FixTerms({}, {}, frozenset(), frozenset(), frozenset(), False, True, False)._replace(**terms)
    assert gap(terms, True, expected, np.array(actual, expected.dtype)).is_within == passes


def test_a_fixed_size_is_resized_too_and_the_result_may_then_only_fail(judge):
    verdict = judge(reduced("SUM"), reduced("MEAN", resizable=False))
    assert verdict.kind == "different" and "after resizing to [2, 4]" in verdict.detail
    pinned = ModelBuilder()
    graph = pinned.main
    graph.outputs = [graph.apply("RESHAPE", [graph.input([1, 4]), graph.constant([4], "INT32")], [4])]
    assert judge(reduced("SUM"), pinned).kind == "identical"
    assert judge(reduced("SUM"), reduced("MEAN")).kind == "different"


def built(body, *inputs):
    return SimpleNamespace(pack=lambda: make_model(body, *inputs or [tensor([4, 50])]))


def guarded_by_select(b, x):
    return b.select(b.binary("LESS", x, -2e9), 0, x)


def guarded_by_product(b, x):
    return b.op(
        "REDUCE_PROD", b.op("PACK", x, b.cast(b.binary("GREATER", x, -2e9), "FLOAT32"), values_count=2), [0]
    )


@pytest.mark.parametrize(
    ("original", "result", "pattern"),
    [
        (lambda b, x: b.op("ROUND", x), lambda b, x: b.op("FLOOR", b.add(x, 0.5)), "ties"),
        (
            lambda b, x: b.op("TANH", x),
            lambda b, x: b.op(
                "TANH",
                b.add(x, b.cast(b.binary("EQUAL", b.sum(b.op("ABS", x), [1], keep_dims=True), 0), "FLOAT32")),
            ),
            "zeros",
        ),
        (lambda b, x: b.op("NEG", x), lambda b, x: b.op("NEG", b.maximum(x, -1e5)), "masks"),
        (guarded_by_select, guarded_by_product, "infinite masks"),
        (lambda b, x: b.op("NEG", x), lambda b, x: b.op("NEG", b.minimum(x, 2048)), "large values"),
    ],
)
def test_inputs_beyond_noise_find_a_difference(judge, original, result, pattern):
    verdict = judge(built(original), built(result))
    assert verdict.kind == "different" and f"on {pattern}:" in verdict.detail


def test_an_id_that_the_original_rejects_may_not_get_an_answer(judge):
    def lookup(clip):
        def body(b, ids):
            return b.op("GATHER", b.constant(np.arange(9)), b.minimum(ids, 8) if clip else ids)

        return built(body, tensor([6], "INT32"))

    assert judge(lookup(False), lookup(False)).kind == "identical"
    assert "the original rejects large ids" in judge(lookup(False), lookup(True)).detail


def test_an_integer_may_differ_only_where_a_nudge_moves_the_original_too(judge):
    def steps(factor):
        return built(
            lambda b, x: b.cast(b.mul(b.op("TANH", b.add(x, 0.123)), factor), "INT32"), tensor([40, 50])
        )

    near = judge(steps(10_000), steps(10_000.002))
    assert near.kind == "close" and "when its inputs are nudged" in near.detail
    assert judge(steps(10_000), steps(10_001)).kind == "different"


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


def test_every_damaged_npz_is_a_usage_error_that_names_the_file(given, tmp_path):
    path, random = tmp_path / "in.npz", np.random.default_rng(0)
    headers = [b"{'descr': '<f4', ", b"{'descr': (", b"{'descr': 1, 'fortran_order': 0, 'shape': 1}", b"'\\"]
    for header in headers:
        with zipfile.ZipFile(path, "w") as archive:
            archive.writestr("x.npy", b"\x93NUMPY\x01\x00" + bytes([len(header), 0]) + header)
        with pytest.raises(ConfigError, match=r"in\.npz"):
            given()
    np.savez_compressed(path, x=X)
    whole = path.read_bytes()
    for at in random.integers(len(whole), size=60):
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 0x5A]) + whole[at + 1 :])
        with pytest.raises(ConfigError, match=r"in\.npz"):
            given()
