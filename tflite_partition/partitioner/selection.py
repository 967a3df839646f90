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


# Which of several partitions of one size is kept.
#
# The runtime ranks them with std::sort, so the C++ library decides. Both libraries split a long list around
# a pivot, which moves equal items past each other, and finish short stretches with a stable sort. These
# functions make the splits that decide what is kept; the caller's stable sort does the rest.


_LIBSTDCXX_STABLE_UP_TO = 16
_LIBCXX_STABLE_UP_TO = 23
_LIBCXX_ONE_MEDIAN_UP_TO = 128
_LIBCXX_MOST_INSERTIONS = 8


def as_libstdcxx(items: Candidates, kept: int) -> None:
    """GCC's library."""
    start, end = 0, len(items)
    for _ in range(_most_splits(items)):
        if end - start <= _LIBSTDCXX_STABLE_UP_TO:
            return
        _swap(items, start, _median(items, start + 1, (start + end) // 2, end - 1))
        cut = _split_anywhere(items, start, end)
        start, end = (start, cut) if kept <= cut else (cut, end)


def as_libcxx(items: Candidates, _kept: int) -> None:
    """LLVM's library. Only the first place is settled: the delegate that is built with it keeps one."""
    end = len(items)
    for _ in range(_most_splits(items)):
        if end <= _LIBCXX_STABLE_UP_TO:
            return
        _pivot_to_front(items, end)
        end, moved_any = _split_off_larger(items, end)
        if not moved_any and _insert_a_few(items, end):
            return


def _most_splits(items: Candidates) -> int:
    """Only contrived sizes need more; there the libraries turn to heapsort, which is not followed."""
    return 2 * (len(items).bit_length() - 1)


def _swap(items: Candidates, one: int, other: int) -> None:
    items[one], items[other] = items[other], items[one]


def _median(items: Candidates, first: int, middle: int, last: int) -> int:
    a, b, c = (len(items[at]) for at in (first, middle, last))
    if a > b:
        return middle if b > c else last if a > c else first
    return first if a > c else last if b > c else middle


def _split_anywhere(items: Candidates, start: int, end: int) -> int:
    """Return a cut with nothing smaller than the first item before it, and nothing larger after."""
    pivot, left, right = len(items[start]), start, end
    while True:
        left = next(at for at in range(left + 1, end) if len(items[at]) <= pivot)
        right = next(at for at in range(right - 1, start - 1, -1) if len(items[at]) >= pivot)
        if left >= right:
            return left
        _swap(items, left, right)


def _sort_places(items: Candidates, *places: int) -> None:
    for place, item in zip(places, sorted((items[at] for at in places), key=len, reverse=True), strict=True):
        items[place] = item


def _pivot_to_front(items: Candidates, end: int) -> None:
    half = end // 2
    if end <= _LIBCXX_ONE_MEDIAN_UP_TO:
        _sort_places(items, half, 0, end - 1)
        return
    for step, middle in enumerate((half, half - 1, half + 1)):
        _sort_places(items, step, middle, end - 1 - step)
    _sort_places(items, half - 1, half, half + 1)
    _swap(items, 0, half)


def _split_off_larger(items: Candidates, end: int) -> tuple[int, bool]:
    """Put the first item just after all larger ones. Return its place, and whether others had to move."""
    pivot = len(items[0])
    place = sum(len(item) > pivot for item in items[:end])
    too_early = [at for at in range(1, place + 1) if len(items[at]) <= pivot]
    too_late = [at for at in range(end - 1, place, -1) if len(items[at]) > pivot]
    for early, late in zip(too_early, too_late, strict=True):
        _swap(items, early, late)
    _swap(items, 0, place)
    return place, bool(too_early)


def _insert_a_few(items: Candidates, end: int) -> bool:
    """Begin an insertion sort, and return whether it got to the end."""
    _sort_places(items, *range(min(end, 3)))
    insertions, smallest = 0, len(items[2])
    for at in range(3, end):
        insertions += len(items[at]) > smallest
        smallest = min(smallest, len(items[at]))
        if insertions == _LIBCXX_MOST_INSERTIONS:
            _sort_places(items, *range(at + 1))
            return at + 1 == end
    return True
