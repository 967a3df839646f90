"""All that `fix` has to say, as data. docs/fix.md describes the JSON."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from tflite_partition.analysis.report import Report
from tflite_partition.facts.layers import layer_name
from tflite_partition.transforms.fixing.leftovers import Further, Leftover, further, leftovers
from tflite_partition.transforms.fixing.request import FixRequest
from tflite_partition.transforms.fixing.result import FixResult

SCHEMA_VERSION = 1


class FixSummary(NamedTuple):
    result: FixResult
    left: Sequence[Leftover]
    further: Further | None

    @classmethod
    def of(cls, result: FixResult, request: FixRequest) -> "FixSummary":
        return cls(result, leftovers(result), further(result.before.model, request, result))

    def to_dict(self) -> dict[str, Any]:
        result = self.result
        return {
            "schema_version": SCHEMA_VERSION,
            "path": result.before.model.path,
            "changed": result.draft is not None,
            "before": _state(result.before),
            "after": _state(result.after),
            "rewrites": [
                {
                    "id": change.id,
                    "sentence": change.sentence,
                    "error": change.error,
                    "count": len(change.tensors) or 1,
                    "layers": layers_of(change.tensors),
                }
                for change in result.changes
            ],
            "left": [
                {
                    "delegate": left.delegate,
                    "op": left.op,
                    "count": len(left.tensors),
                    "found": left.found,
                    "why": left.why,
                    "flag": left.flag,
                    "layers": layers_of(left.tensors),
                }
                for left in self.left
            ],
            "further": self.further and {"flags": self.further.flags, "after": _state(self.further.after)},
        }


def layers_of(tensors: Iterable[str]) -> list[str]:
    return list(filter(None, dict.fromkeys(map(layer_name, tensors))))


def _state(report: Report) -> dict[str, Any]:
    totals = report.totals
    return {
        "nodes": totals.nodes,
        "macs": totals.macs,
        "flex_nodes": totals.flex_nodes,
        "cpu_nodes": totals.cpu.nodes,
        "failures": len(report.failures),
        "warnings": report.warnings,
        "delegates": [
            {
                "name": outcome.delegate.name,
                "refused": outcome.refused,
                "nodes": taken.nodes,
                "partitions": taken.partitions,
                "macs": taken.macs,
            }
            for outcome, taken in zip(report.plan.outcomes, totals.delegates, strict=True)
        ],
    }
