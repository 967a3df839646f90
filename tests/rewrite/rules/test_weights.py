from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.arithmetic import changes, check, check_whole, few, quantizations
from tests.support.fixing import finite_model, fixed, make_model, tensor
from tflite_partition import load, partition
from tflite_partition.rewrite.rules.quantized import dense_filter, densify, float_constant


def sparse(build, dense, block, type):
    """Dense rows, of which only the blocks that hold a value are stored."""
    rows, columns = dense.shape[0] // block[0], dense.shape[1] // block[1]
    blocks = dense.reshape(rows, block[0], columns, block[1]).transpose(0, 2, 1, 3)
    kept = [at for at in product(range(rows), range(columns)) if blocks[at].any()]
    segments = [sum(row < end for row, _ in kept) for end in range(rows + 1)]
    blocked = [axis for axis in (0, 1) if block[axis] > 1]
    compressed = {
        "format": 1,
        "array_segments_type": 1,
        "array_segments": {"values": segments},
        "array_indices_type": 1,
        "array_indices": {"values": [column for _, column in kept]},
    }
    value = build.constant([blocks[at] for at in kept], type)
    value.shape = value.signature = dense.shape
    value.sparsity = {
        "traversal_order": list(range(2 + len(blocked))),
        "block_map": blocked,
        "dim_metadata": [
            {"dense_size": rows},
            compressed,
            *({"dense_size": block[axis]} for axis in blocked),
        ],
    }
    return value


def mostly_zeros(seed):
    random = np.random.default_rng(seed)
    dense = random.integers(1, 9, (4, 8)) * (random.random((4, 8)) < 0.15)
    dense[3, 5] = 7
    return dense


@settings(max_examples=15)
@given(
    st.integers(0, 99),
    st.sampled_from([(1, 1), (1, 4), (2, 1), (2, 2)]),
    st.sampled_from(["FLOAT32", "FLOAT16"]),
)
def test_densify(seed, block, type):
    def body(build, x):
        dense = build.op("DENSIFY", sparse(build, mostly_zeros(seed), block, type), shape=[4, 8])
        return build.add(x, build.op("DEQUANTIZE", dense) if type == "FLOAT16" else dense)

    data = make_model(body, tensor([1, 4, 8]))
    check(data, densify, "DENSIFY", 0)
    check_whole(data, "gpu")
    hazards = [each["id"] for each in partition(data, "gpu").to_dict()["hazards"]]
    assert ("wrong-sparse-weights" in hazards) == (type == "FLOAT16")


@pytest.mark.parametrize("block", [(1, 1), (1, 4)])
def test_a_sparse_filter(block):
    def body(build, x):
        matrix = sparse(build, mostly_zeros(0), block, "FLOAT32")
        return build.op("FULLY_CONNECTED", x, matrix, build.constant(np.ones(4)))

    assert not fixed(make_model(body, tensor([2, 8])), "xnnpack")[1].changes  # its zeros hide an infinity
    data = finite_model(body, [2, 8])
    check(data, dense_filter)
    check_whole(data, "xnnpack", 1e-5)


@few
@given(quantizations, st.sampled_from(["INT8", "UINT8"]))
def test_an_integer_constant_is_stored_as_floats(quantization, type):
    def body(build, x):
        return build.add(x, build.op("DEQUANTIZE", build.constant([0, 5, 127], type, quantization)))

    check(make_model(body, tensor([2, 3])), float_constant, "DEQUANTIZE", 0)


def at_version(version):
    def body(build, x):
        result = build.op("SLICE", x, [0, 1, 0], [1, 2, 3])
        result.producer.version = version
        return result

    return make_model(body, tensor([1, 4, 3]))


def test_a_node_gets_its_own_version():
    (node,) = load(check_whole(at_version(5), "gpu-classic")).subgraphs[0].nodes
    assert (node.op, node.version) == ("SLICE", 1)


def test_a_version_of_unknown_cause_is_not_lowered():
    assert "true-version" not in changes(at_version(30), "gpu-classic")
