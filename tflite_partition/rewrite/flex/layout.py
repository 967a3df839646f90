"""Ops that read or change a shape or a type, make a tensor, or join, split, pad and rearrange tensors."""

from typing import Any

from tflite_partition.draft.builder import Builder, Length, fixed, integers, rank_of
from tflite_partition.draft.graph import Value
from tflite_partition.draft.new_nodes import CannotBuild
from tflite_partition.graph.schema import DType, Op
from tflite_partition.graph.types import HANDLE_TYPES
from tflite_partition.ops.sizes import axis_of, item_at
from tflite_partition.rewrite.flex.lowering import HALF_TYPES, exact, rounded, to_float32

_UNCASTABLE = frozenset({DType.COMPLEX128, DType.STRING, DType.UINT64, DType.RESOURCE, DType.VARIANT})


def open_shape(sizes: Value) -> list[int] | None:
    """What is known of a shape that the model computes."""
    return [-1] * sizes.shape[0] if sizes.is_static and sizes.rank == 1 else None


@exact(
    "Identity IdentityN Snapshot StopGradient PreventGradient DeepCopy PlaceholderWithDefault", any_type=True
)
def identity(b: Builder, *operands: Value) -> list[Value] | None:
    if any(each.type in HANDLE_TYPES and each in b.graph.outputs for each in b.node.results):
        return None  # no builtin copies a handle
    return list(operands)


@exact("Cast", any_type=True)
def cast(b: Builder, x: Value) -> Value:
    type = b.result.type
    if x.type != type and {x.type, type} & _UNCASTABLE:
        raise CannotBuild(f"the builtin CAST does not turn {x.type} into {type}")
    if (
        b.attributes.get("Truncate")
        and x.type != type
        and type in (*HALF_TYPES, DType.FLOAT32)
        and x.is_float
    ):
        raise CannotBuild("it truncates, and the builtin CAST rounds")
    if x.type != type and {x.type, type} & HALF_TYPES:  # the kernel has fewer pairs for these
        x = to_float32(b, x)
    return b.op(Op.CAST, x, type=type) if type == DType.BFLOAT16 != x.type else b.cast(x, type)


@exact("Bitcast", any_type=True)
def bitcast(b: Builder, x: Value) -> Value:
    return b.op(Op.BITCAST, x, type=b.result.type)


@exact("Shape ShapeN", any_type=True)
def shape(b: Builder, *operands: Value) -> list[Value]:
    return [b.op(Op.SHAPE, x, out_type=b.result.type, shape=[-1]) for x in operands]


@exact("Size", any_type=True)
def size(b: Builder, x: Value) -> Value:
    if x.signature is not None:
        return b.cast(b.product(b.sizes(x)), b.result.type)
    return b.cast(b.item(b.shape_of(b.reshape(x, [-1])), 0), b.result.type)


@exact("Rank", any_type=True)
def rank(b: Builder, x: Value) -> Value:
    return b.op(Op.RANK, x, shape=[])


@exact("Reshape", any_type=True)
def reshape(b: Builder, x: Value, sizes: Value) -> Value:
    sizes = b.int32(sizes)
    if sizes.array is not None:
        return b.reshape(x, sizes.array.ravel().tolist())
    sizes = sizes if sizes.signature and sizes.rank == 1 else b.reshape(sizes, [-1])
    return b.op(Op.RESHAPE, x, sizes, shape=open_shape(sizes))


@exact("ExpandDims", any_type=True)
def expand_dims(b: Builder, x: Value, axis: Value) -> Value:
    return b.op(Op.EXPAND_DIMS, x, b.int32(axis)) if axis.array is None else b.expanded(x, fixed(axis))


@exact("Squeeze", any_type=True)
def squeeze(b: Builder, x: Value) -> Value:
    axes = b.attributes.get("squeeze_dims") or []
    if x.is_static:
        b.assume_sizes(x)
        dropped = {axis_of(axis, x.rank) for axis in axes} or range(x.rank)
        return b.reshape(x, [n for axis, n in enumerate(x.shape) if n != 1 or axis not in dropped])
    squeezed = b.op(Op.SQUEEZE, x, squeeze_dims=tuple(axes))
    if not axes:  # its rank depends on which sizes are 1
        squeezed.signature = None
    return squeezed


@exact("Fill")
def fill(b: Builder, sizes: Value, value: Value) -> Value:
    return b.op(Op.FILL, b.int32(sizes), b.reshape(value, []), shape=open_shape(sizes))


@exact("Empty")
def empty(b: Builder, sizes: Value) -> Value:
    return b.op(Op.FILL, sizes, b.constant(0, b.result.type), shape=open_shape(sizes))


@exact("BroadcastTo", any_type=True)
def broadcast_to(b: Builder, x: Value, sizes: Value) -> Value:
    if x.type == DType.STRING:
        raise CannotBuild("the builtin BROADCAST_TO has no kernel for STRING")
    return b.op(Op.BROADCAST_TO, x, b.int32(sizes), shape=open_shape(sizes))


