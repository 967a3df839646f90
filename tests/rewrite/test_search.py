"""The search, with rewrites and delegates that are made for each test."""

import pytest

from tests.support.fixing import assert_same, fixed, make_model, op_names, tensor, unguarded_ops
from tflite_partition import load
from tflite_partition.draft.new_nodes import CannotBuild
from tflite_partition.rewrite.leftovers import leftovers
from tflite_partition.rewrite.rule import rewrite


@rewrite("square-as-power", "", ops=["SQUARE"], resizable=True)
def square_as_power(build, *operands):
    return build.binary("POW", operands[0], 2)


@rewrite("square-as-product", "", ops=["SQUARE"], resizable=True)
def square_as_product(build, *operands):
    return build.mul(operands[0], operands[0])


@rewrite("squared-difference", "", ops=["SQUARED_DIFFERENCE"], resizable=True)
def squared_difference(build, *operands):
    return build.op("SQUARE", build.sub(*operands))


@rewrite("negation", "", ops=["NEG"], opt_in="float32", resizable=True)
def negation(build, *operands):
    return build.mul(operands[0], -1)


@rewrite("wrong-shape", "", ops=["ABS"])
def wrong_shape(build, *operands):
    return build.concat(operands * 2, 0)


@rewrite("sized", "", ops=["FLOOR"])
def sized(build, *operands):
    return build.mul(operands[0], 0)


@rewrite("never", "", ops=["COS"])
def never(build, *operands):
    build.op("TANH", operands[0])
    raise CannotBuild("it is a cosine")


@pytest.fixture(autouse=True)
def only_these_rules(monkeypatch):
    rules = [square_as_power, square_as_product, squared_difference, negation, wrong_shape, sized, never]
    monkeypatch.setattr("tflite_partition.rewrite.attempt.REWRITES", rules)
    monkeypatch.setattr("tflite_partition.rewrite.attempt.PASSES", [])


@pytest.fixture
def npu(tmp_path):
    path = tmp_path / "npu.toml"
    path.write_text('schema_version = 1\nname = "npu"\nmax_partitions = 1\nops = ["TANH", "MUL", "SUB"]\n')
    return str(path)


def chain(ops, signature=(2, 3)):
    def body(build, x):
        for op in ops.split():
            x = build.op(op, x, *([build.constant(0.5)] if op == "SQUARED_DIFFERENCE" else []))
        return x

    return make_model(body, tensor(signature))


def test_it_finds_the_alternative_that_the_delegate_takes_at_any_depth(npu):
    data = chain("TANH SQUARED_DIFFERENCE")
    new, result = fixed(data, npu)
    assert op_names(new) == ["TANH", "SUB", "MUL"]
    assert [change.id for change in result.changes] == ["squared-difference", "square-as-product"]
    assert_same(data, new)


def test_a_rewrite_in_a_dropped_partition_is_undone(npu):
    new, result = fixed(chain("TANH SQUARE TANH TANH SIN SQUARED_DIFFERENCE"), npu)
    assert op_names(new) == ["TANH", "MUL", "TANH", "TANH", "SIN", "SQUARED_DIFFERENCE"]
    assert {left.op: "gains nothing" in left.why for left in leftovers(result)} == {
        "SIN": False,
        "SQUARED_DIFFERENCE": True,
    }


def test_rewrites_that_pay_only_together_are_kept(npu):
    new, _ = fixed(chain("TANH TANH TANH TANH SIN SQUARE TANH SQUARE TANH SQUARE"), npu)
    assert op_names(new)[5:] == ["MUL", "TANH", "MUL", "TANH", "MUL"]


def test_more_nodes_are_no_gain_if_the_delegate_loses_its_work(npu):
    def body(build, x):
        small = build.sum(build.op("TANH", build.op("TANH", x)), [0])
        return build.op("TANH", build.op("SQUARE", build.op("TANH", build.op("SQUARE", small))))

    data = make_model(body, tensor([1000, 2]))
    new, result = fixed(data, npu)
    assert new == data and result.draft is None


def test_an_opt_in_is_suggested_and_then_used(npu):
    data = chain("TANH NEG")
    assert [left.flag for left in leftovers(fixed(data, npu)[1])] == ["--allow float32"]
    assert op_names(fixed(data, npu, allow=["float32"])[0]) == ["TANH", "MUL"]


def test_a_failed_attempt_leaves_nothing_behind(npu):
    new, result = fixed(chain("SQUARE TANH COS ABS"), npu)
    assert op_names(new) == ["MUL", "TANH", "COS", "ABS"]
    whys = {left.op: left.why for left in leftovers(result)}
    assert whys["COS"] == "it is a cosine" and "shape" in whys["ABS"]


def test_a_resizable_model_stays_so_unless_its_shapes_are_pinned(npu):
    data = chain("TANH" + " FLOOR" * 5, (-1, 3))
    new, result = fixed(data, npu)
    assert new == data and "--batch" in leftovers(result)[0].flag
    pinned, _ = fixed(data, npu, batch=4)
    graph = load(pinned).subgraphs[0]
    assert {graph.tensors[index].shape_signature for index in graph.inputs + graph.outputs} == {(4, 3)}
    assert unguarded_ops(pinned) == ["TANH"] + ["MUL"] * 5


def test_a_rewrite_whose_guard_costs_what_it_gains_is_left_out(npu):
    new, result = fixed(data := chain("TANH FLOOR"), npu)
    assert new == data and "a guard against a resize" in leftovers(result)[0].why


def test_cheap_rewrites_that_displace_the_work_are_undone_and_the_others_kept(npu):
    def body(build, x):
        x = build.sum(build.op("TANH", build.op("SQUARE", build.op("TANH", x))), [0])
        for _ in range(3):
            x = build.op("SQUARED_DIFFERENCE", x, build.constant(0.5))
        return x

    new, _ = fixed(make_model(body, tensor([1000, 2])), npu)
    assert op_names(new) == ["TANH", "MUL", "TANH", "SUM", *["SQUARED_DIFFERENCE"] * 3]
