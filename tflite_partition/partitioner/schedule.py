"""Which steps go into which subset, and in what order.

The runtime (tflite/graph_info.cc) rescans every step for each subset. These give its result without that.
Steps are named by their position in the execution plan.
"""

from collections.abc import Sequence
from heapq import heappop, heappush
from itertools import groupby

from tflite_partition.graph.dataflow import HasOperands
from tflite_partition.graph.model import OPTIONAL, ControlEdges


class Unschedulable(Exception):
    """The runtime's partitioner fails on this plan."""


class Scheduler:
    """The dependencies of one plan, worked out once for any number of claims."""

    def __init__(self, steps: Sequence[HasOperands], edges: ControlEdges, preserve_order: bool) -> None:
        for edge in edges:
            if not all(0 <= end < len(steps) for end in edge):
                raise Unschedulable(
                    f"control edge {edge[0]} -> {edge[1]} is outside the plan of {len(steps)} steps"
                )
        self._steps, self._edges, self._preserve_order = steps, edges, preserve_order
        self._predecessors = _predecessors_if_in_order(steps, edges)

    @property
    def is_in_order(self) -> bool:
        return self._predecessors is not None

    def epochs(self, claimed: Sequence[bool]) -> list[list[int]]:
        """Group the positions into subsets; all of one subset are claimed, or none."""
        if not claimed:
            return []
        if self._predecessors is None:
            return _Simulation(self._steps, self._edges, claimed).run(self._preserve_order)
        if all(claimed):
            return [list(range(len(claimed)))]
        if self._preserve_order:
            return consecutive_runs(claimed)
        return _alternating_epochs(self._predecessors, claimed)

    def claimed_epochs(self, claimed: Sequence[bool]) -> int:
        """How many of `epochs` are claimed, which is quicker to tell than what they hold."""
        if self._predecessors is None or self._preserve_order or not claimed:
            return sum(claimed[epoch[0]] for epoch in self.epochs(claimed))
        if all(claimed):
            return 1
        return (max(_epoch_numbers(self._predecessors, claimed)) + 1 + claimed[0]) // 2


def consecutive_runs(claimed: Sequence[bool]) -> list[list[int]]:
    return [list(run) for _, run in groupby(range(len(claimed)), claimed.__getitem__)]


def _predecessors_if_in_order(steps: Sequence[HasOperands], edges: ControlEdges) -> list[list[int]] | None:
    """None unless each tensor has one writer and every step comes after all that it waits for."""
    writer: dict[int, int] = {}
    read_unwritten = set()
    predecessors = []
    for position, step in enumerate(steps):
        earlier = []
        for tensor in step.inputs:
            if tensor in writer:
                earlier.append(writer[tensor])
            else:
                read_unwritten.add(tensor)
        predecessors.append(earlier)
        for tensor in step.outputs:
            if tensor != OPTIONAL:
                if tensor in writer or tensor in read_unwritten:
                    return None
                writer[tensor] = position
    for before, after in edges:
        if before >= after:
            return None
        predecessors[after].append(before)
    return predecessors


def _alternating_epochs(predecessors: list[list[int]], claimed: Sequence[bool]) -> list[list[int]]:
    epoch_of = _epoch_numbers(predecessors, claimed)
    epochs: list[list[int]] = [[] for _ in range(max(epoch_of) + 1)]
    for position, epoch in enumerate(epoch_of):
        epochs[epoch].append(position)
    return epochs


def _epoch_numbers(predecessors: list[list[int]], claimed: Sequence[bool]) -> list[int]:
    """Kinds alternate from the first step's, and a step joins the earliest epoch of its kind that it can."""
    epoch_of: list[int] = []
    first_kind = claimed[0]
    for earlier, kind in zip(predecessors, claimed, strict=True):
        epoch = 0
        for before in earlier:
            if epoch_of[before] > epoch:
                epoch = epoch_of[before]
        epoch_of.append((epoch + 1) & -2 if kind == first_kind else epoch | 1)  # up to even, or to odd
    return epoch_of


class _Simulation:
    """The general case. Heaps of ready steps stand in for the runtime's repeated scans."""

    def __init__(self, steps: Sequence[HasOperands], edges: ControlEdges, claimed: Sequence[bool]) -> None:
        self.steps, self.claimed = steps, claimed
        self.blockers = [0] * len(steps)
        self.done = [False] * len(steps)
        self.readers: dict[int, list[int]] = {t: [] for step in steps for t in step.outputs if t != OPTIONAL}
        self.followers: dict[int, list[int]] = {}
        for position, step in enumerate(steps):
            for tensor in step.inputs:
                if tensor in self.readers:
                    self.readers[tensor].append(position)
                    self.blockers[position] += 1
        for before, after in edges:
            self.followers.setdefault(before, []).append(after)
            self.blockers[after] += 1
        self.ready: dict[bool, list[int]] = {False: [], True: []}
        for position, blockers in enumerate(self.blockers):
            if not blockers:
                self.ready[claimed[position]].append(position)

    def run(self, preserve_order: bool) -> list[list[int]]:
        epochs = []
        while firsts := [first for kind in self.ready if (first := self.first_ready(kind)) is not None]:
            kind = self.claimed[min(firsts)]
            epochs.append(self.consecutive_epoch(kind) if preserve_order else self.greedy_epoch(kind))
        if not all(self.done):
            raise Unschedulable("its tensors and control edges form a cycle")
        return epochs

    def first_ready(self, kind: bool) -> int | None:
        heap = self.ready[kind]
        while heap and self.done[heap[0]]:
            heappop(heap)
        return heap[0] if heap else None

    def take(self, position: int) -> list[int]:
        """Run a step, and return those that it makes ready."""
        self.done[position] = True
        waiting = [
            reader for tensor in self.steps[position].outputs for reader in self.readers.pop(tensor, ())
        ]
        freed = []
        for other in waiting + self.followers.get(position, []):
            self.blockers[other] -= 1
            if not self.blockers[other]:
                freed.append(other)
        return freed

    def greedy_epoch(self, kind: bool) -> list[int]:
        epoch = []
        while self.ready[kind]:
            this_scan, self.ready[kind] = self.ready[kind], []
            while this_scan:
                position = heappop(this_scan)
                epoch.append(position)
                for other in self.take(position):
                    is_ahead = other > position and self.claimed[other] == kind
                    heappush(this_scan if is_ahead else self.ready[self.claimed[other]], other)
        return epoch

    def consecutive_epoch(self, kind: bool) -> list[int]:
        """The epoch ends at the first step that cannot join it; a scan that reaches the end starts again."""
        epoch: list[int] = []
        while (start := self.first_ready(kind)) is not None:
            for position in range(start, len(self.steps)):
                if self.done[position] or self.blockers[position] or self.claimed[position] != kind:
                    return epoch
                epoch.append(position)
                for other in self.take(position):
                    heappush(self.ready[self.claimed[other]], other)
        return epoch
