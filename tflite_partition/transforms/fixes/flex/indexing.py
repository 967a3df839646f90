"""Ops that pick elements by index, or find indices."""

from tflite_partition.draft.emitter import CannotBuild
from tflite_partition.draft.graph import DraftNode, Value
from tflite_partition.transforms.fixes.flex.layout import open_like
from tflite_partition.transforms.fixes.flex.lowering import FlexBuilder, exact
from tflite_partition.transforms.fixes.flex.reshaping import open_shape
from tflite_partition.transforms.fixes.flex.scatter import checked_indices
from tflite_partition.transforms.fixes.flex.sizes import NeedsFixedShape, fixed, integers, rank_of


def _indices(b: FlexBuilder, x: Value) -> Value:
    return x if x.type == "INT64" else b.cast(x, "INT32")


@exact("Gather GatherV2")
def gather(b: FlexBuilder, x: Value, indices: Value, axis: Value | None = None) -> Value:
    along, batch = integers(axis, "axis")[0] if axis else 0, b.attributes.get("batch_dims", 0)
    batch += rank_of(indices) if batch < 0 else 0
    along = along if x.signature is None else range(x.rank)[along]
    if batch:  # the builtin would read on into the next batch
        b.require_within(indices, b.size(x, along))
    return b.op("GATHER", x, _indices(b, indices), axis=along, batch_dims=batch)


@exact("GatherNd")
def gather_nd(b: FlexBuilder, x: Value, indices: Value) -> Value:
    indices, is_inside = checked_indices(b, indices, b.shape_of(x))
    if is_inside is None:
        return b.op("GATHER_ND", x, indices)
    for _ in range(rank_of(x) - fixed(b.size(indices, -1))):
        is_inside = b.expanded(is_inside, rank_of(is_inside))
    return b.select(is_inside, b.op("GATHER_ND", x, indices), 0)


@exact("OneHot")
def one_hot(b: FlexBuilder, indices: Value, depth: Value, on: Value, off: Value) -> Value:
    return b.op("ONE_HOT", _indices(b, indices), depth, on, off, axis=b.attributes.get("axis", -1))


@exact("Where")
def where(b: FlexBuilder, x: Value) -> Value:
    condition = x if x.type == "BOOL" else b.binary("NOT_EQUAL", x, 0)
    return b.op("WHERE", condition, shape=[-1, -1 if x.signature is None else x.rank])


@exact("TopK TopKV2")
def top_k(b: FlexBuilder, x: Value, k: Value | None = None) -> list[Value]:
    values, indices = b.ops("TOPK_V2", x, b.int32(k) if k else b.attributes["k"], like=2)
    return [values, b.cast(indices, b.node.results[1].type)]


@exact("InTopK InTopKV2")
def in_top_k(b: FlexBuilder, scores: Value, targets: Value, k: Value | None = None) -> Value:
    scores, targets = b.ranked(scores, 2), b.int32(targets)
    inside = b.maximum(b.minimum(targets, b.sub(b.size(scores, 1), 1)), 0)
    own = b.op("GATHER", scores, b.expanded(inside, 1), axis=1, batch_dims=1)
    better = b.sum(b.cast(b.op("GREATER", scores, own), "INT32"), [1])
    is_finite = b.op("REDUCE_ALL", b.binary("LESS", b.op("ABS", scores), float("inf")), [1])
    is_valid = b.op("LOGICAL_AND", b.op("EQUAL", inside, targets), is_finite)
    return b.op("LOGICAL_AND", b.binary("LESS", better, b.int32(k) if k else b.attributes["k"]), is_valid)


@exact("ArgMax ArgMin")
def arg_extreme(b: FlexBuilder, x: Value, axis: Value) -> Value:
    op, axis = "ARG_MAX" if b.name == "ArgMax" else "ARG_MIN", b.int32(axis)
    if x.type == "INT64":
        extreme = b.op(op.replace("ARG", "REDUCE"), x, axis, keep_dims=True)
        op, x = "ARG_MAX", b.op("EQUAL", x, extreme)
    type = "INT64" if b.result.type == "INT64" else "INT32"
    return b.cast(b.op(op, x, axis, output_type=type), b.result.type)


@exact("Unique UniqueWithCounts")
def unique(b: FlexBuilder, x: Value) -> list[Value]:
    values, places = Value(x.type, (1,), (-1,), b.new_name("unique")), Value("INT32", x.shape, x.signature)
    places.name = f"{values.name}:1"
    if x.type not in ("FLOAT32", "INT8", "UINT8", "INT16", "INT32", "INT64"):
        raise CannotBuild(f"the builtin UNIQUE has no kernel for {x.type}")
    b.insert(DraftNode("UNIQUE", (x,), (values, places), {"idx_out_type": "INT32"}, "UniqueOptions"))
    counts = b.op("UNSORTED_SEGMENT_SUM", b.full_like(places, 1), places, b.size(values, 0), shape=[-1])
    return [
        values,
        *(b.cast(new, old.type) for new, old in zip((places, counts), b.node.results[1:], strict=False)),
    ]


