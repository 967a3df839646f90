"""The result of applying a chain of delegates to a model."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from tflite_partition.delegates.delegate import Delegate, Selection
from tflite_partition.delegates.rule import Reason
from tflite_partition.delegates.scope import Scope
from tflite_partition.graph.model import Model
from tflite_partition.partitioner.selection import Limits
from tflite_partition.partitioner.subsets import NodeSubset


class Offer(NamedTuple):
    """One delegate's turn at one subgraph."""

    scope: Scope
    rejected: Mapping[int, Reason]
    selection: Selection
    made: Sequence[NodeSubset]  # its macro nodes

    def reason(self, node: int) -> Reason | None:
        """Why the delegate left a node that was on offer."""
        return self.selection.reasons.get(node) or self.rejected.get(node)


class Outcome(NamedTuple):
    """One delegate's turn at the whole model."""

    delegate: Delegate
    limits: Limits
    offers: Mapping[int, Offer]  # by subgraph; one that it was not offered is absent
    passed_over: Mapping[int, Reason]  # why, for each of those
    refused: str | None
    assumptions: Sequence[str]

    def reason(self, subgraph: int, node: int) -> Reason | None:
        return self.offers[subgraph].reason(node) if subgraph in self.offers else self.passed_over[subgraph]


class Plan(NamedTuple):
    model: Model
    outcomes: Sequence[Outcome]  # one for each delegate, in order
    subsets: Sequence[Sequence[NodeSubset]]  # for each subgraph, in execution order
