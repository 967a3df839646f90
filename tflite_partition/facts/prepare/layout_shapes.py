"""The output shapes of ops that move, pick or make elements."""

from math import ceil, prod

from tflite_partition.facts.prepare.allocation import keeps_declared_shape
from tflite_partition.facts.prepare.operands import (
    KernelContext,
    Shape,
    ShapeRule,
    ShapesRule,
    axis_of,
    by_op,
    replaced,
)
from tflite_partition.facts.prepare.slices import slice_ranges, strided_slice


def _inserted(shape: Shape, axis: int, size: int) -> Shape:
    axis = axis_of(axis, len(shape) + 1)
    return (*shape[:axis], size, *shape[axis:])


def _fill_in(sizes: Shape, missing: int) -> Shape:
    return [missing if size == -1 else size for size in sizes]


def _reshape(op: KernelContext) -> Shape:
    if len(op.node.inputs) == 2 and op.input(1).rank == 1 and op.input(1).type == "INT32":
        sizes = op.values(1)
    else:
        sizes = op.option("new_shape", ())
        sizes = () if tuple(sizes) == (0,) else sizes  # how old converters wrote a scalar
    if -1 in sizes:  # an empty axis on both sides is passed over
        source = op.shape() if 0 not in sizes else filter(None, op.shape())
        sizes = _fill_in(sizes, prod(source) // abs(prod(filter(None, sizes))))
    if prod(sizes) != prod(op.shape()):
        raise ValueError("the numbers of elements differ")
    return sizes


def _squeeze(op: KernelContext) -> Shape:
    shape = op.shape()
    axes = {axis_of(axis, len(shape)) for axis in op.option("squeeze_dims", ())}
    return [size for axis, size in enumerate(shape) if (axis not in axes if axes else size != 1)]


def _concatenation(op: KernelContext) -> Shape:
    shapes, axis = op.shapes(), op.option("axis")
    return replaced(shapes[0], axis, sum(shape[axis] for shape in shapes)) if shapes[0] else [len(shapes)]


def _split(op: KernelContext) -> Shape:
    shape, axis = op.shape(1), op.scalar(0)
    return replaced(shape, axis, shape[axis] // len(op.node.outputs))


def _split_v(op: KernelContext) -> list[Shape]:
    shape, sizes, axis = op.shape(), op.values(1), op.scalar(2)
    return [replaced(shape, axis, size) for size in _fill_in(sizes, shape[axis] - sum(sizes) - 1)]


def _slice(op: KernelContext) -> Shape:
    return op.output().shape if keeps_declared_shape(op) else [len(picked) for picked in slice_ranges(op)]


def _pad(op: KernelContext) -> Shape:
    widths = op.values(1)
    return [size + widths[2 * axis] + widths[2 * axis + 1] for axis, size in enumerate(op.shape())]


def _stablehlo_pad(op: KernelContext) -> Shape:
    widths = (op.option(name, ()) for name in ("edge_padding_low", "edge_padding_high", "interior_padding"))
    return [
        low + high + size + (size - 1) * gap for size, low, high, gap in zip(op.shape(), *widths, strict=True)
    ]


def _gather(op: KernelContext) -> Shape:
    return replaced(op.shape(), op.option("axis"), *op.shape(1)[op.option("batch_dims") :])


def _stablehlo_gather(op: KernelContext) -> Shape:
    collapsed, offsets = set(op.option("collapsed_slice_dims", ())), set(op.option("offset_dims", ()))
    window = [size for axis, size in enumerate(op.option("slice_sizes", ())) if axis not in collapsed]
    batch = [size for axis, size in enumerate(op.shape(1)) if axis != op.option("index_vector_dim")]
    return [(window if axis in offsets else batch).pop(0) for axis in range(op.output().rank)]


def _space_to_depth(op: KernelContext) -> Shape:
    (batch, height, width, depth), block = op.shape(), op.option("block_size")
    return batch, height // block, width // block, depth * block**2


def _depth_to_space(op: KernelContext) -> Shape:
    (batch, height, width, depth), block = op.shape(), op.option("block_size")
    return batch, height * block, width * block, depth // block**2


def _spatial_axes(op: KernelContext) -> list[tuple[int, int, int]]:
    """The size, the block, and the sum of the paddings or crops."""
    margins = op.values(2)
    totals = map(sum, zip(margins[::2], margins[1::2], strict=True))
    return list(zip(op.shape()[1:-1], op.values(1), totals, strict=True))


def _space_to_batch(op: KernelContext) -> Shape:
    sizes = [(size + padding) // block for size, block, padding in _spatial_axes(op)]
    return op.shape()[0] * prod(op.values(1)), *sizes, op.shape()[-1]


def _batch_to_space(op: KernelContext) -> Shape:
    sizes = [size * block - crop for size, block, crop in _spatial_axes(op)]
    return op.shape()[0] // prod(op.values(1)), *sizes, op.shape()[-1]


def _range(op: KernelContext) -> Shape:
    return [ceil(abs((op.scalar(1) - op.scalar(0)) / op.scalar(2)))]


def _bitcast(op: KernelContext) -> Shape:
    source, target = (tensor.reshaped(()).dense_bytes for tensor in (op.input(0), op.output()))
    if source == target:
        return op.shape()
    return (*op.shape(), source // target) if source > target else op.shape()[:-1]


def _suppression(op: KernelContext) -> list[Shape]:
    return [*[op.values(2)] * (len(op.node.outputs) - 1), ()]


SHAPE: dict[str, ShapeRule] = by_op(
    {
        "RESHAPE": _reshape,
        "SQUEEZE": _squeeze,
        "EXPAND_DIMS": lambda op: _inserted(op.shape(), op.scalar(1), 1),
        "TRANSPOSE": lambda op: [op.shape()[axis] for axis in op.values(1)],
        "CONCATENATION": _concatenation,
        "PACK": lambda op: _inserted(op.shape(), op.option("axis"), len(op.node.inputs)),
        "UNPACK": lambda op: replaced(op.shape(), op.option("axis")),
        "SPLIT": _split,
        "SLICE": _slice,
        "STRIDED_SLICE": lambda op: strided_slice(op)[1],
        "PAD PADV2 MIRROR_PAD": _pad,
        "STABLEHLO_PAD": _stablehlo_pad,
        "DILATE": lambda op: [(size - 1) * by + 1 for size, by in zip(op.shape(), op.values(1), strict=True)],
        "TILE": lambda op: [size * times for size, times in zip(op.shape(), op.values(1), strict=True)],
        "SPACE_TO_DEPTH": _space_to_depth,
        "DEPTH_TO_SPACE": _depth_to_space,
        "SPACE_TO_BATCH_ND": _space_to_batch,
        "BATCH_TO_SPACE_ND": _batch_to_space,
        "MATRIX_DIAG": lambda op: (*op.shape(), op.shape()[-1]),
        "BITCAST": _bitcast,
        "GATHER": _gather,
        "STABLEHLO_GATHER": _stablehlo_gather,
        "GATHER_ND": lambda op: op.shape(1)[:-1] + op.shape()[op.shape(1)[-1] :],
        "EMBEDDING_LOOKUP": lambda op: replaced(op.shape(1), 0, op.shape()[0]),
        "ONE_HOT": lambda op: _inserted(op.shape(), op.option("axis"), op.scalar(1)),
        "TOPK_V2": lambda op: replaced(op.shape(), -1, op.scalar(1)),
        "SEGMENT_SUM": lambda op: replaced(op.shape(), 0, max(op.values(1), default=-1) + 1),
        "UNSORTED_SEGMENT_MAX UNSORTED_SEGMENT_MIN UNSORTED_SEGMENT_PROD UNSORTED_SEGMENT_SUM": lambda op: (
            op.scalar(2),
            *op.shape()[op.input(1).rank :],
        ),
        "FILL RANDOM_STANDARD_NORMAL RANDOM_UNIFORM": lambda op: op.values(0),
        "BROADCAST_TO SPARSE_TO_DENSE": lambda op: op.values(1),
        "SCATTER_ND": lambda op: op.values(2),
        "MULTINOMIAL": lambda op: (op.shape()[0], op.scalar(1)),
        "WHERE": lambda op: (sum(map(bool, op.values(0))), op.input(0).rank),
        "RANGE": _range,
        "SHAPE": lambda op: [op.input(0).rank],
        "RANK": lambda _: (),
        "BROADCAST_ARGS": lambda op: max(op.shapes()),
        "HASHTABLE HASHTABLE_SIZE": lambda _: [1],
        "HASHTABLE_FIND": lambda op: op.shape(1),
    }
)

SHAPES: dict[str, ShapesRule] = by_op(
    {
        "SPLIT_V": _split_v,
        "UNIQUE": lambda op: [[len(set(op.values(0)))], op.shape()],
        "HASHTABLE_LOOKUP": lambda op: [replaced(op.shape(2), 0, op.shape()[0]), op.shape()],
        "NON_MAX_SUPPRESSION_V4 NON_MAX_SUPPRESSION_V5": _suppression,
    }
)
