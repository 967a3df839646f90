import os

import pytest

from scripts.check_cuts import check_extract
from tests.support.model_builder import ModelBuilder
from tflite_partition.cut.extract import Request
from tflite_partition.format.load.sources import load_one


def ports(result):
    (signature,) = result.models[0].signatures
    return [name for name, _ in signature.inputs], [name for name, _ in signature.outputs]


@pytest.fixture
def refusal(run_cli, saved, tmp_path):
    def run(model, *arguments):
        result = run_cli("extract", saved(model), "-o", tmp_path / "new.tflite", *arguments)
        assert result.status == 2 and not (tmp_path / "new.tflite").exists()
        return result.err

    return run


def test_a_front_end_is_cut_off(cut, models):
    result = cut(models / "audio_stft.tflite", inputs=["log_mel"])
    assert ports(result) == (["log_mel"], ["scores"])
    assert "RFFT2D" not in result.ops[0] and result.ops[0].endswith("SOFTMAX")


@pytest.mark.parametrize("typed", ["t3", "3", "T#3", "#3"])
def test_a_tensor_is_found_by_name_or_index(cut, layers, typed):
    assert cut(layers, outputs=[typed]).ops == ["MUL TANH"]


def test_a_name_wins_over_a_bare_number(cut, layers):
    layers.main.tensors[2].name = "3"
    assert (cut(layers, outputs=["3"]).ops, cut(layers, outputs=["T#3"]).ops) == (["MUL"], ["MUL TANH"])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("--input", "log_mell"), "did you mean 'log_mel'?"),
        (("--output", "matmul_1;bias"), "did you mean 'MatMul_1;BiasAdd_13'?"),
        (("--output", "9999"), "there is no tensor 9999"),
        (("--signature", "serving"), "it has 'serving_default'"),
        ((), "say what to extract"),
    ],
)
def test_a_wrong_request_is_explained(refusal, models, arguments, message):
    assert message in refusal(models / "audio_stft.tflite", *arguments)


def test_a_repeated_name_needs_an_index(refusal, layers):
    layers.main.tensors[2].name = "t3"
    assert "T#2, T#3" in refusal(layers, "--output", "t3")


def test_a_handle_is_no_place_to_cut(refusal, counters):
    assert "a resource cannot leave its interpreter" in refusal(counters, "--input", "T#0")


def test_a_skip_connection_is_named_and_then_suffices(refusal, cut, layers):
    layers.main.outputs = [layers.main.apply("ADD", [5, 2])]
    assert "also needs --input for T#2 (t2)" in refusal(layers, "--input", "t3")
    assert cut(layers, inputs=["t3", "t2"]).ops == ["MUL ADD"]


def test_the_advice_covers_the_inputs_that_it_replaces_itself(refusal, layers):
    graph = layers.main
    other = graph.input([1, 64])
    mixed, scaled = graph.apply("ADD", [2, other]), graph.apply("ABS", [other])
    graph.outputs = [graph.apply("ADD", [graph.apply("ADD", [5, mixed]), scaled])]
    assert f"--input for T#{mixed} (t{mixed}), T#{scaled}" in refusal(layers, "--input", "t3")


def test_an_unrelated_input_stays(cut, layers):
    graph = layers.main
    graph.outputs = [graph.apply("ADD", [5, graph.input([1, 64], name="offset")])]
    result = cut(layers, inputs=["t3"])
    assert ports(result)[0] == ["t3", "offset"] and "also needs T#6 (offset)" in result.said
    assert ports(cut(layers, outputs=["t3"]))[0] == ["x"]


def test_a_weight_can_become_an_input(cut, layers):
    tensors = cut(layers, inputs=["t4"]).models[0].subgraphs[0].tensors
    assert [tensor.name for tensor in tensors if tensor.is_embedded] == ["t1"]


def test_a_kept_node_does_not_write_over_a_new_input(cut):
    builder = ModelBuilder()
    graph = builder.main
    x, left, right = graph.input([2, 4], name="x"), graph.tensor([4], name="left"), graph.tensor([4])
    graph.node("UNPACK", [x], [left, right], "UnpackOptions", num=2)
    graph.outputs = [graph.apply("SUB", [left, right])]
    subgraph = cut(builder, inputs=["x", "left"]).models[0].subgraphs[0]
    unpack, subtract = subgraph.nodes
    assert (
        subtract.inputs == (subgraph.inputs[1], unpack.outputs[1])
        and subgraph.inputs[1] not in unpack.outputs
    )


def test_writes_stay_only_to_the_variables_that_are_read(cut, counters):
    result = cut(counters, outputs=["first"])
    assert result.ops == ["CALL_ONCE VAR_HANDLE READ_VARIABLE ADD ASSIGN_VARIABLE"]
    assert len(result.models[0].subgraphs[1].nodes) == 2


def test_inference_comes_out_of_a_training_model_without_flex(cut, models):
    result = cut(models / "training_flex.tflite", signature="infer")
    assert b"Flex" not in bytes(result.models[0].data) and ports(result) == (["image"], ["scores"])
    assert "needs no Flex" in result.said and "'train' can no longer change" in result.said


def test_a_signature_keeps_its_effects(cut, models):
    assert "ASSIGN_VARIABLE" in cut(models / "training_flex.tflite", signature="train", runs=False).ops[0]


def test_signatures_are_not_lost_in_silence(cut, models):
    assert "dropped 'train'" in cut(models / "training_flex.tflite", outputs=["MaxPool2d"]).said


@pytest.mark.skipif(
    "TFLITE_FLEX_PYTHON" not in os.environ, reason="needs a Python with tensorflow-cpu 2.18.1"
)
def test_a_cut_between_two_flex_ops_gives_the_same_bits(models, tmp_path):
    model = load_one(str(models / "text_flex.tflite"))
    first = model.subgraphs[0].nodes[0]
    kind, detail = check_extract(model, Request([f"T#{first.outputs[0]}"]), str(tmp_path))
    assert first.is_flex and kind == "identical", detail
