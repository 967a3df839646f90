"""Ops that read, write or add elements at given indices, or find indices."""

from tflite_partition.draft.builder import Builder, Length, fixed, integers, rank_of
from tflite_partition.draft.graph import DraftNode, Value
from tflite_partition.draft.new_nodes import CannotBuild, NeedsFixedShape
from tflite_partition.graph.schema import DType, Op
from tflite_partition.ops.sizes import axis_of, item_at, per_axis
from tflite_partition.rewrite.flex.layout import open_like, open_shape
from tflite_partition.rewrite.flex.lowering import exact, rounded


def checked_indices(b: Builder, indices: Value, sizes: Value) -> tuple[Value, Value | None]:
    """Indices whose last axis runs over the first of `sizes`, under the op's `bad_indices_policy`.

    By default one outside its axis stops the model; the builtins check only the flat position. With IGNORE
    it becomes 0, and the second result tells which were inside.
    """
    indices, depth = b.int32(indices), b.size(indices, -1)
    limits = (
        b.cut(sizes, 0, 0, depth)
        if sizes.array is None or fixed(depth) == -1
        else b.constant(sizes.array[: fixed(depth)], DType.INT32)
    )
    if b.attributes.get("bad_indices_policy") != "IGNORE":
        b.require_within(indices, limits)
        return indices, None
    if fixed(depth) == -1:
        raise NeedsFixedShape("the length of its indices can change")
    fits = b.op(Op.LOGICAL_AND, b.binary(Op.GREATER_EQUAL, indices, 0), b.op(Op.LESS, indices, limits))
    return b.select(fits, indices, 0), b.op(Op.REDUCE_ALL, fits, [rank_of(indices) - 1])


@rounded("ScatterNd")
def scatter(b: Builder, indices: Value, updates: Value, sizes: Value) -> Value:
    if indices.signature is not None and indices.rank == 1:
        raise CannotBuild("the builtin SCATTER_ND takes no indices of rank 1")
    indices, is_inside = checked_indices(b, indices, sizes := b.int32(sizes))
    if is_inside:
        for _ in range(rank_of(updates) - is_inside.rank):
            is_inside = b.expanded(is_inside, is_inside.rank)
        updates = b.select(is_inside, updates, 0)
    return b.op(Op.SCATTER_ND, indices, updates, sizes, shape=open_shape(sizes))


@rounded("TensorScatterAdd TensorScatterSub")
def scatter_add(b: Builder, x: Value, indices: Value, updates: Value) -> Value:
    rows, places, updates = _as_rows(b, x, indices, updates)
    if b.attributes.get("bad_indices_policy") == "IGNORE":
        updates = b.select(b.expanded(b.binary(Op.LESS, places, 0), 1), 0, updates)
        places = b.maximum(places, 0)
    spread = b.op(Op.SCATTER_ND, b.expanded(places, 1), updates, b.shape_of(rows), shape=rows.signature)
    return b.binary(Op.ADD if b.name.endswith("Add") else Op.SUB, x, b.reshaped(spread, b.sizes(x)))


@exact("TensorScatterUpdate")
def scatter_update(b: Builder, x: Value, indices: Value, updates: Value) -> Value:
    return b.reshaped(overwrite_rows(b, *_as_rows(b, x, indices, updates)), b.sizes(x))


@exact("TensorScatterMax TensorScatterMin")
def scatter_extreme(b: Builder, x: Value, indices: Value, updates: Value) -> Value:
    rows, places, updates = _as_rows(b, x, indices, updates)
    count, kind = b.size(rows, 0), b.name[-3:].upper()
    both = b.concat([rows, updates], 0)
    return b.reshaped(_segments(b, kind, both, b.concat([b.count_to(count), places], 0), count), b.sizes(x))


