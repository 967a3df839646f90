"""Keeping the largest partitions, as GraphPartitionHelper::GetFirstNLargestPartitions does."""

from typing import NamedTuple


class Limits(NamedTuple):
    """A delegate's own limits, which count for each subgraph."""

    max_partitions: int | None = None
    min_nodes: int = 1


def keep_largest(candidates: list[list[int]], limits: Limits) -> tuple[list[list[int]], list[list[int]]]:
    """Return the kept and the dropped candidates, each from the largest down."""
    ranked = sorted(candidates, key=len, reverse=True)
    kept = [nodes for nodes in ranked[: limits.max_partitions] if len(nodes) >= limits.min_nodes]
    return kept, ranked[len(kept) :]
