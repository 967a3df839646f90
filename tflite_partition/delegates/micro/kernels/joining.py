"""RuleTable that join and split tensors."""

from math import prod

from tflite_partition.delegates.evidence import Found
from tflite_partition.delegates.micro.kernels import common
from tflite_partition.delegates.micro.kernels.common import (
    NUMBERS,
    constant,
    input_type,
    output_shape,
    rank,
    shapes_fit,
)
from tflite_partition.delegates.micro.requirement import KernelCall, requirement
from tflite_partition.delegates.rule import RuleTable, Stage, for_ops
from tflite_partition.graph.schema import Op
from tflite_partition.ops.sizes import item_at

_MAX_JOINED = 10
Shape = tuple[int, ...]


def _without(shape: Shape, axis: int) -> Shape:
    axis = item_at(range(len(shape)), axis)
    return shape[:axis] + shape[axis + 1 :]


def _joined(call: KernelCall) -> Shape | None:
    shapes, axis = [tensor.shape for tensor in call.inputs.values()], call.option("axis")
    if not item_at(shapes, 0):
        return call.output().shape if not call.output().shape and len(shapes) == 1 else None
    if len({_without(shape, axis) for shape in shapes}) > 1:
        return None
    result = list(shapes[0])
    result[axis] = sum(shape[axis] for shape in shapes)
    return tuple(result)


def _joined_count(call: KernelCall) -> Found:
    return f"input count is {len(call.inputs)}" if len(call.inputs) > _MAX_JOINED else None


def _packs(call: KernelCall) -> bool:
    return call.input().elements == prod(_without(call.output().shape, call.option("axis")))


def _unpacks(call: KernelCall) -> bool:
    return call.output().elements == prod(_without(call.input().shape, call.option("axis")))


def _splits(call: KernelCall) -> bool:
    data, axis = (1, 0) if call.node.op == Op.SPLIT else (0, 2)
    whole, along = call.input(data), item_at(call.stored_integers(axis) or (), 0)
    parts = sum(item_at(tensor.shape, along) for tensor in call.outputs.values())
    return call.output().rank == whole.rank and parts == item_at(whole.shape, along)


_FEW_JOINED = requirement(
    Stage.PREPARE,
    "input-count",
    f"It joins at most {_MAX_JOINED} inputs.",
    _joined_count,
    f"Concatenate in groups of {_MAX_JOINED}, then join the groups.",
)
_SPLITS = shapes_fit(
    Stage.INVOKE, "The outputs' sizes along the axis add up to the input's.", _splits
).unchecked()

KERNELS: RuleTable = {
    **for_ops(
        "CONCATENATION",
        common.NO_ACTIVATION,
        input_type(Stage.PREPARE, f"{NUMBERS} INT64 BOOL"),
        common.same_type(Stage.PREPARE),
        _FEW_JOINED,
        rank(Stage.PREPARE, 0, common.MAX_RANK),
        common.same_quantization(Stage.PREPARE).only_for("INT8"),
        common.symmetric(),
        output_shape(Stage.INVOKE, _joined).unchecked(),
    ),
    **for_ops(
        "PACK",
        *common.by_output(f"{NUMBERS} INT64"),
        shapes_fit(Stage.INVOKE, "An input is as large as one slice of the output.", _packs).unchecked(),
    ),
    **for_ops(
        "UNPACK",
        input_type(Stage.INVOKE, NUMBERS),
        shapes_fit(Stage.INVOKE, "An output is as large as one slice of the input.", _unpacks).unchecked(),
    ),
    **for_ops("SPLIT", constant(0, "axis"), input_type(Stage.INVOKE, NUMBERS, 1), _SPLITS),
    **for_ops("SPLIT_V", constant(2, "axis"), input_type(Stage.INVOKE, NUMBERS), _SPLITS),
}
