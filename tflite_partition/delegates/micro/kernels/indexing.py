"""RuleTable that slice, gather and update."""

from math import prod
from operator import mul

from tflite_partition.delegates.evidence import Found, wrong_type
from tflite_partition.delegates.micro import shapes
from tflite_partition.delegates.micro.kernels import common
from tflite_partition.delegates.micro.kernels.common import (
    BINARY,
    FLOAT_OR_INT8,
    NUMBERS,
    constant,
    input_type,
    operands,
    parameter_type,
    rank,
    shapes_fit,
)
from tflite_partition.delegates.micro.requirement import KernelCall, as_check, requirement
from tflite_partition.delegates.rule import About, RuleTable, Stage, for_ops
from tflite_partition.errors import Rejected
from tflite_partition.graph.schema import DType, Op
from tflite_partition.ops.sizes import item_at


def _sliced(call: KernelCall) -> list[int]:
    """The kernel reads INT32 bounds for every axis, and knows no ellipsis, new axis or offset."""
    begins, ends, strides = (_int32_values(call, position) for position in (1, 2, 3))
    sizes = []
    for axis, size in enumerate(call.input().shape):
        bit = 1 << axis
        if not call.option("shrink_axis_mask") & bit:
            begin = None if call.option("begin_mask") & bit else item_at(begins, axis)
            end = None if call.option("end_mask") & bit else item_at(ends, axis)
            if not (stride := item_at(strides, axis)):
                raise Rejected("a stride is 0")
            sizes.append(len(range(size)[begin:end:stride]))
    return sizes


