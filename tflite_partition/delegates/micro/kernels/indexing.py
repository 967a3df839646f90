"""Kernels that slice, gather and update."""

from math import prod
from operator import mul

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
from tflite_partition.delegates.micro.requirement import KernelCall, Kernels, Requirement, kernel
from tflite_partition.graph.schema import DType, Op


def _sliced(call: KernelCall) -> list[int]:
    """The kernel reads INT32 bounds for every axis, and knows no ellipsis, new axis or offset."""
    begins, ends, strides = (_int32_values(call, position) for position in (1, 2, 3))
    sizes = []
    for axis, size in enumerate(call.input.shape):
        bit = 1 << axis
        if not call.option("shrink_axis_mask") & bit:
            begin = None if call.option("begin_mask") & bit else begins[axis]
            end = None if call.option("end_mask") & bit else ends[axis]
            sizes.append(len(range(size)[begin : end : strides[axis]]))
    return sizes


def _int32_values(call: KernelCall, position: int) -> memoryview:
    data = call.inputs[position].data or memoryview(b"")
    return data[: len(data) // 4 * 4].cast("i")


def _slice_masks(call: KernelCall) -> str | None:
    """The options count only where ignoring them gives another shape."""
    ignored = [name for name in ("ellipsis_mask", "new_axis_mask", "offset") if call.option(name)]
    return f"{ignored[0]} is {call.option(ignored[0])}" if ignored and _SLICED.breach(call) else None


def _slice_bounds(call: KernelCall) -> str | None:
    count, needed = len(_int32_values(call, 1)), call.input.rank
    return f"it has {count} bounds, for rank {needed}" if count < needed else None


def _wide_bounds(call: KernelCall) -> str | None:
    return "type is INT64 (input 1)" if call.inputs[1].type == DType.INT64 and _SLICED.breach(call) else None


def _has_bounds(call: KernelCall) -> bool:
    begin, size = call.inputs[1], call.inputs[2]
    return begin.shape == (call.input.rank,) and (begin.shape, begin.type) == (size.shape, size.type)


def _gathered_indices(call: KernelCall) -> str | None:
    data, at = (1, 0) if call.node.op == Op.EMBEDDING_LOOKUP else (0, 1)
    size = call.inputs[data].shape[call.option("axis")]
    wrong = (index for index in call.integers(at) or () if not 0 <= index < size)
    return next((f"index is {index}, for size {size}" for index in wrong), None)


def _gathered_slices(call: KernelCall) -> str | None:
    """The kernel checks only where the whole index leads."""
    indices, depth, shape = call.integers(1) or (), call.inputs[1].shape[-1], call.input.shape
    steps = [prod(shape[axis + 1 : depth]) for axis in range(depth)]
    for start in range(0, len(indices), depth or 1):
        index = indices[start : start + depth]
        if not 0 <= sum(map(mul, index, steps)) < prod(shape[:depth]):
            return f"index is {list(index)}, for shape {list(shape)}"
    return None


def _looks_up(call: KernelCall) -> bool:
    stored, table = call.scope.subgraph.tensors[call.output.index], call.inputs[1]
    return 2 <= table.rank <= stored.rank and call.output.elements <= stored.elements


def _table_types(call: KernelCall) -> str | None:
    table, result = call.inputs[1], call.output.type
    if result == table.type:
        return None
    if result != common.FLOAT:
        return f"the table is {table.type} and the output is {result}"
    return f"the table's zero point is {common.zero_point(table)}" if common.zero_point(table) else None


def _update_type(call: KernelCall) -> str | None:
    types = call.input.type, call.inputs[1].type
    return None if types[0] == types[1] else "the inputs are {} and {}".format(*types)


def _updates(call: KernelCall) -> bool:
    whole, part = call.input.shape, call.inputs[1].shape
    return call.inputs[2].shape == (len(whole),) == (len(part),) and all(map(int.__le__, part, whole))


_SLICED = common.output_shape("prepare", _sliced)
_SLICE_MASKS = Requirement(
    "prepare",
    "slice-masks",
    "The slice needs no ellipsis, new axis or offset.",
    _slice_masks,
    "Write the slice with a range for each axis, and add axes with a reshape.",
)
_SLICE_BOUNDS = Requirement(
    "prepare",
    "slice-bounds",
    "There are bounds for every axis.",
    _slice_bounds,
    "Give each axis a range, as in x[0, :, :].",
)
_INDICES = Requirement(
    "invoke",
    "index-range",
    "Constant indices are within the axis, none from its end.",
    _gathered_indices,
    "Count indices from 0, and keep them inside the axis.",
)

KERNELS: Kernels = {
    **kernel(
        "STRIDED_SLICE",
        operands(4),
        rank("prepare", 0, 4).logging("input dim should not exceed 4"),
        constant(1, "begin"),
        constant(2, "end"),
        constant(3, "strides"),
        parameter_type("prepare", 1)._replace(demand=_wide_bounds),
        _SLICE_MASKS,
        _SLICE_BOUNDS,
        _SLICED,
        *common.by_output(f"{NUMBERS} BOOL", 0),
    ),
    **kernel(
        "SLICE",
        operands(3),
        common.KEEPS_TYPE.asserted(),
        parameter_type("invoke", 1, "INT32 INT64"),
        shapes_fit(
            "prepare", "Begin and size are of one type, with an entry for each axis.", _has_bounds
        ).asserted(),
        rank("prepare", 0, 5).asserted(),
        input_type("invoke", f"{NUMBERS} BOOL"),
    ),
    **kernel(
        "GATHER",
        BINARY,
        parameter_type("prepare", 1).logging("Positions of type '{1}' are not supported by gather."),
        input_type("prepare", FLOAT_OR_INT8).logging("Type '{0}' is not supported by gather."),
        shapes_fit(
            "prepare",
            "The axis and the batch dimensions fit the inputs.",
            lambda call: shapes.gathered(call) is not None,
        ),
        _INDICES,
    ),
    **kernel(
        "GATHER_ND",
        BINARY,
        input_type("prepare", FLOAT_OR_INT8).logging("Params of type '{0}' are not supported by gather_nd."),
        parameter_type("prepare", 1).logging("Indices of type '{1}' are not supported by gather_nd."),
        shapes_fit(
            "prepare",
            "An index names at most 5 of the input's axes.",
            lambda call: call.input.rank > 0 and call.inputs[1].shape[-1] <= min(call.input.rank, 5),
        ),
        _INDICES._replace(demand=_gathered_slices),
    ),
    **kernel(
        "EMBEDDING_LOOKUP",
        BINARY,
        rank("prepare", 1, 1),
        parameter_type("prepare", 0),
        input_type("prepare", FLOAT_OR_INT8, 1),
        Requirement(
            "prepare",
            "table-type",
            "The output has the table's type, or is FLOAT32 for a symmetric table.",
            _table_types,
        ),
        shapes_fit(
            "prepare", "The table has rank 2 or more, and the output has room for its rows.", _looks_up
        ),
        _INDICES,
    ),
    **kernel(
        "DYNAMIC_UPDATE_SLICE",
        operands(3),
        Requirement("prepare", "same-type", "The update has the input's type.", _update_type),
        parameter_type("prepare", 2, "INT32 INT64"),
        shapes_fit("prepare", "The update fits the input, with a start for each axis.", _updates),
        input_type("invoke", NUMBERS),
    ),
}
