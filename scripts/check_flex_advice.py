"""Try every piece of advice on Flex ops with the real converter.

python -m scripts.check_flex_advice [GROUP]...

Each case is converted twice: the Flex op must appear with the cause that we name, and be gone once the fix
is applied. Needs tensorflow 2.21, tf_keras, and tflite-partition on the PATH. The converter is noisy on
standard error; the results are on standard output.
"""

import argparse
import contextlib
import io
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial

import tensorflow as tf

from scripts.converter import convert, spec
from scripts.flex_advice.cases import CASES, Case
from scripts.flex_advice.replacements import REPLACEMENTS, gives_same_values
from tflite_partition.analysis.flex import flex_findings, selective_build_ops, unprefixed_tensorflow_ops
from tflite_partition.format.load.sources import load_one

PASSED, NOT_ARISING = "passed", "did not arise"


def outcome(case: Case) -> str:
    before = case.before()
    findings = flex_findings(load_one(before)) if before else []
    found = {(each.op, (each.cause, each.reason, each.fix)) for each in findings if each.op in case.ops}
    if not found and case.may_not_arise:
        return NOT_ARISING
    if found != {(op, tuple(case.cause)) for op in case.ops}:
        return f"{case.ops}: expected {case.cause.reason!r}, found {[each[:3] for each in findings]}"
    after = case.after()
    if after is None:
        return f"{case.ops}: after {case.cause.fix!r} the converter fails"
    left = {node.name for graph in load_one(after).subgraphs for node in graph.nodes if node.op == "CUSTOM"}
    return f"{case.ops}: {case.cause.fix!r} leaves {sorted(left)}" if left else PASSED


def case_outcomes(group: str) -> Iterator[str]:
    return map(outcome, CASES[group]())


def value_outcomes() -> Iterator[str]:
    for op, replacement in REPLACEMENTS.items():
        if replacement.same_values:
            yield PASSED if gives_same_values(replacement) else f"{op}: its replacement gives other values"


def prefix_outcomes() -> Iterator[str]:
    builtins_only = {"supported_ops": [tf.lite.OpsSet.TFLITE_BUILTINS], "allow_custom_ops": True}
    for op, library, fix in (
        ("Erf", "stock", {}),
        ("Asin", "none", {"experimental_select_user_tf_ops": ["Asin"]}),
    ):
        function = getattr(tf.raw_ops, op)
        before, after = (
            load_one(convert(lambda x, function=function: function(x=x), [spec(4)], **settings))
            for settings in (builtins_only, fix)
        )
        found = [(each.op, each.library) for each in unprefixed_tensorflow_ops(before)]
        is_right = found == [(op, library)] and selective_build_ops(after) == [op]
        yield PASSED if is_right else f"{op}: found {found}, then {selective_build_ops(after)}"


GROUPS: dict[str, Callable[[], Iterator[str]]] = {
    "prefix": prefix_outcomes,
    "values": value_outcomes,
    **{group: partial(case_outcomes, group) for group in CASES},
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="*", help=f"any of {', '.join(GROUPS)}; all by default")
    failed = False
    for group in parser.parse_args().groups or GROUPS:
        with contextlib.redirect_stdout(io.StringIO()):
            outcomes = Counter(GROUPS[group]())
        passed, not_arising = outcomes.pop(PASSED, 0), outcomes.pop(NOT_ARISING, 0)
        print(f"{group}: {passed} passed, {not_arising} did not arise, {outcomes.total()} failed", flush=True)
        for failure in outcomes:
            print(f"  {failure}", flush=True)
        failed |= bool(outcomes) or not passed
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
