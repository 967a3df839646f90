import random
from functools import cache

import pytest
from ai_edge_litert import schema_py_generated as schema

from tests.support.model_builder import pack_model
from tests.support.oracles.prediction import predict
from tests.support.oracles.vela import ACCELERATORS
from tests.support.sweep.edges.ethos import texts
from tests.support.sweep.notation import build
from tflite_partition import load
from tflite_partition.delegates.chain import Options, apply_chain
from tflite_partition.delegates.registry import resolve
from tflite_partition.delegates.what_if import WhatIf
from tflite_partition.errors import ModelError
from tflite_partition.format.load.sources import load_one

NPUS = list(ACCELERATORS)
DILATED = (
    "SPACE_TO_BATCH_ND i8[1,8,8,1]q i32[2]=2 i32[2,2]=0 -> i8[4,4,4,1]q; "
    "CONV_2D %0 i8[1,3,3,1]q= i32[1] -> i8[4,2,2,1]q padding=VALID; "
    "BATCH_TO_SPACE_ND %1 i32[2]=2 i32[2,2]=0 -> i8[1,4,4,1]q"
)
built = cache(build)


@cache
def plan_for(text, npu):
    return predict(built(text), [npu])


def warning_for(text, npu):
    return resolve(npu).warning(load(built(text)))


def on_cpu(plan):
    return [node for subset in plan.subsets[0] if not subset.delegate for node in subset.nodes]


def reasons(plan):
    return [plan.outcomes[0].reason(0, node) for node in on_cpu(plan)]


@pytest.mark.parametrize(
    ("text", "rule", "found"),
    [
        ("ADD f32[4] f32[4] -> f32[4]", "tensor-type", "type is FLOAT32 (input 0)"),
        (
            "RELU i8[1,4]q -> i8[1,4]q | 1 signature=1,-1",
            "static-shape",
            "shape signature is [1, -1] (output 0)",
        ),
        ("MEAN i8[2,2,2,4]q i32[2]=1,2 -> i8[2,4]q", "mean-batch", "batch is 2"),
        (
            "FULLY_CONNECTED u8[1,40000]q u8[1,40000]q=255 - -> u8[1,1]q",
            "weight-sum",
            "a channel's sum is 10,200,000",
        ),
    ],
)
def test_a_reason_gives_the_value_found(text, rule, found):
    [reason] = reasons(plan_for(text, "ethos-u55"))
    assert (reason.rule, reason.found) == (rule, found)


def test_the_warning_on_an_uncompilable_model_names_the_node():
    warning = warning_for("RELU f32[4] -> f32[4]; HARD_SWISH %0 -> f32[4]", "ethos-u85")
    assert "HARD_SWISH at node 1 of subgraph 0 breaks the rule eight-bit-input" in warning


def test_the_warning_on_an_empty_constant_names_the_tensor():
    warning = warning_for("RESHAPE i8[1]q i32[0]= -> i8[]q", "ethos-u55")
    assert "RESHAPE at node 0 reads tensor 1, a constant without data" in warning


def test_fixing_a_convolution_brings_the_nodes_that_it_absorbs():
    before = [reason.rule for reason in reasons(plan_for(DILATED, "ethos-u55"))]
    assert before == ["follows-convolution", "constant-bias", "follows-convolution"]
    chain = [resolve("ethos-u55")]
    options = Options(what_if=WhatIf(chain, supported=["constant-bias"]))
    assert on_cpu(apply_chain(load_one(built(DILATED)), chain, options)) == []


def test_a_model_that_vela_compiled_is_on_the_npu():
    assert on_cpu(plan_for("ethos-u i8[4]q -> i8[4]q", "ethos-u55")) == []


def damage(model, rng):
    graph = model.subgraphs[0]
    operator, tensor = rng.choice(graph.operators), rng.choice(graph.tensors)
    match rng.randrange(6):
        case 0:
            operator.inputs = [rng.choice([index, -1]) for index in operator.inputs]
        case 1:
            operator.inputs = rng.sample(list(operator.inputs), rng.randint(0, len(operator.inputs)))
        case 2:
            operator.outputs = rng.choice([[], [-1]])
        case 3:
            operator.builtinOptions = None
        case 4:
            tensor.shape = [rng.choice([-1, 0, 1, 3, 2**31 - 1]) for _ in range(rng.randrange(7))]
        case 5:
            tensor.type = rng.randrange(18)


def test_every_node_of_a_damaged_model_is_taken_or_has_a_reason():
    rng, judged = random.Random(1), 0
    for text in texts():
        model = schema.ModelT.InitFromPackedBuf(built(text))
        damage(model, rng)
        try:
            plan = predict(pack_model(model), [rng.choice(NPUS)])
        except ModelError:
            continue
        judged += 1
        assert all(reason.found for reason in reasons(plan)), text
    assert judged > len(texts()) / 2
