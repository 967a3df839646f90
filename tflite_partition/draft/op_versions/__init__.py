"""The version that an op needs for its operands and options, as the converter works it out.

No CPU kernel reads its version. It decides which runtimes load the model and which delegates take the node.
"""

from tflite_partition.draft.graph import DraftNode
from tflite_partition.draft.op_versions.rules import RULES


def op_version(node: DraftNode) -> int:
    for version, applies in RULES.get(node.op, ()):
        if applies(node):
            return version
    return 1
