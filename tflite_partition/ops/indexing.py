"""Ops that read or write parts of a tensor: slices, gathers, scatters, and those that find positions."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

from tflite_partition.errors import NotKnown, Rejected
from tflite_partition.graph.schema import DType, Op
from tflite_partition.graph.types import FLOAT_TYPES
from tflite_partition.ops.definition import (
    ANY_INPUTS,
    INDICES,
    NARROW_TYPES,
    NUMBER_TYPES,
    DynamicKind,
    Operand,
    Role,
    X,
    all_fixed,
    any_of_data,
    define,
    is_resizable,
    like_input,
    longest_axis,
    needs_values,
    real_range,
    resizable_input,
    sized_by_data,
    sizing,
    taken_values,
    typed,
    typed_by,
)
from tflite_partition.ops.intervals import Interval
from tflite_partition.ops.layout import define_move
from tflite_partition.ops.sizes import (
    LARGEST_SIZE,
    Size,
    axis_of,
    inserted,
    is_fixed,
    item_at,
    per_axis,
    product_of,
    replaced,
    symbol_of,
)
from tflite_partition.ops.traits import COPIES, DECIDES, IN_PLACE, KEEPS_SCALE, READS_PART, SETS_TYPE
from tflite_partition.ops.view import Elements, View

_PICKED_TYPES = f"{NUMBER_TYPES} INT8 UINT8 INT16 BOOL STRING"


def slice_ranges(op: View) -> list[range]:
    """The positions that a SLICE or STRIDED_SLICE of fixed sizes picks, for each axis of its input."""
    if op.node.op == Op.SLICE:
        bounds = per_axis(op.shape(), op.integers(1), op.integers(2))
        return [range(begin, size if length == -1 else begin + length) for size, begin, length in bounds]
    ranges = []
    for size, place in _strided_axes(op):
        if size is not None:
            picked = range(size) if place is None else _strided_range(op, place, size)
            ranges.append(
                range(picked.start, picked.start + 1) if _has_bit(op, "shrink_axis", place) else picked
            )
    return ranges


def _slice_shape(op: View) -> Sequence[Size]:
    """A length that is a symbol may be -1, and then stands for another length in each node that reads it."""
    return [
        size - item_at(op.integers(1), axis)
        if length == -1
        else length
        if isinstance(length, int) or length.is_size
        else op.unknown_size()
        for axis, (size, length) in enumerate(per_axis(op.shape(), op.integers(2)))
    ]


def _slice_fits(op: View) -> bool:
    return all(0 <= each.start <= each.stop <= size for each, size in per_axis(slice_ranges(op), op.shape()))


def _trusts_file(op: View) -> bool:
    """SLICE keeps the shape that the file declares wherever that gives every size."""
    return op.output().rank > 0 and not is_resizable(op.output())


def _has_bit(op: View, mask: str, place: int | None) -> bool:
    return place is not None and bool(op.option(f"{mask}_mask") >> place & 1)


def _strided_axes(op: View) -> list[tuple[Size | None, int | None]]:
    """Each axis of the input, or None for a new one, with its place among the bounds, or None if it is whole.

    For x[1:, None, ...] on a shape [4, 5, 6], that is (4, 0), (None, None), (5, None), (6, None).
    """
    sizes, count = list(op.shape()), len(op.integers(3))
    new_axes = op.option("new_axis_mask") & ~op.option("ellipsis_mask") & ((1 << count) - 1)
    spanned = max(len(sizes) + new_axes.bit_count() - count + 1, 1)
    axes: list[tuple[Size | None, int | None]] = []
    for place in range(count):
        if _has_bit(op, "ellipsis", place):
            axes += [(size, None) for size in sizes[:spanned]]
            del sizes[:spanned]
        elif new_axes >> place & 1:
            axes.append((None, None))
        elif sizes:
            axes.append((sizes.pop(0), place))
    return axes + [(size, None) for size in sizes]


def _strided_bounds(op: View, place: int) -> tuple[Size | None, Size | None, Size]:
    begin = None if _has_bit(op, "begin", place) else item_at(op.integers(1), place)
    end = None if _has_bit(op, "end", place) else item_at(op.integers(2), place)
    return begin, end, _stride(op.integers(3)[place])


def _stride(step: Size) -> Size:
    if step == 0:
        raise Rejected("a stride is 0")
    return step


def _strided_range(op: View, place: int, size: Size) -> range:
    if op.option("offset"):  # the end counts from the beginning, which need not be constant
        begin = item_at(op.integers(1), place) if op.is_fixed(1) else 0
        return range(begin, begin + item_at(op.integers(2), place), _stride(op.integers(3)[place]))
    return range(size)[slice(*_strided_bounds(op, place))]


def _strided_length(op: View, place: int, size: Size) -> Size:
    if op.option("offset"):
        return len(_strided_range(op, place, size))
    begin, end, stride = _strided_bounds(op, place)
    is_whole = stride == 1 and begin in (None, 0) and end in (None, size, LARGEST_SIZE)
    if is_whole or (stride == -1 and begin in (None, -1) and end is None):
        return size
    given = [each for each in (size, begin, end, stride) if each is not None]
    length = _length_function(begin is None, end is None)
    return length(*given) if is_fixed(given) else symbol_of(length, *given)


@cache  # equal slices get equal symbols only from the same function
def _length_function(open_begin: bool, open_end: bool) -> Callable[..., int]:
    def length(size: int, *bounds: int) -> int:
        begin, end = None if open_begin else bounds[0], None if open_end else bounds[-2]
        return len(range(size)[begin : end : _stride(bounds[-1])])

    return length


def _strided_shape(op: View) -> Sequence[Size]:
    return [
        1 if size is None else size if place is None else _strided_length(op, place, size)
        for size, place in _strided_axes(op)
        if not _has_bit(op, "shrink_axis", place)
    ]


def _sliced_values(op: View) -> Elements:
    if op.node.options.get("offset") and not op.is_fixed(1):
        raise NotKnown("its beginning is computed while the model runs")
    return taken_values(op.values(0), op.shape(), slice_ranges(op))


define_move(
    "SLICE",
    [X, sizing("begin"), sizing("size")],
    READS_PART,
    shape=_slice_shape,
    fits=_slice_fits,
    keeps_declared=_trusts_file,
    values=_sliced_values,
    dynamic=lambda op: None if _trusts_file(op) else needs_values(1, 2)(op) or resizable_input(op),
    kernel_types=_PICKED_TYPES,
)
define_move(
    "STRIDED_SLICE",
    [X, sizing("begin"), sizing("end"), sizing("strides")],
    READS_PART,
    shape=_strided_shape,
    fits=lambda op: all(each[0] < size for each, size in per_axis(slice_ranges(op), op.shape()) if each),
    values=_sliced_values,
    dynamic=lambda op: (needs_values(3) if op.option("offset") else needs_values(3, 1, 2))(op),
    folds=all_fixed,
    kernel_types=_PICKED_TYPES,
)

# Gathers.


def _gather_fits(op: View) -> bool:
    batches, size = op.option("batch_dims"), op.size(0, op.option("axis"))
    batches += len(op.shape(1)) if batches < 0 else 0
    return op.shape()[:batches] == op.shape(1)[:batches] and all(index < size for index in op.integers(1))


def _gathered_values(op: View) -> Elements:
    if op.option("batch_dims"):
        raise NotKnown("batches are not evaluated")
    values, picks = op.values(0), [range(size) for size in op.shape()]
    return taken_values(values, op.shape(), replaced(picks, op.option("axis"), op.integers(1)))


def _stablehlo_gather(op: View) -> Sequence[Size]:
    collapsed, offsets = set(op.option("collapsed_slice_dims")), set(op.option("offset_dims"))
    window = [size for axis, size in enumerate(op.option("slice_sizes")) if axis not in collapsed]
    batch = [size for axis, size in enumerate(op.shape(1)) if axis != op.option("index_vector_dim")]
    sources = [window if axis in offsets else batch for axis in range(op.output().rank)]
    return [source.pop(axis_of(0, len(source))) for source in sources]


define_move(
    "GATHER",
    [X, INDICES],
    READS_PART,
    SETS_TYPE,
    shape=lambda op: replaced(op.shape(), op.option("axis"), *op.shape(1)[op.option("batch_dims") :]),
    fits=_gather_fits,
    values=_gathered_values,
    folds=all_fixed,
    kernel_types=_PICKED_TYPES,
)
define_move(
    "GATHER_ND",
    [X, INDICES],
    READS_PART,
    SETS_TYPE,
    shape=lambda op: op.shape(1)[:-1] + op.shape()[op.size(1, -1) :],
    fits=lambda op: op.size(1, -1) <= len(op.shape()),
    kernel_types=_PICKED_TYPES,
)
define(
    "EMBEDDING_LOOKUP",
    [INDICES, Operand("table")],
    COPIES,
    READS_PART,
    shape=lambda op: replaced(op.shape(1), 0, op.size(0, 0)),
    fits=lambda op: len(op.shape()) == 1,
    bounds=lambda op, ranges: real_range(op, ranges, 1) if op.output().type in FLOAT_TYPES else ranges(1),
)
define("EMBEDDING_LOOKUP_SPARSE", [ANY_INPUTS], dynamic=sized_by_data)
define("STABLEHLO_GATHER", [X, INDICES], READS_PART, shape=_stablehlo_gather)

# Scatters.

define(
    "DYNAMIC_UPDATE_SLICE",
    [X, Operand("update"), Operand("start", Role.INDEX)],
    COPIES,
    KEEPS_SCALE,
    IN_PLACE,
    SETS_TYPE,
    shape=like_input,
    fits=lambda op: (
        op.input(2).elements == len(op.shape())
        and all(part <= whole for whole, part in per_axis(op.shape(), op.shape(1)))
    ),
    bounds=any_of_data,
    kernel_types=f"{NUMBER_TYPES} BOOL",
)
define(
    "SCATTER_ND",
    [INDICES, Operand("updates"), sizing("shape")],
    SETS_TYPE,
    shape=lambda op: op.integers(2),
    kernel_types=NUMBER_TYPES,
)
define("STABLEHLO_SCATTER", [X, INDICES, Operand("updates")], shape=like_input)
define(
    "ONE_HOT",
    [INDICES, sizing("depth"), Operand("on value"), Operand("off value")],
    COPIES,
    SETS_TYPE,
    shape=lambda op: inserted(op.shape(), op.option("axis"), op.integer(1)),
    fits=lambda op: op.input(2).elements == op.input(3).elements == 1,
    bounds=any_of_data,
    kernel_types=f"{NUMBER_TYPES} BOOL",
)
define(
    "SPARSE_TO_DENSE",
    [INDICES, sizing("shape"), Operand("values"), Operand("default value")],
    COPIES,
    SETS_TYPE,
    shape=lambda op: op.integers(1),
    kernel_types=NUMBER_TYPES,
)

# Finding positions.


def _true_count(op: View) -> Size:
    try:
        return sum(map(bool, op.values(0)))
    except NotKnown:
        return op.unknown_size()


def _distinct_count(op: View) -> Size:
    try:
        return op.unknown_size()
    except NotKnown:
        return len(set(op.values(0)))


def _positions(op: View, axis: Size | None) -> Interval:
    x = op.input()
    return Interval(0, (item_at(x.shape, axis) if axis is not None and x.is_static else longest_axis(x)) - 1)


def _suppression(op: View) -> list[Sequence[Size]]:
    return [*[op.integers(2)] * (len(op.node.outputs) - 1), ()]


define(
    "WHERE",
    [sizing("condition", Role.DATA)],
    DECIDES,
    SETS_TYPE,
    shape=lambda op: (_true_count(op), len(op.shape())),
    types=typed(DType.INT64),
    bounds=lambda op, _: Interval(0, longest_axis(op.input())),
    dynamic=lambda op: (found := needs_values(0)(op)) and found._replace(kind=DynamicKind.OTHER),
    kernel_types="BOOL",
)
define(
    "UNIQUE",
    [X],
    DECIDES,
    outputs=2,
    shapes=lambda op: [[_distinct_count(op)], op.shape()],
    types=lambda op: [op.input().type, DType.INT32],
    dynamic=sized_by_data,
    static_output=1,
)
define(
    "ARG_MAX ARG_MIN",
    [X, sizing("axis")],
    DECIDES,
    SETS_TYPE,
    shape=lambda op: replaced(op.shape(), op.integer(1)),
    fits=lambda op: op.input(1).elements == 1,
    types=typed_by("output_type"),
    bounds=lambda op, _: _positions(op, op.integer(1) if op.input(1).is_constant else None),
    work=lambda op: product_of(op.shape()),
    kernel_types=NARROW_TYPES,
)
define(
    "TOPK_V2",
    [X, sizing("k")],
    DECIDES,
    KEEPS_SCALE,
    outputs=2,
    shape=lambda op: replaced(op.shape(), -1, op.integer(1)),
    fits=lambda op: op.integer(1) <= op.size(0, -1),
    types=lambda op: [op.input().type, DType.INT32],
    bounds=any_of_data,
    index_bounds=lambda op, _: _positions(op, -1),
    dynamic=lambda op: needs_values(1)(op) or resizable_input(op),
    kernel_types=NUMBER_TYPES,
)
_BOXES = [
    Operand("boxes"),
    Operand("scores"),
    sizing("output size"),
    Operand("thresholds", Role.PARAMETER, repeats=True),
]
_SUPPRESSES: dict[str, Any] = {"shapes": _suppression, "fits": lambda op: op.shape() == (*op.shape(1), 4)}
define(
    "NON_MAX_SUPPRESSION_V4",
    _BOXES,
    DECIDES,
    SETS_TYPE,
    outputs=2,
    types=typed(DType.INT32, DType.INT32),
    static_output=1,
    **_SUPPRESSES,
)
define(
    "NON_MAX_SUPPRESSION_V5",
    _BOXES,
    DECIDES,
    SETS_TYPE,
    outputs=3,
    types=typed(DType.INT32, DType.FLOAT32, DType.INT32),
    static_output=2,
    **_SUPPRESSES,
)
