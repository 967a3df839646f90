"""Cutting a flow into stages of about equal work, where few bytes cross."""

from bisect import bisect_left, bisect_right
from collections import deque
from collections.abc import Sequence
from itertools import accumulate

from tflite_partition.cut.split.flow import CuttableGraph, free_positions

MAX_SEGMENTS = 256  # the search takes time for each stage and node
SLACK_PERCENT = 10  # how much slower than the best possible the slowest stage may be, for narrower cuts

_Price = tuple[int, int]  # bytes that cross, then distance from equal shares


def segment_cuts(flow: CuttableGraph, node_macs: Sequence[int], segments: int) -> list[int]:
    """`node_macs` has one entry per placed node. Too few places to cut give fewer stages."""
    places = [0, *free_positions(flow, flow.ties()), len(flow.placed)]
    macs_before, crossing = [0, *accumulate(max(each, 1) for each in node_macs)], _crossing_bytes(flow)
    done = [macs_before[place] for place in places]
    stages = min(segments, len(places) - 1)
    if stages == 1:
        return []
    least = _least_bottleneck(done, stages)
    limit = least + least * SLACK_PERCENT // 100
    return [places[cut] for cut in _narrowest(done, [crossing[place] for place in places], stages, limit)]


def _crossing_bytes(flow: CuttableGraph) -> list[int]:
    """For each position, what a cut before it hands over."""
    changes = [0] * (len(flow.placed) + 2)
    for tensor, span in flow.lifetimes():
        if span.first < span.last:
            size = max(flow.prepared.tensors[tensor].dense_bytes, 1)
            changes[span.first + 1] += size
            changes[span.last + 1] -= size
    return list(accumulate(changes))


def _least_bottleneck(done: Sequence[int], stages: int) -> int:
    """The least work of the heaviest stage. `done` is the work before each place to cut."""
    low, high = 0, done[-1]
    while low < high:
        middle = (low + high) // 2
        low, high = (low, middle) if _fits(done, stages, middle) else (middle + 1, high)
    return low


def _fits(done: Sequence[int], stages: int, limit: int) -> bool:
    place = 0
    for _ in range(stages):
        place = bisect_right(done, done[place] + limit) - 1
    return place == len(done) - 1


def _narrowest(done: Sequence[int], crossing: Sequence[int], stages: int, limit: int) -> list[int]:
    """The cheapest cuts that keep each stage within `limit`, by dynamic programming over the stages."""
    prices: dict[int, _Price] = {0: (0, 0)}  # of the cheapest way to end the latest stage at each place
    starts: list[dict[int, int]] = []
    for stage in range(1, stages + 1):
        can_finish = bisect_left(done, done[-1] - (stages - stage) * limit)
        ends = range(can_finish, bisect_right(done, done[max(prices)] + limit))
        starts.append(_cheapest_starts(prices, ends, done, limit))
        prices = {
            end: (
                prices[start][0] + crossing[end],
                prices[start][1] + abs(stages * done[end] - stage * done[-1]),
            )
            for end, start in starts[-1].items()
        }
    cuts = [len(done) - 1]
    for start_of in reversed(starts):
        cuts.append(start_of[cuts[-1]])
    return cuts[-2:0:-1]


def _cheapest_starts(
    prices: dict[int, _Price], ends: range, done: Sequence[int], limit: int
) -> dict[int, int]:
    """For each end, the cheapest start within reach: the minimum of a sliding window."""
    waiting, starts = deque(prices), {}
    window: deque[int] = deque()
    for end in ends:
        while waiting and waiting[0] < end:
            while window and prices[window[-1]] >= prices[waiting[0]]:
                window.pop()
            window.append(waiting.popleft())
        while window and done[end] - done[window[0]] > limit:
            window.popleft()
        if window:
            starts[end] = window[0]
    return starts