@exact("BroadcastArgs")
def broadcast_shapes(b: Builder, first: Value, second: Value) -> Value:
    return b.op(Op.BROADCAST_ARGS, first, second, shape=[-1])


@rounded("Range")
def count(b: Builder, start: Value, limit: Value, step: Value) -> Value:
    start, limit, step = (b.reshape(each, []) for each in (start, limit, step))
    if not start.is_float:
        return b.op(Op.RANGE, start, limit, step, shape=[-1])
    # The builtin adds the step again and again, so its error grows.
    steps = b.cast(b.sub(0, b.op(Op.FLOOR, b.div(b.sub(start, limit), step))), DType.INT32)
    return b.add(b.mul(b.cast(b.count_to(steps), DType.FLOAT32), step), start)


@rounded("LinSpace")
def evenly_spaced(b: Builder, start: Value, stop: Value, number: Value) -> Value:
    number = b.int32(number)
    step = b.div(b.sub(stop, start), b.cast(b.maximum(b.sub(number, 1), 1), DType.FLOAT32))
    return b.add(b.mul(b.cast(b.count_to(number), DType.FLOAT32), step), start)


TO_CHANNELS_LAST, TO_CHANNELS_FIRST = (0, 2, 3, 1), (0, 3, 1, 2)


def open_like(x: Value) -> list[int] | None:
    return None if x.signature is None else [-1] * x.rank


def _axis(x: Value, axis: int, added: int = 0) -> int:
    return axis if x.signature is None else axis_of(axis, x.rank + added)


@exact("Transpose ConjugateTranspose")
def transpose(b: Builder, x: Value, order: Value) -> Value | None:
    if b.name != "Transpose" and x.type.startswith("COMPLEX"):
        return None
    if order.array is None and x.rank <= 6:
        return b.op(Op.TRANSPOSE, x, b.int32(order), shape=open_like(x))
    axes = integers(order, "order of axes")
    return b.transpose(b.ranked(x, len(axes)) if len(axes) > 6 else x, [axis % len(axes) for axis in axes])


@exact("ConcatV2 Concat")
def concatenate(b: Builder, first: Value, *others: Value) -> Value:
    *parts, axis = (*others, first) if b.name == "Concat" else (first, *others)
    return b.op(Op.CONCATENATION, *parts, axis=_axis(item_at(parts, 0), item_at(integers(axis, "axis"), 0)))


@exact("Pack")
def pack(b: Builder, *parts: Value) -> Value:
    return b.op(
        Op.PACK,
        *parts,
        values_count=len(parts),
        axis=_axis(item_at(parts, 0), b.attributes.get("axis", 0), 1),
    )


@exact("Unpack")
def unpack(b: Builder, x: Value) -> list[Value]:
    axis, count = _axis(x, b.attributes.get("axis", 0)), len(b.node.results)
    if x.type in (DType.FLOAT32, DType.INT32, DType.BOOL):
        return b.ops(Op.UNPACK, x, like=count, num=count, axis=axis)
    return [b.gather(x, b.scalar(place), axis) for place in range(count)]


@exact("Split")
def split(b: Builder, axis: Value, x: Value) -> list[Value]:
    return b.ops(Op.SPLIT, axis, x, like=len(b.node.results), num_splits=len(b.node.results))


@exact("SplitV")
def split_unevenly(b: Builder, x: Value, sizes: Value, axis: Value) -> list[Value]:
    return b.ops(
        Op.SPLIT_V, x, b.int32(sizes), axis, like=len(b.node.results), num_splits=len(b.node.results)
    )


@exact("Tile")
def tile(b: Builder, x: Value, times: Value) -> Value:
    return x if x.signature == () else b.op(Op.TILE, x, b.int32(times), shape=open_like(x))


@exact("Pad PadV2")
def pad(b: Builder, x: Value, widths: Value, value: Value | None = None) -> Value:
    widths = b.int32(widths)
    if widths.array is not None and widths.shape[1:] == (2,):
        return b.padded(
            b.ranked(x, widths.shape[0]) if widths.shape[0] > 5 else x, widths.array.tolist(), value
        )
    if x.rank > 5:
        return b.padded(x, _pairs(b, widths, x.rank), value)
    return (
        b.op(Op.PADV2, x, widths, value, shape=open_like(x))
        if value
        else b.op(Op.PAD, x, widths, shape=open_like(x))
    )


def _pairs(b: Builder, table: Value, count: int) -> list[list[Length]]:
    flat = b.reshape(table, [2 * count])
    return [[b.item(flat, 2 * row), b.item(flat, 2 * row + 1)] for row in range(count)]


