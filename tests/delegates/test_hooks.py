"""What a delegate can do beside its rules, tried with small delegates."""

import json
import sys
from dataclasses import replace
from importlib.resources import files
from random import Random
from types import SimpleNamespace

import jsonschema
import numpy as np
import pytest

from tests.support.model_builder import ModelBuilder
from tflite_partition import ConfigError, load, partition
from tflite_partition.analysis.entry import model_entry
from tflite_partition.analysis.report import Report
from tflite_partition.delegates.chain import Options, apply_chain
from tflite_partition.delegates.delegate import Delegate
from tflite_partition.delegates.findings import Hazard, NodeFailure, ReportSection
from tflite_partition.delegates.registry import BUILT_IN, resolve
from tflite_partition.delegates.rule import RuleBook
from tflite_partition.delegates.scope import Scope
from tflite_partition.facts.model_facts import Facts
from tflite_partition.facts.prepare import Preparer
from tflite_partition.partitioner.subsets import ExecutionPlan

SCHEMA = json.loads(files("tflite_partition.render").joinpath("report.schema.json").read_text())


class TakesAbs(Delegate):
    name = "abs"
    host = "Interpreter"
    rules = RuleBook({"ABS": ()})


class StaticNeg(Delegate):
    name = "neg"
    static_only = True
    rules = RuleBook({"NEG": ()})


class Failing(TakesAbs):
    in_invoke = False

    def failures(self, offer):
        for node in offer.taken[:1]:
            yield NodeFailure(
                "no-abs", self.name, 0, node.index, "It breaks.", "E: abs", "Avoid it.", self.in_invoke
            )


def two_branches():
    """ABS, NEG, ABS, NEG: the ABS nodes are one NodeSubset, and two runs."""
    builder = ModelBuilder()
    graph = builder.main
    graph.outputs = [graph.apply("NEG", [graph.apply("ABS", [graph.input([4])])]) for _ in range(2)]
    return load(builder.pack())


def report(*delegates):
    return Report(apply_chain(two_branches(), delegates), Options())


def entry(*delegates):
    found = json.loads(json.dumps(model_entry(report(*delegates))))
    jsonschema.validate({"schema_version": 1, "models": [found]}, SCHEMA)
    return found


def steps(found):
    return [(subset["delegate"], subset["nodes"]) for subset in found["subgraphs"][0]["subsets"]]


def test_a_failure_is_listed_and_its_delegate_stays():
    found = entry(resolve("ops:NEG"), Failing())
    assert found["failures"] == [
        {"id": "no-abs", "delegate": "abs", "subgraph": 0, "node": 0, "message": "It breaks."}
        | {"log": "E: abs", "workaround": "Avoid it.", "in_invoke": False}
    ]
    assert steps(found) == [("abs", [0, 2]), ("ops", [1, 3])]


def test_after_a_static_only_delegate_a_failure_removes_both():
    found = entry(StaticNeg(), Failing())
    assert steps(found) == [(None, [0, 1, 2, 3])]
    assert [(each["refused"], bool(each["removed"])) for each in found["delegates"]] == [(None, True)] * 2
    assert {reason["rule"] for reason in found["subgraphs"][0]["reasons"]} == {"delegate-removed"}
    assert (len(found["failures"]), len(found["warnings"])) == (1, 2)


@pytest.mark.parametrize("trait", [{"in_invoke": True}, {"host": "Micro"}])
def test_failures_that_remove_nothing(trait):
    found = entry(StaticNeg(), type("Late", (Failing,), trait)())
    assert (steps(found), len(found["failures"])) == ([("abs", [0, 2]), ("neg", [1, 3])], 1)


def test_a_hazard_is_a_warning_and_no_failure():
    class Risky(TakesAbs):
        def hazards(self, offer):
            yield Hazard("gl", self.name, 0, offer.made[0].nodes, "OpenGL crashes.", "a bug report")

    found = entry(Risky())
    assert (found["failures"], found["hazards"][0]["nodes"]) == ([], [0, 2])
    [warning] = found["warnings"]
    assert warning.startswith("abs, at nodes 0")
    assert warning.endswith("OpenGL crashes. Source: a bug report")


def test_a_refusal_leaves_the_other_delegates():
    class Refusing(TakesAbs):
        def refusal(self, facts):
            return f"it has {len(facts.model.subgraphs[0].inputs)} inputs"

    found = entry(StaticNeg(), Refusing())
    assert [each["refused"] for each in found["delegates"]] == [None, "it has 2 inputs"]
    assert steps(found) == [(None, [0, 2]), ("neg", [1, 3])]


def test_runs_are_partitions_and_reordering_gathers_them():
    class InRuns(TakesAbs):
        grouping = "runs"

    found = entry(InRuns())
    assert steps(found) == [("abs", [0]), (None, [1]), ("abs", [2]), (None, [3])]
    assert found["reorder"]["after"] == {"nodes": 2, "partitions": 1, "macs": 8}
    assert found["blockers"][0]["after"] == {"nodes": 4, "partitions": 1, "macs": 16}
    assert report(InRuns()).reordering.orders == {0: (0, 2, 1, 3)}
    assert steps(entry(InRuns(), StaticNeg())) == [("abs", [0]), ("abs", [2]), ("neg", [1, 3])]


