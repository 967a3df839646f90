"""XNNPACK as TensorFlow Lite 2.18 has it, written as differences from today's."""

from tflite_partition.delegates.xnnpack_2_18.comparison import older_plan_note
from tflite_partition.delegates.xnnpack_2_18.delegate import Xnnpack218

__all__ = ["Xnnpack218", "older_plan_note"]
