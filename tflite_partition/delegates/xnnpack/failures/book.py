"""The faults of today's XNNPACK."""

from tflite_partition.delegates.rule import merged
from tflite_partition.delegates.xnnpack.failures import copies, shapes, tensors, weighted
from tflite_partition.delegates.xnnpack.failures.fault import FaultBook

FAULTS = FaultBook(
    tensors.CRASHES,
    tensors.tensor_fault,
    merged(copies.FAULTS, weighted.CONVOLUTIONS, weighted.MATRICES, weighted.ATTENTION),
    tensors.RANK._replace(log="XNNPack delegate failed to reshape external value"),
    shapes.FAULTS,
)
