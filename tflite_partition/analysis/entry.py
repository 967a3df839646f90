"""A model's entry in the JSON report, as plain data. render/report.schema.json describes it."""

from typing import TYPE_CHECKING, Any

from tflite_partition.analysis.blockers import Blocker
from tflite_partition.analysis.costs import Cost
from tflite_partition.analysis.coverage import Coverage, Totals
from tflite_partition.analysis.report import Report
from tflite_partition.analysis.runtime_versions import oldest_runtime
from tflite_partition.delegates.plan import Outcome
from tflite_partition.graph.model import Subgraph
from tflite_partition.partitioner.subsets import NodeSubset

if TYPE_CHECKING:
    from tflite_partition.analysis.flex import FlexFinding

JsonObject = dict[str, Any]


def model_entry(report: Report) -> JsonObject:
    entry = {
        "path": report.model.path,
        "error": None,
        "delegates": [_delegate(outcome) for outcome in report.plan.outcomes],
        "failures": [failure._asdict() for failure in report.failures],
        "subgraphs": [_subgraph(report, subgraph) for subgraph in report.model.subgraphs],
        "totals": _totals(report, report.totals),
        "signatures": [
            {"key": key, "subgraphs": subgraphs, "totals": _totals(report, totals)}
            for key, subgraphs, totals in report.signatures
        ],
        "oldest_runtime": _oldest_runtime(report),
        "blockers": [_blocker(blocker) for blocker in report.blockers],
        "dropped": [{"subgraph": index, **_subset(subset, cost)} for index, subset, cost in report.dropped],
        "reorder": _reorder(report),
        "outline_gain": report.outlining_gain,
        "flex": [_flex(finding) for finding in report.flex],
        "flex_ops": report.flex_ops,
        "unprefixed_tensorflow_ops": [each.op for each in report.unprefixed_ops],
        "what_if": list(report.options.what_if.flags),
        "assumptions": report.assumptions,
        "warnings": report.warnings,
        "hazards": [{**hazard._asdict(), "nodes": list(hazard.nodes)} for hazard in report.hazards],
    }
    return entry | {each.name: dict(each.data) for each in report.sections if each.name not in entry}


def _delegate(outcome: Outcome) -> JsonObject:
    return {
        "name": outcome.delegate.name,
        "refused": outcome.refused,
        "removed": outcome.removed,
        "version": outcome.delegate.version,
        "checked_against": outcome.delegate.checked_against,
        "accuracy": outcome.delegate.accuracy,
        "caveat": outcome.delegate.caveat,
        "max_partitions": outcome.limits.max_partitions,
        "min_nodes": outcome.limits.min_nodes,
    }


def _subgraph(report: Report, subgraph: Subgraph) -> JsonObject:
    subsets, costs = report.plan.subsets[subgraph.index], report.costs[subgraph.index]
    first = next((each.delegate.name for each in report.plan.outcomes if not each.delegate.is_fallback), None)
    # What the first delegate besides Flex takes has nothing to explain.
    left = sorted(
        n for each in subsets if each.delegate is None or each.delegate != first for n in each.nodes
    )
    return {
        "index": subgraph.index,
        "name": subgraph.name,
        "subsets": [_subset(subset, costs.of(subset)) for subset in subsets],
        "ops": [node.name for node in subgraph.nodes],
        "reasons": [
            {"node": node, "delegate": name, "rule": why.rule, "sentence": why.sentence, "found": why.found}
            for node in left
            for name, why in report.telling_reasons(subgraph.index, node)
        ],
    }


def _subset(subset: NodeSubset, cost: Cost) -> JsonObject:
    return {
        "delegate": subset.delegate,
        "nodes": list(subset.nodes),
        "inputs": list(subset.inputs),
        "outputs": list(subset.outputs),
        "cost": cost._asdict(),
    }


def _totals(report: Report, totals: Totals) -> JsonObject:
    pairs = zip(report.plan.outcomes, totals.delegates, strict=True)
    return {
        "nodes": totals.nodes,
        "macs": totals.macs,
        "flex_nodes": totals.flex_nodes,
        "cpu_nodes": totals.cpu.nodes,
        "delegates": [{"name": outcome.delegate.name, **share._asdict()} for outcome, share in pairs],
    }


def _coverage(coverage: Coverage) -> JsonObject:
    return {"nodes": coverage.nodes, "partitions": coverage.partitions, "macs": coverage.macs}


def _oldest_runtime(report: Report) -> JsonObject | None:
    need = oldest_runtime(report.model)
    return need._asdict() if need else None


def _blocker(blocker: Blocker) -> JsonObject:
    return {
        "delegate": blocker.delegate,
        **blocker.reason._asdict(),
        "nodes": [{"subgraph": subgraph, "node": node.index} for subgraph, node in blocker.nodes],
        "ops": dict(blocker.ops),
        "before": _coverage(blocker.before),
        "after": _coverage(blocker.after),
        "assume_supported": blocker.what_if,
    }


def _reorder(report: Report) -> JsonObject | None:
    if not (found := report.reordering):
        return None
    return {"delegate": found.delegate, "before": _coverage(found.before), "after": _coverage(found.after)}


def _flex(finding: "FlexFinding") -> JsonObject:
    return {
        "op": finding.op,
        "cause": finding.reason,
        "fix": finding.fix,
        "library": finding.library,
        "nodes": [
            {
                "subgraph": place.subgraph,
                "node": place.node,
                "signatures": list(place.signatures),
                "source_name": place.source_name,
                "attributes": place.attributes,
            }
            for place in finding.places
        ],
    }
