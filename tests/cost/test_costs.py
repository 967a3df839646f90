import numpy as np
import pytest

from tests.support.model_builder import ModelBuilder
from tflite_partition import partition


def costs(builder, delegate):
    return [each["cost"] for each in partition(builder.pack(), delegate).to_dict()["subgraphs"][0]["subsets"]]


@pytest.mark.parametrize(
    ("op", "inputs", "output", "options", "macs"),
    [
        ("CONV_2D", [(1, 8, 8, 3), (16, 3, 3, 3)], (1, 4, 4, 16), {}, 4 * 4 * 16 * 3 * 3 * 3),
        ("DEPTHWISE_CONV_2D", [(1, 8, 8, 6), (1, 3, 3, 6)], (1, 8, 8, 6), {}, 8 * 8 * 6 * 3 * 3),
        ("TRANSPOSE_CONV", [(4,), (5, 2, 2, 3), (1, 4, 4, 3)], (1, 8, 8, 5), {}, 4 * 4 * 3 * 2 * 2 * 5),
        ("FULLY_CONNECTED", [(2, 10), (7, 10)], (2, 7), {}, 2 * 7 * 10),
        ("BATCH_MATMUL", [(2, 3, 5), (2, 5, 4)], (2, 3, 4), {}, 2 * 3 * 4 * 5),
        ("BATCH_MATMUL", [(2, 5, 3), (2, 5, 4)], (2, 3, 4), {"adj_x": True}, 2 * 3 * 4 * 5),
        ("UNIDIRECTIONAL_SEQUENCE_RNN", [(1, 6, 3), (4, 3), (4, 4), (4,)], (1, 6, 4), {}, 6 * (12 + 16)),
        ("MEAN", [(2, 9), (1,)], (2,), {}, 18),
        ("RESHAPE", [(2, 9)], (18,), {}, 0),
        ("TANH", [(2, 9)], (2, 9), {}, 18),
    ],
)
def test_macs(op, inputs, output, options, macs):
    builder = ModelBuilder()
    graph = builder.main
    table = "BatchMatMulOptions" if options else None
    graph.outputs = [graph.apply(op, [graph.input(shape) for shape in inputs], output, table, **options)]
    assert costs(builder, "flex")[0]["macs"] == macs


def test_constants_do_not_cross_even_when_unpacked_elsewhere():
    builder = ModelBuilder()
    graph = builder.main
    unpacked = graph.tensor([8])
    graph.node("DEQUANTIZE", [graph.constant(np.ones(8), "FLOAT16")], [unpacked])
    graph.outputs = [graph.apply("ADD", [graph.apply("ABS", [graph.input([2, 8])]), unpacked])]
    assert costs(builder, "ops:ADD") == [
        {"macs": 16, "weight_bytes": 16, "input_bytes": 64, "output_bytes": 64},
        {"macs": 16, "weight_bytes": 16, "input_bytes": 64, "output_bytes": 64},
    ]


def test_a_shared_buffer_is_counted_once():
    builder = ModelBuilder()
    graph = builder.main
    first = graph.constant(np.ones(8))
    second = graph.tensor([8], buffer=graph.tensors[first].buffer)
    graph.outputs = [graph.apply("ADD", [graph.apply("ADD", [graph.input([8]), first]), second])]
    assert costs(builder, "flex")[0]["weight_bytes"] == 32


def test_validation_subgraphs_count_for_neither_side():
    builder = ModelBuilder()
    for graph in (builder.main, builder.subgraph("VALIDATION:main")):
        graph.outputs = [graph.apply("ABS", [graph.input([4])])]
    totals = partition(builder.pack(), "ops:ABS").to_dict()["totals"]
    assert (totals["nodes"], totals["cpu_nodes"], totals["delegates"][0]["nodes"]) == (1, 0, 1)


def test_an_absurd_shape_gives_a_capped_figure(run_cli):
    builder = ModelBuilder()
    builder.main.outputs = [builder.main.apply("ABS", [builder.main.input([2**31 - 1] * 200)])]
    assert costs(builder, "flex")[0]["macs"] == 2**63 - 1
    assert run_cli("-", stdin=builder.pack()).status == 0


def test_costs_use_the_shapes_after_prepare():
    builder = ModelBuilder()
    graph = builder.main
    graph.outputs = [graph.apply("NEG", [graph.apply("ABS", [graph.input([5, 8])], [1, 1])], [1, 1])]
    assert costs(builder, "ops:NEG")[1] == {
        "macs": 40,
        "weight_bytes": 0,
        "input_bytes": 160,
        "output_bytes": 160,
    }
