"""The XNNPACK delegate: rule tables by op family, and what it decides across nodes."""

from tflite_partition.delegates.xnnpack.delegate import Xnnpack

__all__ = ["Xnnpack"]