def overwrite_rows(b: Builder, rows: Value, places: Value, updates: Value) -> Value:
    """Where a place is named twice, the last update wins."""
    count = b.size(rows, 0)
    numbers = b.add(b.count_to(b.size(places, 0)), count)
    sources = b.maximum(_segments(b, "MAX", numbers, places, count), b.count_to(count))
    return b.gather(b.concat([rows, updates], 0), sources)


def _as_rows(b: Builder, x: Value, indices: Value, updates: Value) -> tuple[Value, Value, Value]:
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


def _segments(b: Builder, kind: str, x: Value, ids: Value, count: Length) -> Value:
    shape = None if x.signature is None or ids.signature is None else [fixed(count), *x.signature[ids.rank :]]
    if kind == "SUM" and x.type == DType.INT64:  # a negative id drops its element
        ids = b.expanded(b.add(b.maximum(ids, -1), 1), -1)
        sizes = [b.add(b.scalar(count), 1), *b.sizes(x)[ids.rank - 1 :]]
        return b.cut(b.op(Op.SCATTER_ND, ids, x, b.vector(sizes), shape=[fixed(n) for n in sizes]), 0, 1)
    return b.op(Op(f"UNSORTED_SEGMENT_{kind}"), x, ids, count, shape=shape)


@rounded("UnsortedSegmentSum UnsortedSegmentProd UnsortedSegmentMax UnsortedSegmentMin")
def unsorted_segments(b: Builder, x: Value, ids: Value, count: Value) -> Value:
    kind = b.name.removeprefix("UnsortedSegment").upper()
    if kind in ("MAX", "MIN") and x.type not in (
        DType.FLOAT32,
        DType.INT32,
    ):  # an empty segment has its type's limit
        raise CannotBuild(f"the builtin UNSORTED_SEGMENT_{kind} has no kernel for {x.type}")
    return _segments(b, kind, x, b.int32(ids), b.int32(count))


@rounded("SegmentSum SegmentProd SegmentMax SegmentMin SegmentMean")
def sorted_segments(b: Builder, x: Value, ids: Value) -> Value:
    ids, kind = b.ranked(b.int32(ids), 1), b.name.removeprefix("Segment").upper()
    before = b.cut(b.padded(ids, [(1, 0)]), 0, 0, -1)
    b.require_zero(b.op(Op.LESS, ids, before))  # TensorFlow wants them in order, from 0 up
    count = b.add(b.maximum(b.op(Op.REDUCE_MAX, ids, [0]), -1), 1)
    result = _segments(b, "SUM" if kind == "MEAN" else kind, x, ids, count)
    if kind in ("SUM", "PROD"):
        return result
    members = b.reshape(_segments(b, "SUM", b.full_like(ids, 1), ids, count), [-1] + [1] * (rank_of(x) - 1))
    if kind == "MEAN":
        return b.div(result, b.cast(b.maximum(members, 1), x.type))
    return b.select(b.binary(Op.EQUAL, members, 0), 0, result)


@rounded("Bincount DenseBincount")
def count_bins(b: Builder, x: Value, size: Value, weights: Value) -> Value:
    x, size = b.int32(x), b.reshape(b.int32(size), [])
    if not weights.is_static and (weights.signature is None or weights.signature != x.signature):
        raise NeedsFixedShape("the file does not tell whether it has weights")
    b.require_zero(b.minimum(x, 0))
    is_binary = b.attributes.get("binary_output", False)
    if is_binary or 0 in weights.shape:
        weights = b.op(Op.FILL, b.shape_of(x), b.constant(1, weights.type), shape=x.signature)
    rows = [b.size(x, 0)] if b.name == "DenseBincount" and rank_of(x) == 2 else []
    bins = b.add(x, b.expanded(b.mul(b.count_to(rows[0]), size), 1)) if rows else x
    bins = b.reshape(b.select(b.op(Op.LESS, x, size), bins, -1), [-1])
    counts = _segments(b, "SUM", b.reshape(weights, [-1]), bins, b.product([*rows, size]))
    return b.reshaped(b.minimum(counts, 1) if is_binary else counts, [*rows, size])


