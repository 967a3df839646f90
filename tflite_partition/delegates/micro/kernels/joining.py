"""Kernels that join and split tensors."""

from math import prod

from tflite_partition.delegates.micro.kernels import common
from tflite_partition.delegates.micro.kernels.common import (
    NUMBERS,
    constant,
    input_type,
    output_shape,
    rank,
    shapes_fit,
)
from tflite_partition.delegates.micro.requirement import KernelCall, Kernels, Requirement, kernel
from tflite_partition.graph.schema import Op

_MAX_JOINED = 10
Shape = tuple[int, ...]


def _without(shape: Shape, axis: int) -> Shape:
    axis = range(len(shape))[axis]
    return shape[:axis] + shape[axis + 1 :]


def _joined(call: KernelCall) -> Shape | None:
    shapes, axis = [tensor.shape for tensor in call.inputs.values()], call.option("axis")
    if not shapes[0]:
        return call.output.shape if not call.output.shape and len(shapes) == 1 else None
    if len({_without(shape, axis) for shape in shapes}) > 1:
        return None
    result = list(shapes[0])
    result[axis] = sum(shape[axis] for shape in shapes)
    return tuple(result)


def _joined_count(call: KernelCall) -> str | None:
    return f"input count is {len(call.inputs)}" if len(call.inputs) > _MAX_JOINED else None


def _packs(call: KernelCall) -> bool:
    return call.input.elements == prod(_without(call.output.shape, call.option("axis")))


def _unpacks(call: KernelCall) -> bool:
    return call.output.elements == prod(_without(call.input.shape, call.option("axis")))


def _splits(call: KernelCall) -> bool:
    data, axis = (1, 0) if call.node.op == Op.SPLIT else (0, 2)
    whole, along = call.inputs[data], (call.integers(axis) or ())[0]
    parts = sum(tensor.shape[along] for tensor in call.outputs.values())
    return call.output.rank == whole.rank and parts == whole.shape[along]


_FEW_JOINED = Requirement(
    "prepare",
    "input-count",
    f"It joins at most {_MAX_JOINED} inputs.",
    _joined_count,
    f"Concatenate in groups of {_MAX_JOINED}, then join the groups.",
)
_SPLITS = shapes_fit("invoke", "The outputs' sizes along the axis add up to the input's.", _splits).asserted()

KERNELS: Kernels = {
    **kernel(
        "CONCATENATION",
        common.NO_ACTIVATION,
        input_type("prepare", f"{NUMBERS} INT64 BOOL"),
        common.same_type("prepare"),
        _FEW_JOINED,
        rank("prepare", 0, common.MAX_RANK),
        common.same_quantization("prepare").only_for("INT8"),
        common.symmetric(),
        output_shape("invoke", _joined).asserted(),
    ),
    **kernel(
        "PACK",
        *common.by_output(f"{NUMBERS} INT64"),
        shapes_fit("invoke", "An input is as large as one slice of the output.", _packs).asserted(),
    ),
    **kernel(
        "UNPACK",
        input_type("invoke", NUMBERS),
        shapes_fit("invoke", "An output is as large as one slice of the input.", _unpacks).asserted(),
    ),
    **kernel("SPLIT", constant(0, "axis"), input_type("invoke", NUMBERS, 1), _SPLITS),
    **kernel("SPLIT_V", constant(2, "axis"), input_type("invoke", NUMBERS), _SPLITS),
}
