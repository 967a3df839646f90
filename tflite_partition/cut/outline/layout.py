"""Which nodes go into bodies. This is the outline, which may differ from the plan."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tflite_partition.cut.calls import subgraphs_reaching
from tflite_partition.cut.outline import outside as reasons
from tflite_partition.cut.outline.bodies import (
    Body,
    BodyMaker,
    Piece,
    in_file_order,
    in_plan_order,
    keeps_meaning,
)
from tflite_partition.cut.outline.fusion import fused_pairs
from tflite_partition.delegates.custom_ops import may_keep_state
from tflite_partition.facts.constants import Constants
from tflite_partition.facts.ordering import Ordering, overwritten_tensors, racing_variable
from tflite_partition.facts.prepare import Preparer
from tflite_partition.facts.state import StateUses
from tflite_partition.format.save.operators import UnknownFields
from tflite_partition.graph.model import Model, Subgraph
from tflite_partition.graph.schema import Op
from tflite_partition.partitioner.subsets import NodeSubset


class Layout(NamedTuple):
    subgraph: Subgraph
    steps: Sequence[int | Body]  # what the parent runs
    outside: dict[int, str]  # delegated nodes that the parent runs, alone or as well as a body, and why
    is_in_file_order: bool  # the plan's order was unsafe

    @property
    def bodies(self) -> list[Body]:
        return [step for step in self.steps if isinstance(step, Body)]


def lay_out(source: Model, model: Model, planned: Sequence[Sequence[NodeSubset]]) -> list[Layout]:
    """One for each subgraph of which anything is delegated. `model` is `source`, but for added constants."""
    shared = _Shared(source, model)
    layouts = []
    for subgraph, subsets in zip(model.subgraphs, planned, strict=True):
        if any(subset.delegate for subset in subsets):
            layouts.append(_Planner(shared, subgraph, subsets).layout())
    return layouts


class _Shared:
    def __init__(self, source: Model, model: Model) -> None:
        self.source, self.unknown = source, UnknownFields(source)
        self.ordering, self.state, self.preparer = Ordering(model), StateUses(model), Preparer(model)
        self.inspected = reasons.inspected_subgraphs(model)
        self.flex_subgraphs = subgraphs_reaching(model, lambda node: node.is_flex)
        self.stateful_subgraphs = subgraphs_reaching(model, may_keep_state)
        self.has_case = any(node.op == Op.STABLEHLO_CASE for each in model.subgraphs for node in each.nodes)
        self.named: dict[int, set[int]] = {}
        for signature in model.signatures:
            self.named.setdefault(signature.subgraph, set()).update(tensor for _, tensor in signature.outputs)


class _Planner:
    def __init__(self, shared: _Shared, subgraph: Subgraph, subsets: Sequence[NodeSubset]) -> None:
        self.shared, self.subgraph, self.subsets = shared, subgraph, subsets
        self.delegated = [node for subset in subsets if subset.delegate for node in subset.nodes]
        self.overwritten = overwritten_tensors(subgraph)
        self.constants = Constants(subgraph.tensors, subgraph.nodes, overwritten=self.overwritten)
        self.maker = BodyMaker(subgraph, self.constants, shared.named.get(subgraph.index, ()))
        self.edges = shared.ordering.edges(subgraph)
        self.is_in_file_order = bool(self.overwritten) or not keeps_meaning(subgraph, subsets, self.edges)

    def layout(self) -> Layout:
        if why := self.why_untouched():
            steps = range(len(self.subgraph.nodes))
            return Layout(self.subgraph, steps, dict.fromkeys(self.delegated, why), False)
        kept = dict(self.kept_outside())
        steps_in_parent = self.maker.steps(
            self.pieces(kept), self.subgraph.index in self.shared.flex_subgraphs
        )
        in_parent = {step for step in steps_in_parent if isinstance(step, int)}
        outside = {
            node: reasons.WEIGHTS if node in self.constants.unpackers else kept.get(node, reasons.KNOWN)
            for node in self.delegated
            if node in in_parent
        }
        return Layout(self.subgraph, steps_in_parent, outside, self.is_in_file_order)

    def why_untouched(self) -> str | None:
        if self.subgraph.left_out:
            return f"the runtime rejects operator {self.subgraph.left_out[0]}, so the subgraph cannot run"
        if self.shared.has_case:
            return "the STABLEHLO_CASE kernel would take each new subgraph for one of its branches"
        if self.subgraph.index in self.shared.inspected:
            return "the op that calls the subgraph looks at its nodes in place of running them"
        if (tensor := racing_variable(self.subgraph)) is not None:
            return f"several nodes use variable tensor {tensor}, and the runtime could then swap them"
        return None

    def kept_outside(self) -> Iterator[tuple[int, str]]:
        subgraph, shared = self.subgraph, self.shared
        yield from ((index, reasons.UNKNOWN_FIELD) for index in self.immovable())
        claimed = [subset.nodes for subset in self.subsets if subset.delegate]
        prepared = shared.preparer.subgraph(subgraph.index)
        yield from ((index, reasons.MISTYPED) for index in reasons.mistyped(subgraph, prepared))
        for index in reasons.empty_output_writers(subgraph, claimed, self.constants, prepared.dynamic):
            yield index, reasons.EMPTY_OUTPUT
        for index in reasons.turning_dynamic(subgraph, claimed, shared.flex_subgraphs):
            yield index, reasons.TURNS_DYNAMIC
        for index in reasons.with_custom_state(subgraph, shared.stateful_subgraphs):
            yield index, reasons.CUSTOM_STATE
        planned = shared.ordering.planned[subgraph.index]
        yield from reasons.never_inside(subgraph, shared.state, self.overwritten, planned)

    def immovable(self) -> Iterator[int]:
        """A node moves with those that unpack its weights."""
        source, unknown = self.shared.source.subgraphs[self.subgraph.index], self.shared.unknown
        tensors = {tensor.index for tensor in source.tensors if unknown.in_tensor(tensor)}
        for node in source.nodes:
            touched = self.maker.reads(node) + node.outputs + node.intermediates
            if unknown.in_node(node) or not tensors.isdisjoint(touched):
                tensors.update(node.outputs if node.index in self.constants.unpackers else ())
                yield node.index

    def pieces(self, kept: dict[int, str]) -> list[Piece]:
        """Holding one group back can part another, so this adds to `kept` until none is parted."""
        groups = [(group, reasons.FUSED) for group in fused_pairs(self.subgraph)]
        groups += [
            (each, reasons.RESOURCE) for each in reasons.resource_groups(self.subgraph, self.shared.state)
        ]
        while True:
            if self.is_in_file_order:
                pieces = in_file_order(self.subgraph, self.subsets, kept)
            else:
                pieces = list(in_plan_order(self.subgraph, self.subsets, kept, self.edges))
            body = {
                node: place for place, piece in enumerate(pieces) if piece.delegate for node in piece.nodes
            }
            parted = [(group, why) for group, why in groups if len({body.get(node) for node in group}) > 1]
            if not parted:
                return pieces
            kept.update({node: kept.get(node, why) for group, why in parted for node in group})