@exact("DynamicStitch ParallelDynamicStitch")
def stitch(b: Builder, *operands: Value) -> Value:
    indices, parts = operands[: len(operands) // 2], operands[len(operands) // 2 :]
    element = b.sizes(item_at(parts, 0))[rank_of(item_at(indices, 0)) :]
    places = b.concat([b.reshaped(each, [b.product(b.sizes(each))]) for each in indices], 0)
    rows = [b.reshaped(part, [b.product(b.sizes(own)), *element]) for own, part in per_axis(indices, parts)]
    b.require_zero(b.minimum(places, 0))
    count = b.add(b.op(Op.REDUCE_MAX, places, [0]), 1)
    sources = _segments(b, "MAX", b.count_to(b.size(places, 0)), places, count)
    return b.gather(b.concat(rows, 0), b.maximum(sources, 0))


def _indices(b: Builder, x: Value) -> Value:
    return x if x.type == DType.INT64 else b.cast(x, DType.INT32)


@exact("Gather GatherV2")
def gather(b: Builder, x: Value, indices: Value, axis: Value | None = None) -> Value:
    along, batch = item_at(integers(axis, "axis"), 0) if axis else 0, b.attributes.get("batch_dims", 0)
    batch += rank_of(indices) if batch < 0 else 0
    along = along if x.signature is None else axis_of(along, x.rank)
    if batch:  # the builtin would read on into the next batch
        b.require_within(indices, b.size(x, along))
    return b.op(Op.GATHER, x, _indices(b, indices), axis=along, batch_dims=batch)


@exact("GatherNd")
def gather_nd(b: Builder, x: Value, indices: Value) -> Value:
    indices, is_inside = checked_indices(b, indices, b.shape_of(x))
    if is_inside is None:
        return b.op(Op.GATHER_ND, x, indices)
    for _ in range(rank_of(x) - fixed(b.size(indices, -1))):
        is_inside = b.expanded(is_inside, rank_of(is_inside))
    return b.select(is_inside, b.op(Op.GATHER_ND, x, indices), 0)


@exact("OneHot")
def one_hot(b: Builder, indices: Value, depth: Value, on: Value, off: Value) -> Value:
    return b.op(Op.ONE_HOT, _indices(b, indices), depth, on, off, axis=b.attributes.get("axis", -1))


@exact("Where")
def where(b: Builder, x: Value) -> Value:
    condition = x if x.type == DType.BOOL else b.binary(Op.NOT_EQUAL, x, 0)
    return b.op(Op.WHERE, condition, shape=[-1, -1 if x.signature is None else x.rank])


@exact("TopK TopKV2")
def top_k(b: Builder, x: Value, k: Value | None = None) -> list[Value]:
    values, indices = b.ops(Op.TOPK_V2, x, b.int32(k) if k else b.attributes["k"], like=2)
    return [values, b.cast(indices, item_at(b.node.results, 1).type)]


@exact("InTopK InTopKV2")
def in_top_k(b: Builder, scores: Value, targets: Value, k: Value | None = None) -> Value:
    scores, targets = b.ranked(scores, 2), b.int32(targets)
    inside = b.maximum(b.minimum(targets, b.sub(b.size(scores, 1), 1)), 0)
    own = b.op(Op.GATHER, scores, b.expanded(inside, 1), axis=1, batch_dims=1)
    better = b.sum(b.cast(b.op(Op.GREATER, scores, own), DType.INT32), [1])
    is_finite = b.op(Op.REDUCE_ALL, b.binary(Op.LESS, b.op(Op.ABS, scores), float("inf")), [1])
    is_valid = b.op(Op.LOGICAL_AND, b.op(Op.EQUAL, inside, targets), is_finite)
    return b.op(Op.LOGICAL_AND, b.binary(Op.LESS, better, b.int32(k) if k else b.attributes["k"]), is_valid)


@exact("ArgMax ArgMin")
def arg_extreme(b: Builder, x: Value, axis: Value) -> Value:
    op, axis = Op.ARG_MAX if b.name == "ArgMax" else Op.ARG_MIN, b.int32(axis)
    if x.type == DType.INT64:
        extreme = b.op(Op.REDUCE_MAX if op == Op.ARG_MAX else Op.REDUCE_MIN, x, axis, keep_dims=True)
        op, x = Op.ARG_MAX, b.op(Op.EQUAL, x, extreme)
    type = DType.INT64 if b.result.type == DType.INT64 else DType.INT32
    return b.cast(b.op(op, x, axis, output_type=type), b.result.type)


@exact("Unique UniqueWithCounts")
def unique(b: Builder, x: Value) -> list[Value]:
    values, places = (
        Value(x.type, (1,), (-1,), b.new_name("unique")),
        Value(DType.INT32, x.shape, x.signature),
    )
    places.name = f"{values.name}:1"
    if x.type not in (DType.FLOAT32, DType.INT8, DType.UINT8, DType.INT16, DType.INT32, DType.INT64):
        raise CannotBuild(f"the builtin UNIQUE has no kernel for {x.type}")
    b.insert(DraftNode(Op.UNIQUE, (x,), (values, places), {"idx_out_type": DType.INT32}, "UniqueOptions"))
    counts = b.op(Op.UNSORTED_SEGMENT_SUM, b.full_like(places, 1), places, b.size(values, 0), shape=[-1])
    return [
        values,
        *(b.cast(new, old.type) for new, old in zip((places, counts), b.node.results[1:], strict=False)),
    ]


@exact("Bucketize")
def bucketize(b: Builder, x: Value) -> Value:
    return b.op(Op.BUCKETIZE, x, boundaries=tuple(b.attributes["boundaries"]))


@exact("UpperBound LowerBound")
def search_sorted(b: Builder, rows: Value, values: Value) -> Value:
    op = Op.LESS_EQUAL if b.name == "UpperBound" else Op.LESS
    return b.sum(b.cast(b.op(op, b.expanded(rows, 1), b.expanded(values, 2)), b.result.type), [2])


@exact("InvertPermutation")
def invert_permutation(b: Builder, x: Value) -> Value:
    places = b.reshape(b.int32(x), [-1, 1])
    counts = b.op(Op.SCATTER_ND, places, b.full_like(b.int32(x), 1), b.shape_of(x), shape=[-1])
    b.require_zero(b.sub(counts, 1))  # each number is there once
    return b.cast(b.op(Op.SCATTER_ND, places, b.count_to(b.size(x, 0)), b.shape_of(x), shape=[-1]), x.type)


@exact("SparseToDense")
def sparse_to_dense(b: Builder, indices: Value, sizes: Value, values: Value, default: Value) -> Value:
    if (shape := open_shape(sizes)) is None:
        raise NeedsFixedShape("the rank of its output can change")
    if not 0 < len(shape) <= 4:
        raise CannotBuild("the builtin SPARSE_TO_DENSE takes ranks 1 to 4")
    rows = b.reshaped(b.int32(indices), [-1, b.size(sizes, 0)])
    b.require_within(rows, b.int32(sizes))  # the builtin would write outside its output
    if b.attributes.get("validate_indices", True):  # TensorFlow then wants them in order, and each once
        steps = b.vector(
            [
                b.product(b.item(b.int32(sizes), n) for n in range(axis + 1, len(shape)))
                for axis in range(len(shape))
            ]
        )
        places = b.sum(b.mul(rows, steps), [1])
        before = b.cut(b.padded(places, [(1, 0)], b.scalar(-1)), 0, 0, -1)
        b.require_zero(b.op(Op.LESS_EQUAL, places, before))
    return b.op(Op.SPARSE_TO_DENSE, indices, sizes, values, default, shape=shape)


@exact("DynamicPartition")
def partition(b: Builder, x: Value, parts: Value) -> list[Value]:
    rows = b.reshaped(x, [b.product(b.sizes(parts)), *b.sizes(x)[rank_of(parts) :]])
    flat = b.reshape(parts, [-1])
    b.require_within(flat, len(b.node.results))
    found = (b.op(Op.WHERE, b.binary(Op.EQUAL, flat, n), shape=[-1, 1]) for n in range(len(b.node.results)))
    return [b.gather(rows, b.reshape(each, [-1])) for each in found]


def _diagonal_offsets(b: Builder, rows: Value, columns: Value) -> Value:
    """Each element's column less its row."""
    return b.sub(b.count_to(columns), b.expanded(b.count_to(rows), 1))


@exact("MatrixBandPart BatchMatrixBandPart")
def band_part(b: Builder, x: Value, below: Value, above: Value) -> Value:
    offsets = _diagonal_offsets(b, b.size(x, -2), b.size(x, -1))
    below, above = (b.select(b.binary(Op.LESS, n, 0), 2**31 - 1, n) for n in map(b.int32, (below, above)))
    is_inside = b.op(
        Op.LOGICAL_AND, b.op(Op.GREATER_EQUAL, offsets, b.sub(0, below)), b.op(Op.LESS_EQUAL, offsets, above)
    )
    return b.select(is_inside, x, 0)


def _main_diagonal_only(k: Value | None) -> None:
    if k and any(integers(k, "diagonals")):
        raise CannotBuild("only the main diagonal has a builtin")


@exact("MatrixDiag MatrixDiagV2 MatrixDiagV3 BatchMatrixDiag Diag")
def diagonal_matrix(b: Builder, x: Value, k: Value | None = None, *rest: Value) -> Value:
    _main_diagonal_only(k)
    if b.name == "Diag":
        return b.reshaped(b.op(Op.MATRIX_DIAG, b.reshape(x, [-1])), b.sizes(x) * 2)
    if not rest:
        return b.op(Op.MATRIX_DIAG, x)
    rows, columns, padding = (item_at(rest, place) for place in range(3))
    length = b.size(x, -1)
    x = b.select(b.binary(Op.EQUAL, _diagonal_offsets(b, length, length), 0), b.expanded(x, -1), padding)
    more = [(0, b.maximum(b.sub(each, length), 0)) for each in (rows, columns)]
    return b.padded(x, [*[(0, 0)] * (rank_of(x) - 2), *more], padding)


@exact("MatrixSetDiag MatrixSetDiagV2 MatrixSetDiagV3 BatchMatrixSetDiag")
def set_diagonal(b: Builder, x: Value, diagonal: Value, k: Value | None = None) -> Value:
    _main_diagonal_only(k)
    return b.op(Op.MATRIX_SET_DIAG, x, diagonal, shape=open_like(x))


@exact("MatrixDiagPart MatrixDiagPartV2 MatrixDiagPartV3 BatchMatrixDiagPart")
def diagonal_part(b: Builder, x: Value, k: Value | None = None, _: Value | None = None) -> Value:
    _main_diagonal_only(k)
    *batch, rows, columns = b.sizes(x, 2)
    places = b.mul(b.count_to(b.minimum(rows, columns)), b.add(columns, 1))
    return b.gather(b.reshaped(x, [*batch, b.mul(rows, columns)]), places, -1)


@exact("ListDiff")
def difference(b: Builder, x: Value, others: Value) -> list[Value]:
    is_new = b.op(Op.REDUCE_ALL, b.op(Op.NOT_EQUAL, b.expanded(x, 1), others), [1])
    places = b.reshape(b.op(Op.WHERE, is_new, shape=[-1, 1]), [-1])
    return [b.gather(x, places), b.cast(places, item_at(b.node.results, 1).type)]