def _int32_values(call: KernelCall, position: int) -> memoryview:
    data = call.input(position).data or memoryview(b"")
    return data[: len(data) // 4 * 4].cast("i")


def _slice_masks(call: KernelCall) -> Found:
    """The options count only where ignoring them gives another shape."""
    ignored = [name for name in ("ellipsis_mask", "new_axis_mask", "offset") if call.option(name)]
    return (
        f"{ignored[0]} is {call.option(ignored[0])}"
        if ignored and _SLICED.check(call.node, call.scope)
        else None
    )


def _slice_bounds(call: KernelCall) -> Found:
    count, needed = len(_int32_values(call, 1)), call.input().rank
    return f"it has {count} bounds, for rank {needed}" if count < needed else None


def _wide_bounds(call: KernelCall) -> Found:
    return (
        wrong_type(DType.INT64).at("input", 1)
        if call.input(1).type == DType.INT64 and _SLICED.check(call.node, call.scope)
        else None
    )


def _has_bounds(call: KernelCall) -> bool:
    begin, size = call.input(1), call.input(2)
    return begin.shape == (call.input().rank,) and (begin.shape, begin.type) == (size.shape, size.type)


def _gathered_indices(call: KernelCall) -> Found:
    data, at = (1, 0) if call.node.op == Op.EMBEDDING_LOOKUP else (0, 1)
    size = item_at(call.input(data).shape, call.node.options.get("axis", 0))
    wrong = (index for index in call.stored_integers(at) or () if not 0 <= index < size)
    return next((f"index is {index}, for size {size}" for index in wrong), None)


def _gathered_slices(call: KernelCall) -> Found:
    """The kernel checks only where the whole index leads."""
    indices, depth, shape = (
        call.stored_integers(1) or (),
        item_at(call.input(1).shape, -1),
        call.input().shape,
    )
    steps = [prod(shape[axis + 1 : depth]) for axis in range(depth)]
    for start in range(0, len(indices), depth or 1):
        index = indices[start : start + depth]
        if not 0 <= sum(map(mul, index, steps)) < prod(shape[:depth]):
            return f"index is {list(index)}, for shape {list(shape)}"
    return None


def _looks_up(call: KernelCall) -> bool:
    stored, table = call.scope.subgraph.tensors[call.output().index], call.input(1)
    return 2 <= table.rank <= stored.rank and call.output().elements <= stored.elements


def _table_types(call: KernelCall) -> Found:
    table, result = call.input(1), call.output().type
    if result == table.type:
        return None
    if result != common.FLOAT:
        return f"the table is {table.type} and the output is {result}"
    return f"the table's zero point is {common.zero_point(table)}" if common.zero_point(table) else None


def _update_type(call: KernelCall) -> Found:
    types = call.input().type, call.input(1).type
    return None if types[0] == types[1] else "the inputs are {} and {}".format(*types)


def _updates(call: KernelCall) -> bool:
    whole, part = call.input().shape, call.input(1).shape
    return call.input(2).shape == (len(whole),) == (len(part),) and all(map(int.__le__, part, whole))


_SLICED = common.output_shape(Stage.PREPARE, _sliced)
_SLICE_MASKS = requirement(
    Stage.PREPARE,
    "slice-masks",
    "The slice needs no ellipsis, new axis or offset.",
    _slice_masks,
    "Write the slice with a range for each axis, and add axes with a reshape.",
    about=About.SLICE_MASK,
)
_SLICE_BOUNDS = requirement(
    Stage.PREPARE,
    "slice-bounds",
    "There are bounds for every axis.",
    _slice_bounds,
    "Give each axis a range, as in x[0, :, :].",
    about=About.SLICE_BOUNDS,
)
_INDICES = requirement(
    Stage.INVOKE,
    "index-range",
    "Constant indices are within the axis, none from its end.",
    _gathered_indices,
    "Count indices from 0, and keep them inside the axis.",
)

KERNELS: RuleTable = {
    **for_ops(
        "STRIDED_SLICE",
        operands(4),
        rank(Stage.PREPARE, 0, 4).logging("input dim should not exceed 4"),
        constant(1, "begin"),
        constant(2, "end"),
        constant(3, "strides"),
        parameter_type(Stage.PREPARE, 1)._replace(check=as_check(_wide_bounds)),
        _SLICE_MASKS,
        _SLICE_BOUNDS,
        _SLICED,
        *common.by_output(f"{NUMBERS} BOOL", 0),
    ),
    **for_ops(
        "SLICE",
        operands(3),
        common.KEEPS_TYPE.unchecked(),
        parameter_type(Stage.INVOKE, 1, "INT32 INT64"),
        shapes_fit(
            Stage.PREPARE, "Begin and size are of one type, with an entry for each axis.", _has_bounds
        ).unchecked(),
        rank(Stage.PREPARE, 0, 5).unchecked(),
        input_type(Stage.INVOKE, f"{NUMBERS} BOOL"),
    ),
    **for_ops(
        "GATHER",
        BINARY,
        parameter_type(Stage.PREPARE, 1).logging("Positions of type '{1}' are not supported by gather."),
        input_type(Stage.PREPARE, FLOAT_OR_INT8).logging("Type '{0}' is not supported by gather."),
        shapes_fit(
            Stage.PREPARE,
            "The axis and the batch dimensions fit the inputs.",
            lambda call: shapes.gathered(call) is not None,
        ),
        _INDICES,
    ),
    **for_ops(
        "GATHER_ND",
        BINARY,
        input_type(Stage.PREPARE, FLOAT_OR_INT8).logging(
            "Params of type '{0}' are not supported by gather_nd."
        ),
        parameter_type(Stage.PREPARE, 1).logging("Indices of type '{1}' are not supported by gather_nd."),
        shapes_fit(
            Stage.PREPARE,
            "An index names at most 5 of the input's axes.",
            lambda call: (
                call.input().rank > 0 and item_at(call.input(1).shape, -1) <= min(call.input().rank, 5)
            ),
        ),
        _INDICES._replace(check=as_check(_gathered_slices)),
    ),
    **for_ops(
        "EMBEDDING_LOOKUP",
        BINARY,
        rank(Stage.PREPARE, 1, 1),
        parameter_type(Stage.PREPARE, 0),
        input_type(Stage.PREPARE, FLOAT_OR_INT8, 1),
        requirement(
            Stage.PREPARE,
            "table-type",
            "The output has the table's type, or is FLOAT32 for a symmetric table.",
            _table_types,
            about=About.DATA_TYPE,
        ),
        shapes_fit(
            Stage.PREPARE, "The table has rank 2 or more, and the output has room for its rows.", _looks_up
        ),
        _INDICES,
    ),
    **for_ops(
        "DYNAMIC_UPDATE_SLICE",
        operands(3),
        requirement(
            Stage.PREPARE,
            "same-type",
            "The update has the input's type.",
            _update_type,
            about=About.DATA_TYPE,
        ),
        parameter_type(Stage.PREPARE, 2, "INT32 INT64"),
        shapes_fit(Stage.PREPARE, "The update fits the input, with a start for each axis.", _updates),
        input_type(Stage.INVOKE, NUMBERS),
    ),
}
