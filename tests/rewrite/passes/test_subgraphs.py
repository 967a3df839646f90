import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.rewrite.passes.models import (
    branch,
    call,
    composite,
    loop,
    rnn,
    set_by_slices,
    set_by_update,
    settled,
    subgraph,
)
from tests.support.fixing import (
    apply_rule,
    assert_same,
    fixed,
    make_model,
    op_names,
    random_inputs,
    saved,
    tensor,
)
from tflite_partition import load
from tflite_partition.draft.graph import Value
from tflite_partition.facts.prepare import Preparer
from tflite_partition.rewrite.passes.folding import fold
from tflite_partition.rewrite.passes.subgraphs import (
    constant_condition,
    frozen_variables,
    inline_composite,
    static_bodies,
)
from tflite_partition.rewrite.passes.unrolling import unroll

SIZES = st.integers(1, 4)


@settings(max_examples=20)
@given(
    SIZES, st.sampled_from([-1, 1, 2]), SIZES, st.sampled_from([set_by_slices, set_by_update]), st.booleans()
)
def test_an_unrolled_rnn_has_one_concatenation(steps, batch, width, set_row, backwards):
    data = rnn(steps, batch, width, set_row, backwards)
    new = apply_rule(data, unroll)
    assert len(load(new).subgraphs) == 1
    assert not {"GATHER", "DYNAMIC_UPDATE_SLICE"} & set(op_names(new))
    assert op_names(new).count("CONCATENATION") == (steps > 1)
    assert_same(data, new, random_inputs(data, resized_to=3), tolerance=1e-6)


def test_the_gpu_takes_a_pinned_and_unrolled_rnn_whole():
    data = rnn(5, -1, 4)
    new, result = fixed(data, "gpu", allow=["unroll"], shapes=["x0=5,1,4"])
    assert result.after.totals.cpu.nodes == 0
    assert_same(data, new, tolerance=1e-6)
    assert "WHILE" in op_names(fixed(data, "gpu", shapes=["x0=5,1,4"])[0])


@pytest.mark.parametrize("count", [0, 1, 3])
def test_nested_loops_are_unrolled_and_weights_are_unpacked_once(count):
    def inner(build, _, x):
        return [build.mul(x, build.op("DEQUANTIZE", build.constant(np.arange(5000) % 3, "FLOAT16")))]

    data = make_model(lambda b, x: loop(b, count, lambda b, _, x: loop(b, 2, inner, x), x), tensor([1, 5000]))
    new, _ = fixed(data, "gpu", allow=["unroll"])
    assert "WHILE" not in op_names(new)
    assert len(new) < 1.5 * len(data)
    assert_same(data, new)


def doubled(build, _, x):
    return [build.add(x, x)]


def noisy(build, _, x):
    return [build.add(x, build.op("RANDOM_UNIFORM", [2], seed=1))]


@pytest.mark.parametrize(
    ("body", "why"),
    [
        (lambda b, x: loop(b, b.cast(b.sum(x, [0]), "INT32"), doubled, x), "not known"),
        (lambda b, x: loop(b, 10**9, doubled, x), "too often"),
        (lambda b, x: loop(b, 2, noisy, x), "random"),
    ],
)
def test_other_loops_are_left_as_they_were(body, why):
    data = make_model(body, tensor([2]))
    draft = settled(data)
    ((_, skip),) = unroll.edit(draft)
    assert why in skip.why
    assert op_names(saved(draft)) == op_names(data)


@settings(max_examples=8)
@given(SIZES, SIZES, SIZES)
def test_a_loop_that_updates_in_place_has_no_dynamic_tensor(steps, batch, width):
    data = rnn(steps, batch, width)
    new = apply_rule(apply_rule(data, fold), static_bodies)
    assert Preparer(load(data)).why_dynamic(0) and not Preparer(load(new)).why_dynamic(0)
    assert_same(data, new)


@pytest.mark.parametrize("condition", [False, True])
def test_a_constant_condition_leaves_one_branch(condition):
    def body(build, x):
        ways = (lambda b, x: [b.op("NEG", x)]), (lambda b, x: [b.op("ABS", x)])
        return branch(build, build.constant(condition, "BOOL"), *ways, x)

    data = make_model(body, tensor([-1, 3]))
    new = apply_rule(data, constant_condition)
    assert op_names(new) == ["NEG" if condition else "ABS"]
    assert_same(data, new, random_inputs(data, resized_to=2))


@settings(max_examples=8)
@given(st.lists(SIZES, min_size=1, max_size=4))
def test_a_composite_is_inlined(shape):
    def body(build, x, y):
        return composite(build, lambda b, x, y: [b.mul(x, y), b.add(b.op("ABS", x), 2)], x, y)

    data = make_model(body, tensor(shape), tensor(shape))
    new = apply_rule(data, inline_composite)
    assert op_names(new) == ["MUL", "ABS", "ADD"]
    assert_same(data, new)


def with_variable(is_written):
    def handle(build):
        return build.op("VAR_HANDLE", type="RESOURCE", shape=[], shared_name="v", container="")

    def initialise(build):
        build.ops("ASSIGN_VARIABLE", handle(build), build.constant([1, 2, 3]), like=0)
        return []

    def body(build, x):
        call(build, "CALL_ONCE", "CallOnceOptions", [], [subgraph(build, initialise, [])], [])
        variable = handle(build)
        total = build.add(x, build.op("READ_VARIABLE", variable, type="FLOAT32", shape=[3]))
        if is_written:
            build.ops("ASSIGN_VARIABLE", variable, total, like=0)
        return total

    return make_model(body, tensor([3]))


def test_only_a_variable_that_is_never_written_becomes_a_constant():
    data = with_variable(is_written=False)
    new = apply_rule(data, frozen_variables)
    assert op_names(new) == ["ADD"]
    assert_same(data, new)
    assert not any(isinstance(each, Value) for each in frozen_variables.edit(settled(with_variable(True))))
