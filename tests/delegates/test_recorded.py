"""The delegates against what the real ones did. docs/development/sweep.md says how to record."""

import pytest

from tests.support.oracles.vela import ACCELERATORS
from tests.support.rules import records
from tests.support.rules.answers import FAILS, agrees, ask_oracle
from tests.support.rules.pairs import delegate_named, effect_of_deleting, model_of, pairs_of, plan_of
from tests.support.sweep.coverage import Coverage
from tests.support.sweep.edges import edge_texts

DELEGATES = records.recorded_delegates()
SAMPLE_SIZE = 15

# The runtime loads no model with these ops, and CompiledModel none with a full LSTM's variable tensors.
# Vela is not asked about a model that it has compiled, and leaves every REVERSE_V2 off the U55.
NEVER_TAKEN = {
    "gpu": "STABLEHLO_BROADCAST_IN_DIM STABLEHLO_CBRT STABLEHLO_CLAMP STABLEHLO_REMAINDER "
    "STABLEHLO_SHIFT_LEFT custom:custom_call.absolute_positional_embedding "
    "custom:custom_call.rotary_positional_embedding",
    "ethos-u55": "REVERSE_V2 custom:ethos-u",
    "ethos-u65": "REVERSE_V2 custom:ethos-u",
    "ethos-u85": "custom:ethos-u",
}

pytestmark = pytest.mark.parametrize("name", DELEGATES, scope="module")


@pytest.fixture(scope="module")
def edges(name):
    """Our plan and the answer, for each case that the oracle takes."""
    delegate = delegate_named(name)
    return {
        text: (plan_of(text, delegate), answer)
        for text, answer in records.edge_answers(name).items()
        if answer != FAILS
    }


def test_the_record_is_of_the_current_edge_cases(name):
    assert list(records.edge_answers(name)) == edge_texts(name), f"run python -m scripts.record_rules {name}"


def test_every_plan_is_the_real_delegates(edges):
    assert len(edges) > 400
    assert {text: answer for text, (plan, answer) in edges.items() if not agrees(plan, answer)} == {}


def test_just_the_nodes_on_the_cpu_have_a_reason(name, edges):
    """Vela also takes nodes that it does not support, where it can work out their values."""
    for text, (plan, _) in edges.items():
        for index, subsets in enumerate(plan.subsets):
            for subset in (each for each in subsets if not (each.delegate and name in ACCELERATORS)):
                reasons = [plan.outcomes[0].reason(index, node) for node in subset.nodes]
                assert all(bool(why and why.found) == (subset.delegate is None) for why in reasons), text


def test_every_op_is_taken_and_every_reason_of_the_selection_is_given(name, edges):
    coverage, book = Coverage(), delegate_named(name).rules
    for plan, _ in edges.values():
        coverage.add(plan)
    assert book.ops.keys() - {op for _, op in coverage.taken} == set(NEVER_TAKEN.get(name, "").split())
    assert {rule for rule, _ in book.afterwards} <= {rule for _, rule in coverage.broken}


def test_every_pair_has_a_case_or_is_listed_as_unbreakable(name):
    listed = [*records.rule_cases(name), *records.unbreakable(name)]
    assert sorted(listed) == sorted(pairs_of(delegate_named(name))), (
        f"run python -m scripts.record_rules {name}"
    )


def test_each_pairs_case_breaks_it_and_has_the_real_delegates_plan(name):
    wrong = []
    for pair, (text, answer) in records.rule_cases(name).items():
        plan = plan_of(text, delegate_named(name))
        if not agrees(plan, answer) or not effect_of_deleting(pair, plan):
            wrong.append(f"{pair}: {text} => {answer}")
    assert wrong == []


def test_a_known_disagreement_is_listed_only_until_it_is_fixed(name):
    known = records.known_disagreements(name)
    assert [text for text in known if agrees(plan_of(text, delegate_named(name)), known[text])] == []


def test_the_oracle_still_answers_a_sample_as_recorded(name, oracles):
    cases = [*records.edge_answers(name).items(), *records.rule_cases(name).values()]
    sample = dict(cases[:: len(cases) // SAMPLE_SIZE]) | records.known_disagreements(name)
    assert {text: ask_oracle(name, model_of(text)).answer for text in sample} == sample
