import pytest

import tflite_partition as tp
from tests.support.model_builder import ModelBuilder


def test_the_public_names_stay():
    assert sorted(tp.__all__) == [
        "ConfigError", "Error", "Model", "ModelError", "NodeSubset", "Partition", "Reason",
        "load", "partition",
    ]  # fmt: skip


def test_subsets_and_reasons():
    builder = ModelBuilder()
    graph = builder.main
    x = graph.input([1])
    graph.outputs = [
        graph.apply("ADD", [graph.apply("FlexErf", [graph.apply("ABS", [x])]), graph.apply("NEG", [x])])
    ]
    result = tp.partition(tp.load(builder.pack()), "flex")
    assert result.subsets() == (
        tp.NodeSubset(None, (0, 2), (0,), (1, 3)),
        tp.NodeSubset("flex", (1,), (1,), (2,)),
        tp.NodeSubset(None, (3,), (2, 3), (4,)),
    )
    assert (result.refused, result.reasons(1), result.reasons(0)["flex"].rule) == ({}, {}, "not-flex")
    in_order = tp.partition(builder.pack(), ["flex"], preserve_order=True)
    assert [subset.nodes for subset in in_order.subsets()] == [(0,), (1,), (2, 3)]
    with pytest.raises(IndexError):
        result.subsets(-1)


def test_the_dictionary_is_the_json_entry(report, models):
    path = models / "training_flex.tflite"
    assert tp.partition(path).to_dict() == report(path)


def test_errors_are_raised_not_printed(capsys, models):
    with pytest.raises(tp.ModelError, match="No such file"):
        tp.load("missing.tflite")
    with pytest.raises(tp.ConfigError, match="unknown delegate"):
        tp.partition(models / "cnn_flex.tflite", "tpu")
    assert capsys.readouterr() == ("", "")
