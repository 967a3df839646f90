"""Record what the real delegate does with its edge cases, and find a case for each (op, rule) pair.

What is recorded already and still holds is kept; delete a line or a file to have it made again.
Exit status 1 if a pair is left with neither a case nor an entry in unbreakable.toml, or a rule is wrong.
"""

import argparse
import gc
import sys
from itertools import groupby

from tests.support.rules import records
from tests.support.rules.answers import agrees, ask_oracle
from tests.support.rules.pairs import delegate_named, effect_of_deleting, model_of, pairs_of, plan_of
from tests.support.rules.search import Search
from tests.support.sweep.edges import edge_texts


def record_edges(name: str) -> dict[str, str]:
    known = records.edge_answers(name)
    answers = {text: known.get(text) or ask_oracle(name, model_of(text)).answer for text in edge_texts(name)}
    records.write_edge_answers(name, answers)
    return answers


def record_rules(name: str, edges: dict[str, str], tries: int) -> bool:
    delegate = delegate_named(name)
    cases = {
        pair: case
        for pair, case in records.rule_cases(name).items()
        if agrees(plan := plan_of(case.text, delegate), case.answer) and effect_of_deleting(pair, plan)
    }
    wanted = sorted(pairs_of(delegate) - cases.keys() - records.unbreakable(name).keys())
    search = Search(name, edges, tries)
    others = [records.rule_cases(other) for other in records.recorded_delegates() if other != name]
    gc.freeze()  # spares each collection, and each fork, the models that the search starts from
    for op, group in groupby(wanted, lambda pair: pair.op):
        pairs = list(group)
        hints = [other[pair].text for other in others for pair in pairs if pair in other]
        search.run(op, [pair.rule for pair in pairs], dict.fromkeys(hints))
        records.write_rule_cases(name, cases | search.found)  # an interrupted search loses little
    cases |= search.found
    records.write_rule_cases(name, cases)

    known = records.known_disagreements(name)
    wrong = {pair: case for pair, case in search.disagreements.items() if case.text not in known}
    for pair, case in wrong.items():
        print(f"{name}: disagreement: {pair}: {case.text} => {case.answer}")
    missing = [pair for pair in wanted if pair not in cases]
    for pair in missing:
        said = "; ".join(log for log, _ in search.obstacles[pair].most_common(2))
        print(
            f"{name}: no case: {pair}: {said or 'no model that was tried both breaks it and gets an answer'}"
        )
    print(f"{name}: {len(search.found)} cases added, {len(missing)} missing, {len(wrong)} disagreements")
    return not missing and not wrong


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m scripts.record_rules", description=__doc__)
    parser.add_argument("delegates", nargs="*", default=records.recorded_delegates())
    parser.add_argument("--tries", type=int, default=500, help="mutated models for each op")
    given = parser.parse_args()
    whole = [record_rules(name, record_edges(name), given.tries) for name in given.delegates]
    return 0 if all(whole) else 1


if __name__ == "__main__":
    sys.exit(main())
