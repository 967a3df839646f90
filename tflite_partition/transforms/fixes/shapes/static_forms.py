"""Ops whose kernels leave a tensor dynamic, in forms that Prepare can size. Resizable inputs stay so."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from tflite_partition.draft.builder import Builder
from tflite_partition.draft.graph import Draft, DraftNode, Value
from tflite_partition.draft.inference import DATA_INPUT
from tflite_partition.draft.inference.context import NodeContext
from tflite_partition.draft.inference.sizes import Dims, Size, Symbol, is_fixed
from tflite_partition.transforms.fixes.rule import draft_pass
from tflite_partition.transforms.fixes.shapes.folder import Folder

_ZERO_TYPES = ("FLOAT32", "INT32", "INT64")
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
    if node.op in ("SEGMENT_SUM", "SLICE"):
        return node.op == "SEGMENT_SUM" or not all(value.is_static for value in node.results)
    data = DATA_INPUT.get(node.op, 0)
    return not all(value.is_constant for place, value in enumerate(node.operands) if place != data)


def _static_form(op: NodeContext, build: Builder) -> Value | None:
    return _FORMS[op.source.op](op, build) if _is_dynamic(op.source) else None


def _output_dims(op: NodeContext) -> Dims:
    if (dims := op.knowledge.dims(op.source.output)) is None:
        raise LookupError("only Invoke knows the rank")
    return dims


def _reshape(op: NodeContext, build: Builder) -> Value | None:
    x, output = op.operand(0), op.source.output
    if output.signature is not None and output.signature.count(-1) <= 1 and 0 not in output.signature:
        sizes = build.constant(np.reshape(output.signature, output.rank), "INT32")
        return build.op("RESHAPE", x, sizes, like=output, shape=output.signature)
    return _with_unit_axes(build, x, op.dims(), _output_dims(op)) or _dense_layer(op, build)


def _with_unit_axes(build: Builder, x: Value, old: Dims, new: Dims) -> Value | None:
    if [size for size in old if size != 1] != [size for size in new if size != 1]:
        return None
    if ones := tuple(axis for axis, size in enumerate(old) if size == 1):
        x = build.op("SQUEEZE", x, squeeze_dims=ones)
    for axis in (axis for axis, size in enumerate(new) if size == 1):
        x = build.op("EXPAND_DIMS", x, axis)
    return x


def _dense_layer(op: NodeContext, build: Builder) -> Value | None:
    """The converter flattens a sequence for FULLY_CONNECTED, and gives the result its axes back."""
    layer, dims = op.operand(0).producer, _output_dims(op)
    if layer is None or layer.op != "FULLY_CONNECTED" or len(layer.outputs) > 1 or len(layer.output.uses) > 1:
        return None
    x, weights = layer.operands[:2]
    x = x.producer.operands[0] if x.producer and x.producer.op == "RESHAPE" else x
    if weights.signature != (dims[-1], weights.shape[1]) or op.knowledge.dims(x) != (
        *dims[:-1],
        weights.shape[1],
    ):
        return None
    return build.again(layer, x, *layer.inputs[1:], keep_num_dims=True)


def _slice(op: NodeContext, build: Builder) -> Value | None:
    bounds = zip(op.values(1), op.values(2), strict=True)
    ends = [None if length == -1 else begin + length for begin, length in bounds]
    return _sliced(op, build, op.values(1), ends, [1] * len(ends), 0)


def _strided_slice(op: NodeContext, build: Builder) -> Value | None:
    if op.option("ellipsis_mask") or op.option("new_axis_mask") or op.option("offset"):
        return None
    begins, ends = (
        [None if op.option(mask) >> axis & 1 else bound for axis, bound in enumerate(op.values(place))]
        for place, mask in ((1, "begin_mask"), (2, "end_mask"))
    )
    shrunk, strides = op.option("shrink_axis_mask"), op.values(3)
    return _sliced(op, build, begins, ends, strides, shrunk) or _row(op, build, begins, ends)


def _sliced(
    op: NodeContext,
    build: Builder,
    begins: Sequence[Size | None],
    ends: Sequence[Size | None],
    strides: Sequence[int],
    shrunk: int,
) -> Value | None:
    """With constant bounds, where the computed ones only say "to the end"."""
    sizes = op.dims()
    ends = [
        None if shrunk >> axis & 1 or (end == sizes[axis] and strides[axis] > 0) else end
        for axis, end in enumerate(ends)
    ]
    if not is_fixed([*begins, *ends, *strides]) or len(sizes) > _MOST_SLICED_RANK:
        return None
    begin_mask, end_mask = (
        sum((each is None) << axis for axis, each in enumerate(side)) for side in (begins, ends)
    )
    bounds = (build.constant([each or 0 for each in side], "INT32") for side in (begins, ends, strides))
    masks: dict[str, Any] = {"begin_mask": begin_mask, "end_mask": end_mask, "shrink_axis_mask": shrunk}
    return build.op("STRIDED_SLICE", op.operand(0), *bounds, like=op.source.output, **masks)


def _row(
    op: NodeContext, build: Builder, begins: Sequence[Size | None], ends: Sequence[Size | None]
) -> Value | None:
    """x[i] for a computed i, which may count from the end. An i outside the axis stays outside."""
    shrunk, sizes = op.option("shrink_axis_mask"), op.dims()
    axis = shrunk.bit_length() - 1
    others = [each for each in range(len(begins)) if each != axis]
    if (
        shrunk.bit_count() != 1
        or not isinstance(begins[axis], Symbol)
        or not isinstance(size := sizes[axis], int)
    ):
        return None
    if not all(begins[each] in (None, 0) and ends[each] in (None, sizes[each]) for each in others):
        return None
    if any(stride != 1 for stride in op.values(3)):
        return None
    index = build.op("GATHER", op.operand(1), axis)
    index = build.sub(index, build.mul(build.maximum(build.minimum(index, 0), -1), size))
    return build.op("GATHER", op.operand(0), index, like=op.source.output, axis=axis)


def _repeated(op: NodeContext, build: Builder) -> Value | None:
    """A constant for each item of the batch, such as a class token, by broadcasting against the input."""
    source, dims = op.operand(DATA_INPUT.get(op.source.op, 0)), _output_dims(op)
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
    result = build.constant(np.broadcast_to(source.array, fixed), source.type)
    for axis, size in enumerate(dims):
        if isinstance(size, Symbol):
            zeros = build.cast(_zeros(op, build, size), source.type)
            result = build.sub(
                result, build.reshape(zeros, [-1 if a == axis else 1 for a in range(len(dims))])
            )
    return result


def _zeros(op: NodeContext, build: Builder, count: Symbol) -> Value:
    for value in filter(None, build.graph.inputs):
        dims = op.knowledge.dims(value) or ()
        if count in dims and value.type in _ZERO_TYPES and len(dims) <= _MOST_SLICED_RANK:
            axis, rank = dims.index(count), len(dims)
            if all(isinstance(size, int) and size > 0 for size in dims[:axis] + dims[axis + 1 :]):
                line = build.op(
                    "STRIDED_SLICE", value, [0] * rank, [1] * rank, [1] * rank, end_mask=1 << axis
                )
                return build.op("ZEROS_LIKE", line)
    raise LookupError("no input has this size alone")


def _segment_sum(op: NodeContext, build: Builder) -> Value | None:
    data, segments = op.source.operands
    if segments.array is None or not segments.elements or op.dims()[0] != segments.elements:
        return None
    return build.op(
        "UNSORTED_SEGMENT_SUM", data, segments, int(segments.array.max()) + 1, like=op.source.output
    )


_FORMS = {
    "BROADCAST_TO": _repeated,
    "FILL": _repeated,
    "RESHAPE": _reshape,
    "SEGMENT_SUM": _segment_sum,
    "SLICE": _slice,
    "STRIDED_SLICE": _strided_slice,
    "TILE": _repeated,
}
