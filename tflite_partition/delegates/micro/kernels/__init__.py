"""Every op that Micro has, with what its reference kernel demands."""

from tflite_partition.delegates.micro.kernels import (
    arithmetic,
    common,
    custom,
    indexing,
    layers,
    layout,
    stateful,
    unary,
)
from tflite_partition.delegates.micro.requirement import KernelCall, Kernels, Requirement
from tflite_partition.delegates.micro.shapes import ELEMENT_BYTES


def _unsized(call: KernelCall) -> str | None:
    for side, tensors in (("input", call.inputs), ("output", call.outputs)):
        for at, tensor in tensors.items():
            if tensor.type not in ELEMENT_BYTES:
                return f"type is {tensor.type} ({side} {at})"
    return None


def _intermediates(call: KernelCall) -> str | None:
    sized = (index for index in call.node.intermediates if call.scope.tensors[index].elements)
    return next((f"tensor {index} has elements" for index in sized), None)


SIZED_TYPE = Requirement(
    "load",
    "sized-type",
    "No tensor is a STRING, a VARIANT, or of another type whose size Micro does not know.",
    _unsized,
    "Keep text and TensorLists out of the model, and quantize to 8 bits.",
)
_INTERMEDIATES = Requirement(
    "load",
    "empty-intermediates",
    "Intermediate tensors have no elements.",
    _intermediates,
    common.CONVERT_AGAIN,
    "Does not support intermediate tensor with non-zero size",
)
EVERY_OP = (SIZED_TYPE, _INTERMEDIATES)
_DEMANDS: Kernels = {
    op: own
    for family in (arithmetic, custom, indexing, layers, layout, stateful, unary)
    for op, own in family.KERNELS.items()
}
# In the order in which the runtime finds out: all of Prepare comes before Invoke.
KERNELS: Kernels = {
    op: sorted((each for each in own if not each.hazard), key=lambda each: each.stage == "invoke")
    for op, own in _DEMANDS.items()
}
ASSERTIONS: Kernels = {op: [each for each in own if each.hazard] for op, own in _DEMANDS.items()}
