"""LiteRT's NPU compiler plugins. A vendor's plugin selects nodes, and LiteRT groups and compiles them."""

from tflite_partition.delegates.plugins.vendors import GoogleTensor, Intel, MediaTek, Qualcomm

__all__ = ["GoogleTensor", "Intel", "MediaTek", "Qualcomm"]
