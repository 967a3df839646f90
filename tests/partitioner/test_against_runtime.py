"""Random graphs and claims, partitioned by us and by the real runtime."""

import pytest
from hypothesis import event, given, settings
from hypothesis import strategies as st

from tests.support.model_builder import ModelBuilder
from tests.support.oracles.interpreter import interpreter_plans
from tests.support.oracles.prediction import plans_of, predict

OPS = ["ADD_N", "MAXIMUM", "MINIMUM", "FlexAddV2", "CALL_ONCE"]  # the runtime checks no arity until Prepare


def control_edge_bytes(edges_by_subgraph):
    numbers = [1, len(edges_by_subgraph)]
    for edges in edges_by_subgraph:
        numbers += [len(edges), *(2 * end for edge in edges for end in edge)]
    return bytes(numbers)


def fill(draw, graph, shuffled):
    count = draw(st.integers(1, 14))
    available = [graph.input([1]), graph.constant([1.0]), graph.tensor([], "RESOURCE")]
    nodes = []
    for _ in range(count):
        op = draw(st.sampled_from(OPS))
        inputs = draw(st.lists(st.sampled_from([-1, *available, *available[-2:]]), max_size=3))
        types = draw(st.lists(st.sampled_from(["FLOAT32"] * 6 + ["RESOURCE"]), max_size=2))
        outputs = [graph.tensor([1], type) for type in types]
        rewritable = [tensor for tensor in available[3:] if tensor not in inputs]
        if rewritable and draw(st.integers(0, 9)) == 0:
            outputs.append(draw(st.sampled_from(rewritable)))
        available += [tensor for tensor in outputs if tensor not in available]
        nodes.append((op, inputs, outputs))
    for op, inputs, outputs in draw(st.permutations(nodes)) if shuffled else nodes:
        graph.node(op, inputs, outputs, "CallOnceOptions" if op == "CALL_ONCE" else None)
    graph.outputs = draw(st.lists(st.sampled_from(available), max_size=3))
    return count


@st.composite
def models(draw):
    builder = ModelBuilder()
    for name in draw(st.lists(st.sampled_from(["body", "VALIDATION:check"]), max_size=2)):
        builder.subgraph(name)
    shuffled = draw(st.booleans())
    counts = [fill(draw, graph, shuffled) for graph in builder.graphs]
    if draw(st.integers(0, 2)) == 0:
        ends = [st.integers(0, count - 1) for count in counts]
        edges = [draw(st.lists(st.tuples(end, end), max_size=2)) for end in ends]
        builder.metadata("model_control_dependencies", control_edge_bytes(edges))
    return builder.pack()


def listed(kind, items):
    return st.sets(st.sampled_from(items)).map(lambda chosen: f"{kind}:{','.join(sorted(chosen))}")


CLAIMS = st.one_of(
    st.just("flex"),
    listed("ops", [op for op in OPS if op != "FlexAddV2"]),
    st.integers(0, 2**14).map(lambda mask: "nodes:" + ",".join(str(n) for n in range(14) if mask >> n & 1)),
)


@settings(max_examples=400)
@given(models(), st.lists(CLAIMS, min_size=1, max_size=2), st.booleans())
def test_plan_is_the_runtimes(model, claims, preserve_order):
    plan = predict(model, claims, preserve_order)
    try:
        expected = interpreter_plans(model, claims, preserve_order)
    except RuntimeError:
        event("the runtime fails")
        assert any(outcome.refused for outcome in plan.outcomes)
        return
    assert not any(outcome.refused for outcome in plan.outcomes)
    ours = plans_of(plan)
    assert {index: ours[index] for index in expected} == expected
    for index in ours.keys() - expected.keys():
        assert ours[index] == list(range(len(ours[index])))


def two_independent_nodes_then_one(metadata):
    builder = ModelBuilder()
    graph = builder.main
    x = graph.input([1])
    graph.outputs = [graph.apply(op, [x]) for op in ("ABS", "NEG", "ABS")]
    builder.metadata("model_control_dependencies", metadata)
    return builder.pack()


@pytest.mark.parametrize(
    ("metadata", "subsets"),
    [
        ("01 01 01 02 04", 3),
        ("01 01 01 82 00 04", 3),  # a longer varint than needed
        ("01 01 00", 2),
        ("02 01 01 02 04", 2),  # another version
        ("01 02 01 02 04 00", 2),  # another number of subgraphs
        ("01 01 01 02 04 00", 2),  # a trailing byte
        ("01 01 01 02 04 80", 2),
        ("01 01 01 02", 2),  # cut off
    ],
)
def test_control_edges_are_used_only_when_well_formed(metadata, subsets):
    model = two_independent_nodes_then_one(bytes.fromhex(metadata))
    plan = predict(model, ["ops:ABS"])
    assert len(plan.subsets[0]) == subsets
    assert plans_of(plan) == interpreter_plans(model, ["ops:ABS"])


def test_a_failing_delegate_removes_the_earlier_ones():
    model = two_independent_nodes_then_one(bytes.fromhex("01 01 01 02 04"))
    plan = predict(model, ["nodes:0,1", "ops:ABS"])
    assert "outside the plan" in plan.outcomes[1].refused
    assert "removes it" in plan.outcomes[0].refused
    assert plans_of(plan) == {0: [0, 1, 2]}
    with pytest.raises(RuntimeError):
        interpreter_plans(model, ["nodes:0,1", "ops:ABS"])


@pytest.mark.parametrize(("op", "nodes"), [("ADD", 1), ("MAXIMUM", 2)])
def test_a_node_that_writes_its_input_is_left_out_if_it_has_parameters(op, nodes):
    builder = ModelBuilder()
    graph = builder.main
    x = graph.input([1])
    graph.node(op, [x, x], [x])
    graph.outputs = [graph.apply("ABS", [x])]
    model = builder.pack()
    assert plans_of(predict(model, ["flex"])) == interpreter_plans(model, ["flex"]) == {0: list(range(nodes))}
