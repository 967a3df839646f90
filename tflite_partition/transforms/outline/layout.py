"""Which nodes and tensors go into each body. This is the outline, which may differ from the plan."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from tflite_partition.analysis.fusion import fused_pairs
from tflite_partition.facts.constants import Constants
from tflite_partition.facts.ordering import Ordering, overwritten_tensors, racing_variable
from tflite_partition.facts.prepare import Preparer
from tflite_partition.format.save.unknown import UnknownFields
from tflite_partition.graph.model import OPTIONAL, SCALE_FIELDS, Model, Node, Subgraph
from tflite_partition.partitioner.subsets import NodeSubset
from tflite_partition.transforms.calls import StateOfCalls, subgraphs_reaching
from tflite_partition.transforms.outline import outside as reasons
from tflite_partition.transforms.outline.pieces import Piece, in_file_order, in_plan_order, keeps_meaning


class Body(NamedTuple):
    """Indices are the parent's."""

    delegate: str
    nodes: tuple[int, ...]
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]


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
        self.ordering, self.state, self.preparer = Ordering(model), StateOfCalls(model), Preparer(model)
        self.inspected = reasons.inspected_subgraphs(model)
        self.flex_subgraphs = subgraphs_reaching(model, lambda node: node.is_flex)
        self.has_case = any(node.op == "STABLEHLO_CASE" for each in model.subgraphs for node in each.nodes)
        self.named: dict[int, set[int]] = {}
        for signature in model.signatures:
            self.named.setdefault(signature.subgraph, set()).update(tensor for _, tensor in signature.outputs)


