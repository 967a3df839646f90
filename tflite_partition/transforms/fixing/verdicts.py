"""Asking a delegate which of a draft's nodes stand in its way."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from tflite_partition.delegates.chain import Options, apply_chain
from tflite_partition.delegates.delegate import Delegate
from tflite_partition.delegates.plan import Outcome
from tflite_partition.delegates.what_if import WhatIf
from tflite_partition.draft.freeze import Numbering, freeze_nodes
from tflite_partition.draft.graph import DraftNode, Value
from tflite_partition.graph.model import Model

# Every node gets a verdict, whatever else keeps the delegate from it today.
UNLIMITED = Options(max_partitions=0, min_nodes=1, what_if=WhatIf(static=True))
_UNPACKING_OPS = ("DEQUANTIZE", "DENSIFY")


class Obstacle(NamedTuple):
    found: str  # "rank is 5 (input 0)"
    hazards: tuple[str, ...] = ()  # the ids of its hazards and failures
    is_tolerable: bool = False  # the delegate takes the node, and fails only on some back ends
    is_fault: bool = False  # the model fails or is wrong with it, where other obstacles only cost speed


FLEX_OP = Obstacle("it is a Flex op", is_fault=True)


def obstacles(outcome: Outcome) -> dict[tuple[int, int], Obstacle]:
    """By (subgraph, node): those that the delegate refuses, cannot build, or has known trouble with."""
    failing = {
        (each.subgraph, each.node): Obstacle(each.message, (each.id,), is_fault=True)
        for each in outcome.failures
    }
    found = dict(failing)
    for index, offer in outcome.offers.items():
        for node, reason in offer.rejected.items():
            found[index, node] = failing.get((index, node), Obstacle(""))._replace(found=reason.found)
        for hazard in outcome.delegate.hazards(offer):
            for node in hazard.nodes:
                why, ids, is_tolerable, is_fault = found.get((index, node), (hazard.message, (), True, False))
                is_wrong = hazard.is_wrong_result
                found[index, node] = Obstacle(
                    why, (*ids, hazard.id), is_tolerable and not is_wrong, is_fault or is_wrong
                )
    return found


def refused_flex(nodes: Sequence[DraftNode], _: Mapping[Value, Value]) -> dict[DraftNode, Obstacle]:
    return {node: FLEX_OP for node in nodes if node.is_flex}


def refused_by(
    delegate: Delegate, source: Model, nodes: Sequence[DraftNode], replacement: Mapping[Value, Value]
) -> dict[DraftNode, Obstacle]:
    """Judge a few new nodes as a small model, with the neighbours that they will have."""
    leaving = {old.producer for old in replacement}
    before = _neighbours([value.producer for node in nodes for value in node.operands], {*nodes, *leaving})
    unpacking = [node.operands[0].producer for node in before if node.op in _UNPACKING_OPS and node.operands]
    before = _neighbours(unpacking, {*before, *nodes}) + before
    after = _neighbours([reader for old in replacement for reader in old.uses], {*nodes, *before, *leaving})
    fragment = [*before, *nodes, *after]

    numbering = Numbering()
    for old, new in replacement.items():
        numbering[old] = numbering[new]
    written = {numbering[value] for node in fragment for value in node.results}
    operands = dict.fromkeys(value for node in fragment for value in node.operands)
    inputs = [v for v in operands if not (v.is_constant or v.is_variable or numbering[v] in written)]
    read = {numbering[value] for value in operands}
    outputs = [value for node in fragment for value in node.results if numbering[value] not in read]
    subgraph = freeze_nodes(fragment, inputs, outputs, numbering, {})
    model = source._replace(subgraphs=(subgraph,), signatures=(), metadata={}, operator_codes=())

    (outcome,) = apply_chain(model, [delegate], UNLIMITED).outcomes
    if outcome.refused:
        return dict.fromkeys(nodes, Obstacle(outcome.refused))
    found = obstacles(outcome)
    verdicts = ((node, found.get((0, index))) for index, node in enumerate(nodes, len(before)))
    return {node: obstacle for node, obstacle in verdicts if obstacle and not obstacle.is_tolerable}


def faulty_on(
    delegate: Delegate, source: Model, nodes: Sequence[DraftNode], replacement: Mapping[Value, Value]
) -> dict[DraftNode, Obstacle]:
    """As `refused_by`, for a delegate that need not take the nodes."""
    found = refused_by(delegate, source, nodes, replacement)
    return {node: obstacle for node, obstacle in found.items() if obstacle.is_fault}


def _neighbours(nodes: Sequence[DraftNode | None], others: set[DraftNode | None]) -> list[DraftNode]:
    return [node for node in dict.fromkeys(nodes) if node and not node.calls and node not in others]
