"""Its plans are compared with the runtime's recorded answers in test_xnnpack_failures."""

import subprocess
import sys

import pytest

from tests.support.sweep.edges import loads
from tests.support.sweep.notation import build
from tflite_partition.delegates.chain import apply_chain
from tflite_partition.delegates.xnnpack import Xnnpack
from tflite_partition.delegates.xnnpack_2_18 import Xnnpack218, older_plan_note
from tflite_partition.format.load.sources import load_one


def rule_ids(delegate):
    return {rule.id for rules in delegate.rules.ops.values() for rule in rules}


def test_every_rule_of_its_own_has_a_recorded_case():
    offers = (
        apply_chain(load_one(build(text)), [Xnnpack218()]).outcomes[0].offers[0] for text in loads.texts()
    )
    broken = {reason.rule for offer in offers for reason in offer.rejected.values()}
    assert rule_ids(Xnnpack218) - rule_ids(Xnnpack) <= broken


@pytest.mark.parametrize(
    ("line", "note"),
    [
        ("ABS f32[4] -> f32[4]", None),
        ("FULLY_CONNECTED i8[1,4]q i8[4,4]q= -> i8[1,4]q | 2 scale=1e-8", None),
        (
            "ABS f32[4] -> f32[4]; EXP %0 -> f32[4]; ABS %1 -> f32[4]",
            "XNNPACK's plan is another on 2.18: it takes 2 nodes in 2 partitions, against 3 in 1 today; "
            "it leaves EXP on the CPU.",
        ),
        (
            "MEAN f32[2,2] i32[2]=1,1 -> f32[2]",
            "On 2.18, node 0 of subgraph 0 fails. XNNPACK cannot build this MEAN, since it needs at least "
            "one axis, and none twice: the axes are [1, 1] for rank 2.",
        ),
    ],
)
def test_the_note_says_how_the_older_plan_differs(line, note):
    assert older_plan_note(load_one(build(line))) == note


def test_the_default_delegates_do_not_import_it():
    code = (
        "import sys; from tflite_partition.delegates.registry import resolve_chain; resolve_chain([]); "
        "sys.exit(any('xnnpack_2_18' in name for name in sys.modules))"
    )
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