class _Planner:
    def __init__(self, shared: _Shared, subgraph: Subgraph, subsets: Sequence[NodeSubset]) -> None:
        self.shared, self.subgraph, self.subsets = shared, subgraph, subsets
        self.delegated = [node for subset in subsets if subset.delegate for node in subset.nodes]
        self.overwritten = overwritten_tensors(subgraph)
        self.constants = Constants(subgraph.tensors, subgraph.nodes, overwritten=self.overwritten)
        self.folded = {node.index for node in self.constants.foldable.values()}
        self.edges = shared.ordering.edges(subgraph)
        self.is_in_file_order = bool(self.overwritten) or not keeps_meaning(subgraph, subsets, self.edges)

    def layout(self) -> Layout:
        if why := self.why_untouched():
            steps = range(len(self.subgraph.nodes))
            return Layout(self.subgraph, steps, dict.fromkeys(self.delegated, why), False)
        kept = dict(self.kept_outside())
        steps_in_parent = self.steps(self.pieces(kept))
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
        planned = shared.ordering.planned[subgraph.index]
        yield from reasons.never_inside(subgraph, shared.state, self.overwritten, planned)

    def immovable(self) -> Iterator[int]:
        """A node moves with those that unpack its weights."""
        source, unknown = self.shared.source.subgraphs[self.subgraph.index], self.shared.unknown
        tensors = {tensor.index for tensor in source.tensors if unknown.in_tensor(tensor)}
        for node in source.nodes:
            if unknown.in_node(node) or not tensors.isdisjoint(
                self.reads(node) + node.outputs + node.intermediates
            ):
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

    def steps(self, pieces: Sequence[Piece]) -> list[int | Body]:
        """Unpackers leave their places, and come before their first reader in each subgraph."""
        steps: list[int | Body] = []
        present: set[int] = set()
        for piece in pieces:
            nodes = [self.subgraph.nodes[index] for index in piece.nodes]
            own = [node for node in nodes if node.index not in self.constants.unpackers]
            if piece.delegate:
                body, own = self.body(piece.delegate, own)
                steps += [body] if body else []
            for node in own:
                steps += self.with_unpackers(node, present)
        for tensor, unpacker in self.constants.unpacked.items():
            is_wanted = tensor in self.results or tensor not in self.readers
            if is_wanted and unpacker.index not in present:
                present.add(unpacker.index)
                steps += self.with_unpackers(unpacker, present)
        if self.subgraph.index in self.shared.flex_subgraphs:
            # Resizing makes Flex outputs dynamic. Weights that are unpacked after one would then get other
            # places in memory, and are not written again.
            steps.sort(key=lambda step: isinstance(step, Body) or step not in self.constants.unpackers)
        return steps

    def body(self, delegate: str, nodes: list[Node]) -> tuple[Body | None, list[Node]]:
        """Return the body, and the nodes that follow it in the parent to compute known values again."""
        members, folded = {node.index for node in nodes}, self.folded
        wanted_outside = {
            tensor
            for node in nodes
            for tensor in node.outputs
            if tensor in self.results or not members.issuperset(self.readers.get(tensor, ()))
        }
        wanted_inside: set[int] = set()
        inside, after = [], []
        for node in reversed(nodes):
            is_inside = node.index not in folded or not wanted_inside.isdisjoint(node.outputs)
            if is_inside:
                inside.append(node)
                wanted_inside.update(node.inputs)
            if node.index in folded and not (is_inside and wanted_outside.isdisjoint(node.outputs)):
                after.append(node)
                wanted_outside.update(node.inputs)
        present: set[int] = set()
        order = [index for node in reversed(inside) for index in self.with_unpackers(node, present)]
        if any(node.is_flex for node in inside):  # as one partition, whose outputs all turn dynamic at once
            order.sort(key=lambda index: index not in self.constants.unpackers)
        exported = {t for node in inside if node.index not in folded for t in node.outputs} & wanted_outside
        body = Body(delegate, tuple(order), self.arguments(order), tuple(sorted(exported - {OPTIONAL})))
        return body if order else None, after[::-1]

    def arguments(self, order: Sequence[int]) -> tuple[int, ...]:
        """Weights go inside. Variable tensors are arguments: a body's own are reset at each invoke."""
        nodes = [self.subgraph.nodes[index] for index in order]
        read = {tensor for node in nodes for tensor in self.reads(node)}
        written = {tensor for node in nodes for tensor in node.outputs}
        return tuple(sorted((read & self.has_value) - written))

    def with_unpackers(self, node: Node, present: set[int]) -> list[int]:
        """The node, after the unpackers that it needs and that are not yet `present`. They join that set."""
        needed = [node]
        for reader in needed:  # grows
            for tensor in reader.inputs:
                if (unpacker := self.constants.unpacked.get(tensor)) and unpacker.index not in present:
                    present.add(unpacker.index)
                    needed.append(unpacker)
        return [*sorted(each.index for each in needed[1:]), node.index]

    def reads(self, node: Node) -> tuple[int, ...]:
        """The node's inputs, and the tensors that quantize its operands."""
        if not self.scales:
            return node.inputs
        found = dict.fromkeys(node.inputs)
        pending = [*node.inputs, *node.outputs, *node.intermediates]
        while pending:
            new = [each for each in self.scales.get(pending.pop(), ()) if each not in found]
            found.update(dict.fromkeys(new))
            pending += new
        return tuple(found)

    @cached_property
    def scales(self) -> dict[int, list[int]]:
        tensors = self.subgraph.tensors
        return {
            tensor.index: [
                t for field in SCALE_FIELDS if 0 <= (t := details.get(field, OPTIONAL)) < len(tensors)
            ]
            for tensor in tensors
            if (quantization := tensor.quantization) and (details := quantization.details)
        }

    @cached_property
    def readers(self) -> dict[int, list[int]]:
        readers: dict[int, list[int]] = {}
        for node in self.subgraph.nodes:
            for tensor in self.reads(node):
                readers.setdefault(tensor, []).append(node.index)
        return readers

    @cached_property
    def results(self) -> set[int]:
        """A signature may name a tensor that is not among its subgraph's outputs."""
        return {*self.subgraph.outputs, *self.shared.named.get(self.subgraph.index, ())}

    @cached_property
    def has_value(self) -> set[int]:
        """The tensors that the caller, a node or an earlier invoke fills."""
        filled = {*self.subgraph.inputs, *(tensor for node in self.subgraph.nodes for tensor in node.outputs)}
        filled.update(tensor.index for tensor in self.subgraph.tensors if tensor.is_variable)
        weights = {tensor.index for tensor in self.subgraph.tensors if tensor.is_constant}
        return filled - weights - {OPTIONAL}
