"""Delete each (op, rule) pair in turn, and count what its recorded case notices. Needs no oracle.

Exit status 1 if a pair has no case and is not listed as unbreakable.
"""

import argparse
import sys
from collections import defaultdict

from tests.support.rules import records
from tests.support.rules.answers import agrees
from tests.support.rules.pairs import Pair, blamed, delegate_named, pairs_of, plan_of, without

NO_CASE = "have no case"
_OUTCOMES = ("change the plan", "change the reason", "are masked by another rule", "are unbreakable", NO_CASE)
_PLAN, _REASON, _MASKED, _UNBREAKABLE, _ = _OUTCOMES


def outcome_of_deleting(name: str, pair: Pair, case: records.Recorded) -> str:
    delegate = delegate_named(name)
    try:
        after = plan_of(case.text, without(delegate, pair))
    except Exception:  # a later rule relies on this one
        return _REASON
    if not agrees(after, case.answer):
        return _PLAN
    return _MASKED if blamed(after) == blamed(plan_of(case.text, delegate)) else _REASON


def outcomes(name: str) -> dict[str, list[Pair]]:
    cases, unbreakable, found = records.rule_cases(name), records.unbreakable(name), defaultdict(list)
    for pair in sorted(pairs_of(delegate_named(name))):
        if pair in cases:
            found[outcome_of_deleting(name, pair, cases[pair])].append(pair)
        else:
            found[_UNBREAKABLE if pair in unbreakable else NO_CASE].append(pair)
    return {outcome: found[outcome] for outcome in _OUTCOMES}


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m scripts.check_rule_cases", description=__doc__)
    parser.add_argument("delegates", nargs="*", default=records.recorded_delegates())
    parser.add_argument("--verbose", action="store_true", help="list the pairs that leave the plan as it is")
    given, status = parser.parse_args(), 0
    for name in given.delegates:
        found = outcomes(name)
        counts = ", ".join(f"{len(pairs)} {outcome}" for outcome, pairs in found.items())
        print(f"{name}: of {sum(map(len, found.values()))} pairs, {counts}")
        for outcome in _OUTCOMES[1:] if given.verbose else [NO_CASE]:
            if found[outcome]:
                print(f"  {outcome}: {', '.join(map(str, found[outcome]))}")
        status |= bool(found[NO_CASE])
    return status


if __name__ == "__main__":
    sys.exit(main())
