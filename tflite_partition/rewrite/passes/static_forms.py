"""Ops whose kernels leave a tensor dynamic, in forms that Prepare can size. Resizable inputs stay so."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from tflite_partition.draft.builder import Builder
from tflite_partition.draft.graph import Draft, DraftNode, Value
from tflite_partition.draft.inference import SymbolicView, is_valid
from tflite_partition.errors import NotKnown
from tflite_partition.graph.schema import DType, Op
from tflite_partition.ops.definition import definition
from tflite_partition.ops.sizes import Dims, Size, Symbol, broadcast, is_fixed, item_at, per_axis
from tflite_partition.rewrite.passes.folder import Folder
from tflite_partition.rewrite.rule import draft_pass

_ZERO_TYPES = (DType.FLOAT32, DType.INT32, DType.INT64)
_MOST_SLICED_RANK, _MOST_BROADCAST_RANK = 5, 4
_MOST_ELEMENTS = 2**16


@draft_pass(
    "static-tensors",
    "A RESHAPE, slice or FILL that makes a tensor dynamic takes a form that does not, and stays resizable.",
)
def static_tensors(draft: Draft) -> Iterator[Value]:
    if any(_is_dynamic(node) for graph in draft.graphs for node in graph.nodes):
        yield from Folder(draft, more=[_static_form]).run()


def _is_dynamic(node: DraftNode) -> bool:
    if node.op not in _FORMS:
        return False
    if node.op in (Op.SEGMENT_SUM, Op.SLICE):
        return node.op == Op.SEGMENT_SUM or not all(value.is_static for value in node.results)
    data = definition(node).first_data
    return not all(value.is_constant for place, value in enumerate(node.operands) if place != data)


def _static_form(op: SymbolicView, b: Builder) -> Value | None:
    return _FORMS[op.node.op](op, b) if _is_dynamic(op.node) else None


def _reshape(op: SymbolicView, b: Builder) -> Value | None:
    x, output = op.input(0), op.node.output
    if output.signature is not None and output.signature.count(-1) <= 1 and 0 not in output.signature:
        sizes = b.constant(np.reshape(output.signature, output.rank), DType.INT32)
        return b.op(Op.RESHAPE, x, sizes, like=output, shape=output.signature)
    return _with_unit_axes(b, x, op.shape(), op.output_shape()) or _dense_layer(op, b)


def _with_unit_axes(b: Builder, x: Value, old: Dims, new: Dims) -> Value | None:
    if [size for size in old if size != 1] != [size for size in new if size != 1]:
        return None
    if ones := tuple(axis for axis, size in enumerate(old) if size == 1):
        x = b.op(Op.SQUEEZE, x, squeeze_dims=ones)
    for axis in (axis for axis, size in enumerate(new) if size == 1):
        x = b.op(Op.EXPAND_DIMS, x, axis)
    return x


def _dense_layer(op: SymbolicView, b: Builder) -> Value | None:
    """The converter flattens a sequence for FULLY_CONNECTED, and gives the result its axes back."""
    layer, dims = op.input(0).producer, op.output_shape()
    if (
        layer is None
        or layer.op != Op.FULLY_CONNECTED
        or not is_valid(layer)
        or len(layer.outputs) > 1
        or len(layer.output.uses) > 1
    ):
        return None
    x, weights = layer.operands[:2]
    x = x.producer.operands[0] if x.producer and x.producer.op == Op.RESHAPE else x
    if (
        not dims
        or weights.signature != (dims[-1], weights.shape[1])
        or op.inference.dims(x)
        != (
            *dims[:-1],
            weights.shape[1],
        )
    ):
        return None
    return b.again(layer, x, *layer.inputs[1:], keep_num_dims=True)


def _slice(op: SymbolicView, b: Builder) -> Value | None:
    bounds = per_axis(op.values(1), op.values(2))
    ends = [None if length == -1 else begin + length for begin, length in bounds]
    return _sliced(op, b, op.values(1), ends, [1] * len(ends), 0)


def _strided_slice(op: SymbolicView, b: Builder) -> Value | None:
    if op.option("ellipsis_mask") or op.option("new_axis_mask") or op.option("offset"):
        return None
    begins, ends = (
        [None if op.option(mask) >> axis & 1 else bound for axis, bound in enumerate(op.values(place))]
        for place, mask in ((1, "begin_mask"), (2, "end_mask"))
    )
    shrunk, strides = op.option("shrink_axis_mask"), op.values(3)
    return _sliced(op, b, begins, ends, strides, shrunk) or _row(op, b, begins, ends)


def _sliced(
    op: SymbolicView,
    b: Builder,
    begins: Sequence[Size | None],
    ends: Sequence[Size | None],
    strides: Sequence[int],
    shrunk: int,
) -> Value | None:
    """With constant bounds, where the computed ones only say "to the end"."""
    sizes = op.shape()
    ends = [
        None if shrunk >> axis & 1 or (end == item_at(sizes, axis) and item_at(strides, axis) > 0) else end
        for axis, end in enumerate(ends)
    ]
    if not is_fixed([*begins, *ends, *strides]) or len(sizes) > _MOST_SLICED_RANK:
        return None
    begin_mask, end_mask = (
        sum((each is None) << axis for axis, each in enumerate(side)) for side in (begins, ends)
    )
    bounds = (b.constant([each or 0 for each in side], DType.INT32) for side in (begins, ends, strides))
    masks: dict[str, Any] = {"begin_mask": begin_mask, "end_mask": end_mask, "shrink_axis_mask": shrunk}
    return b.op(Op.STRIDED_SLICE, op.input(0), *bounds, like=op.node.output, **masks)


def _row(
    op: SymbolicView, b: Builder, begins: Sequence[Size | None], ends: Sequence[Size | None]
) -> Value | None:
    """x[i] for a computed i, which may count from the end. An i outside the axis stays outside."""
    shrunk, sizes = op.option("shrink_axis_mask"), op.shape()
    axis = shrunk.bit_length() - 1
    others = [each for each in range(len(begins)) if each != axis]
    if (
        shrunk.bit_count() != 1
        or not axis < len(begins) == len(ends) <= len(sizes)
        or not isinstance(begins[axis], Symbol)
        or not isinstance(size := sizes[axis], int)
    ):
        return None
    if not all(begins[each] in (None, 0) and ends[each] in (None, sizes[each]) for each in others):
        return None
    if any(stride != 1 for stride in op.values(3)):
        return None
    index = b.op(Op.GATHER, op.input(1), axis)
    index = b.sub(index, b.mul(b.maximum(b.minimum(index, 0), -1), size))
    return b.op(Op.GATHER, op.input(0), index, like=op.node.output, axis=axis)


def _repeated(op: SymbolicView, b: Builder) -> Value | None:
    """A constant for each item of the batch, such as a class token, by broadcasting against the input."""
    source, dims = op.input(definition(op.node).first_data), op.output_shape()
    fixed = [size if isinstance(size, int) else 1 for size in dims]
    if (
        source.type not in _ZERO_TYPES
        or source.is_quantized
        or is_fixed(dims)
        or len(dims) > _MOST_BROADCAST_RANK
    ):
        return None
    if np.prod(fixed) > _MOST_ELEMENTS or source.array is None or not np.isfinite(source.array).all():
        return None
    if broadcast(source.shape, tuple(fixed)) != tuple(fixed):
        return None
    result = b.constant(np.broadcast_to(source.array, fixed), source.type)
    for axis, size in enumerate(dims):
        if isinstance(size, Symbol):
            zeros = b.cast(_zeros(op, b, size), source.type)
            result = b.sub(result, b.reshape(zeros, [-1 if a == axis else 1 for a in range(len(dims))]))
    return result


def _zeros(op: SymbolicView, b: Builder, count: Symbol) -> Value:
    for value in filter(None, b.graph.inputs):
        dims = op.inference.dims(value) or ()
        if count in dims and value.type in _ZERO_TYPES and len(dims) <= _MOST_SLICED_RANK:
            axis, rank = dims.index(count), len(dims)
            if all(isinstance(size, int) and size > 0 for size in dims[:axis] + dims[axis + 1 :]):
                line = b.op(Op.STRIDED_SLICE, value, [0] * rank, [1] * rank, [1] * rank, end_mask=1 << axis)
                return b.op(Op.ZEROS_LIKE, line)
    raise NotKnown("no input has this size alone")


def _segment_sum(op: SymbolicView, b: Builder) -> Value | None:
    data, segments = op.node.operands
    if segments.array is None or not segments.elements or op.size(0, 0) != segments.elements:
        return None
    return b.op(Op.UNSORTED_SEGMENT_SUM, data, segments, int(segments.array.max()) + 1, like=op.node.output)


_FORMS = {
    "BROADCAST_TO": _repeated,
    "FILL": _repeated,
    "RESHAPE": _reshape,
    "SEGMENT_SUM": _segment_sum,
    "SLICE": _slice,
    "STRIDED_SLICE": _strided_slice,
    "TILE": _repeated,
}
