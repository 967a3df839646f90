"""XNNPACK as TensorFlow Lite 2.18 has it, written as differences from today's."""

from tflite_partition.delegates.xnnpack_2_18.delegate import Xnnpack218, older_plan_note

__all__ = ["Xnnpack218", "older_plan_note"]
