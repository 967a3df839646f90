"""The comparison finds each kind of difference, and never takes "could not verify" for success."""

import os
import sys
import venv

import numpy as np
import pytest

from tests.support.model_builder import ModelBuilder
from tests.support.writer_checks import compare_in_fork
from tests.verification.built import dense, detector, flex_sine, recurrent, reduced, unary, with_constant
from tflite_partition.verification.job import Call, Job, SignatureTrial
from tflite_partition.verification.parent import verify


def gather(table, type="FLOAT32"):
    builder = ModelBuilder()
    graph = builder.main
    operands = [graph.constant(table, type), graph.input([16], "INT32")]
    graph.outputs = [graph.apply("GATHER", operands, [16], "GatherOptions")]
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
    trial = SignatureTrial("the chain", call("whole", unary("NEG", "SIN"), "x", "y"), parts)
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
    assert "pip install ai-edge-litert" in verdict.detail


@pytest.mark.parametrize("resizable", [True, False])
def test_a_fault_that_shows_only_at_a_second_shape(job_of, resizable):
    verdict = compare_in_fork(job_of(reduced("SUM", 1, resizable), reduced("MEAN", 1, resizable)))
    assert verdict.kind == "different"
    assert "after resizing to [2, 4]" in verdict.detail
    assert "at two shapes" in compare_in_fork(job_of(reduced("SUM"), reduced("SUM"))).detail


def test_a_second_shape_that_the_original_refuses_is_not_claimed(job_of):
    builder = with_constant("ADD", [1.0, 2, 3, 4], shape_signature=[-1])
    kind, detail = compare_in_fork(job_of(builder, builder))
    assert kind == "identical"
    assert "not at a second shape" in detail and "two shapes" not in detail


def test_xnnpack_is_claimed_only_where_it_ran(job_of):
    def detail(builder):
        return compare_in_fork(job_of(builder, builder)).detail

    assert detail(dense(2)).endswith("on the CPU kernels and with XNNPACK")
    assert "on the CPU kernels; not with XNNPACK, where the original fails" in detail(dense(7))
    assert "on the CPU kernels; no node of the main subgraph is delegated" in detail(recurrent(0.5))


def test_a_constant_output_leads_to_other_inputs(job_of):
    verdict = compare_in_fork(job_of(detector(1, 50), detector(1, 1e9)))
    assert verdict.kind == "different"
    assert verdict.detail.startswith("output 0")


def test_zeroed_weights_show_before_the_saturation(job_of):
    verdict = compare_in_fork(job_of(detector(1), detector(0)))
    assert verdict.kind == "different"
    assert "inner tensor 'score'" in verdict.detail
    assert compare_in_fork(job_of(detector(1), detector(1))).kind == "identical"


@pytest.mark.parametrize(("weight", "name"), [(0, "score"), (1, "renamed")])
def test_nothing_that_varies_after_the_weights_is_unverified(job_of, weight, name):
    verdict = compare_in_fork(job_of(detector(weight), detector(weight, name=name)))
    assert verdict.kind == "unverified"
    assert "stayed the same" in verdict.detail


def test_quantized_tensors_without_names_are_matched_by_scale(job_of):
    def stripped(scale):
        builder = ModelBuilder()
        graph = builder.main
        x = graph.input([8], "INT8", scales=[scale], name="")
        inner, output = (graph.tensor([8], "INT8", scales=[each], name="") for each in (2.0, 1e4))
        graph.node("QUANTIZE", [x], [inner])
        graph.node("QUANTIZE", [inner], [output])
        graph.outputs = [output]
        return builder

    assert compare_in_fork(job_of(stripped(1.0), stripped(1.0))).kind == "identical"
    assert "'QUANTIZE [8] with scale 2.0'" in compare_in_fork(job_of(stripped(1.0), stripped(0.5))).detail


def test_inner_tensors_are_read_inside_composites(run_cli, tmp_path):
    (tmp_path / "in").write_bytes(detector(1).pack())
    claim = "ops:FULLY_CONNECTED,GREATER"
    run = run_cli(tmp_path / "in", "-d", claim, "-o", tmp_path / "out.tflite", "--verify")
    assert run.status == 0
    assert "1 inner tensor compared too" in run.err


def test_an_output_that_no_input_value_reaches_is_rightly_constant(job_of):
    assert compare_in_fork(job_of(unary("ZEROS_LIKE"), unary("ZEROS_LIKE"))).kind == "identical"


def test_a_flex_model_without_its_runtime_says_how_to_get_one(job_of, monkeypatch, tmp_path):
    job = job_of(flex_sine(), flex_sine())
    monkeypatch.setenv("TFLITE_FLEX_PYTHON", str(tmp_path / "missing"))
    assert "missing, which TFLITE_FLEX_PYTHON names" in verify(job).detail
    without_tensorflow = tmp_path / "bare"
    venv.create(without_tensorflow, symlinks=sys.platform != "win32")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TFLITE_FLEX_PYTHON", f"bare/{'Scripts' if sys.platform == 'win32' else 'bin'}/python")
    kind, detail = verify(job)
    assert kind == "unverified"
    assert "pip install tensorflow==2.18.1" in detail


def test_the_other_steps_are_made_after_the_original_crashes_in_one(job_of, tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text(
        "import os, sys\n"
        "sys.setprofile(lambda _, on, f: on == 'c_call' and 'ResizeInput' in f.__name__ and os._exit(9))"
    )
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), os.pathsep)
    builder = unary("ABS", shape=(1, 4), shape_signature=[-1, 4])
    kind, detail = verify(job_of(builder, builder))
    assert kind == "identical"
    assert detail.endswith("and with XNNPACK; not at a second shape, where the original crashes")
