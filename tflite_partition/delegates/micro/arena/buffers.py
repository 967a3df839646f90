"""What AllocationInfoBuilder hands to the planner: each buffer's size, and its first and last use."""

from collections.abc import Sequence

from tflite_partition.delegates.micro.arena.planner import NEVER, ArenaBuffer, TooLargeToPlan
from tflite_partition.delegates.micro.requirement import KernelCall
from tflite_partition.delegates.micro.scratch import scratch_sizes
from tflite_partition.delegates.micro.shapes import byte_size
from tflite_partition.delegates.scope import Scope
from tflite_partition.graph.dataflow import called_subgraphs
from tflite_partition.graph.memory_plan import UNPLANNED, planned_addresses
from tflite_partition.graph.model import Node
from tflite_partition.graph.schema import Op

ALIGNMENT = 16
MAX_DEPTH = 100  # of subgraphs that call subgraphs
MAX_REVISITS = 500_000  # operands; a subgraph is walked once for each call
_CALLERS = {"IF", "WHILE", "CALL_ONCE"}

Place = tuple[int, int]  # a subgraph, and a tensor or node of it


def aligned(size: int) -> int:
    return -(-size // ALIGNMENT) * ALIGNMENT


class _Lifetimes:
    """The clock ticks at each node and at each call of a subgraph."""

    def __init__(self, scopes: Sequence[Scope]) -> None:
        self.scopes, self.clock, self.revisits = scopes, 0, 0
        self.first: list[dict[int, int]] = [{} for _ in scopes]
        self.last: list[dict[int, int]] = [{} for _ in scopes]
        self.spans: dict[Place, tuple[int, int]] = {}
        self.nodes_by_time: dict[int, Place] = {}
        self.walked: set[int] = set()
        self.walk(0, 0)

    def walk(self, index: int, depth: int) -> None:
        scope, first, last = self.scopes[index], self.first[index], self.last[index]
        if index in self.walked:
            ends = (scope.subgraph, *scope.plan.steps)
            self.revisits += sum(1 + len(each.inputs) + len(each.outputs) for each in ends)
        if depth > MAX_DEPTH or self.revisits > MAX_REVISITS:
            raise TooLargeToPlan
        self.walked.add(index)
        for tensor in scope.subgraph.inputs:
            first.setdefault(tensor, self.clock)
            last[tensor] = self.clock
        for step in scope.plan.steps:
            start = self.clock = self.clock + 1
            for tensor in step.outputs:
                first.setdefault(tensor, start)
            if isinstance(step, Node):
                for called in called_subgraphs(step) if step.op in _CALLERS else ():
                    self.clock += 1
                    self.walk(called, depth + 1)
                place = self.nodes_by_time[start] = index, step.index
                self.spans[place] = self.spans.get(place, (start,))[0], self.clock
            for tensor in (*step.inputs, *step.outputs):
                last[tensor] = self.clock
        for tensor in scope.subgraph.outputs:
            first.setdefault(tensor, self.clock)
            last[tensor] = self.clock


def planned_buffers(
    scopes: Sequence[Scope], pointer_bytes: int
) -> tuple[list[ArenaBuffer], dict[int, Place]]:
    """Tensors in the file's order, then scratch buffers; and the node that starts at each time."""
    lifetimes = _Lifetimes(scopes)
    tensors, scratch = [], []
    for index, (scope, addresses) in enumerate(zip(scopes, planned_addresses(scopes[0].model), strict=True)):
        first, last = lifetimes.first[index], lifetimes.last[index]
        # VAR_HANDLE keeps its output in the tail, and a compiler drops what is inside its partitions.
        elsewhere = {t for node in scope.nodes if node.op == Op.VAR_HANDLE for t in node.outputs}
        for position in scope.plan.delegated:
            elsewhere.update(t for t in scope.subgraph.nodes[position].outputs if t not in last)
        for tensor in scope.tensors:
            at, size = tensor.index, aligned(byte_size(tensor))
            is_computed = size and not tensor.is_embedded and at not in elsewhere
            if at in addresses if tensor.is_variable else is_computed:
                uses = first.get(at, NEVER), last.get(at, NEVER)
                tensors.append(ArenaBuffer(size, *uses, addresses.get(at, UNPLANNED), index, at))
        for node in scope.nodes:
            if span := lifetimes.spans.get((index, node.index)):
                for size in scratch_sizes(KernelCall(node, scope), pointer_bytes):
                    scratch.append(ArenaBuffer(aligned(size), *span, UNPLANNED, index, None, node.index))
    return tensors + scratch, lifetimes.nodes_by_time
