"""Ops that reshape, reorder, join, split, repeat or pad a tensor, and those that read or make a shape."""

from collections.abc import Sequence
from math import ceil, isfinite, prod
from typing import Any

from tflite_partition.errors import NotKnown, Rejected
from tflite_partition.graph.schema import DType
from tflite_partition.ops.definition import (
    NARROW_TYPES,
    NUMBER_TYPES,
    PARTS,
    DynamicCause,
    DynamicKind,
    Operand,
    Role,
    X,
    Y,
    all_fixed,
    any_of_data,
    data_or_zero,
    define,
    like_input,
    longest_axis,
    needs_stored,
    needs_values,
    no_work,
    repeated_values,
    sizing,
    typed,
    typed_by,
)
from tflite_partition.ops.intervals import Interval, hull
from tflite_partition.ops.sizes import (
    Dims,
    Size,
    Symbol,
    axis_of,
    broadcast,
    divides,
    inserted,
    is_fixed,
    item_at,
    per_axis,
    product_of,
    quotient,
    replaced,
)
from tflite_partition.ops.traits import (
    ALIASES_INPUT,
    CHANGES_RANK,
    COPIES,
    DECIDES,
    KEEPS_SCALE,
    KEEPS_WHOLE,
    MOVES,
    READS_SHAPE,
    RESHAPES,
    SETS_TYPE,
    WRAPS,
    Trait,
)
from tflite_partition.ops.view import Elements, View

_MOVE = MOVES, COPIES, KEEPS_SCALE, KEEPS_WHOLE, WRAPS
_SMALL_TYPES = f"{NUMBER_TYPES} INT8 UINT8 INT16"


def define_move(ops: str, operands: Sequence[Operand], *traits: Trait, **rules: Any) -> None:
    define(ops, operands, *_MOVE, *traits, bounds=any_of_data, **rules)


def _reshaping(op: str, operands: Sequence[Operand], *traits: Trait, **rules: Any) -> None:
    rules |= {"values": lambda op: op.values(0), "work": no_work, "kernel_types": None}
    define_move(op, operands, RESHAPES, ALIASES_INPUT, *traits, **rules)


def _reshape_target(op: View) -> Sequence[Size]:
    """The kernel reads its second input only if that is an INT32 vector."""
    sizes = op.optional(1) if len(op.node.inputs) == 2 else None
    if sizes and sizes.type == DType.INT32 and len(op.shape(1)) == 1:
        return op.values(1)
    stored = tuple(op.option("new_shape"))
    return () if stored == (0,) else stored  # how old converters wrote a scalar


