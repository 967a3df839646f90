"""Every op that Micro has, with what its reference kernel demands."""

from tflite_partition.delegates.evidence import Found, wrong_type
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
from tflite_partition.delegates.micro.requirement import KernelCall, requirement
from tflite_partition.delegates.micro.shapes import ELEMENT_BYTES
from tflite_partition.delegates.rule import About, Effect, RuleTable, Stage


def _unsized(call: KernelCall) -> Found:
    for side, tensors in (("input", call.inputs), ("output", call.outputs)):
        for at, tensor in tensors.items():
            if tensor.type not in ELEMENT_BYTES:
                return wrong_type(tensor.type).at(side, at)
    return None


def _intermediates(call: KernelCall) -> Found:
    sized = (index for index in call.node.intermediates if call.scope.tensors[index].elements)
    return next((f"tensor {index} has elements" for index in sized), None)


def _empty_output(call: KernelCall) -> Found:
    for at, tensor in call.outputs.items():
        if tensor.shape != (0,) and min(tensor.shape, default=1) < 1:  # old files write a scalar as [0]
            return f"shape is {list(tensor.shape)} (output {at})"
    return None


_STATIC_OUTPUTS = requirement(
    Stage.PREPARE,
    "static-shape",
    "No output has a dimension of 0 or less in the file.",
    _empty_output,
    common.FIX_SHAPES,
    "Dynamic tensors are not supported",
    about=About.SHAPE,
)
SIZED_TYPE = requirement(
    Stage.LOAD,
    "sized-type",
    "No tensor is a STRING, a VARIANT, or of another type whose size Micro does not know.",
    _unsized,
    "Keep text and TensorLists out of the model, and quantize to 8 bits.",
    about=About.DATA_TYPE,
)
_INTERMEDIATES = requirement(
    Stage.LOAD,
    "empty-intermediates",
    "Intermediate tensors have no elements.",
    _intermediates,
    common.CONVERT_AGAIN,
    "Does not support intermediate tensor with non-zero size",
)
EVERY_OP = (SIZED_TYPE, _STATIC_OUTPUTS, _INTERMEDIATES)
_DEMANDS: RuleTable = {
    op: own
    for family in (arithmetic, custom, indexing, layers, layout, stateful, unary)
    for op, own in family.KERNELS.items()
}
KERNELS: RuleTable = {
    op: [each for each in own if each.effect is Effect.FAILS] for op, own in _DEMANDS.items()
}
# With those of every op, in the order in which the runtime finds out: all of Prepare comes before Invoke.
IN_ORDER: RuleTable = {
    op: sorted((SIZED_TYPE, *own, *EVERY_OP[1:]), key=lambda each: each.stage == Stage.INVOKE)
    for op, own in KERNELS.items()
}
ASSERTIONS: RuleTable = {
    op: [each for each in own if each.effect is not Effect.FAILS] for op, own in _DEMANDS.items()
}
