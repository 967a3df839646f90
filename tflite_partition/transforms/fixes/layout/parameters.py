"""Constant parameters of a wider type than delegates read."""

import numpy as np

from tflite_partition.draft.builder import Builder
from tflite_partition.draft.graph import DraftNode, Value
from tflite_partition.transforms.fixes.rule import fix

_POSITIONS = {
    **dict.fromkeys(("ARG_MAX", "ARG_MIN", "GATHER", "MIRROR_PAD", "PAD", "PADV2", "TILE"), (1,)),
    "DYNAMIC_UPDATE_SLICE": (2,),
    "SLICE": (1, 2),
}
_LIMITS = np.iinfo(np.int32)


@fix(
    "int32-parameters",
    "Constant axes, bounds, paddings and indices become INT32.",
    ops=_POSITIONS,
    resizable=True,
    rank=-4,
)
def int32_parameters(node: DraftNode, build: Builder) -> Value | None:
    inputs = list(node.inputs)
    wide = {at: node.operands[at].array for at in _POSITIONS[node.op] if node.operands[at].type != "INT32"}
    for at, array in wide.items():
        if (
            array is None
            or not array.size
            or not _LIMITS.min <= int(array.min()) <= int(array.max()) <= _LIMITS.max
        ):
            return None
        inputs[at] = build.constant(array, "INT32")
    return build.again(node, *inputs) if wide else None
