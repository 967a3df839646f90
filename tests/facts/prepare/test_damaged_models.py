"""Models that load, but that no kernel would prepare."""

from random import Random

from tests.support.damage import damaged
from tests.support.model_builder import ModelBuilder
from tests.support.oracles.prediction import first_dynamic
from tests.support.sweep.generic import generic_cases
from tflite_partition.errors import ModelError
from tflite_partition.facts.prepare import Preparer
from tflite_partition.format.load.sources import load_one


def test_a_changed_shape_is_always_a_possible_one():
    random, changed = Random(0), 0
    for case in generic_cases(seed=3, count=3):
        try:
            model = load_one(damaged(case.model, random))
        except ModelError:
            continue
        tensors = Preparer(model).subgraph(0).tensors
        for before, after in zip(model.subgraphs[0].tensors, tensors, strict=True):
            if before.shape != after.shape:
                changed += 1
                assert all(0 <= size < 2**31 for size in after.shape), case.name
    assert changed > 50


def test_deep_calls_with_ever_new_shapes_end():
    builder = ModelBuilder()
    graphs = [builder.main, *(builder.subgraph(f"level {level}") for level in range(400))]
    for graph in graphs:
        source = graph.input([1])
        graph.outputs = [source]
        for extra in ([0.0], [0.0, 0.0]) if graph is not graphs[-1] else ():
            grown = graph.apply(
                "CONCATENATION", [source, graph.constant(extra)], None, "ConcatenationOptions"
            )
            callee = {"decomposition_subgraph_index": graph.index + 1, "name": "next"}
            graph.apply("STABLEHLO_COMPOSITE", [grown], None, "StableHLOCompositeOptions", **callee)
    assert first_dynamic(load_one(builder.pack())) is None


def test_a_custom_op_does_not_pass_for_the_builtin_of_its_name():
    builder = ModelBuilder()
    builder.main.outputs = [builder.main.apply("Placeholder", [builder.main.input([4])])]
    builder.table.operatorCodes[0].customCode = "UNIQUE"
    assert first_dynamic(load_one(builder.pack())) is None
