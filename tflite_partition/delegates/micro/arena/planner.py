"""GreedyMemoryPlanner's layout, in time that grows with the pairs of buffers that are in use together."""

from collections import Counter
from collections.abc import Sequence
from heapq import heappop, heappush
from typing import NamedTuple

from tflite_partition.graph.memory_plan import UNPLANNED

MAX_PAIRS = 2_000_000
NEVER = -1  # the time of a use that does not happen


class TooLargeToPlan(Exception):
    pass


class ArenaBuffer(NamedTuple):
    size: int  # aligned
    first: int
    last: int
    offset: int  # from an offline plan, or UNPLANNED
    subgraph: int
    tensor: int | None  # None for a kernel's scratch buffer
    node: int | None = None  # whose scratch buffer it is


def head_bytes(buffers: Sequence[ArenaBuffer]) -> int:
    """First fit: those of an offline plan, then the largest first, and among equals the last first."""
    early = [each for each in buffers if each.first == NEVER]
    idle = 0
    if all(each.last == NEVER and each.offset == UNPLANNED for each in early):
        # Tensors that nothing uses meet only each other, so they form one stack, however many they are.
        idle, buffers = sum(each.size for each in early), [each for each in buffers if each.first != NEVER]
    backwards = buffers[::-1]
    order = sorted(backwards, key=lambda each: (each.offset == UNPLANNED, -each.size))
    spans: list[tuple[int, int]] = []
    for buffer, earlier in zip(order, _earlier_neighbours(order), strict=True):
        offset = buffer.offset
        if offset == UNPLANNED:
            offset = 0
            for start, end in sorted([spans[position] for position in earlier]):
                if start - offset >= buffer.size:
                    break
                offset = max(offset, end)
        spans.append((offset, offset + buffer.size))
    return max(idle, *(end for _, end in spans), 0)


def _earlier_neighbours(order: Sequence[ArenaBuffer]) -> list[list[int]]:
    """For each buffer, the positions of those before it that are in use at the same time."""
    neighbours: list[list[int]] = [[] for _ in order]
    live: list[tuple[int, int]] = []
    pairs = 0
    for position in sorted(range(len(order)), key=lambda each: order[each].first):
        while live and live[0][0] < order[position].first:
            heappop(live)
        pairs += len(live)
        if pairs > MAX_PAIRS:
            raise TooLargeToPlan
        for _, other in live:
            neighbours[max(position, other)].append(min(position, other))
        heappush(live, (order[position].last, position))
    return neighbours


def peak(buffers: Sequence[ArenaBuffer]) -> tuple[int, list[ArenaBuffer]]:
    """The first time at which most bytes are in use, and the buffers that hold them."""
    changes: Counter[int] = Counter()
    for buffer in buffers:
        changes[buffer.first] += buffer.size
        changes[buffer.last + 1] -= buffer.size
    live, most, when = 0, 0, NEVER
    for time in sorted(changes):
        live += changes[time]
        if live > most:
            most, when = live, time
    in_use = (buffer for buffer in buffers if buffer.first <= when <= buffer.last)
    return when, sorted(in_use, key=lambda buffer: -buffer.size)
