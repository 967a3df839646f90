"""Weights in the form that a delegate reads."""

import numpy as np

from tflite_partition.draft.arrays import DTYPES, Array, real_array
from tflite_partition.draft.builder import Builder
from tflite_partition.draft.emitter import CannotBuild
from tflite_partition.draft.graph import DraftNode, Value
from tflite_partition.transforms.fixes.arithmetic.operands import MOST_NEW_BYTES, redone
from tflite_partition.transforms.fixes.rule import ROUNDING, fix


def _check_size(value: Value, item_bytes: int) -> None:
    if value.elements * item_bytes > MOST_NEW_BYTES:
        raise CannotBuild(f"its weights would take more than {MOST_NEW_BYTES >> 20} MiB")


def _dense(build: Builder, sparse: Value) -> Value:
    """Each level of the traversal multiplies the positions so far by its own, which are all or some."""
    if sparse.sparsity is None or sparse.data is None or sparse.type not in DTYPES:
        raise CannotBuild("its weights are not in this file")
    dtype, rank = DTYPES[sparse.type], sparse.rank
    _check_size(sparse, dtype.itemsize)
    order, levels = sparse.sparsity["traversal_order"], sparse.sparsity["dim_metadata"]
    blocked = sparse.sparsity.get("block_map") or ()
    places, coordinates = np.zeros(1, np.int64), list[Array]()
    for level in levels:
        if level.get("format", 0) in (0, "DENSE"):
            size = level["dense_size"]
            if len(places) * size > sparse.elements:
                raise CannotBuild("its sparse weights are damaged")
            counts, own = np.full(len(places), size), np.tile(np.arange(size), len(places))
            places = np.repeat(places, size) * size + own
        else:
            segments = np.array(level["array_segments"]["values"], np.int64)
            indices = np.array(level["array_indices"].get("values") or (), np.int64)
            counts = segments[places + 1] - segments[places]
            if counts.sum() > len(indices):
                raise CannotBuild("its sparse weights are damaged")
            places = np.repeat(segments[places] - (np.cumsum(counts) - counts), counts) + np.arange(
                counts.sum()
            )
            own = indices[places]
        coordinates = [*(np.repeat(each, counts) for each in coordinates), own]
    index = dict(zip(order[:rank], coordinates, strict=False))
    for level in range(rank, len(order)):
        axis = blocked[order[level] - rank]
        index[axis] = index[axis] * levels[level]["dense_size"] + coordinates[level]
    array = np.zeros(sparse.shape, dtype)
    array[tuple(index[axis] for axis in range(rank))] = np.frombuffer(sparse.data, dtype, len(places))
    return build.constant(array, sparse.type, sparse.quantization)


@fix(
    "densify",
    "DENSIFY's weights are stored dense, which makes the file larger.",
    ops=["DENSIFY"],
    resizable=True,
)
def densify(node: DraftNode, build: Builder) -> Value:
    dense = _dense(build, node.operands[0])
    dense.quantization = node.output.quantization
    return dense


@fix(
    "dense-filter",
    "A FULLY_CONNECTED's sparse weights are stored dense.",
    ops=["FULLY_CONNECTED"],
    error=ROUNDING,
    resizable=True,
    rank=-1,
)
def dense_filter(node: DraftNode, build: Builder) -> list[Value] | None:
    x, weights = node.operands[:2]
    if weights.sparsity is None or x.type != weights.type:
        return None
    return redone(build, node, {1: _dense(build, weights)})


@fix("float-constant", "The DEQUANTIZE of an integer constant is stored as floats.", ops=["DEQUANTIZE"])
def float_constant(node: DraftNode, build: Builder) -> Value | None:
    packed = node.operands[0]
    if not (packed.is_constant and packed.is_quantized):
        return None
    _check_size(packed, 4)
    array = real_array(packed)
    return None if array is None else build.constant(array)


@fix(
    "signed-weights",
    "Dynamic-range weights that an old converter declared UINT8 are declared INT8, as the kernel reads them.",
    ops=["CONV_2D", "FULLY_CONNECTED"],
    resizable=True,
    rank=-3,
)
def signed_weights(node: DraftNode, build: Builder) -> list[Value] | None:
    x, weights = node.operands[:2]
    found = weights.quantization
    if x.type != "FLOAT32" or weights.type != "UINT8" or weights.data is None or weights.sparsity:
        return None
    if found is None or len(found.scales) != 1:
        return None
    signed = weights.copy()
    signed.type, signed.quantization = "INT8", found._replace(zero_points=(0,))
    return redone(build, node, {1: signed})