@exact("Bucketize")
def bucketize(b: FlexBuilder, x: Value) -> Value:
    return b.op("BUCKETIZE", x, boundaries=tuple(b.attributes["boundaries"]))


@exact("UpperBound LowerBound")
def search_sorted(b: FlexBuilder, rows: Value, values: Value) -> Value:
    op = "LESS_EQUAL" if b.name == "UpperBound" else "LESS"
    return b.sum(b.cast(b.op(op, b.expanded(rows, 1), b.expanded(values, 2)), b.result.type), [2])


@exact("InvertPermutation")
def invert_permutation(b: FlexBuilder, x: Value) -> Value:
    places = b.reshape(b.int32(x), [-1, 1])
    counts = b.op("SCATTER_ND", places, b.full_like(b.int32(x), 1), b.shape_of(x), shape=[-1])
    b.require_zero(b.sub(counts, 1))  # each number is there once
    return b.cast(b.op("SCATTER_ND", places, b.count_to(b.size(x, 0)), b.shape_of(x), shape=[-1]), x.type)


@exact("SparseToDense")
def sparse_to_dense(b: FlexBuilder, indices: Value, sizes: Value, values: Value, default: Value) -> Value:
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
        b.require_zero(b.op("LESS_EQUAL", places, before))
    return b.op("SPARSE_TO_DENSE", indices, sizes, values, default, shape=shape)


@exact("DynamicPartition")
def partition(b: FlexBuilder, x: Value, parts: Value) -> list[Value]:
    rows = b.reshaped(x, [b.product(b.sizes(parts)), *b.sizes(x)[rank_of(parts) :]])
    flat = b.reshape(parts, [-1])
    b.require_within(flat, len(b.node.results))
    found = (b.op("WHERE", b.binary("EQUAL", flat, n), shape=[-1, 1]) for n in range(len(b.node.results)))
    return [b.gather(rows, b.reshape(each, [-1])) for each in found]


def _diagonal_offsets(b: FlexBuilder, rows: Value, columns: Value) -> Value:
    """Each element's column less its row."""
    return b.sub(b.count_to(columns), b.expanded(b.count_to(rows), 1))


@exact("MatrixBandPart BatchMatrixBandPart")
def band_part(b: FlexBuilder, x: Value, below: Value, above: Value) -> Value:
    offsets = _diagonal_offsets(b, b.size(x, -2), b.size(x, -1))
    below, above = (b.select(b.binary("LESS", n, 0), 2**31 - 1, n) for n in map(b.int32, (below, above)))
    is_inside = b.op(
        "LOGICAL_AND", b.op("GREATER_EQUAL", offsets, b.sub(0, below)), b.op("LESS_EQUAL", offsets, above)
    )
    return b.select(is_inside, x, 0)


def _main_diagonal_only(k: Value | None) -> None:
    if k and any(integers(k, "diagonals")):
        raise CannotBuild("only the main diagonal has a builtin")


@exact("MatrixDiag MatrixDiagV2 MatrixDiagV3 BatchMatrixDiag Diag")
def diagonal_matrix(b: FlexBuilder, x: Value, k: Value | None = None, *rest: Value) -> Value:
    _main_diagonal_only(k)
    if b.name == "Diag":
        return b.reshaped(b.op("MATRIX_DIAG", b.reshape(x, [-1])), b.sizes(x) * 2)
    if not rest:
        return b.op("MATRIX_DIAG", x)
    rows, columns, padding = rest
    length = b.size(x, -1)
    x = b.select(b.binary("EQUAL", _diagonal_offsets(b, length, length), 0), b.expanded(x, -1), padding)
    more = [(0, b.maximum(b.sub(each, length), 0)) for each in (rows, columns)]
    return b.padded(x, [*[(0, 0)] * (rank_of(x) - 2), *more], padding)


@exact("MatrixSetDiag MatrixSetDiagV2 MatrixSetDiagV3 BatchMatrixSetDiag")
def set_diagonal(b: FlexBuilder, x: Value, diagonal: Value, k: Value | None = None) -> Value:
    _main_diagonal_only(k)
    return b.op("MATRIX_SET_DIAG", x, diagonal, shape=open_like(x))


@exact("MatrixDiagPart MatrixDiagPartV2 MatrixDiagPartV3 BatchMatrixDiagPart")
def diagonal_part(b: FlexBuilder, x: Value, k: Value | None = None, _: Value | None = None) -> Value:
    _main_diagonal_only(k)
    *batch, rows, columns = b.sizes(x)
    places = b.mul(b.count_to(b.minimum(rows, columns)), b.add(columns, 1))
    return b.gather(b.reshaped(x, [*batch, b.mul(rows, columns)]), places, -1)


@exact("ListDiff")
def difference(b: FlexBuilder, x: Value, others: Value) -> list[Value]:
    is_new = b.op("REDUCE_ALL", b.op("NOT_EQUAL", b.expanded(x, 1), others), [1])
    places = b.reshape(b.op("WHERE", is_new, shape=[-1, 1]), [-1])
    return [b.gather(x, places), b.cast(places, b.node.results[1].type)]
