"""The Core ML delegate, from tflite/delegates/coreml."""

from collections.abc import Iterator

from tflite_partition.delegates.coreml.hazards import PATTERNS, SOURCE
from tflite_partition.delegates.coreml.rules import RULES
from tflite_partition.delegates.findings import Hazard
from tflite_partition.delegates.float16 import Float16Delegate
from tflite_partition.delegates.patterns import pattern_hazards
from tflite_partition.delegates.plan import Offer
from tflite_partition.delegates.profile import NPU
from tflite_partition.delegates.rule import Finding as Finding
from tflite_partition.delegates.rule import RuleBook, finding
from tflite_partition.graph.model import Model
from tflite_partition.partitioner.selection import Limits
from tflite_partition.partitioner.ties import as_libcxx


class CoreMl(Float16Delegate):
    name = "coreml"
    summary = "The Core ML delegate for Apple's Neural Engine"
    caveat = "The rules follow the delegate's source, and are unchecked: no Apple device was asked."
    host = "Interpreter"
    static_only = True
    limits = Limits(min_nodes=2)
    tie_break = staticmethod(as_libcxx)
    left_on_cpu = finding(
        "float16-weights",
        "A DEQUANTIZE of float16 weights is taken only with the whole subgraph; Core ML reads them directly.",
        "other nodes are off Core ML",
    )
    rules = RuleBook(RULES, afterwards=[(left_on_cpu.rule, left_on_cpu.sentence)])
    profile = NPU

    def hazards(self, offer: Offer) -> Iterator[Hazard]:
        return pattern_hazards(self.name, offer, PATTERNS, SOURCE)

    def assumptions(self, model: Model) -> list[str]:
        return ["The device has a Neural Engine, and the delegate uses Core ML 3, its default from iOS 13."]
