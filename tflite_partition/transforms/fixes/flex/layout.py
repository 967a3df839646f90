"""Ops that join, split, pad and rearrange tensors."""

from tflite_partition.draft.graph import Value
from tflite_partition.transforms.fixes.flex.lowering import FlexBuilder, exact
from tflite_partition.transforms.fixes.flex.sizes import Size, integers, rank_of

TO_CHANNELS_LAST, TO_CHANNELS_FIRST = (0, 2, 3, 1), (0, 3, 1, 2)


def open_like(x: Value) -> list[int] | None:
    return None if x.signature is None else [-1] * x.rank


def _axis(x: Value, axis: int, added: int = 0) -> int:
    return axis if x.signature is None else range(x.rank + added)[axis]


@exact("Transpose ConjugateTranspose")
def transpose(b: FlexBuilder, x: Value, order: Value) -> Value | None:
    if b.name != "Transpose" and x.type.startswith("COMPLEX"):
        return None
    if order.array is None and x.rank <= 6:
        return b.op("TRANSPOSE", x, b.int32(order), shape=open_like(x))
    axes = integers(order, "order of axes")
    return b.transpose(b.ranked(x, len(axes)) if len(axes) > 6 else x, [axis % len(axes) for axis in axes])


@exact("ConcatV2 Concat")
def concatenate(b: FlexBuilder, *operands: Value) -> Value:
    axis, *parts = operands if b.name == "Concat" else (operands[-1], *operands[:-1])
    return b.op("CONCATENATION", *parts, axis=_axis(parts[0], integers(axis, "axis")[0]))


@exact("Pack")
def pack(b: FlexBuilder, *parts: Value) -> Value:
    return b.op("PACK", *parts, values_count=len(parts), axis=_axis(parts[0], b.attributes.get("axis", 0), 1))


@exact("Unpack")
def unpack(b: FlexBuilder, x: Value) -> list[Value]:
    axis, count = _axis(x, b.attributes.get("axis", 0)), len(b.node.results)
    if x.type in ("FLOAT32", "INT32", "BOOL"):
        return b.ops("UNPACK", x, like=count, num=count, axis=axis)
    return [b.gather(x, b.scalar(place), axis) for place in range(count)]


@exact("Split")
def split(b: FlexBuilder, axis: Value, x: Value) -> list[Value]:
    return b.ops("SPLIT", axis, x, like=len(b.node.results), num_splits=len(b.node.results))


@exact("SplitV")
def split_unevenly(b: FlexBuilder, x: Value, sizes: Value, axis: Value) -> list[Value]:
    return b.ops("SPLIT_V", x, b.int32(sizes), axis, like=len(b.node.results), num_splits=len(b.node.results))


@exact("Tile")
def tile(b: FlexBuilder, x: Value, times: Value) -> Value:
    return x if x.signature == () else b.op("TILE", x, b.int32(times), shape=open_like(x))


@exact("Pad PadV2")
def pad(b: FlexBuilder, x: Value, widths: Value, value: Value | None = None) -> Value:
    widths = b.int32(widths)
    if widths.array is not None:
        return b.padded(
            b.ranked(x, widths.shape[0]) if widths.shape[0] > 5 else x, widths.array.tolist(), value
        )
    if x.rank > 5:
        return b.padded(x, _pairs(b, widths, x.rank), value)
    return (
        b.op("PADV2", x, widths, value, shape=open_like(x))
        if value
        else b.op("PAD", x, widths, shape=open_like(x))
    )


def _pairs(b: FlexBuilder, table: Value, count: int) -> list[list[Size]]:
    flat = b.reshape(table, [2 * count])
    return [[b.item(flat, 2 * row), b.item(flat, 2 * row + 1)] for row in range(count)]


@exact("MirrorPad")
def mirror_pad(b: FlexBuilder, x: Value, widths: Value) -> Value:
    mode = {"REFLECT": "REFLECT", "SYMMETRIC": "SYMMETRIC"}[b.attributes["mode"]]
    room = b.add(b.expanded(b.shape_of(x), 1), int(mode == "SYMMETRIC"))
    b.require_within(widths, room)
    return b.op("MIRROR_PAD", x, b.int32(widths), mode=mode, shape=open_like(x))