def _reshape(op: View) -> Sequence[Size]:
    target = list(_reshape_target(op))
    try:
        source = op.shape()
    except NotKnown:
        return _open_reshape(op, None, target)
    if not (is_fixed(source) and is_fixed(target)):
        return _open_reshape(op, source, target)
    if -1 in target:  # an empty axis on both sides is passed over
        count = prod(source if 0 not in target else filter(None, source))
        target = [count // abs(int(prod(filter(None, target)))) if size == -1 else size for size in target]
    if prod(target) != prod(source):
        raise Rejected("the numbers of elements differ")
    return target


def _open_reshape(op: View, source: Dims | None, target: list[Size]) -> Sequence[Size]:
    """Where some sizes are symbols. A symbol that may be negative may be the -1 that takes the rest."""
    open_axes = [
        axis for axis, n in enumerate(target) if n == -1 or (isinstance(n, Symbol) and not n.is_size)
    ]
    if not open_axes and is_fixed(source):
        open_axes = [axis for axis, size in enumerate(target) if isinstance(size, Symbol)]
    others = [size for axis, size in enumerate(target) if axis not in open_axes]
    for axis in open_axes:
        if len(open_axes) == 1 and source is not None and 0 not in others:
            target[axis] = product_of(source) // product_of(others)
        else:
            target[axis] = op.unknown_size()
    return target


def _squeeze(op: View) -> Sequence[Size]:
    shape = op.shape()
    axes = {axis_of(axis, len(shape)) for axis in op.option("squeeze_dims")}
    if not (axes or is_fixed(shape)):
        raise NotKnown("only the running model knows which sizes are 1")
    return [size for axis, size in enumerate(shape) if (axis not in axes if axes else size != 1)]


_reshaping(
    "RESHAPE",
    [X, Operand("shape", Role.PARAMETER, is_optional=True)],
    CHANGES_RANK,
    shape=_reshape,
    dynamic=lambda op: needs_values(1)(op) if len(op.node.inputs) > 1 else None,
    folds=lambda op: all_fixed(op) and op.output().type != DType.STRING,
)
_reshaping(
    "SQUEEZE",
    [X],
    CHANGES_RANK,
    shape=_squeeze,
    fits=lambda op: all(op.size(0, axis) == 1 for axis in op.option("squeeze_dims")),
)
_reshaping(
    "EXPAND_DIMS", [X, sizing("axis")], SETS_TYPE, shape=lambda op: inserted(op.shape(), op.integer(1), 1)
)

# Reordering.


def _transposed(op: View) -> Sequence[Size]:
    return [op.size(0, axis) for axis in op.integers(1)]


def _is_permutation(op: View) -> bool:
    rank = len(op.shape())
    return sorted(axis_of(axis, rank) for axis in op.integers(1)) == list(range(rank))


def _space_to_depth(op: View) -> Dims:
    (batch, height, width, depth), block = op.ranked(0, 4), op.option("block_size")
    return batch, quotient(height, block), quotient(width, block), depth * block**2


def _depth_to_space(op: View) -> Dims:
    (batch, height, width, depth), block = op.ranked(0, 4), op.option("block_size")
    return batch, height * block, width * block, quotient(depth, block**2)


def _spatial_axes(op: View) -> list[tuple[Size, Size, Size]]:
    """The size, the block, and the sum of the paddings or crops."""
    margins = op.integers(2)
    axes = per_axis(op.shape()[1:-1], op.integers(1), margins[::2], margins[1::2])
    return [(size, block, before + after) for size, block, before, after in axes]


def _space_to_batch(op: View) -> Dims:
    sizes = [quotient(size + padding, block) for size, block, padding in _spatial_axes(op)]
    return op.size(0, 0) * product_of(op.integers(1)), *sizes, op.size(0, -1)


def _batch_to_space(op: View) -> Dims:
    sizes = [size * block - crop for size, block, crop in _spatial_axes(op)]
    return quotient(op.size(0, 0), product_of(op.integers(1))), *sizes, op.size(0, -1)


define_move(
    "TRANSPOSE",
    [X, sizing("permutation")],
    shape=_transposed,
    fits=_is_permutation,
    kernel_types=f"{_SMALL_TYPES} BOOL",
)
define_move(
    "REVERSE_V2",
    [X, Operand("axes", Role.PARAMETER)],
    shape=like_input,
    fits=lambda op: all(-len(op.shape()) <= axis < len(op.shape()) for axis in op.integers(1)),
    kernel_types=f"{_SMALL_TYPES} BOOL",
)
_REORDERS: dict[str, Any] = {"bounds": any_of_data, "kernel_types": NUMBER_TYPES}
define("REVERSE_SEQUENCE", [X, Operand("lengths", Role.INDEX)], COPIES, shape=like_input, **_REORDERS)
define(
    "SPACE_TO_DEPTH",
    [X],
    COPIES,
    KEEPS_SCALE,
    shape=_space_to_depth,
    fits=lambda op: all(divides(op.option("block_size"), size) for size in op.shape()[1:3]),
    **_REORDERS,
)
define(
    "DEPTH_TO_SPACE",
    [X],
    COPIES,
    KEEPS_SCALE,
    shape=_depth_to_space,
    fits=lambda op: divides(op.option("block_size") ** 2, op.size(0, 3)),
    **_REORDERS,
)
define(
    "BATCH_TO_SPACE_ND",
    [X, sizing("block shape"), sizing("crops")],
    COPIES,
    KEEPS_SCALE,
    shape=_batch_to_space,
    fits=lambda op: divides(product_of(op.integers(1)), op.size(0, 0)),
    **_REORDERS,
)
define(
    "SPACE_TO_BATCH_ND",
    [X, sizing("block shape"), sizing("paddings")],
    COPIES,
    KEEPS_SCALE,
    shape=_space_to_batch,
    fits=lambda op: all(divides(block, size + padding) for size, block, padding in _spatial_axes(op)),
    bounds=data_or_zero,
    kernel_types=NUMBER_TYPES,
)

# Joining and splitting.


def _concatenation(op: View) -> Sequence[Size]:
    shapes = op.shapes()
    if not shapes[0]:
        return [len(shapes)]
    axis = axis_of(op.option("axis"), len(shapes[0]))
    return [
        sum(column) if place == axis else next((n for n in column if isinstance(n, int)), column[0])
        for place, column in enumerate(per_axis(*shapes))
    ]


def _joined_values(op: View) -> Elements:
    shape, parts = op.output_shape(), [op.values(position) for position in range(len(op.node.inputs))]
    rows = int(prod(shape[: axis_of(op.option("axis"), len(shape))]))
    return [
        value
        for row in range(rows)
        for part in parts
        for value in part[row * len(part) // rows : (row + 1) * len(part) // rows]
    ]


def _split(op: View) -> Dims:
    return replaced(op.shape(1), op.integer(0), quotient(op.size(1, op.integer(0)), len(op.node.outputs)))


def _split_v(op: View) -> list[Dims]:
    shape, sizes, axis = op.shape(), op.integers(1), op.integer(2)
    if not is_fixed(sizes):
        return [replaced(shape, axis, op.unknown_size()) for _ in op.node.outputs]
    return [
        replaced(shape, axis, item_at(shape, axis) - sum(sizes) - 1 if size == -1 else size) for size in sizes
    ]


def _split_v_fits(op: View) -> bool:
    sizes, whole = op.integers(1), op.size(0, op.integer(2))
    return len(sizes) == len(op.node.outputs) and (sum(sizes) < whole if -1 in sizes else sum(sizes) == whole)


define_move(
    "CONCATENATION",
    [PARTS],
    shape=_concatenation,
    fits=lambda op: not op.shape() or len({replaced(shape, op.option("axis")) for shape in op.shapes()}) == 1,
    values=_joined_values,
    folds=all_fixed,
    kernel_types=f"{_SMALL_TYPES} BOOL",
)
define_move(
    "PACK",
    [PARTS],
    shape=lambda op: inserted(op.shape(), op.option("axis"), len(op.node.inputs)),
    fits=lambda op: len(set(op.shapes())) == 1,
    values=_joined_values,
    kernel_types=_SMALL_TYPES,
)
define_move(
    "UNPACK",
    [X],
    outputs=None,
    shape=lambda op: replaced(op.shape(), op.option("axis")),
    fits=lambda op: op.size(0, op.option("axis")) == len(op.node.outputs),
    kernel_types=f"{NARROW_TYPES} BOOL",
)
define_move(
    "SPLIT",
    [sizing("axis"), X],
    SETS_TYPE,
    outputs=None,
    shape=_split,
    fits=lambda op: divides(len(op.node.outputs), op.size(1, op.integer(0))),
    kernel_types=_SMALL_TYPES,
)
define_move(
    "SPLIT_V",
    [X, sizing("sizes"), sizing("axis")],
    SETS_TYPE,
    outputs=None,
    shapes=_split_v,
    fits=_split_v_fits,
    kernel_types=_SMALL_TYPES,
)

# Repeating and padding.


def _broadcast_to_fits(op: View) -> bool:
    pairs = zip(op.shape()[::-1], op.integers(1)[::-1], strict=False)
    return len(op.shape()) <= len(op.integers(1)) and all(old in (1, new) for old, new in pairs)


def _padded(op: View) -> Sequence[Size]:
    widths = op.integers(1) if op.shape() else ()
    return [size + before + after for size, before, after in per_axis(op.shape(), widths[::2], widths[1::2])]


def _has_row_per_axis(op: View) -> bool:
    value = op.optional(2)
    return op.input(1).elements == 2 * len(op.shape()) and (value is None or value.elements == 1)


def _pad_cause(op: View) -> DynamicCause | None:
    return needs_values(1)(op) if op.shape() else DynamicCause(DynamicKind.OTHER, "its input is a scalar")


def _stablehlo_pad(op: View) -> Sequence[Size]:
    widths = map(op.option, ("edge_padding_low", "edge_padding_high", "interior_padding"))
    return [low + high + size + (size - 1) * gap for size, low, high, gap in per_axis(op.shape(), *widths)]


_FILLS = f"{NUMBER_TYPES} BOOL STRING"
_PADS: dict[str, Any] = {
    "shape": _padded,
    "fits": _has_row_per_axis,
    "dynamic": _pad_cause,
    "kernel_types": NUMBER_TYPES,
}
define_move(
    "TILE",
    [X, sizing("multiples")],
    shape=lambda op: [size * times for size, times in per_axis(op.shape(), op.integers(1))],
    values=repeated_values,
    folds=all_fixed,
    kernel_types=_FILLS,
)
define_move(
    "BROADCAST_TO",
    [X, sizing("shape")],
    CHANGES_RANK,
    shape=lambda op: op.integers(1),
    fits=_broadcast_to_fits,
    values=repeated_values,
    kernel_types=None,
)
define_move(
    "FILL",
    [sizing("shape"), X],
    CHANGES_RANK,
    SETS_TYPE,
    shape=lambda op: op.integers(0),
    fits=lambda op: product_of(op.shape(1)) == 1,
    values=lambda op: repeated_values(op, 1),
    kernel_types=_FILLS,
)
define_move(
    "MIRROR_PAD", [X, sizing("paddings")], shape=_padded, fits=_has_row_per_axis, kernel_types=NUMBER_TYPES
)
define("PAD", [X, sizing("paddings")], COPIES, KEEPS_SCALE, KEEPS_WHOLE, WRAPS, bounds=data_or_zero, **_PADS)
define(
    "PADV2",
    [X, sizing("paddings"), Operand("value", is_optional=True)],
    COPIES,
    KEEPS_SCALE,
    bounds=data_or_zero,
    **_PADS,
)
define("STABLEHLO_PAD", [X, Operand("value")], shape=_stablehlo_pad)
define(
    "DILATE",
    [X, Operand("dilations", Role.PARAMETER), Operand("value")],
    shape=lambda op: [(size - 1) * by + 1 for size, by in per_axis(op.shape(), op.integers(1))],
    dynamic=needs_stored(1),
)
define(
    "MATRIX_DIAG",
    [X],
    COPIES,
    SETS_TYPE,
    shape=lambda op: (*op.shape(), op.size(0, -1)),
    kernel_types=NUMBER_TYPES,
)
define(
    "MATRIX_SET_DIAG",
    [X, Operand("diagonal")],
    COPIES,
    SETS_TYPE,
    shape=like_input,
    fits=lambda op: op.shape()[:-2] == op.shape(1)[:-1],
    kernel_types=NUMBER_TYPES,
)

# Shapes as data.


def _range_shape(op: View) -> Sequence[Size]:
    start, limit, step = (item_at(op.values(position), 0) for position in range(3))
    if not is_fixed((start, limit, step)):
        return [limit if (start, step) == (0, 1) else op.unknown_size()]
    if not (step and isfinite(steps := (limit - start) / step)):
        raise Rejected("it would never reach its limit")
    return [ceil(abs(steps))]


def _range_values(op: View) -> Elements:
    start, step = item_at(op.values(0), 0), item_at(op.values(2), 0)
    return [start + number * step for number in range(prod(op.output_shape()))]


_OF_SHAPE: dict[str, Any] = {"work": no_work, "folds": lambda _: True, "kernel_types": None}
define(
    "SHAPE",
    [X],
    READS_SHAPE,
    SETS_TYPE,
    shape=lambda op: [len(op.shape())],
    types=typed_by("out_type"),
    values=like_input,
    bounds=lambda op, _: Interval(0, longest_axis(op.input())),
    **_OF_SHAPE,
)
define(
    "RANK",
    [X],
    READS_SHAPE,
    SETS_TYPE,
    shape=lambda _: (),
    types=typed(DType.INT32),
    values=lambda op: [len(op.shape())],
    **_OF_SHAPE,
)
define(
    "BROADCAST_ARGS",
    [X, Y],
    shape=lambda op: max(op.shapes()),
    values=lambda op: broadcast(tuple(op.integers(0)), tuple(op.integers(1))),
    folds=all_fixed,
    kernel_types=None,
)
define(
    "RANGE",
    [sizing(name, Role.DATA) for name in ("start", "limit", "delta")],
    DECIDES,
    SETS_TYPE,
    shape=_range_shape,
    values=_range_values,
    bounds=lambda _, ranges: hull([ranges(0), ranges(1)]),
    folds=all_fixed,
    kernel_types=NUMBER_TYPES,
)
