"""From one entry subgraph to the steps of its chain: by a plan's subsets, or in segments."""

from bisect import bisect_right
from collections.abc import Collection, Sequence
from itertools import pairwise
from typing import NamedTuple

from tflite_partition.cut.outline.bodies import keeps_meaning
from tflite_partition.cut.split.flow import (
    CuttableGraph,
    Stretch,
    Tie,
    free_positions,
    repeatable_initialisers,
    repeatable_nodes,
)
from tflite_partition.cut.split.segments import segment_cuts
from tflite_partition.cut.submodel.section import Original
from tflite_partition.delegates.plan import Plan
from tflite_partition.facts.ordering import Ordering, overwritten_tensors
from tflite_partition.formatting import counted, ranges
from tflite_partition.graph.dataflow import called_subgraphs, producers, reachable_subgraphs
from tflite_partition.graph.model import Node, Subgraph
from tflite_partition.ops.inference import macs
from tflite_partition.ops.view import FrozenView
from tflite_partition.partitioner.subsets import NodeSubset


class SplitStep(NamedTuple):
    subgraph: int
    stretch: Stretch
    delegates: tuple[str | None, ...] = ()  # of its subsets, each once; None is the CPU


class Steps(NamedTuple):
    steps: list[SplitStep]
    notes: list[str]  # where the steps differ from what was asked for


class Cutter:
    def __init__(self, original: Original) -> None:
        self._original, self._model = original, original.model
        self.subgraphs = sorted({entry.subgraph for entry in original.entries})
        self._ordering = Ordering(self._model)
        self._callee_macs: dict[frozenset[int], int] = {}
        self._initialisers = repeatable_initialisers(self._model, self.subgraphs, original.state)

    def _flow(self, index: int, order: Sequence[int]) -> CuttableGraph:
        subgraph, uses = self._model.subgraphs[index], self._original.state.of_nodes(index)
        copied = repeatable_nodes(subgraph, uses) | self._initialisers[index]
        return CuttableGraph(subgraph, order, copied, uses, self._original.preparer.subgraph(index))

    def in_segments(self, index: int, segments: int) -> Steps:
        flow = self._flow(index, range(len(self._model.subgraphs[index].nodes)))
        cuts = segment_cuts(flow, [self._macs(node, flow) for node in flow.placed], segments)
        steps = [SplitStep(index, stretch) for stretch in flow.stretches(cuts)]
        if len(steps) == segments:
            return Steps(steps, [])
        ties = flow.ties()
        why = f"it has {counted(len(flow.placed), 'node')} to share out"
        why += f", and some must stay together: {ties[0].why}" if ties else ""
        return Steps(steps, [f"made {counted(len(steps), 'segment')}, not {segments}: {why}"])

    def _macs(self, node: Node, flow: CuttableGraph) -> int:
        """A called subgraph counts once: how often a loop runs is not in the file."""
        called = frozenset(called_subgraphs(node))
        if called not in self._callee_macs:
            reached = {index for each in called for index in reachable_subgraphs(self._model, each)}
            bodies = [self._model.subgraphs[index] for index in reached]
            self._callee_macs[called] = sum(
                macs(FrozenView(n, body.tensors)) for body in bodies for n in body.nodes
            )
        return macs(FrozenView(node, flow.prepared.tensors)) + self._callee_macs[called]

    def by_subsets(self, index: int, plan: Plan) -> Steps:
        subsets = plan.subsets[index]
        order, notes = self._order(self._model.subgraphs[index], subsets)
        flow = self._flow(index, order)
        subset_of = {node: number for number, subset in enumerate(subsets) for node in subset.nodes}
        numbers = [subset_of[node.index] for node in flow.placed]
        has_flex = any(outcome.delegate.is_fallback for outcome in plan.outcomes)
        callers = [has_flex and self._calls_flex(node) for node in flow.placed]

        ties = flow.ties()
        cuts = sorted({*_changes(numbers), *_changes(callers)}.intersection(free_positions(flow, ties)))
        members = [numbers[start:stop] for start, stop in pairwise((0, *cuts, len(numbers)))]
        steps = [
            SplitStep(
                index, stretch, tuple(dict.fromkeys(subsets[number].delegate for number in own)) or (None,)
            )
            for stretch, own in zip(flow.stretches(cuts), members, strict=True)
        ]
        notes += [*_merges(numbers, cuts, ties), *_dissolved(subsets, set(numbers))]
        notes += [
            f"node {node.index} ({node.name}) goes into a part that needs Flex, because it calls Flex ops"
            for node, is_caller in zip(flow.placed, callers, strict=True)
            if is_caller
        ]
        return Steps(steps, notes)

    def _calls_flex(self, node: Node) -> bool:
        return not self._original.flex_subgraphs.isdisjoint(called_subgraphs(node))

    def _order(self, subgraph: Subgraph, subsets: Sequence[NodeSubset]) -> tuple[list[int], list[str]]:
        """The plan's order of nodes if it is safe, or else the file's with a note."""
        order = [node for subset in subsets for node in subset.nodes]
        if order == sorted(order):
            return order, []
        if overwritten_tensors(subgraph) or not keeps_meaning(
            subgraph, subsets, self._ordering.edges(subgraph)
        ):
            return sorted(order), ["kept the file's node order, because the plan's could change the results"]
        return _producers_first(subgraph, order), []


def _producers_first(subgraph: Subgraph, order: Sequence[int]) -> list[int]:
    """A delegate that reads fp16 weights itself may leave their DEQUANTIZE behind its readers."""
    due = {index: place for place, index in enumerate(order)}
    writers = producers(subgraph.nodes)
    for node in reversed(subgraph.nodes):
        for writer in (writers[tensor].index for tensor in node.inputs if tensor in writers):
            due[writer] = min(due[writer], due[node.index])
    return sorted(order, key=lambda index: (due[index], index))


def _changes(values: Sequence[int]) -> list[int]:
    """The positions whose value differs from the one before."""
    return [at for at, (before, value) in enumerate(pairwise(values), 1) if value != before]


def _merges(numbers: Sequence[int], cuts: Sequence[int], ties: Sequence[Tie]) -> list[str]:
    """A sentence for each step that holds several subsets. `numbers` is each placed node's subset."""
    bounds = (0, *cuts, len(numbers))
    changes = _changes(numbers)
    reasons: dict[int, list[str]] = {}
    for tie in ties:
        if bisect_right(changes, tie.span.first) != bisect_right(changes, tie.span.last):
            reasons.setdefault(bisect_right(cuts, tie.span.first), []).append(tie.why)
    return [
        f"merged subsets {ranges(set(numbers[bounds[step] : bounds[step + 1]]))}, because {whys[0]}"
        + (f" (and {counted(len(whys) - 1, 'more reason')})" if len(whys) > 1 else "")
        for step, whys in sorted(reasons.items())
    ]


def _dissolved(subsets: Sequence[NodeSubset], placed: Collection[int]) -> list[str]:
    gone = [number for number, subset in enumerate(subsets) if subset.nodes and number not in placed]
    if not gone or not placed:
        return []
    which = f"subset{'s' if len(gone) > 1 else ''} {ranges(gone, 8)}"
    return [f"merged {which} into the parts that need the weights, shapes or handles made there"]
