"""What the recorded plans do not show: levels, reasons, limits, failures and hazards."""

import pytest

from tests.support.oracles import nnapi
from tests.support.oracles.isolation import isolated
from tests.support.oracles.prediction import plans_of, predict
from tests.support.sweep.notation import build
from tflite_partition.delegates.chain import Options, apply_chain
from tflite_partition.delegates.registry import resolve
from tflite_partition.format.load.sources import load_one

X = "f32[1,2,2,4]"
WIDE_PAD = f"PAD {{x}} i64[4,2]=0 -> {X}"


def dropped(node, *weights):
    """Three partitions of two nodes and then this node alone, which reads `{x}` and float16 `{0}`, `{1}`."""
    nodes = [f"DEQUANTIZE v3 f16[{shape}]= -> f32[{shape}]" for shape in weights]
    last = X
    for op in ("RELU", "RELU", "ZEROS_LIKE") * 3:
        nodes.append(f"{op} {last} -> {X}")
        last = f"%{len(nodes) - 1}"
    return "; ".join([*nodes, node.format("%0", "%1", x=last)])


HALF_CONVOLUTION = dropped(f"CONV_2D {{x}} {{0}} {{1}} -> {X}", "4,1,1,4", "4")
# By name: the level, the model, and the failure's id with its node.
LOADING = {
    "INT64 paddings": (31, WIDE_PAD.format(x=X), ("operand-type", 0)),
    "INT64 paddings, driver not asked": (28, WIDE_PAD.format(x=X), ("operand-type", 0)),
    "INT64 paddings, op not known": (27, WIDE_PAD.format(x=X), None),
    "INT64 paddings, dropped": (29, dropped(WIDE_PAD), ("operand-type", 9)),
    "INT64 paddings, dropped unbuilt": (28, dropped(WIDE_PAD), None),
    "INT64 axis": (31, "ARG_MAX f32[4] i64[]=0 -> i32[] output_type=INT32", None),
    "INT64 sizes": (31, "FILL i64[1]=4 f32[] -> f32[4]", None),
    "INT64 result": (31, "FILL i32[1]=4 i64[] -> i64[4]", ("operand-type", 0)),
    "INT64 bias, error ignored": (
        31,
        "TRANSPOSE_CONV v3 i32[4]=1,2,2,4 i8[4,1,1,4]q= i16[1,2,2,4]q i64[4]q= -> i16[1,2,2,4]q",
        None,
    ),
    "INT64 bias": (31, "CONV_2D i16[1,2,2,4]q i8[4,1,1,4]q= i64[4]q= -> i16[1,2,2,4]q", ("operand-type", 0)),
    "INT4 filter": (31, f"CONV_2D {X} i4[4,1,1,4]q= f32[4]= -> {X}", ("operand-type", 0)),
    "float16 bias": (31, HALF_CONVOLUTION, ("float16-partition-dropped", 11)),
    "float16 addend": (27, dropped(f"ADD {{x}} {{0}} -> {X}", "4"), ("float16-partition-dropped", 10)),
    "float16 filter alone": (31, dropped(f"CONV_2D {{x}} {{0}} f32[4]= -> {X}", "4,1,1,4"), None),
    "float16 slopes": (31, dropped(f"PRELU {{x}} {{0}} -> {X}", "4"), None),
    "float16 weights unread": (31, dropped(f"RELU {{x}} -> {X}", "4"), None),
}


@pytest.fixture
def ask(oracles):
    nnapi.constructor()
    return lambda text, *options: isolated(nnapi.nnapi_plans, build(text), *options)


def test_the_bare_name_is_the_newest_level():
    assert (resolve("nnapi").full_name, resolve("nnapi@28").name) == ("nnapi@31", "nnapi")
    assert resolve("nnapi").rules is resolve("nnapi@31").rules


def test_level_30_has_the_rules_of_31_whose_answers_are_recorded():
    assert resolve("nnapi@30").rules == resolve("nnapi@31").rules != resolve("nnapi@29").rules


@pytest.mark.parametrize(
    ("level", "text", "rule", "found"),
    [
        (27, "SUB f32[4] f32[4] -> f32[4]", "unsupported-op", "op is SUB, which needs API level 28"),
        (31, "GELU f32[4] -> f32[4]", "unsupported-op", "op is GELU"),
        (28, "TANH i8[4]q -> i8[4]q", "type-float", "type is INT8 (input 0)"),
        (31, "ADD f32[1] f32[1,1,1,1,4] -> f32[1,1,1,1,4]", "max-rank", "rank is 5 (input 1)"),
        (
            28,
            "FULLY_CONNECTED f32[1,4] i8[4,4]q= - -> f32[1,4]",
            "dynamic-range",
            "the weights are INT8 (input 1)",
        ),
    ],
)
def test_a_reason_says_what_was_found(level, text, rule, found):
    reason = predict(build(text), [f"nnapi@{level}"]).outcomes[0].reason(0, 0)
    assert (reason.rule, reason.found) == (rule, found)


@pytest.mark.parametrize(("level", "text", "failure"), LOADING.values(), ids=LOADING)
def test_a_failure_names_its_node_and_removes_the_delegate(level, text, failure):
    plan = predict(build(text), [f"nnapi@{level}"])
    assert [(each.id, each.node) for each in plan.failures] == ([failure] if failure else [])
    assert bool(plan.outcomes[0].removed) == bool(failure)


@pytest.mark.parametrize(("level", "text", "failure"), LOADING.values(), ids=LOADING)
def test_the_real_delegate_fails_with_our_log_line_or_has_our_plan(ask, level, text, failure):
    plan, real = predict(build(text), [f"nnapi@{level}"]), ask(text, level)
    assert real.value == (None if failure else plans_of(plan))
    assert all(each.log in real.log for each in plan.failures)


def test_lifting_the_limit_cures_stranded_float16_weights(ask):
    plan = apply_chain(load_one(build(HALF_CONVOLUTION)), [resolve("nnapi")], Options(max_partitions=0))
    assert (plan.failures, len(plan.outcomes[0].offers[0].made)) == ([], 4)
    assert ask(HALF_CONVOLUTION, 31, 0).value == plans_of(plan)


def test_a_dropped_prelu_with_float16_slopes_is_a_hazard():
    plan = predict(build(LOADING["float16 slopes"][1]), ["nnapi"])
    assert [(each.id, each.nodes) for each in plan.hazards] == [("float16-misread", (10,))]


def test_a_cosine_is_a_hazard_at_the_levels_where_the_real_delegate_crashes(ask):
    text = "COS f32[4] -> f32[4]"
    for level, hazards in ((28, []), (29, ["cos-crash"])):
        assert [each.id for each in predict(build(text), [f"nnapi@{level}"]).hazards] == hazards
        assert ("the process died" in ask(text, level).log) == bool(hazards)


def test_the_report_says_that_it_is_an_upper_bound_and_deprecated(run_cli, tmp_path):
    (tmp_path / "relu.tflite").write_bytes(build("RELU f32[4] -> f32[4]"))
    said = " ".join(run_cli(tmp_path / "relu.tflite", "-d", "nnapi@29").out.split())
    assert "driver can refuse more" in said and "deprecated NNAPI" in said
