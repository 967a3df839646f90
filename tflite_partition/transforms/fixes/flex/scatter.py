"""Ops that write or add elements at given indices."""

from tflite_partition.draft.emitter import CannotBuild
from tflite_partition.draft.graph import Value
from tflite_partition.transforms.fixes.flex.lowering import FlexBuilder, exact, rounded
from tflite_partition.transforms.fixes.flex.reshaping import open_shape
from tflite_partition.transforms.fixes.flex.sizes import NeedsFixedShape, Size, fixed, rank_of


def checked_indices(b: FlexBuilder, indices: Value, sizes: Value) -> tuple[Value, Value | None]:
    """Indices whose last axis runs over the first of `sizes`, under the op's `bad_indices_policy`.

    By default one outside its axis stops the model; the builtins check only the flat position. With IGNORE
    it becomes 0, and the second result tells which were inside.
    """
    indices, depth = b.int32(indices), b.size(indices, -1)
    limits = (
        b.cut(sizes, 0, 0, depth)
        if sizes.array is None or fixed(depth) == -1
        else b.constant(sizes.array[: fixed(depth)], "INT32")
    )
    if b.attributes.get("bad_indices_policy") != "IGNORE":
        b.require_within(indices, limits)
        return indices, None
    if fixed(depth) == -1:
        raise NeedsFixedShape("the length of its indices can change")
    fits = b.op("LOGICAL_AND", b.binary("GREATER_EQUAL", indices, 0), b.op("LESS", indices, limits))
    return b.select(fits, indices, 0), b.op("REDUCE_ALL", fits, [rank_of(indices) - 1])


@rounded("ScatterNd")
def scatter(b: FlexBuilder, indices: Value, updates: Value, sizes: Value) -> Value:
    if indices.signature is not None and indices.rank == 1:
        raise CannotBuild("the builtin SCATTER_ND takes no indices of rank 1")
    indices, is_inside = checked_indices(b, indices, sizes := b.int32(sizes))
    if is_inside:
        for _ in range(rank_of(updates) - is_inside.rank):
            is_inside = b.expanded(is_inside, is_inside.rank)
        updates = b.select(is_inside, updates, 0)
    return b.op("SCATTER_ND", indices, updates, sizes, shape=open_shape(sizes))


@rounded("TensorScatterAdd TensorScatterSub")
def scatter_add(b: FlexBuilder, x: Value, indices: Value, updates: Value) -> Value:
    rows, places, updates = _as_rows(b, x, indices, updates)
    if b.attributes.get("bad_indices_policy") == "IGNORE":
        updates = b.select(b.expanded(b.binary("LESS", places, 0), 1), 0, updates)
        places = b.maximum(places, 0)
    spread = b.op("SCATTER_ND", b.expanded(places, 1), updates, b.shape_of(rows), shape=rows.signature)
    return b.binary("ADD" if b.name.endswith("Add") else "SUB", x, b.reshaped(spread, b.sizes(x)))


@exact("TensorScatterUpdate")
def scatter_update(b: FlexBuilder, x: Value, indices: Value, updates: Value) -> Value:
    return b.reshaped(overwrite_rows(b, *_as_rows(b, x, indices, updates)), b.sizes(x))


@exact("TensorScatterMax TensorScatterMin")
def scatter_extreme(b: FlexBuilder, x: Value, indices: Value, updates: Value) -> Value:
    rows, places, updates = _as_rows(b, x, indices, updates)
    count, kind = b.size(rows, 0), b.name[-3:].upper()
    both = b.concat([rows, updates], 0)
    return b.reshaped(_segments(b, kind, both, b.concat([b.count_to(count), places], 0), count), b.sizes(x))


def overwrite_rows(b: FlexBuilder, rows: Value, places: Value, updates: Value) -> Value:
    """Where a place is named twice, the last update wins."""
    count = b.size(rows, 0)
    numbers = b.add(b.count_to(b.size(places, 0)), count)
    sources = b.maximum(_segments(b, "MAX", numbers, places, count), b.count_to(count))
    return b.gather(b.concat([rows, updates], 0), sources)


def _as_rows(b: FlexBuilder, x: Value, indices: Value, updates: Value) -> tuple[Value, Value, Value]:
    """`x` and the updates as matrices, and the row of `x` that each update goes to: -1 for none."""
    depth = fixed(b.size(indices, -1)) if rank_of(indices) > 1 else 1
    if depth == -1:
        raise NeedsFixedShape("the length of its indices can change")
    sizes = b.sizes(x)
    steps = b.vector([b.product(sizes[axis + 1 : depth]) for axis in range(depth)])
    indices, is_inside = checked_indices(b, b.reshape(indices, [-1, depth]), b.vector(sizes))
    places = b.sum(b.mul(indices, steps), [1])
    places = b.select(is_inside, places, -1) if is_inside else places
    width = b.product(sizes[depth:])
    rows = b.reshaped(x, [b.product(sizes[:depth]), width])
    return rows, places, b.reshaped(updates, [b.size(places, 0), width])


