import random
from itertools import combinations, pairwise

import pytest

from tests.support.model_builder import ModelBuilder
from tflite_partition.cut.split.flow import CuttableGraph
from tflite_partition.cut.split.segments import segment_cuts
from tflite_partition.cut.submodel.section import Original
from tflite_partition.format.load.sources import load_one


def flow_of(widths):
    builder = ModelBuilder()
    graph = builder.main
    value = graph.input([1])
    for width in widths:
        value = graph.apply("Anything", [value], [width])
    graph.outputs = [value]
    original = Original(load_one(builder.pack()))
    uses, prepared = original.state.of_nodes(0), original.preparer.subgraph(0)
    return CuttableGraph(original.model.subgraphs[0], range(len(widths)), (), uses, prepared)


@pytest.mark.parametrize("seed", range(60))
def test_cuts_are_the_narrowest_of_all_that_are_balanced(seed):
    chance = random.Random(seed)
    count = chance.randint(2, 12)
    widths = [chance.randint(1, 9) for _ in range(count)]
    work = [chance.choice((1, 10, 30, 100)) for _ in range(count)]
    stages = chance.randint(2, min(count, 5))

    def heaviest(cuts):
        return max(sum(work[start:stop]) for start, stop in pairwise((0, *cuts, count)))

    def crossing(cuts):
        return sum(widths[cut - 1] for cut in cuts)

    every = list(combinations(range(1, count), stages - 1))
    least = min(map(heaviest, every))
    balanced = [cuts for cuts in every if 10 * heaviest(cuts) <= 11 * least]
    found = tuple(segment_cuts(flow_of(widths), work, stages))
    assert found in balanced and crossing(found) == min(map(crossing, balanced))


def test_too_few_places_to_cut_are_reported(split, counters):
    result = split(counters, "--segments", 5)
    assert len(result.models) == 3
    assert "made 3 segments, not 5" in result.said and "the variable 'a'" in result.said
