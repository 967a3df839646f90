"""One model against several delegates, each applied alone."""

from collections.abc import Mapping
from typing import NamedTuple

from tflite_partition.analysis.report import Report
from tflite_partition.delegates.chain import Options, apply_chain
from tflite_partition.delegates.delegate import Delegate
from tflite_partition.delegates.rule import UNSUPPORTED_OP
from tflite_partition.facts.layers import layer_name
from tflite_partition.facts.model_facts import Facts
from tflite_partition.graph.model import Model


class TopBlocker(NamedTuple):
    """The blocker whose removal gains the most work."""

    cause: str  # as `--assume-supported` takes it
    ops: list[str]
    nodes: int
    found: str
    layer: str  # its first node's
    is_missing: bool  # the delegate does not implement the op


class Standing(NamedTuple):
    """How one delegate does."""

    delegate: str  # as typed, so that two versions of one can be told apart
    accuracy: str
    is_fallback: bool
    nodes: int
    partitions: int
    macs: int
    total_nodes: int  # of the subgraphs that run under it
    total_macs: int
    refused: str | None
    failures: list[str]
    hazards: list[str]
    top_blocker: TopBlocker | None


class DelegateTable(NamedTuple):
    path: str
    flex_nodes: int
    standings: list[Standing]


def compare(model: Model, delegates: Mapping[str, Delegate], options: Options) -> DelegateTable:
    facts = Facts(model)
    flex_nodes, standings = 0, []
    for label, delegate in delegates.items():  # one report at a time, since each is as large as the model
        report = Report(apply_chain(model, [delegate], options, facts=facts), options)
        flex_nodes = max(flex_nodes, report.totals.flex_nodes)
        standings.append(_standing(label, report))
    return DelegateTable(model.path, flex_nodes, standings)


def _standing(label: str, report: Report) -> Standing:
    (outcome,), totals = report.plan.outcomes, report.totals
    (taken,) = totals.delegates
    return Standing(
        label,
        outcome.delegate.accuracy,
        outcome.delegate.is_fallback,
        taken.nodes,
        taken.partitions,
        taken.macs,
        totals.nodes,
        totals.macs,
        outcome.refused,
        [failure.message for failure in report.failures],
        [hazard.message for hazard in report.hazards],
        _top_blocker(report),
    )


def _top_blocker(report: Report) -> TopBlocker | None:
    top = max(report.blockers, key=lambda each: (each.after.macs, each.after.nodes), default=None)
    if top is None:
        return None
    subgraph, node = top.nodes[0]
    tensors = report.model.subgraphs[subgraph].tensors
    layer = next((layer_name(tensors[index].name) for index in node.outputs if index >= 0), "")
    return TopBlocker(
        top.cause,
        [op for op, _ in top.ops],
        len(top.nodes),
        top.reason.found,
        layer,
        top.reason.rule == UNSUPPORTED_OP,
    )
