"""The search for a rule's case, and the check that deletes rules."""

import pytest

from scripts import check_rule_cases
from tests.support.rules import records
from tests.support.rules.answers import agrees, as_text
from tests.support.rules.pairs import Effect, Pair, delegate_named, effect_of_deleting, plan_of
from tests.support.rules.search import Search
from tests.support.rules.syntax import Line
from tests.support.sweep.edges import edge_texts
from tests.support.sweep.notation import build


def test_the_search_needs_no_edge_cases():
    search, rules = Search("xnnpack", {}, tries=400), ["max-rank", "type-float-or-8-bit"]
    search.run("ADD", rules)
    assert search.found.keys() == {Pair("ADD", rule) for rule in rules}
    for pair, (text, answer) in search.found.items():
        assert answer == "cpu(0)"
        assert effect_of_deleting(pair, plan_of(text, search.delegate)) == Effect.PLAN


@pytest.mark.parametrize(
    ("text", "outcome"),
    [
        ("ABS f32[1,1,1,1,1,1,2] -> f32[1,1,1,1,1,1,2]", "change the plan"),
        ("ABS f32[1,1,1,1,1,1,0] -> f32[1,1,1,1,1,1,0]", "change the reason"),
        ("ABS f32[1,1,1,1,1,1,2] $0 -> f32[2]", "are masked by another rule"),
    ],
)
def test_what_a_deleted_rule_changes(text, outcome):
    case = records.Recorded(text, "cpu(0)")
    assert check_rule_cases.outcome_of_deleting("xnnpack", Pair("ABS", "max-rank"), case) == outcome


def test_a_pair_without_a_case_is_reported(monkeypatch):
    monkeypatch.setattr(records, "rule_cases", lambda _: {})
    assert Pair("ADD", "max-rank") in check_rule_cases.outcomes("xnnpack")[check_rule_cases.NO_CASE]


def test_an_answer_holds_the_boundary_tensors():
    plan = plan_of("ABS f32[4] -> f32[4]; SIGN %0 -> f32[4]", delegate_named("xnnpack"))
    answer = as_text({0: [{"delegate": "xnnpack", "nodes": [0], "inputs": [0], "outputs": [1]}, 1]})
    assert answer == "xnnpack(0; 0 -> 1) cpu(1)"
    assert agrees(plan, answer)
    assert not agrees(plan, "xnnpack(0; 0 -> 2) cpu(1)")


def test_a_line_that_is_taken_apart_and_written_again_is_the_same_model():
    for text in [text for text in edge_texts("xnnpack") if "|" in text][::3]:
        assert build(str(Line(text))) == build(text), text
