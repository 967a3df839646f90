"""NodeSubsets, and the execution plan that results from replacing some of them with macro nodes."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import groupby, pairwise
from typing import Literal, NamedTuple, cast

from tflite_partition.graph.dataflow import side_effect_positions
from tflite_partition.graph.model import OPTIONAL, ControlEdges, Node, Subgraph
from tflite_partition.partitioner.schedule import Scheduler, Unschedulable, consecutive_runs


class NodeSubset(NamedTuple):
    """Nodes that run together, on one delegate or (`delegate` is None) on the CPU kernels.

    Indices are the file's. `inputs` and `outputs` are sorted tensors, and `inputs` includes constants.
    """

    delegate: str | None
    nodes: tuple[int, ...]
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]


Step = Node | NodeSubset  # a node on the CPU kernels, or a macro node
# "subsets" are the runtime's NodeSubsets; with "runs", each run of consecutive nodes is a partition.
Grouping = Literal["subsets", "runs"]


class ExecutionPlan:
    """One subgraph's steps in execution order. Its methods raise `Unschedulable` where the runtime fails."""

    def __init__(
        self,
        subgraph: Subgraph,
        preserve_order: bool = False,
        steps: Sequence[Step] | None = None,
        grouping: Grouping = "subsets",
    ) -> None:
        self.subgraph, self.preserve_order = subgraph, preserve_order
        self.steps: Sequence[Step] = subgraph.nodes if steps is None else steps
        self.grouping: Grouping = grouping
        # The nodes that no delegate has taken.
        self.nodes = [step for step in self.steps if isinstance(step, Node)]
        self._subsets: tuple[NodeSubset, ...] | None = None

    def grouped(self, grouping: Grouping) -> "ExecutionPlan":
        """The same steps, for a delegate that makes its partitions in this way."""
        if grouping == self.grouping:
            return self
        return ExecutionPlan(self.subgraph, self.preserve_order, self.steps, grouping)

    @cached_property
    def delegated(self) -> frozenset[int]:
        return frozenset([node for step in self.steps if isinstance(step, NodeSubset) for node in step.nodes])

    def preview(self, claimed: Collection[int]) -> list[list[int]]:
        """The nodes of each macro node that claiming these would make (PreviewDelegatePartitioning)."""
        if not claimed:
            return []
        flags, indices = self._flags(claimed), self._indices
        return [[indices[at] for at in epoch] for epoch in self._epochs(flags) if flags[epoch[0]]]

    def count_partitions(self, claimed: Collection[int]) -> int:
        """The length of `preview`."""
        if not claimed or self.grouping == "runs":
            return len(self.preview(claimed))
        return self._scheduler.claimed_epochs(self._flags(claimed))

    def replace(self, claimed: Collection[int], delegate: str) -> "ExecutionPlan":
        """The plan after ReplaceNodeSubsetsWithDelegateKernels."""
        if not claimed:
            return self
        flags = self._flags(claimed)
        epochs = self._epochs(flags)
        groups = [[self.steps[position] for position in epoch] for epoch in epochs]
        subsets = [
            NodeSubset(
                delegate if flags[epoch[0]] else None, tuple([self._indices[at] for at in epoch]), *ends
            )
            for epoch, ends in zip(epochs, _boundaries(groups, self.subgraph.outputs), strict=True)
        ]
        steps: list[Step] = []
        for subset, group in zip(subsets, groups, strict=True):
            steps += group if subset.delegate is None else (subset,)
        after = ExecutionPlan(self.subgraph, self.preserve_order, steps, self.grouping)
        if self.grouping == "subsets" and not self._scheduler.is_in_order:
            _check_shared_outputs(self.steps, steps)
        elif -1 not in self._indices:  # kinds alternate, and no earlier macro node divides the CPU's
            after._subsets = tuple(subsets)
        return after

    def rewired(self, inputs: Mapping[int, tuple[int, ...]]) -> "ExecutionPlan":
        """The same plan, in which some nodes read other tensors."""
        if not inputs:
            return self
        steps = [
            replace(cast(Node, step), inputs=inputs[index]) if index in inputs else step
            for index, step in zip(self._indices, self.steps, strict=True)
        ]
        return ExecutionPlan(self.subgraph, self.preserve_order, steps, self.grouping)

    def macros_since(self, earlier: "ExecutionPlan") -> list[NodeSubset]:
        old = {id(step) for step in earlier.steps if isinstance(step, NodeSubset)}
        return [step for step in self.steps if isinstance(step, NodeSubset) and id(step) not in old]

    def subsets(self) -> tuple[NodeSubset, ...]:
        """Each macro node, and each run of CPU nodes between them."""
        if self._subsets is not None:
            return self._subsets
        if not self.nodes:
            return tuple(cast(Sequence[NodeSubset], self.steps))
        groups: list[list[Step]] = []
        for kind, run in groupby(self.steps, type):
            steps = list(run)
            groups += [steps] if kind is Node else [[step] for step in steps]
        return tuple(
            group[0]
            if isinstance(group[0], NodeSubset)
            else NodeSubset(None, tuple([node.index for node in cast(list[Node], group)]), *ends)
            for group, ends in zip(groups, _boundaries(groups, self.subgraph.outputs), strict=True)
        )

    @cached_property
    def _indices(self) -> list[int]:
        return [step.index if isinstance(step, Node) else -1 for step in self.steps]

    def _flags(self, claimed: Collection[int]) -> list[bool]:
        if self.steps is not self.subgraph.nodes:
            return list(map(frozenset(claimed).__contains__, self._indices))
        flags = [False] * len(self.steps)
        for node in claimed:  # its index is its position
            flags[node] = True
        return flags

    def _epochs(self, claimed: Sequence[bool]) -> list[list[int]]:
        return consecutive_runs(claimed) if self.grouping == "runs" else self._scheduler.epochs(claimed)

    @cached_property
    def _scheduler(self) -> Scheduler:
        return Scheduler(self.steps, self._control_edges(), self.preserve_order)

    def _control_edges(self) -> ControlEdges:
        # Metadata replaces the side-effect chain. Its edges are read as positions in the current
        # plan, so after a first delegate they name other steps than the converter meant.
        if self.subgraph.control_edges is not None:
            return self.subgraph.control_edges
        return (
            () if self.preserve_order else tuple(pairwise(side_effect_positions(self.subgraph, self.steps)))
        )


