import os
import random

import pytest
from ai_edge_litert.compiled_model import CompiledModel

from tests.support.model_builder import ModelBuilder, make_table, pack_model
from tests.support.oracles.interpreter import interpreter_plans
from tests.support.oracles.isolation import isolated
from tests.support.oracles.prediction import plans_of, predict
from tests.support.sweep.edges import xnnpack_graphs, xnnpack_nodes
from tests.support.sweep.edges.xnnpack import edited
from tflite_partition.delegates.xnnpack import Xnnpack
from tflite_partition.errors import ModelError
from tflite_partition.partitioner.selection import Limits

DEQUANTIZED = "DEQUANTIZE f16[4]= -> f32[4]; ADD f32[4] %0 -> f32[4]; SIGN %0 -> f32[4]"
VARIABLE = "VAR_HANDLE -> f32[]; READ_VARIABLE %0 -> f32[4]; ASSIGN_VARIABLE %0 f32[2] -> | 0 type=RESOURCE"


def offer_of(line):
    return predict(pack_model(edited(line)), ["xnnpack"]).outcomes[0].offers[0]


def checked_plan(model, chain):
    plan, truth = predict(model, chain), isolated(interpreter_plans, model, chain)
    assert plans_of(plan) == truth.value, truth.log
    return plan


@pytest.mark.parametrize(
    ("line", "node", "rule", "found"),
    [
        ("SIGN f32[4] -> f32[4]", 0, "unsupported-op", "op is SIGN"),
        ("ADD i32[4] i32[4] -> i32[4]", 0, "type-float-or-8-bit", "type is INT32 (input 0)"),
        ("ABS f32[1,1,1,1,1,1,2] -> f32[2]", 0, "max-rank", "rank is 7 (input 0)"),
        ("FULLY_CONNECTED f32[1,4] f32[4,4] -> f32[1,4]", 0, "constant-weights", "input 1 is not constant"),
        ("RESHAPE f32[2,2] i32[1]=-1 -> f32[4]", 0, "reshape-flatten", "new shape is [-1]"),
        ("ADD i8[4]q i8[4]q -> i8[4]q | 1 scale=1", 0, "add-scale-ratio", "ratio is 256 (input 1)"),
        (DEQUANTIZED, 0, "weights-read-elsewhere", "node 2 (SIGN) reads them"),
        (VARIABLE, 2, "variable-value", "it is FLOAT32 [2] after FLOAT32 [4]"),
    ],
)
def test_a_reason_names_the_rule_and_the_value(line, node, rule, found):
    reason = offer_of(line).reasons[node]
    assert (reason.rule, reason.found) == (rule, found)


def test_an_id_has_one_sentence():
    book = Xnnpack.rules
    pairs = {(rule.id, rule.sentence) for rules in book.ops.values() for rule in rules} | {*book.afterwards}
    ids, sentences = zip(*pairs, strict=True)
    assert len(set(ids)) == len(set(sentences)) == len(pairs)


def test_supporting_the_reader_of_unpacked_weights_brings_them_along():
    offer = offer_of(DEQUANTIZED)
    assert offer.selection.claims == [{1}]
    assert Xnnpack().select(offer.scope, (), Limits()).claims == [{0, 1, 2}]


def test_keeping_a_handle_off_keeps_its_variable_off():
    selection = Xnnpack().select(offer_of(VARIABLE).scope, {0}, Limits())
    assert selection.claims == [set()]
    assert {reason.rule for reason in selection.reasons.values()} == {"variable-handle"}


def test_weights_that_an_earlier_delegate_reads_are_unpacked_on_the_cpu():
    plan = checked_plan(pack_model(edited(DEQUANTIZED)), ["ops:SIGN", "xnnpack"])
    assert plan.outcomes[1].reason(0, 0).found == "a partition of ops reads them"


@pytest.mark.parametrize(("first", "second_subgraph"), [("ops:ABS", None), ("ops:SIGN", "xnnpack")])
def test_no_subgraph_gets_xnnpack_once_the_first_is_fully_delegated(first, second_subgraph):
    builder = ModelBuilder()
    for graph, op in ((builder.main, "ABS"), (builder.subgraph("other"), "NEG")):
        graph.outputs = [graph.apply(op, [graph.input([4])])]
    plan = checked_plan(builder.pack(), [first, "xnnpack"])
    assert plan.subsets[1][0].delegate == second_subgraph
    assert (plan.outcomes[1].reason(1, 0) is None) == (second_subgraph is not None)


def test_weights_in_another_file_get_the_plan_of_compiled_model(tmp_path):
    model = edited("FULLY_CONNECTED f32[1,4] f32[4,4] -> f32[1,4]")
    model.subgraphs[0].inputs, model.subgraphs[0].tensors[1].externalBuffer = [0], 1
    model.externalBufferGroups = [make_table("ExternalBufferGroup", name=name) for name in ("", "w.bin")]
    model.externalBuffers = [make_table("ExternalBuffer", id=1, group=1, length=64)]
    path = tmp_path / "model.tflite"
    path.write_bytes(pack_model(model))
    (tmp_path / "w.bin").write_bytes(bytes(64))
    plan = predict(path.read_bytes(), ["xnnpack"])
    assert [subset.delegate for subset in plan.subsets[0]] == ["xnnpack"]
    assert "CompiledModel" in plan.outcomes[0].assumptions[0]

    def is_all_delegated():
        os.chdir(tmp_path)
        return CompiledModel.from_file(str(path)).is_fully_accelerated()

    answer = isolated(is_all_delegated)
    assert answer.value, answer.log


def damage(model, draw):
    main = model.subgraphs[0]
    operator, tensor = draw.choice(main.operators), draw.choice(main.tensors)
    match draw.randrange(5):
        case 0:
            operator.inputs = [*operator.inputs][: draw.randrange(5)] + [-1] * draw.randrange(2)
        case 1:
            operator.outputs = draw.choice([[], [-1]])
        case 2:
            tensor.shape = [draw.choice([-1, 0, 1, 4]) for _ in range(draw.randrange(6))]
        case 3:
            operator.builtinOptionsType, operator.builtinOptions, operator.customOptions = 0, None, None
        case 4:
            scales = [draw.choice([0.0, 1.0, float("nan")])] * draw.randrange(1, 3)
            tensor.quantization = make_table(
                "QuantizationParameters",
                scale=scales,
                zero_point=[0] * draw.randrange(3),
                quantized_dimension=draw.randrange(-1, 6),
            )


def test_every_node_of_a_damaged_model_is_taken_or_has_a_reason():
    draw, judged = random.Random(1), 0
    for line in (*xnnpack_nodes.lines(), *xnnpack_graphs.lines()):
        model = edited(line)
        damage(model, draw)
        try:
            plan = predict(pack_model(model), ["xnnpack"])
        except ModelError:
            continue
        if plan.model.subgraphs[0].left_out:
            continue
        offer, judged = plan.outcomes[0].offers[0], judged + 1
        taken = {node for subset in offer.made for node in subset.nodes}
        assert taken == {node.index for node in offer.scope.nodes if node.index not in offer.reasons}, line
        assert not Xnnpack().select(offer.scope, (), Limits()).dropped
    assert judged > 500
