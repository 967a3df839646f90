"""What still stands in a delegate's way after `fix`, why, and which flags would get further."""

from collections.abc import Hashable, Iterator, Mapping
from typing import NamedTuple

from tflite_partition.analysis.report import Report
from tflite_partition.draft.freeze import freeze
from tflite_partition.draft.graph import DraftNode
from tflite_partition.errors import ConfigError
from tflite_partition.facts.input_shapes import model_inputs, resolve_input_shapes
from tflite_partition.graph.model import Model
from tflite_partition.graph.schema import DType
from tflite_partition.rewrite.attempt import Attempt, key_of
from tflite_partition.rewrite.legalizer import NO_REWRITE
from tflite_partition.rewrite.request import FixRequest
from tflite_partition.rewrite.result import FixResult, fix_model, why_locked
from tflite_partition.rewrite.rule import PIN_FLAG, SLOWER, Skip
from tflite_partition.rewrite.score import score_of
from tflite_partition.rewrite.search import NO_GAIN
from tflite_partition.rewrite.verdicts import FLEX_OP, obstacles

_MOST_NODES_FOR_TRIALS = 3000  # trying other flags repeats all the work


class Leftover(NamedTuple):
    """Nodes of one op that stay for one reason."""

    delegate: str | None  # None for Flex ops
    op: str
    found: str  # what the delegate objects to, in the first of them
    why: str  # why `fix` left them
    flag: str | None
    tensors: list[str]  # each node's output


class Further(NamedTuple):
    """What `fix` reaches with more flags."""

    flags: list[str]
    after: Report


def leftovers(result: FixResult) -> list[Leftover]:
    attempt = result.attempt
    locked = why_locked(result.before.model)
    # Where nothing was kept, the attempt's nodes still tell why.
    report = result.after if result.draft or attempt is None else attempt.report
    nodes = freeze(attempt.draft).nodes if attempt else None
    groups: dict[tuple[str | None, str, Skip], Leftover] = {}
    for delegate, subgraph, index, found in _blocked(report):
        graph = report.model.subgraphs[subgraph]
        node = graph.nodes[index]
        skip = (
            _skip(attempt, result.reasons, nodes[subgraph][index])
            if attempt and nodes
            else Skip(locked or NO_REWRITE.why)
        )
        group = groups.setdefault(
            (delegate, node.name, skip), Leftover(delegate, node.name, found, *skip, [])
        )
        group.tensors.append(next((graph.tensors[t].name for t in node.outputs if t >= 0), ""))
    return sorted(groups.values(), key=lambda group: -len(group.tensors))


def _blocked(report: Report) -> Iterator[tuple[str | None, int, int, str]]:
    subgraphs = report.model.subgraphs
    yield from (
        (None, g.index, node.index, FLEX_OP.found) for g in subgraphs for node in g.nodes if node.is_flex
    )
    for outcome in report.plan.outcomes:
        if outcome.delegate.is_fallback:
            continue
        name = outcome.delegate.name
        for (subgraph, index), obstacle in sorted(obstacles(outcome).items()):
            if not (subgraphs[subgraph].nodes[index].is_flex or obstacle.is_tolerable):
                yield name, subgraph, index, obstacle.found
        if outcome.dynamic_subgraph is not None:
            subgraph = outcome.dynamic_subgraph
            causes = {
                each.node: each.cause.text for each in report.plan.facts.preparer.subgraph(subgraph).dynamic
            }
            for index, cause in causes.items():
                if not subgraphs[subgraph].nodes[index].is_flex:
                    yield name, subgraph, index, f"its output is dynamic, because {cause}"


def _skip(attempt: Attempt, reasons: Mapping[Hashable, Skip], node: DraftNode) -> Skip:
    is_omitted = attempt.sites.get(node) in attempt.omitted
    skip = attempt.skips.get(node) or reasons.get(key_of(node), NO_GAIN if is_omitted else NO_REWRITE)
    is_resizable = any(
        not value.is_static for graph in attempt.draft.entry_graphs() for value in graph.inputs if value
    )
    if skip is NO_REWRITE and is_resizable and not all(value.is_static for value in node.results):
        return Skip("its shape follows from a resizable input", PIN_FLAG)
    if skip.flag == PIN_FLAG and not is_resizable:
        return Skip("its shapes depend on values that are computed while the model runs")
    return skip


def further(model: Model, request: FixRequest, result: FixResult) -> Further | None:
    """Try every opt-in, and a batch of 1 where only the batch is resizable. `slower` comes last."""
    size = sum(len(subgraph.nodes) for subgraph in model.subgraphs)
    if score_of(result.after).is_perfect or size > _MOST_NODES_FOR_TRIALS:
        return None
    wider = request._replace(allowed=request.allowed | _opt_ins_that_may_apply(model))
    trials = [wider] if wider != request else []
    signatures = [each.tensor.shape_signature for each in model_inputs(model)]
    has_open_batch = any(each[:1] == (-1,) for each in signatures)
    if has_open_batch and not request.input_shapes and not any(-1 in each[1:] for each in signatures):
        trials.append(wider := wider._replace(input_shapes=resolve_input_shapes(model, (), 1)))
    best, best_request = result, request
    for trial in [*trials, None]:
        if trial is None:
            if SLOWER in request.allowed or score_of(best.after).is_perfect:
                break
            trial = wider._replace(allowed=wider.allowed | {SLOWER})
        try:
            tried = fix_model(model, trial)
        except ConfigError:  # a resizable batch may still not take 1
            wider = wider._replace(input_shapes=request.input_shapes)
            continue
        if score_of(tried.after).rank < score_of(best.after).rank:
            best, best_request = tried, trial
    if best is result:
        return None
    used = {change.opt_in for change in best.changes if change.opt_in} | request.allowed
    used |= {SLOWER} & best_request.allowed
    flags = ["--batch 1"] if best_request.input_shapes != request.input_shapes else []
    return Further([*flags, f"--allow {','.join(sorted(used))}"] if used else flags, best.after)


def _opt_ins_that_may_apply(model: Model) -> set[str]:
    ends = {g.tensors[index].type for g in model.subgraphs for index in g.inputs + g.outputs if index >= 0}
    types = {tensor.type for subgraph in model.subgraphs for tensor in subgraph.tensors}
    applies = {
        "int32-io": "INT64" in ends,
        "float32": not types.isdisjoint((DType.FLOAT64, DType.COMPLEX128)),
        "unroll": len(model.subgraphs) > 1,
    }
    return {name for name, may_apply in applies.items() if may_apply}
