"""The comparison finds each kind of difference, and never takes "could not verify" for success."""

import sys

import numpy as np
import pytest

from tests.support.model_builder import ModelBuilder
from tests.support.writer_checks import compare_in_fork
from tflite_partition.format.load.sources import load_one
from tflite_partition.verify.job import Call, Job, Trial, same_entry_points
from tflite_partition.verify.parent import verify


@pytest.fixture
def job_of(tmp_path):
    def job(original, result):
        models = []
        for name, builder in (("original", original), ("result", result)):
            (tmp_path / name).write_bytes(builder.pack())
            models.append(load_one(str(tmp_path / name)))
        return same_entry_points(models[0], models[0].path, models[1])

    return job


def unary(*ops, type="FLOAT32"):
    builder = ModelBuilder()
    last = builder.main.input([4], type)
    for op in ops:
        last = builder.main.apply(op, [last])
    builder.main.outputs = [last]
    return builder


def gather(table, type="FLOAT32"):
    builder = ModelBuilder()
    graph = builder.main
    operands = [graph.constant(table, type), graph.input([16], "INT32")]
    graph.outputs = [graph.apply("GATHER", operands, [16], "GatherOptions")]
    return builder


def recurrent(feedback):
    builder = ModelBuilder()
    graph = builder.main
    weights = [graph.constant([[1.0]]), graph.constant([[feedback]]), graph.constant([0.0])]
    operands = [graph.input([1, 1]), *weights, graph.tensor([1, 1], is_variable=True)]
    graph.outputs = [graph.apply("RNN", operands, options="RNNOptions")]
    return builder


@pytest.mark.parametrize(
    "type", ["FLOAT16", "FLOAT64", "COMPLEX64", "BOOL", "INT8", "UINT8", "INT16", "UINT32", "INT64", "STRING"]
)
def test_each_type_is_seeded_with_varied_values(job_of, type):
    def first_of(start):
        builder = ModelBuilder()
        graph = builder.main
        both = [graph.input([32], type), graph.input([32], type)]
        graph.outputs = [both[start]]
        graph.apply("NEG", [graph.input([1])])
        return builder

    assert compare_in_fork(job_of(first_of(0), first_of(0))).kind == "identical"
    assert compare_in_fork(job_of(first_of(0), first_of(1))).kind == "different"


def test_indices_stay_in_range_and_one_bit_is_a_difference(job_of):
    assert compare_in_fork(job_of(gather([0.0, 1.0]), gather([0.0, 1.0]))).kind == "identical"
    assert compare_in_fork(job_of(gather([0.0, 1.0]), gather([-0.0, 1.0]))).kind == "different"


def test_equal_nans_are_identical(job_of):
    assert compare_in_fork(job_of(gather([np.nan, 1] * 4), gather([np.nan, 1] * 4))).kind == "identical"


def test_negative_inputs_are_tried(job_of):
    assert compare_in_fork(job_of(unary("ABS"), unary("RELU"))).kind == "different"


def test_lost_state_shows_at_the_second_invoke(job_of):
    verdict = compare_in_fork(job_of(recurrent(0.5), recurrent(0.0)))
    assert verdict.kind == "different"
    assert "at invoke 2" in verdict.detail


def test_every_signature_is_run(job_of):
    def with_second(op):
        builder = unary("NEG")
        second = builder.subgraph("second")
        second.outputs = [second.apply(op, [second.input([4])])]
        builder.signature("other", second)
        return builder

    verdict = compare_in_fork(job_of(with_second("SIN"), with_second("COS")))
    assert verdict.kind == "different"
    assert "signature 'other'" in verdict.detail


def test_a_result_that_fails_is_different_and_an_original_that_fails_is_unverified(job_of):
    assert compare_in_fork(job_of(unary("NEG"), unary("Unregistered"))).kind == "different"
    verdict = compare_in_fork(job_of(unary("Unregistered"), unary("Unregistered")))
    assert verdict.kind == "unverified"
    assert "unresolved custom op" in verdict.detail


def test_an_original_that_differs_from_itself_is_unverified(job_of):
    builder = ModelBuilder()
    graph = builder.main
    graph.outputs = [graph.tensor([8])]
    graph.node("RANDOM_UNIFORM", [graph.constant([8], "INT32")], graph.outputs, "RandomOptions")
    verdict = compare_in_fork(job_of(builder, builder))
    assert verdict.kind == "unverified"
    assert "changes from run to run" in verdict.detail


def test_a_model_without_outputs_is_unverified(job_of):
    builder = unary("NEG")
    builder.main.outputs = []
    assert compare_in_fork(job_of(builder, builder)).kind == "unverified"


@pytest.mark.parametrize(("last", "kind"), [("SIN", "identical"), ("COS", "different")])
def test_parts_are_wired_by_name(tmp_path, last, kind):
    def call(name, builder, source, target):
        (tmp_path / name).write_bytes(builder.pack())
        return Call(str(tmp_path / name), 0, ((source, 0),), ((target, builder.main.outputs[0]),))

    parts = (call("first", unary("NEG"), "x", "between"), call("second", unary(last), "between", "y"))
    trial = Trial("the chain", call("whole", unary("NEG", "SIN"), "x", "y"), parts)
    assert compare_in_fork(Job((trial,), needs_flex=False)).kind == kind


def test_a_python_that_cannot_start_is_unverified(job_of, tmp_path):
    verdict = verify(job_of(unary("NEG"), unary("NEG")), str(tmp_path / "python"))
    assert verdict.kind == "unverified"


@pytest.mark.skipif(sys.platform == "win32", reason="the stand-in for Python is a shell script")
def test_a_python_without_a_runtime_says_what_to_install(job_of, tmp_path):
    python = tmp_path / "python"
    python.write_text(f'#!/bin/sh\nexec "{sys.executable}" -S "$@"\n')
    python.chmod(0o755)
    verdict = verify(job_of(unary("NEG"), unary("NEG")), str(python))
    assert verdict.kind == "unverified"
    assert "tflite-partition[verify]" in verdict.detail
