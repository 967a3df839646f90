"""Why a model has Flex ops, what removes them, and what an app needs in order to run them."""

from tflite_partition.analysis.flex.findings import FlexFinding, FlexPlace, flex_findings
from tflite_partition.analysis.flex.libraries import (
    ANDROID_WARNING,
    LIBRARY_NOTES,
    RUNTIME_WARNING,
    UnprefixedOp,
    selective_build_ops,
    unprefixed_tensorflow_ops,
)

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
