"""A model's entry in the JSON report, as plain data. render/report.schema.json describes it."""

from itertools import chain
from typing import TYPE_CHECKING, Any

from tflite_partition.analysis.report import Report
from tflite_partition.cost.coverage import Cost, Totals
from tflite_partition.delegates.custom_ops import CustomOp
from tflite_partition.delegates.findings import Hazard, NodeFailure
from tflite_partition.delegates.plan import Outcome
from tflite_partition.facts.runtime_versions import oldest_runtime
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
        "failures": [_failure(report, each) for each in report.failures],
        "subgraphs": [_subgraph(report, subgraph) for subgraph in report.model.subgraphs],
        "totals": _totals(report, report.totals),
        "signatures": [
            {"key": each.key, "subgraphs": each.subgraphs, "totals": _totals(report, each.totals)}
            for each in report.signatures
        ],
        "oldest_runtime": _oldest_runtime(report),
        "blockers": [],
        "route": None,
        "advice": [],
        "dropped": [{"subgraph": index, **_subset(subset, cost)} for index, subset, cost in report.dropped],
        "reorder": None,
        "outline_gain": 0,
        "flex": [_flex(report, finding) for finding in report.flex],
        "flex_ops": report.flex_ops,
        "unprefixed_tensorflow_ops": [each.op for each in report.unprefixed_ops],
        "custom_ops": [_custom_op(report, each) for each in report.needed_ops],
        "assumed_shapes": [
            {**each._asdict(), "signature": list(each.signature), "shape": list(each.shape)}
            for each in report.assumed_shapes
        ],
        "conditions": report.conditions,
        "unlikely_to_pay": [doubt._asdict() for doubt in report.doubts],
        "what_if": list(report.options.what_if.flags),
        "assumptions": report.assumptions,
        "warnings": report.warnings,
        "hazards": [_hazard(hazard) for hazard in report.hazards],
    }
    if report.remedies:
        entry |= report.remedies.to_dict()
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
    left = [each.nodes for each in subsets if each.delegate is None or each.delegate != first]
    return {
        "index": subgraph.index,
        "name": subgraph.name,
        "subsets": [_subset(subset, costs.of(subset)) for subset in subsets],
        "ops": [node.name for node in subgraph.nodes],
        "reasons": [
            {"node": node, "delegate": name, **why.to_dict()}
            for node, reasons in report.telling_reasons(subgraph.index, sorted(chain(*left))).items()
            for name, why in reasons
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
        "delegates": [{"name": outcome.delegate.name, **share.to_dict()} for outcome, share in pairs],
    }


def _oldest_runtime(report: Report) -> JsonObject | None:
    need = oldest_runtime(report.model)
    return need._asdict() if need else None


def _failure(report: Report, failure: NodeFailure) -> JsonObject:
    place = report.place(failure.subgraph, failure.node)
    return failure._asdict() | (place if place["layer"] else {})


def _hazard(hazard: Hazard) -> JsonObject:
    return {key: value for key, value in hazard._asdict().items() if key != "effect"} | {
        "nodes": list(hazard.nodes)
    }


def _custom_op(report: Report, op: CustomOp) -> JsonObject:
    nodes = [report.place(*place) for place in op.places]
    return {"op": op.name, "provider": op.provider, "compiled_for": op.device, "nodes": nodes}


def _flex(report: Report, finding: "FlexFinding") -> JsonObject:
    return {
        "op": finding.op,
        "cause": finding.reason,
        "fix": finding.fix,
        "library": finding.library,
        "nodes": [
            {
                **report.place(place.subgraph, place.node),
                "signatures": list(place.signatures),
                "source_name": place.source_name,
                "attributes": place.attributes,
            }
            for place in finding.places
        ],
    }
