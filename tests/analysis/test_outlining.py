"""The promised gain is what the delegate then takes of the written file."""

import pytest

from tests.support.model_builder import ModelBuilder
from tests.support.oracles.prediction import predict
from tflite_partition.analysis.outlining import outlining_gain
from tflite_partition.cost.estimate import Estimate
from tflite_partition.delegates.chain import Options


def gain_of(plan):
    return outlining_gain(Estimate(plan, Options()))


def taken(data, delegate):
    plan = predict(data, [delegate])
    return sum(len(subset.nodes) for subsets in plan.subsets for subset in subsets if subset.delegate)


def parted_comparison():
    """The GPU takes GREATER only beside its SELECT_V2, which is in a later partition."""
    builder = ModelBuilder()
    graph = builder.main
    x, mask = graph.input([1, 4]), graph.tensor([1, 4], "BOOL")
    graph.node("GREATER", [x, graph.constant(0.0)], [mask])
    blocked = graph.apply("ROUND", [graph.apply("SIN", [graph.apply("TANH", [x])])])
    chosen = graph.tensor([1, 4])
    graph.node("SELECT_V2", [mask, blocked, x], [chosen])
    graph.outputs = [graph.apply("SIN", [graph.apply("TANH", [graph.apply("ABS", [chosen])])])]
    return builder.pack()


@pytest.fixture
def written_gain(run_cli, tmp_path):
    def gain(data, delegate):
        run_cli("-", "-d", delegate, "--max-partitions", 0, "-o", tmp_path / "new.tflite", stdin=data)
        return taken((tmp_path / "new.tflite").read_bytes(), delegate) - taken(data, delegate)

    return gain


@pytest.mark.parametrize("delegate", ["gpu", "gpu-classic"])
def test_a_dropped_partition_is_gained(models, written_gain, delegate):
    data = (models / "gpu_blocker.tflite").read_bytes()
    assert gain_of(predict(data, [delegate])).nodes == written_gain(data, delegate) > 0


def test_a_node_that_loses_its_neighbour_is_not_gained(written_gain):
    data = parted_comparison()
    plan = predict(data, ["gpu-classic"])
    assert [len(nodes) for nodes in plan.outcomes[0].offers[0].selection.dropped] == [3]
    assert gain_of(plan).nodes == written_gain(data, "gpu-classic") == 2


def test_without_a_limit_there_is_nothing_to_gain(models):
    assert gain_of(predict((models / "gpu_blocker.tflite").read_bytes(), ["xnnpack"])).nodes == 0
