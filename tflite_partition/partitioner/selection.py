"""Keeping the largest partitions, as GraphPartitionHelper::GetFirstNLargestPartitions does."""

from collections.abc import Callable
from typing import NamedTuple

Candidates = list[list[int]]
TieBreak = Callable[[Candidates, int], None]  # given how many are kept, moves the winners of ties forward


class Limits(NamedTuple):
    """A delegate's own limits, which count for each subgraph."""

    max_partitions: int | None = None
    min_nodes: int = 1


def keep_largest(
    candidates: Candidates, limits: Limits, tie_break: TieBreak | None = None
) -> tuple[Candidates, Candidates]:
    """Return the kept and the dropped candidates, each from the largest down. The earliest wins a tie."""
    ranked = list(candidates)
    if tie_break and limits.max_partitions and limits.max_partitions < len(ranked):
        tie_break(ranked, limits.max_partitions)
    ranked.sort(key=len, reverse=True)
    kept = [nodes for nodes in ranked[: limits.max_partitions] if len(nodes) >= limits.min_nodes]
    return kept, ranked[len(kept) :]
