"""The version that an op needs for its operands and options, as the converter works it out."""

from tflite_partition.draft.graph import DraftNode


def op_version(node: DraftNode) -> int:
    return node.origin.version if node.origin else 1
