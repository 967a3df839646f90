"""The converter gives all nodes of an op the highest version that any of them needs."""

from tflite_partition.draft.builder import Builder
from tflite_partition.draft.dead import has_effect
from tflite_partition.draft.graph import DraftNode, Value
from tflite_partition.draft.op_versions import op_version
from tflite_partition.draft.op_versions.rules import RULES
from tflite_partition.transforms.fixes.arithmetic.operands import redone
from tflite_partition.transforms.fixes.rule import ANY_OP, fix


@fix(
    "true-version",
    "A node gets the version that it needs itself, in place of one that only another node needs.",
    ops=[ANY_OP],
    resizable=True,
    rank=-10,
)
def true_version(node: DraftNode, build: Builder) -> list[Value] | None:
    known = {version for version, _ in RULES.get(node.op, ())}
    # A version whose cause we do not know may be one that this node needs.
    if node.version not in known or node.version is None or node.version <= op_version(node):
        return None
    if node.calls or node.intermediates or None in node.outputs or has_effect(node):
        return None
    if any(value.rank > 4 or value.type == "INT64" for value in node.operands + node.results):
        return None  # the fixes for these build the node anew, and have to see its neighbours
    return redone(build, node, {})
