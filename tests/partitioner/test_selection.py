import random

import pytest

from tflite_partition.graph.model import Node, Subgraph
from tflite_partition.partitioner.selection import Limits, as_libcxx, as_libstdcxx, keep_largest
from tflite_partition.partitioner.subsets import ExecutionPlan


def places(sizes, limits, tie_break=None):
    """The positions of the kept candidates, and of the dropped ones."""
    candidates = [[place] * size for place, size in enumerate(sizes)]
    return tuple([nodes[0] for nodes in side] for side in keep_largest(candidates, limits, tie_break))


def test_the_largest_are_kept_and_the_earliest_wins_a_tie():
    assert places([1, 3, 2, 3], Limits(3)) == ([1, 3, 2], [0])


def test_the_minimum_drops_what_the_limit_would_keep():
    assert places([1, 3, 2], Limits(3, 2)) == ([1, 2], [0])


# As std::sort of GCC 12 ranks them. The GPU delegates' recorded cases hold both libraries to a limit of 1.
@pytest.mark.parametrize(
    ("count", "limit", "kept"), [(16, 2, {0, 1}), (17, 2, {8, 16}), (40, 3, {21, 30, 22})]
)
def test_ties_fall_as_in_libstdcxx(count, limit, kept):
    assert set(places([1] * count, Limits(limit), as_libstdcxx)[0]) == kept


@pytest.mark.parametrize("tie_break", [as_libcxx, as_libstdcxx])
def test_a_tie_break_loses_no_candidate_and_passes_over_no_larger_one(tie_break):
    for count in range(1, 200):
        sizes = [1 + place * place % 7 for place in range(count)]
        kept, dropped = places(sizes, Limits(1), tie_break)
        assert sorted(kept + dropped) == list(range(count))
        assert sizes[kept[0]] == max(sizes)


@pytest.mark.parametrize(
    ("preserve_order", "grouping"), [(False, "subsets"), (True, "subsets"), (False, "runs")]
)
def test_counting_partitions_agrees_with_making_them(preserve_order, grouping):
    rng = random.Random(0)
    for _ in range(200):
        nodes = [
            Node(i, "ADD", "ADD", 1, (rng.randint(0, i), rng.randint(0, i)), (i + 1,), None) for i in range(8)
        ]
        subgraph = Subgraph(0, "", (), tuple(nodes), (0,), (8,), None, ())
        plan = ExecutionPlan(subgraph, preserve_order, grouping=grouping)
        claimed = rng.sample(range(8), rng.randint(0, 8))
        after = plan.replace(claimed, "x")
        assert plan.count_partitions(claimed) == len(after.macros_since(plan))
        assert after.subsets() == ExecutionPlan(subgraph, steps=after.steps).subsets()