@exact("MirrorPad")
def mirror_pad(b: Builder, x: Value, widths: Value) -> Value:
    mode = b.attributes.choice("mode", "REFLECT SYMMETRIC")
    room = b.add(b.expanded(b.shape_of(x), 1), int(mode == "SYMMETRIC"))
    b.require_within(widths, room)
    return b.op(Op.MIRROR_PAD, x, b.int32(widths), mode=mode, shape=open_like(x))


@exact("ReverseV2 Reverse")
def reverse(b: Builder, x: Value, axes: Value) -> Value:
    if b.name == "ReverseV2" and axes.array is None and axes.signature == (1,):
        return b.op(Op.REVERSE_V2, x, b.int32(axes))
    listed = integers(axes, "axes")
    for axis in listed if b.name == "ReverseV2" else [axis for axis, is_set in enumerate(listed) if is_set]:
        x = b.op(
            Op.REVERSE_V2, x, [axis if axis >= 0 else axis + rank_of(x)]
        )  # the kernel takes one at a time
    return x


@exact("ReverseSequence")
def reverse_sequence(b: Builder, x: Value, lengths: Value) -> Value:
    axes: dict[str, Any] = {name: _axis(x, b.attributes.get(name, 0)) for name in ("seq_dim", "batch_dim")}
    b.require_zero(b.minimum(lengths, 0))
    return b.op(Op.REVERSE_SEQUENCE, x, lengths, **axes)


@exact("Roll")
def roll(b: Builder, x: Value, shifts: Value, axes: Value) -> Value:
    listed = integers(axes, "axes")
    shifts = b.reshape(shifts, [len(listed)])
    for place, axis in enumerate(listed):
        size = b.maximum(b.size(x, axis), 1)
        shift = b.cast(b.op(Op.FLOOR_MOD, b.item(shifts, place), b.cast(size, shifts.type)), DType.INT32)
        if shift.array is None:  # a part may be empty, which old kernels cannot slice
            x = b.gather(x, b.op(Op.FLOOR_MOD, b.sub(b.count_to(b.size(x, axis)), shift), size), axis)
        elif shift.array:
            start = b.sub(size, shift)
            x = b.concat([b.cut(x, axis, start), b.cut(x, axis, 0, start)], axis)
    return x


@exact("SpaceToDepth DepthToSpace")
def between_space_and_depth(b: Builder, x: Value) -> Value:
    op = Op.SPACE_TO_DEPTH if b.name == "SpaceToDepth" else Op.DEPTH_TO_SPACE
    is_last = b.attributes.choice("data_format", "NHWC NCHW") == "NHWC"
    x = b.op(op, x if is_last else b.transpose(x, TO_CHANNELS_LAST), block_size=b.attributes["block_size"])
    return x if is_last else b.transpose(x, TO_CHANNELS_FIRST)


@exact("SpaceToBatchND SpaceToBatch BatchToSpaceND BatchToSpace")
def between_space_and_batch(b: Builder, x: Value, *operands: Value) -> Value:
    block = (
        integers(item_at(operands, 0), "block") if b.name.endswith("ND") else [b.attributes["block_size"]] * 2
    )
    margins, is_to_batch = b.int32(item_at(operands, -1)), b.name.startswith("Space")
    if len(block) <= 2 and rank_of(x) == len(block) + 2:
        op = Op.SPACE_TO_BATCH_ND if is_to_batch else Op.BATCH_TO_SPACE_ND
        return b.op(op, x, block, margins, shape=[-1] * (x.rank - 1) + list((x.signature or ())[-1:]))
    return (_to_batch if is_to_batch else _to_space)(b, x, block, _pairs(b, margins, len(block)))


def _to_batch(b: Builder, x: Value, block: list[int], widths: list[list[Length]]) -> Value:
    x = b.padded(x, [(0, 0), *widths, *[(0, 0)] * (rank_of(x) - 1 - len(block))])
    for axis in range(len(block), 0, -1):  # the first axis's offset ends up outermost
        sizes: list[Length] = [*b.sizes(x)]
        step = block[axis - 1]
        sizes[axis] = b.binary(Op.FLOOR_DIV, b.size(x, axis), step)
        view = b.reshaped(x, [b.product(sizes[: axis + 1]), step, b.product(sizes[axis + 1 :])])
        x = b.reshaped(b.transpose(view, [1, 0, 2]), [b.product([sizes[0], step]), *sizes[1:]])
    return x


def _to_space(b: Builder, x: Value, block: list[int], crops: list[list[Length]]) -> Value:
    for axis, (step, (before, after)) in enumerate(zip(block, crops, strict=True), 1):
        sizes = b.sizes(x, axis + 1)
        sizes[0] = b.binary(Op.FLOOR_DIV, sizes[0], step)
        view = b.reshaped(x, [step, b.product(sizes[: axis + 1]), b.product(sizes[axis + 1 :])])
        sizes[axis] = b.mul(sizes[axis], step)
        x = b.cut(b.reshaped(b.transpose(view, [1, 0, 2]), sizes), axis, before, b.sub(sizes[axis], after))
    return x
