"""The arena's head against the real planner, and the estimates against the real allocator."""

import struct
from random import Random

import pytest

from tests.support.micro.answers import HOST_POINTER_BYTES, micro_plan
from tests.support.model_builder import ModelBuilder
from tests.support.oracles.micro import run_micro
from tests.support.sweep.notation import build
from tflite_partition.delegates.micro import arena as planner
from tflite_partition.delegates.micro.arena import arena_of
from tflite_partition.graph.memory_plan import METADATA_NAME


def random_graph(seed):
    draw, model = Random(seed), ModelBuilder()
    graph = model.main
    made = [graph.input([draw.randint(1, 40)])]
    for _ in range(25):
        joined = draw.sample(made[-8:], min(len(made), 2))
        size = sum(graph.tensors[each].shape[0] for each in joined)
        if size < 200 and draw.random() < 0.7:
            made.append(graph.apply("CONCATENATION", joined, [size], "ConcatenationOptions"))
        else:
            axis = graph.constant([0], "INT32")
            made.append(graph.apply("SUM", [joined[0], axis], [1], "ReducerOptions", keep_dims=True))
    graph.tensor([draw.randint(1, 300)])  # unused
    graph.outputs = [made[-1], draw.choice(made)]
    return model


def planned_offline(seed, surplus=0):
    model, draw = random_graph(seed), Random(seed)
    offsets = [
        draw.choice([-1, -1, 16 * draw.randrange(60)]) for _ in range(len(model.main.tensors) + surplus)
    ]
    model.metadata(METADATA_NAME, struct.pack(f"<{3 + len(offsets)}i", 1, 0, len(offsets), *offsets))
    return model


def branching(body_size=40):
    model = ModelBuilder()
    main, shared = model.main, model.subgraph("branch")
    shared.outputs = [shared.apply("SIN", [shared.apply("COS", [shared.input([body_size])])])]
    uncalled = model.subgraph("uncalled")
    uncalled.outputs = [uncalled.apply("NEG", [uncalled.input([30], "INT32")])]  # it would fail in Invoke
    operands = [main.input([1], "BOOL"), main.apply("ABS", [main.input([40])])]
    main.outputs = [main.tensor([40])]
    main.node("IF", operands, main.outputs, "IfOptions", then_subgraph_index=1, else_subgraph_index=1)
    return model


def with_uncalled_scratch():
    model = branching()
    uncalled = model.subgraph("other signature")
    uncalled.apply("SUM", [uncalled.input([4]), uncalled.constant([0], "INT32")], [], "ReducerOptions")
    return model


def looping():
    model = ModelBuilder()
    main, condition, body = model.main, model.subgraph("condition"), model.subgraph("body")
    condition.outputs = [condition.tensor([1], "BOOL")]
    condition.node("LESS", [condition.input([1]), condition.constant([3])], condition.outputs)
    body.outputs = [body.apply("ADD", [body.input([1]), body.constant([1])], None, "AddOptions")]
    result = main.apply(
        "WHILE", [main.input([1])], None, "WhileOptions", cond_subgraph_index=1, body_subgraph_index=2
    )
    main.outputs = [result]
    return model


def with_variable():
    model = ModelBuilder()
    main, start = model.main, model.subgraph("start")
    handles = [graph.tensor([], "RESOURCE") for graph in (main, start)]
    main.node("CALL_ONCE", [], [], "CallOnceOptions", init_subgraph_index=1)
    for graph, handle in zip((main, start), handles, strict=True):
        graph.node("VAR_HANDLE", [], [handle], "VarHandleOptions", shared_name="state")
    start.node("ASSIGN_VARIABLE", [handles[1], start.constant([0] * 500)], [])
    main.outputs = [main.tensor([500])]
    main.node("READ_VARIABLE", [handles[0]], main.outputs)
    return model


@pytest.mark.parametrize(
    "model",
    [*map(random_graph, range(12)), *map(planned_offline, range(6)), branching(), looping(), with_variable()],
)
def test_the_head_is_the_real_one_and_the_tail_is_near(model, micro_oracle):
    plan, run = micro_plan(model.pack()), run_micro(model.pack())
    arena = arena_of(plan, HOST_POINTER_BYTES)
    assert (plan.failures, run.stage, arena.head, arena.lacks) == ([], None, run.head, None)
    assert arena.tail == pytest.approx(run.tail, rel=0.1)


def test_the_total_is_near_the_smallest_arena_that_works(micro_oracle):
    model = random_graph(0).pack()
    arena = arena_of(micro_plan(model), HOST_POINTER_BYTES)
    assert arena.planning > arena.head
    assert run_micro(model, arena.total * 11 // 10).stage is None
    assert run_micro(model, arena.head + arena.tail + 300).stage == "load"


@pytest.mark.parametrize(
    ("model", "id"),
    [(planned_offline(0, surplus=1), "micro-offline-plan"), (branching(41), "micro-subgraph-operands")],
)
def test_faults_of_a_whole_graph_stop_the_real_runtime_too(model, id, micro_oracle):
    (failure,) = micro_plan(model.pack()).failures
    assert failure.id == id
    assert failure.log in run_micro(model.pack()).log


def test_a_scratch_buffer_in_a_subgraph_that_nothing_calls_crashes_the_allocator(micro_oracle):
    model = with_uncalled_scratch().pack()
    assert [each.id for each in micro_plan(model).failures] == ["micro-uncalled-scratch"]
    assert run_micro(model).stage == "load"


def test_the_peak_names_the_tensors_in_use():
    text = "SIN f32[4] -> f32[4]; PAD %0 i32[1,2]=0,96 -> f32[100]; SIN %1 -> f32[100]"
    arena = arena_of(micro_plan(build(text)))
    assert (arena.head, arena.peak_node, {each.tensor for each in arena.peak}) == (800, (0, 2), {3, 4})


def test_a_long_chain_has_few_pairs_and_a_crowd_is_refused(monkeypatch):
    monkeypatch.setattr(planner, "MAX_PAIRS", 1000)
    model = ModelBuilder()
    made = [model.main.input([4])]
    for _ in range(900):
        made.append(model.main.apply("SIN", made[-1:]))
        model.main.tensor([1])  # unused ones form no pairs
    model.main.outputs = made[-1:]
    assert arena_of(micro_plan(model.pack())).head == 900 * 16
    model.main.outputs = made
    plan = micro_plan(model.pack())
    assert arena_of(plan) is None
    assert plan.outcomes[0].delegate.section(plan).data["arena_head"] is None


def test_subgraphs_that_call_each_other_without_end_are_refused():
    model = ModelBuilder()
    for graph, called in ((model.main, 1), (model.subgraph("one"), 2), (model.subgraph("two"), 1)):
        graph.node("CALL_ONCE", [], [], "CallOnceOptions", init_subgraph_index=called)
    assert arena_of(micro_plan(model.pack())) is None
