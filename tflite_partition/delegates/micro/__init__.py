"""TFLite Micro's reference kernels, its arena and its op resolver."""

from tflite_partition.delegates.micro.delegate import Micro

__all__ = ["Micro"]
