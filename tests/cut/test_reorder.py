"""A new order gains what it promises on the real partitioner, and changes nothing else."""

import io
import struct
from itertools import permutations

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from scripts.check_rewrites import judge
from tests.support.model_builder import ModelBuilder
from tests.support.oracles.interpreter import interpreter_plans
from tflite_partition.cost.estimate import Estimate
from tflite_partition.cut.reorder import best_order, reorder
from tflite_partition.delegates.chain import Options, apply_chain
from tflite_partition.delegates.registry import resolve_chain
from tflite_partition.delegates.what_if import WhatIf
from tflite_partition.draft.read import draft_of
from tflite_partition.format.load.sources import load_one
from tflite_partition.format.save import save


def search(model, *delegates, **settings):
    options = Options(**settings)
    return best_order(Estimate(apply_chain(model, resolve_chain(delegates), options), options))


def written(model, orders):
    file = io.BytesIO()
    reorder(draft := draft_of(model), orders)
    save(draft, file)
    return file.getvalue()


def macro_sizes(data, claim, preserve_order=False):
    steps = interpreter_plans(data, [claim], preserve_order)[0]
    return [len(step["nodes"]) for step in steps if isinstance(step, dict)]


def diamond():
    """Nodes: TANH, SIN and an ADD of both. With SIN first, the other two are one partition."""
    builder = ModelBuilder()
    graph = builder.main
    x = graph.input([4])
    branches = [graph.apply("TANH", [x]), graph.apply("SIN", [x])]
    graph.outputs = [graph.apply("ADD", branches, options="AddOptions")]
    return builder


def test_the_command_joins_two_partitions(run_cli, tmp_path):
    data, output = diamond().pack(), tmp_path / "new.tflite"
    run = run_cli("-", "-d", "ops:TANH,ADD", "--reorder", "-o", output, stdin=data)
    assert "ops takes 2 nodes in 1 partition, where it took 2 in 2" in run.err
    assert (macro_sizes(data, "ops:TANH,ADD"), macro_sizes(output.read_bytes(), "ops:TANH,ADD")) == (
        [1, 1],
        [2],
    )
    assert judge(load_one(data), load_one(str(output)))[0] == "identical"


def test_under_a_limit_more_nodes_are_taken():
    found = search(load_one(diamond().pack()), "ops:TANH,ADD", max_partitions=1)
    assert (found.delegate, found.before[:3], found.after[:3]) == ("ops", (1, 1, 4), (2, 1, 8))


def test_without_clustering_the_file_gathers_the_nodes():
    builder = ModelBuilder()
    graph = builder.main
    x = graph.input([4])
    graph.outputs = [graph.apply(op, [x]) for op in ("TANH", "SIN") * 3]
    model = load_one(builder.pack())
    assert search(model, "ops:TANH") is None
    found = search(model, "ops:TANH", preserve_order=True)
    assert macro_sizes(written(model, found.orders), "ops:TANH", preserve_order=True) == [3]


def test_control_edges_follow_their_nodes():
    builder = diamond()
    builder.metadata("model_control_dependencies", bytes([1, 1, 1, 0, 4]))  # 0 -> 2
    model = load_one(builder.pack())
    result = load_one(written(model, search(model, "ops:TANH,ADD").orders))
    assert result.subgraphs[0].control_edges == ((1, 2),)


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("model_control_dependencies", bytes([1, 1, 1, 0, 2])),  # 0 -> 1
        ("OfflineMemoryAllocation", struct.pack("<7i", 0, 0, 4, 0, 16, 32, 0)),
    ],
)
def test_metadata_can_forbid_the_move(name, data):
    builder = diamond()
    builder.metadata(name, data)
    assert search(load_one(builder.pack()), "ops:TANH,ADD") is None


@pytest.mark.parametrize(
    ("op", "fields", "may_move"),
    [
        ("NEG", {}, True),
        ("NEG", {"is_variable": True}, False),
        ("READ_VARIABLE", {"type": "RESOURCE"}, False),
        ("RANDOM_UNIFORM", {"type": "INT32"}, False),
        ("FlexRandomUniform", {"type": "INT32"}, False),
    ],
)
def test_nodes_with_effects_keep_their_order(op, fields, may_move):
    builder = ModelBuilder()
    graph = builder.main
    shared, branches = graph.input([1], **fields), [graph.tensor([1]), graph.tensor([1])]
    for branch in branches:
        graph.node(op, [shared], [branch])
    graph.outputs = [graph.apply("ADD", branches, options="AddOptions")]
    claim, what_if = f"ops:ADD,{op}", WhatIf(resolve_chain(["ops:ADD"]), kept_off=["1"])
    assert bool(search(load_one(builder.pack()), claim, what_if=what_if)) == may_move


def test_a_claim_by_position_is_not_reordered():
    assert search(load_one(diamond().pack()), "nodes:0,2") is None


@settings(max_examples=40)
@given(st.data(), st.booleans())
def test_no_order_has_fewer_partitions_than_the_one_found(data, preserve_order):
    builder = ModelBuilder()
    graph = builder.main
    values = [graph.input([1])]
    for op in data.draw(st.lists(st.sampled_from(["MAXIMUM", "MINIMUM"]), min_size=4, max_size=5)):
        values.append(graph.apply(op, [data.draw(st.sampled_from(values)) for _ in range(2)]))
    graph.outputs = values[1:]
    model = load_one(builder.pack())
    nodes = model.subgraphs[0].nodes

    def partitions(order):
        return len(macro_sizes(written(model, {0: order}), "ops:MAXIMUM", preserve_order))

    def is_valid(order):  # node n writes tensor n + 1
        return all(t == 0 or t - 1 in order[:at] for at, node in enumerate(order) for t in nodes[node].inputs)

    found = search(model, "ops:MAXIMUM", preserve_order=preserve_order)
    fewest = min(map(partitions, filter(is_valid, permutations(range(len(nodes))))))
    assert partitions(found.orders[0] if found else tuple(range(len(nodes)))) == fewest
    assert found is None or found.before.partitions > found.after.partitions == fewest
