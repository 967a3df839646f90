"""The tensor arena: a planned head, and a tail of the interpreter's own structures."""

from collections.abc import Sequence
from typing import NamedTuple

from tflite_partition.delegates.micro.arena import planner, tail
from tflite_partition.delegates.micro.arena.buffers import planned_buffers
from tflite_partition.delegates.micro.arena.planner import ArenaBuffer
from tflite_partition.delegates.micro.kernels import KERNELS
from tflite_partition.delegates.micro.shapes import as_micro_reads
from tflite_partition.delegates.plan import Outcome, Plan
from tflite_partition.delegates.rule import op_key
from tflite_partition.delegates.scope import Scope
from tflite_partition.partitioner.subsets import ExecutionPlan

TARGET_POINTER_BYTES = 4


class Arena(NamedTuple):
    head: int
    tail: int  # an estimate
    planning: int  # an estimate of what AllocateTensors borrows from the head while it plans
    peak: Sequence[ArenaBuffer]  # those in use when most bytes are, the largest first
    peak_node: tuple[int, int] | None  # (subgraph, node)
    lacks: str | None  # what the head leaves out, if it is not exact

    @property
    def total(self) -> int:
        """An estimate of the smallest arena in which the model allocates."""
        return max(self.head, self.planning) + self.tail


def micro_outcome(plan: Plan) -> Outcome | None:
    return next((outcome for outcome in plan.outcomes if outcome.delegate.host == "Micro"), None)


def micro_scopes(plan: Plan, outcome: Outcome) -> list[Scope]:
    """One for each subgraph, since Micro allocates those too that are offered to no delegate."""
    return [
        outcome.offers[graph.index].scope.cached(as_micro_reads)
        if graph.index in outcome.offers
        else as_micro_reads(Scope(plan.model, ExecutionPlan(graph, True), graph.tensors, (), plan.facts))
        for graph in plan.model.subgraphs
    ]


def arena_of(plan: Plan, pointer_bytes: int = TARGET_POINTER_BYTES) -> Arena | None:
    """None without `micro` among the delegates, or for a model past the planner's limits."""
    outcome = micro_outcome(plan)
    if outcome is None:
        return None
    scopes = micro_scopes(plan, outcome)
    try:
        buffers, nodes_by_time = planned_buffers(scopes, pointer_bytes)
        head = planner.head_bytes(buffers)
    except planner.TooLargeToPlan:
        return None
    time, peak = planner.peak(buffers)
    return Arena(
        head,
        tail.tail_bytes(scopes, buffers, pointer_bytes),
        tail.planning_bytes(scopes, buffers, pointer_bytes),
        peak,
        nodes_by_time.get(time),
        _lacks(scopes, outcome),
    )


def _lacks(scopes: Sequence[Scope], outcome: Outcome) -> str | None:
    if any(scope.plan.delegated for scope in scopes):
        return "the NPU's own working memory, which its compiler adds"
    if outcome.failures:
        return "whatever changes when the model is made to run"
    if any(op_key(node) not in KERNELS for scope in scopes for node in scope.nodes):
        return "the scratch buffers of the app's own kernels"
    return None
