"""Constants as numpy arrays, and back."""

from typing import Any

import numpy as np

from tflite_partition.draft.graph import Value
from tflite_partition.graph.model import Quantization
from tflite_partition.graph.types import STRUCT_CODES

Array = np.ndarray[Any, Any]

DTYPES: dict[str, np.dtype[Any]] = {
    name: np.dtype(name.lower()).newbyteorder("<") for name in (*STRUCT_CODES, "COMPLEX64", "COMPLEX128")
}


def array_of(value: Value) -> Array | None:
    dtype = DTYPES.get(value.type)
    if value.data is None or dtype is None or value.sparsity is not None or min(value.shape, default=0) < 0:
        return None
    if len(value.data) < value.elements * dtype.itemsize:
        return None
    return np.frombuffer(value.data, dtype, value.elements).reshape(value.shape)


def real_array(value: Value) -> Array | None:
    """The numbers that a constant stands for: dequantized, and seen through a DEQUANTIZE of weights."""
    if value.producer is not None and value.producer.op == "DEQUANTIZE":
        packed = value.producer.operands[0]
        unpacked = real_array(packed) if packed.is_constant else None
        return None if unpacked is None else unpacked.astype(np.float32)
    array, quantization = value.array, value.quantization
    if array is None or quantization is None or value.is_float:
        return array
    if quantization.details_type or len(quantization.scales) != len(quantization.zero_points):
        return None
    shape = [-1 if axis == quantization.dimension else 1 for axis in range(value.rank)]
    scales = np.array(quantization.scales, np.float32).reshape(shape)
    real: Array = (array - np.array(quantization.zero_points).reshape(shape)).astype(np.float32) * scales
    return real


def constant(values: Any, type: str, quantization: Quantization | None = None, name: str = "") -> Value:
    """`values` are the stored numbers, not the real ones that a quantized constant stands for."""
    array = np.asarray(values, DTYPES[type])
    return Value(type, array.shape, array.shape, name, quantization, data=memoryview(array.tobytes()))


def dense_array(sparse: Value) -> Array | None:
    """The elements of a sparse constant; None if it is damaged.

    Each level of the traversal multiplies the positions so far by its own, which are all or some.
    """
    if sparse.sparsity is None or sparse.data is None or sparse.type not in DTYPES:
        return None
    dtype, rank = DTYPES[sparse.type], sparse.rank
    order, levels = sparse.sparsity["traversal_order"], sparse.sparsity["dim_metadata"]
    blocked = sparse.sparsity.get("block_map") or ()
    places, coordinates = np.zeros(1, np.int64), list[Array]()
    for level in levels:
        if level.get("format", 0) in (0, "DENSE"):
            size = level["dense_size"]
            if len(places) * size > sparse.elements:
                return None
            counts, own = np.full(len(places), size), np.tile(np.arange(size), len(places))
            places = np.repeat(places, size) * size + own
        else:
            segments = np.array(level["array_segments"]["values"], np.int64)
            indices = np.array(level["array_indices"].get("values") or (), np.int64)
            counts = segments[places + 1] - segments[places]
            if counts.sum() > len(indices):
                return None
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
    return array


def stored_unpacked(value: Value) -> Value | None:
    """A constant with the elements that DEQUANTIZE, DENSIFY or both make of stored weights."""
    node = value.producer
    if node is None or node.op not in ("DEQUANTIZE", "DENSIFY") or len(node.operands) != 1:
        return None
    packed = node.operands[0] if node.operands[0].is_constant else stored_unpacked(node.operands[0])
    try:
        array = packed and (dense_array(packed) if node.op == "DENSIFY" else real_array(packed))
    except (LookupError, ValueError):  # positions that lie outside the tensor
        return None
    quantization = value.quantization if value.is_quantized else None
    return None if array is None else constant(array, value.type, quantization, f"{value.name}/stored")