@exact("ReverseV2 Reverse")
def reverse(b: FlexBuilder, x: Value, axes: Value) -> Value:
    if b.name == "ReverseV2" and axes.array is None and axes.signature == (1,):
        return b.op("REVERSE_V2", x, b.int32(axes))
    listed = integers(axes, "axes")
    for axis in listed if b.name == "ReverseV2" else [axis for axis, is_set in enumerate(listed) if is_set]:
        x = b.op(
            "REVERSE_V2", x, [axis if axis >= 0 else axis + rank_of(x)]
        )  # the kernel takes one at a time
    return x


@exact("ReverseSequence")
def reverse_sequence(b: FlexBuilder, x: Value, lengths: Value) -> Value:
    axes = {name: _axis(x, b.attributes.get(name, 0)) for name in ("seq_dim", "batch_dim")}
    b.require_zero(b.minimum(lengths, 0))
    return b.op("REVERSE_SEQUENCE", x, lengths, **axes)


@exact("Roll")
def roll(b: FlexBuilder, x: Value, shifts: Value, axes: Value) -> Value:
    listed = integers(axes, "axes")
    shifts = b.reshape(shifts, [len(listed)])
    for place, axis in enumerate(listed):
        size = b.maximum(b.size(x, axis), 1)
        shift = b.cast(b.op("FLOOR_MOD", b.item(shifts, place), b.cast(size, shifts.type)), "INT32")
        if shift.array is None:  # a part may be empty, which old kernels cannot slice
            x = b.gather(x, b.op("FLOOR_MOD", b.sub(b.count_to(b.size(x, axis)), shift), size), axis)
        elif shift.array:
            start = b.sub(size, shift)
            x = b.concat([b.cut(x, axis, start), b.cut(x, axis, 0, start)], axis)
    return x


@exact("SpaceToDepth DepthToSpace")
def between_space_and_depth(b: FlexBuilder, x: Value) -> Value:
    op = "SPACE_TO_DEPTH" if b.name == "SpaceToDepth" else "DEPTH_TO_SPACE"
    is_last = {"NHWC": True, "NCHW": False}[b.attributes.get("data_format", "NHWC")]
    x = b.op(op, x if is_last else b.transpose(x, TO_CHANNELS_LAST), block_size=b.attributes["block_size"])
    return x if is_last else b.transpose(x, TO_CHANNELS_FIRST)


@exact("SpaceToBatchND SpaceToBatch BatchToSpaceND BatchToSpace")
def between_space_and_batch(b: FlexBuilder, x: Value, *operands: Value) -> Value:
    block = integers(operands[0], "block") if b.name.endswith("ND") else [b.attributes["block_size"]] * 2
    margins, is_to_batch = b.int32(operands[-1]), b.name.startswith("Space")
    if len(block) <= 2 and rank_of(x) == len(block) + 2:
        op = "SPACE_TO_BATCH_ND" if is_to_batch else "BATCH_TO_SPACE_ND"
        return b.op(op, x, block, margins, shape=[-1] * (x.rank - 1) + list((x.signature or ())[-1:]))
    return (_to_batch if is_to_batch else _to_space)(b, x, block, _pairs(b, margins, len(block)))


def _to_batch(b: FlexBuilder, x: Value, block: list[int], widths: list[list[Size]]) -> Value:
    x = b.padded(x, [(0, 0), *widths, *[(0, 0)] * (rank_of(x) - 1 - len(block))])
    for axis in range(len(block), 0, -1):  # the first axis's offset ends up outermost
        sizes: list[Size] = [*b.sizes(x)]
        step = block[axis - 1]
        sizes[axis] = b.binary("FLOOR_DIV", b.size(x, axis), step)
        view = b.reshaped(x, [b.product(sizes[: axis + 1]), step, b.product(sizes[axis + 1 :])])
        x = b.reshaped(b.transpose(view, [1, 0, 2]), [b.product([sizes[0], step]), *sizes[1:]])
    return x


def _to_space(b: FlexBuilder, x: Value, block: list[int], crops: list[list[Size]]) -> Value:
    for axis, (step, (before, after)) in enumerate(zip(block, crops, strict=True), 1):
        sizes = b.sizes(x)
        sizes[0] = b.binary("FLOOR_DIV", sizes[0], step)
        view = b.reshaped(x, [step, b.product(sizes[: axis + 1]), b.product(sizes[axis + 1 :])])
        sizes[axis] = b.mul(sizes[axis], step)
        x = b.cut(b.reshaped(b.transpose(view, [1, 0, 2]), sizes), axis, before, b.sub(sizes[axis], after))
    return x
