"""Ops that look elements up, or put them in place."""

import numpy as np

from tests.support.sweep.generic.draw import ANY, USUAL, Draw, Shape, recipe


def _indices(draw: Draw, shape: Shape, constant: float = 0.5, wide: float = 0.15) -> int:
    return draw.integers(np.zeros(shape, int), wide, constant)


@recipe("GATHER", f"{ANY} STRING", weight=3)
def gather(draw: Draw) -> None:
    shape = draw.shape(1, 5)
    axis = draw.axis(len(shape))
    at = axis % len(shape)
    batch = 1 if at and draw.chance(0.15) else 0
    picked = draw.pick(draw.shape(1, 1), draw.shape(0, 3))
    operands = [draw.operand(shape, 0.3), _indices(draw, shape[:batch] + picked)]
    draw.single(operands, shape[:at] + picked + shape[at + 1 :], "GatherOptions", axis=axis, batch_dims=batch)


@recipe("GATHER_ND", f"{ANY} STRING")
def gather_nd(draw: Draw) -> None:
    shape, picked = draw.shape(1, 5), draw.shape(0, 3)
    depth = draw.randint(1, len(shape))
    draw.single([draw.operand(shape, 0.3), _indices(draw, [*picked, depth])], picked + shape[depth:])


@recipe("SCATTER_ND", "FLOAT32 INT32 INT8 UINT8 BOOL")
def scatter_nd(draw: Draw) -> None:
    shape, count = draw.shape(1, 4), draw.size()
    operands = [
        _indices(draw, [count, 1], wide=0),
        draw.operand([count, *shape[1:]]),
        draw.integers(shape, 0),
    ]
    draw.single(operands, shape)


@recipe("DYNAMIC_UPDATE_SLICE", ANY)
def dynamic_update_slice(draw: Draw) -> None:
    shape = draw.shape(1, 5)
    update = [draw.pick(1, size) for size in shape]
    draw.single([draw.operand(shape), draw.operand(update, 0.15), _indices(draw, [len(shape)], 0.3)], shape)


@recipe("EMBEDDING_LOOKUP", "FLOAT32 INT8 INT4", weight=2)
def embedding_lookup(draw: Draw) -> None:
    shape, count = draw.pick(draw.shape(2, 2), draw.shape(2, 4)), draw.size()
    scales = [0.1] * draw.pick(1, shape[0]) if draw.type in ("INT8", "INT4") else []
    table = draw.operand(shape, 0.85, scales=scales, zero_points=None)
    output = draw.output([count, *shape[1:]], "FLOAT32" if draw.chance(0.8) else None)
    draw.node([_indices(draw, [count], 0.1, wide=0), table], [output])


@recipe("EMBEDDING_LOOKUP_SPARSE", "FLOAT32")
def embedding_lookup_sparse(draw: Draw) -> None:
    positions = [_indices(draw, shape, wide=0) for shape in ([3], [3, 2], [2])]
    draw.single([*positions, draw.input([3]), draw.constant([4, 2])], [1, 2], "EmbeddingLookupSparseOptions")


@recipe("HASHTABLE_LOOKUP", "FLOAT32 INT32 STRING")
def hashtable_lookup(draw: Draw) -> None:
    rest = [] if draw.type == "STRING" else draw.shape(0, 2)
    operands = [draw.input([3], "INT32"), draw.constant([5], "INT32"), draw.constant([5, *rest])]
    draw.node(operands, [draw.output([3, *rest]), draw.output([3], "UINT8")])


@recipe("ONE_HOT", "FLOAT32 INT32 INT64 INT8 BOOL")
def one_hot(draw: Draw) -> None:
    shape, depth = draw.shape(0, 4), draw.size()
    axis = draw.pick(-1, -1, draw.randint(0, len(shape)))
    new = np.insert(np.array(shape, int), axis % (len(shape) + 1), depth).tolist()
    operands = [
        _indices(draw, shape, 0.05),
        draw.integers(depth, 0),
        draw.operand([], 0.9),
        draw.operand([], 0.9),
    ]
    draw.single(operands, new, "OneHotOptions", axis=axis)


@recipe("TOPK_V2", f"{USUAL} INT32 INT64")
def top_k(draw: Draw) -> None:
    shape = draw.shape(1, 5)
    new = [*shape[:-1], draw.randint(1, shape[-1])]
    outputs = [draw.output(new), draw.output(new, "INT32")]
    draw.node([draw.operand(shape), draw.integers(new[-1], wide=0)], outputs)


@recipe("SEGMENT_SUM", "FLOAT32 INT32")
def segment_sum(draw: Draw) -> None:
    shape = draw.shape(1, 4)
    draw.single([draw.operand(shape, 0.4), _indices(draw, shape[:1], wide=0)], [1, *shape[1:]])


@recipe(
    "UNSORTED_SEGMENT_SUM UNSORTED_SEGMENT_PROD UNSORTED_SEGMENT_MAX UNSORTED_SEGMENT_MIN", "FLOAT32 INT32"
)
def unsorted_segments(draw: Draw) -> None:
    shape, count = draw.shape(1, 4), draw.size()
    operands = [draw.operand(shape, 0.4), _indices(draw, shape[:1], wide=0), draw.integers(count, wide=0)]
    draw.single(operands, [count, *shape[1:]])


@recipe("SPARSE_TO_DENSE", "FLOAT32 INT32 INT64 INT8")
def sparse_to_dense(draw: Draw) -> None:
    shape = draw.shape(1, 4)
    operands = [
        _indices(draw, [2, len(shape)]),
        draw.integers(shape),
        draw.operand([2]),
        draw.operand([], 0.8),
    ]
    draw.single(operands, shape, "SparseToDenseOptions")
