"""Why a model has Flex ops, what removes them, and what an app needs in order to run them."""

from tflite_partition.analysis.flex.advice import (
    ANDROID_WARNING,
    LIBRARY_NOTES,
    RUNTIME_WARNING,
    UnprefixedOp,
    selective_build_ops,
    unprefixed_tensorflow_ops,
)
from tflite_partition.analysis.flex.causes import FlexFinding, FlexPlace, flex_findings

__all__ = [
    "ANDROID_WARNING",
    "LIBRARY_NOTES",
    "RUNTIME_WARNING",
    "FlexFinding",
    "FlexPlace",
    "UnprefixedOp",
    "flex_findings",
    "selective_build_ops",
    "unprefixed_tensorflow_ops",
]
