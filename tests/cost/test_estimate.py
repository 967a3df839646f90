"""What counts as better, and what the report says of a delegate that will not pay."""

import numpy as np
import pytest

from tests.support.fixing import fixed, make_model, op_names, tensor
from tflite_partition import load, partition
from tflite_partition.cost.score import Score


def convolutions(size, *between):
    """Heavy layers, with one of these ops after each but the last."""

    def body(b, x):
        for op in (*between, None):
            weights, bias = np.ones((64, 3, 3, 64), np.float32), np.zeros(64, np.float32)
            x = b.op("CONV_2D", x, b.constant(weights), b.constant(bias), stride_h=1, stride_w=1)
            x = b.op(op, x) if op else x
        return x

    return make_model(body, tensor([1, size, size, 64]))


@pytest.mark.parametrize(
    ("data", "most_partitions", "causes"),
    [
        (convolutions(128), None, []),
        (convolutions(4), None, ["little-work"]),
        (convolutions(24, *["ZEROS_LIKE"] * 7), 0, ["hand-overs"]),
        (convolutions(24, *["ZEROS_LIKE"] * 7), None, ["small-share"]),
    ],
    ids=["pays", "tiny", "in pieces", "one piece"],
)
def test_a_delegate_that_is_unlikely_to_pay_is_named_with_the_cause(data, most_partitions, causes):
    entry = partition(data, "gpu", max_partitions=most_partitions).to_dict()
    assert entry["unlikely_to_pay"] == [{"delegate": "gpu", "cause": cause} for cause in causes]


@pytest.mark.parametrize("delegate", ["xnnpack", "micro", "ops:CONV_2D"])
def test_nothing_is_estimated_of_a_cpu_or_an_unknown_delegate(delegate):
    assert partition(convolutions(4), delegate).to_dict()["unlikely_to_pay"] == []


def test_a_fault_counts_before_time_and_time_before_nodes():
    assert Score(left=(9,), time=100).beats(Score(faults=1, left=(1,), time=1))
    assert Score(left=(9,), time=50).beats(Score(left=(1,), time=100))
    assert Score(left=(1,), time=101).beats(Score(left=(9,), time=100))
    assert Score(left=(0,), time=100).beats(Score(left=(1,), time=50))


@pytest.mark.parametrize("delegate", ["gpu", "gpu-classic"])
def test_a_detectors_convolutions_get_the_gpu_and_not_its_long_tail(shared, delegate):
    new, _ = fixed((shared / "faults/gpu/retina_cnms.tflite").read_bytes(), delegate, batch=1)
    nodes = load(new).subgraphs[0].nodes
    on_cpu = {
        nodes[n].op for each in partition(new, delegate).subsets() if not each.delegate for n in each.nodes
    }
    assert "CONV_2D" in op_names(new)
    assert "CONV_2D" not in on_cpu
