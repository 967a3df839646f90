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
