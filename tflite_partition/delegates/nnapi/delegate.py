"""What the delegate decides across nodes: StatefulNnApiDelegate::DoPrepare, with its default options."""

from collections.abc import Collection, Iterator
from functools import cache, cached_property

from tflite_partition.delegates.delegate import Selection, select_largest
from tflite_partition.delegates.evidence import Evidence, Quantity
from tflite_partition.delegates.findings import Hazard, NodeFailure
from tflite_partition.delegates.float16 import Float16Delegate
from tflite_partition.delegates.nnapi import trouble
from tflite_partition.delegates.nnapi.elementwise import ELEMENTWISE
from tflite_partition.delegates.nnapi.layers import LAYERS
from tflite_partition.delegates.nnapi.levels import LEVELS, SupportTable
from tflite_partition.delegates.nnapi.movement import MOVEMENT
from tflite_partition.delegates.nnapi.recurrent import RECURRENT
from tflite_partition.delegates.plan import Offer
from tflite_partition.delegates.profile import NPU
from tflite_partition.delegates.rule import UNSUPPORTED_OP, Finding, RuleBook, finding
from tflite_partition.delegates.scope import Scope
from tflite_partition.partitioner.selection import Limits
from tflite_partition.partitioner.ties import as_libstdcxx

SUPPORT: SupportTable = {**ELEMENTWISE, **LAYERS, **MOVEMENT, **RECURRENT}
_LEFT_ON_CPU = finding(
    "float16-weights",
    "A DEQUANTIZE of float16 weights is taken only with the whole subgraph; NNAPI reads them directly.",
    "other nodes are off NNAPI",
)


@cache
def _rules_at(level: int) -> RuleBook:
    ops = {op: support.at(level) for op, support in SUPPORT.items() if support.first_level <= level}
    return RuleBook(ops, afterwards=[(_LEFT_ON_CPU.rule, _LEFT_ON_CPU.sentence)])


class Nnapi(Float16Delegate):
    name = "nnapi"
    version = str(LEVELS[-1])
    summary = "The NNAPI delegate, at an Android API level"
    checked_against = "the delegate of July 2023, on a driver that accepts everything"
    accuracy = "upper-bound"
    caveat = "This is an upper bound: a phone's driver can refuse more. Android 15 deprecated NNAPI."
    host = "Interpreter"
    static_only = True
    limits = Limits(max_partitions=3)
    tie_break = staticmethod(as_libstdcxx)
    left_on_cpu = _LEFT_ON_CPU
    profile = NPU

    @property
    def level(self) -> int:
        return int(self.version or LEVELS[-1])

    @cached_property
    def rules(self) -> RuleBook:  # type: ignore[override]
        return _rules_at(self.level)

    def judge(self, scope: Scope) -> dict[int, Finding]:
        rejected = super().judge(scope)
        for index, reason in rejected.items():
            if reason.rule == UNSUPPORTED_OP and (later := SUPPORT.get(scope.subgraph.nodes[index].op)):
                op = f"{reason.evidence.value}, which needs API level {later.first_level}"
                rejected[index] = reason._replace(evidence=Evidence(f"op is {op}", Quantity.OP, op))
        return rejected

    def select(self, scope: Scope, rejected: Collection[int], limits: Limits) -> Selection:
        """The limit comes after the float16 helper, so even a dropped node is pointed at float16 weights."""
        supported = super().select(scope, rejected, Limits())
        rewired = scope.over(scope.plan.rewired(supported.rewired)) if supported.rewired else scope
        kept = select_largest(rewired, supported.claims[0], limits, self.tie_break)
        return kept._replace(reasons={**kept.reasons, **supported.reasons}, rewired=supported.rewired)

    def failures(self, offer: Offer) -> Iterator[NodeFailure]:
        yield from trouble.unknown_operand_types(self.name, offer, self.level)
        yield from trouble.stranded_weights(self.name, offer)

    def hazards(self, offer: Offer) -> Iterator[Hazard]:
        yield from trouble.misread_weights(self.name, offer)
        yield from trouble.cosine_crash(self.name, offer)
