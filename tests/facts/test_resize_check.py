from tests.support.model_builder import ModelBuilder
from tflite_partition import load
from tflite_partition.facts.resize_check import ResizeCheck
from tflite_partition.graph.model import OPTIONAL


def test_a_node_whose_output_is_left_out_fits():
    builder = ModelBuilder()
    graph = builder.main
    x = graph.input([1, 4])
    graph.node("SHAPE", [x], [OPTIONAL])
    graph.outputs = [graph.apply("ABS", [x])]
    assert ResizeCheck(load(builder.pack()), 0, {x: (2, 4)}).rejections == []
