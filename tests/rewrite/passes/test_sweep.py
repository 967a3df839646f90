"""The sweep's cases, against the real kernels."""

import random
from collections import Counter

import numpy as np

from tests.rewrite.passes.models import edited, output_signatures, settled
from tests.support.fixing import random_inputs, run, saved
from tests.support.oracles.isolation import isolated
from tests.support.sweep.generic import generic_cases
from tflite_partition import load
from tflite_partition.draft.arrays import can_evaluate, evaluated, is_exact
from tflite_partition.draft.read import draft_of
from tflite_partition.errors import ConfigError
from tflite_partition.ops.evaluate import EVALUATED_OPS

RESIZED_OPS = """BATCH_MATMUL BROADCAST_TO CONCATENATION CONV_2D CONV_3D_TRANSPOSE GATHER MAX_POOL_2D MEAN PAD
    REDUCE_ANY RESHAPE SELECT SPLIT SQUEEZE STRIDED_SLICE TILE TRANSPOSE_CONV UNPACK""".split()  # noqa: SIM905


def running_cases(count, ops=()):
    for case in generic_cases(1, count, ops):
        try:
            inputs = random_inputs(case.model)
        except TypeError:  # numpy lacks the type
            continue
        if (outputs := isolated(run, case.model, inputs).value) is not None:
            yield case, inputs, outputs


def test_constants_are_evaluated_as_the_kernels_do():
    seen, wrong = set(), []
    for case, inputs, outputs in running_cases(2, EVALUATED_OPS):
        draft = draft_of(load(case.model))
        for value, array in zip(draft.graphs[0].inputs, inputs, strict=True):
            value.data = memoryview(array.tobytes())
        draft.graphs[0].inputs = []
        (graph, *_) = settled(saved(draft)).graphs
        node = graph.nodes[-1]
        if node.results == graph.outputs and can_evaluate(node) and (arrays := evaluated(node)):
            seen.add(node.op)
            tolerance = 0 if is_exact(node) else 1e-5
            for ours, real in zip(arrays, outputs, strict=True):
                if ours.shape != real.shape or not np.allclose(ours, real, tolerance, tolerance, True):
                    wrong.append(case.name)
    assert not wrong
    assert len(seen) > 0.6 * len(EVALUATED_OPS)


def fits(signature, shape):
    pairs = zip(signature or (), shape, strict=False)
    return signature is None or (
        len(signature) == len(shape) and all(size in (-1, real) for size, real in pairs)
    )


def test_signatures_and_refusals_hold_after_a_resize():
    draw, wrong, seen = random.Random(0), [], Counter()
    for case, inputs, _ in running_cases(2, RESIZED_OPS):
        axis, grown = draw.randrange(4), draw.choice([1, 2, 3])

        def free(graph, axis=axis):
            for value in graph.inputs:
                if value.rank and value.is_float:
                    value.signature = tuple(
                        -1 if a == axis % value.rank else n for a, n in enumerate(value.shape)
                    )

        data = edited(case.model, free)
        inputs = random_inputs(data, resized_to=2 * grown)
        real = isolated(run, data, inputs)
        graph = load(data).subgraphs[0]
        shapes = [
            f"T#{t}={list(x.shape)}" for t, x in zip(graph.inputs, inputs, strict=True) if x.size and x.ndim
        ]
        try:
            drafts = [settled(data), settled(data, *shapes)]
        except ConfigError:
            seen["refused"] += 1
            wrong += [case.name] * (real.value is not None and all(each.size for each in real.value))
            continue
        seen["missed" if real.value is None else "taken"] += 1
        for draft in drafts if real.value is not None else ():
            if not all(map(fits, output_signatures(draft), [each.shape for each in real.value])):
                wrong.append(case.name)

    assert not wrong
    assert seen["taken"] > 20 and seen["refused"] > 3 * seen["missed"]