def _segments(b: FlexBuilder, kind: str, x: Value, ids: Value, count: Size) -> Value:
    shape = None if x.signature is None or ids.signature is None else [fixed(count), *x.signature[ids.rank :]]
    if kind == "SUM" and x.type == "INT64":  # a negative id drops its element
        ids = b.expanded(b.add(b.maximum(ids, -1), 1), -1)
        sizes = [b.add(b.scalar(count), 1), *b.sizes(x)[ids.rank - 1 :]]
        return b.cut(b.op("SCATTER_ND", ids, x, b.vector(sizes), shape=[fixed(n) for n in sizes]), 0, 1)
    return b.op(f"UNSORTED_SEGMENT_{kind}", x, ids, count, shape=shape)


@rounded("UnsortedSegmentSum UnsortedSegmentProd UnsortedSegmentMax UnsortedSegmentMin")
def unsorted_segments(b: FlexBuilder, x: Value, ids: Value, count: Value) -> Value:
    kind = b.name.removeprefix("UnsortedSegment").upper()
    if kind in ("MAX", "MIN") and x.type not in ("FLOAT32", "INT32"):  # an empty segment has its type's limit
        raise CannotBuild(f"the builtin UNSORTED_SEGMENT_{kind} has no kernel for {x.type}")
    return _segments(b, kind, x, b.int32(ids), b.int32(count))


@rounded("SegmentSum SegmentProd SegmentMax SegmentMin SegmentMean")
def sorted_segments(b: FlexBuilder, x: Value, ids: Value) -> Value:
    ids, kind = b.ranked(b.int32(ids), 1), b.name.removeprefix("Segment").upper()
    before = b.cut(b.padded(ids, [(1, 0)]), 0, 0, -1)
    b.require_zero(b.op("LESS", ids, before))  # TensorFlow wants them in order, from 0 up
    count = b.add(b.maximum(b.op("REDUCE_MAX", ids, [0]), -1), 1)
    result = _segments(b, "SUM" if kind == "MEAN" else kind, x, ids, count)
    if kind in ("SUM", "PROD"):
        return result
    members = b.reshape(_segments(b, "SUM", b.full_like(ids, 1), ids, count), [-1] + [1] * (rank_of(x) - 1))
    if kind == "MEAN":
        return b.div(result, b.cast(b.maximum(members, 1), x.type))
    return b.select(b.binary("EQUAL", members, 0), 0, result)


@rounded("Bincount DenseBincount")
def count_bins(b: FlexBuilder, x: Value, size: Value, weights: Value) -> Value:
    x, size = b.int32(x), b.reshape(b.int32(size), [])
    if not weights.is_static and (weights.signature is None or weights.signature != x.signature):
        raise NeedsFixedShape("the file does not tell whether it has weights")
    b.require_zero(b.minimum(x, 0))
    is_binary = b.attributes.get("binary_output", False)
    if is_binary or 0 in weights.shape:
        weights = b.op("FILL", b.shape_of(x), b.constant(1, weights.type), shape=x.signature)
    rows = [b.size(x, 0)] if b.name == "DenseBincount" and rank_of(x) == 2 else []
    bins = b.add(x, b.expanded(b.mul(b.count_to(rows[0]), size), 1)) if rows else x
    bins = b.reshape(b.select(b.op("LESS", x, size), bins, -1), [-1])
    counts = _segments(b, "SUM", b.reshape(weights, [-1]), bins, b.product([*rows, size]))
    return b.reshaped(b.minimum(counts, 1) if is_binary else counts, [*rows, size])


@exact("DynamicStitch ParallelDynamicStitch")
def stitch(b: FlexBuilder, *operands: Value) -> Value:
    indices, parts = operands[: len(operands) // 2], operands[len(operands) // 2 :]
    element = b.sizes(parts[0])[rank_of(indices[0]) :]
    places = b.concat([b.reshaped(each, [b.product(b.sizes(each))]) for each in indices], 0)
    rows = [
        b.reshaped(part, [b.product(b.sizes(own)), *element])
        for own, part in zip(indices, parts, strict=True)
    ]
    b.require_zero(b.minimum(places, 0))
    count = b.add(b.op("REDUCE_MAX", places, [0]), 1)
    sources = _segments(b, "MAX", b.count_to(b.size(places, 0)), places, count)
    return b.gather(b.concat(rows, 0), b.maximum(sources, 0))
