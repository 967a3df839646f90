"""The records of the ops: on damaged nodes, and against the real kernels."""

from contextlib import suppress
from random import Random

import numpy as np
import pytest

from tests.support.damage import damaged
from tests.support.fixing import finite_model, make_model, random_inputs, run, saved, scaled, tensor
from tests.support.oracles.isolation import isolated
from tests.support.sweep.generic import generic_cases
from tflite_partition import load
from tflite_partition.draft.builder import Builder
from tflite_partition.draft.declared_shapes import infer_shapes
from tflite_partition.draft.read import draft_of
from tflite_partition.draft.view import DraftRanges
from tflite_partition.errors import ModelError, NoAnswer
from tflite_partition.facts.model_facts import Facts
from tflite_partition.facts.resize_check import ResizeCheck
from tflite_partition.graph.schema import Op
from tflite_partition.graph.types import FLOAT16_MAX, FLOAT32_MAX
from tflite_partition.ops.definition import DEFINITIONS
from tflite_partition.ops.intervals import of_type
from tflite_partition.ops.view import FrozenView


def test_every_builtin_has_a_record():
    assert DEFINITIONS.keys() == set(Op) - {Op.CUSTOM}


def test_a_code_newer_than_the_schema_is_a_member():
    assert Op("UNKNOWN_300") == "UNKNOWN_300"
    with pytest.raises(ValueError, match="CONV2D"):
        Op("CONV2D")


def test_a_mistyped_option_is_no_fact_about_the_model():
    model = load(make_model(lambda b, x: b.op("SOFTMAX", x, beta=2.0), tensor([4])))
    op = FrozenView(model.subgraphs[0].nodes[0], model.subgraphs[0].tensors)
    assert op.option("beta") == 2
    with pytest.raises(KeyError):
        op.option("betta")


@pytest.mark.parametrize("rate", [1, 0.3])
def test_rules_raise_only_our_errors_on_damaged_nodes(rate):
    random, refused = Random(rate), 0
    for case in generic_cases(seed=5, count=2):
        try:
            model = load(damaged(case.model, random, rate))
        except ModelError:
            continue
        facts, draft = Facts(model), draft_of(model)
        facts.macs(0)
        for each in facts.prepared(0).tensors:
            facts.ranges(0).of(each)
        refused += bool(ResizeCheck(model, 0, {}).rejections)
        with suppress(NoAnswer):
            infer_shapes(draft, {})
    assert refused > 20


def with_bounded_floats(case):
    """Each float input is clamped first, so that the rules have a range to start from."""
    draft = draft_of(load(case.model))
    graph = draft.graphs[0]
    for x in graph.inputs:
        if x.type == "FLOAT32":
            readers = list(x.uses)
            build = Builder(draft, graph, graph.nodes[0])
            clamped = build.op("RELU_N1_TO_1", x)
            for node in readers:
                graph.set_inputs(node, [clamped if each is x else each for each in node.inputs])
    return saved(draft)


def test_the_kernels_stay_inside_the_ranges():
    bounded = set()
    for case in generic_cases(2, 2, [op for op, record in DEFINITIONS.items() if record.bounds]):
        try:
            data = with_bounded_floats(case)
            outputs = isolated(run, data, random_inputs(data)).value
        except TypeError:  # numpy lacks the type
            continue
        model, draft = load(data), draft_of(load(data))
        facts = Facts(model)
        for index, value, real in zip(
            model.subgraphs[0].outputs, draft.graphs[0].outputs, outputs or (), strict=False
        ):
            found = facts.ranges(0).of(facts.prepared(0).tensors[index])
            for low, high, _ in (found, DraftRanges().of(value)) if real.dtype.kind in "fiub" else ():
                assert not ((real < low) | (real > high)).any(), case.name
            if found != of_type(value.type):
                bounded.add(model.subgraphs[0].nodes[-1].op)
    assert len(bounded) > 50


def is_finite(data, largest=FLOAT32_MAX):
    facts = Facts(model := load(data))
    return facts.ranges(0, largest).is_finite(facts.prepared(0).tensors[model.subgraphs[0].outputs[0]])


def test_nothing_is_known_of_a_float_input():
    assert not is_finite(make_model(lambda b, x: b.op("RELU6", x), tensor([4])))  # it keeps a NaN


def test_finite_depends_on_the_type_that_the_target_computes_in():
    def dense(b, x):
        return b.op("FULLY_CONNECTED", x, b.constant(np.full((2, 64), 500.0)), None)

    assert is_finite(finite_model(dense, [1, 64]))
    assert not is_finite(finite_model(dense, [1, 64]), FLOAT16_MAX)


def test_a_quotient_is_finite_only_where_its_divisor_keeps_clear_of_zero():
    assert not is_finite(finite_model(lambda b, x: b.div(1, b.op("ABS", x)), [4]))
    assert is_finite(finite_model(lambda b, x: b.div(1, b.add(b.op("ABS", x), 0.5)), [4]))


def test_a_long_chain_needs_no_recursion():
    def chain(b, x):
        x = b.op("DEQUANTIZE", x)
        for _ in range(3000):
            x = b.op("TANH", x)
        return x

    assert is_finite(make_model(chain, tensor([1], "INT8", scaled(0.1))))