def test_a_section_sees_the_whole_plan():
    class Counting(TakesAbs):
        def section(self, plan):
            return ReportSection(self.name, "Steps", ["Some."], {"steps": len(plan.subsets[0])})

    assert entry(Counting(), StaticNeg())["abs"] == {"steps": 2}
    assert [each.title for each in report(Counting(), Counting()).sections] == ["Steps"]


def test_a_versioned_name_is_bare_in_reports_and_free_for_a_file(monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "tflite_partition.delegates.abs", SimpleNamespace(TakesAbs=TakesAbs))
    for name in ("abs", "abs@2.1"):
        monkeypatch.setitem(BUILT_IN, name, ("abs", "TakesAbs"))
    [described] = partition(two_branches(), "ABS@2.1").to_dict()["delegates"]
    assert (described["name"], described["version"], resolve("abs").version) == ("abs", "2.1", None)
    with pytest.raises(ConfigError, match=r"choose from abs, abs@2\.1$"):
        resolve("abs@3")
    (tmp_path / "own.toml").write_text('schema_version = 1\nname = "abs"\nops = ["NEG"]')
    assert partition(two_branches(), tmp_path / "own.toml").subsets()[1][:2] == ("abs", (1, 3))


def test_prepare_runs_once_for_rules_costs_and_several_plans(monkeypatch):
    walks, run = [], Preparer.walk
    monkeypatch.setattr(Preparer, "walk", lambda *arguments: walks.append(1) or run(*arguments))
    facts = Facts(two_branches())
    for name in ("gpu", "gpu-classic", "xnnpack"):
        model_entry(
            Report(apply_chain(facts.model, [resolve("flex"), resolve(name)], facts=facts), Options())
        )
    assert len(walks) == 1
    with pytest.raises(ValueError, match="another model"):
        apply_chain(two_branches(), [], facts=facts)


def test_plans_of_one_model_share_dependencies_only_under_the_same_order():
    facts = Facts(two_branches())
    first, second, ordered = (
        apply_chain(facts.model, [resolve(name)], Options(preserve_order=keeps), facts).outcomes[0].offers[0]
        for name, keeps in (("xnnpack", False), ("flex", False), ("flex", True))
    )
    assert first.scope.plan is second.scope.plan
    assert ordered.scope.plan.preserve_order and not second.scope.plan.preserve_order


def test_every_broken_rule_is_listed_on_request():
    builder = ModelBuilder()
    graph = builder.main
    graph.apply("ADD", [graph.input([1] * 7, "INT64"), graph.constant(np.ones(1), "INT64")])
    graph.apply("ADD", [graph.input([1])])  # later rules count on a second input
    graph.apply("ABS", [graph.input([1])])
    xnnpack = resolve("xnnpack")
    offer = apply_chain(load(builder.pack()), [xnnpack]).outcomes[0].offers[0]
    several, malformed, fine = (xnnpack.broken_rules(node, offer.scope) for node in offer.scope.nodes)
    assert several[0] == offer.rejected[0]
    assert [reason.rule for reason in several] == ["max-rank", "type-float-or-8-bit"]
    assert (malformed[0].rule, fine) == ("operand-count", [])


@pytest.mark.parametrize("name", ["xnnpack", "gpu", "gpu-classic"])
@pytest.mark.parametrize(
    ("shape", "type"),
    [([2], "FLOAT32"), ([2], "INT8"), ([2], "INT64"), ([0], "FLOAT32"), ([1] * 7, "FLOAT32")],
)
def test_a_node_unlike_the_earlier_ones_is_judged_whole(name, shape, type):
    builder = ModelBuilder()
    graph = builder.main
    for x in [graph.input([2])] * 40 + [graph.input(shape, type)]:
        graph.apply("TANH", [x])
    book = resolve(name).rules
    scope = apply_chain(load(builder.pack()), [TakesAbs()]).outcomes[0].offers[0].scope
    alone = {node.index: reason for node in scope.nodes if (reason := book.judge(node, scope))}
    assert book.rejected(scope.nodes, scope) == alone


@pytest.mark.parametrize("name", ["xnnpack", "xnnpack@2.18", "gpu", "gpu-classic", "coreml", "edgetpu"])
def test_skipping_settled_rules_changes_no_verdict(name, models):
    """On real graphs in which a tenth of the tensors have another type, shape or constness."""
    book, random = resolve(name).rules, Random(0)
    for path in sorted(models.glob("cnn_*.tflite")) * 3:
        model = load(path)
        graph = model.subgraphs[0]
        changes = [{"type": "INT8"}, {"type": "FLOAT32"}, {"is_embedded": False}, *[{}] * 40]
        tensors = [
            replace(each, **random.choice([*changes, {"shape": (0,) * each.rank}, {"shape": (1,) * 7}]))
            for each in graph.tensors
        ]
        scope = Scope(model, ExecutionPlan(graph), tensors)
        alone = {node.index: reason for node in graph.nodes if (reason := book.judge(node, scope))}
        assert book.rejected(graph.nodes * 32, scope) == alone