def _check_shared_outputs(before: Sequence[Step], after: Sequence[Step]) -> None:
    """A tensor with several writers can end up where the runtime cannot add the macro node."""
    earlier = {id(step): step for step in before if isinstance(step, NodeSubset)}
    owned = {tensor for step in earlier.values() for tensor in step.outputs}
    for step in after:
        if isinstance(step, NodeSubset) and id(step) not in earlier:
            read = set(step.inputs)
            for tensor in step.outputs:
                if tensor in read or tensor in owned:
                    raise Unschedulable(f"tensor {tensor} is written both inside and outside a partition")


def _boundaries(
    groups: Sequence[Sequence[Step]], graph_outputs: Sequence[int]
) -> list[tuple[tuple[int, ...], tuple[int, ...]]]:
    """The input and output tensors of each group."""
    written_in: dict[int, int] = {}
    inputs: list[tuple[int, ...]] = []
    exported: dict[int, set[int]] = {}
    for epoch, group in enumerate(groups):
        read = set()
        for step in group:
            for tensor in step.outputs:
                written_in[tensor] = epoch
            for tensor in step.inputs:
                source = written_in.get(tensor)
                if source != epoch and tensor != OPTIONAL:
                    read.add(tensor)
                    if source is not None:
                        exported.setdefault(source, set()).add(tensor)
        inputs.append(tuple(sorted(read)))
    for tensor in graph_outputs:
        if tensor in written_in and tensor != OPTIONAL:
            exported.setdefault(written_in[tensor], set()).add(tensor)
    return [(read, tuple(sorted(exported.get(epoch, ())))) for epoch, read in enumerate(inputs)]
