"""The sizes of slices where some sizes or bounds are symbols."""

from collections.abc import Callable, Sequence
from functools import cache

from tflite_partition.draft.inference.context import NodeContext
from tflite_partition.draft.inference.sizes import LARGEST_SIZE, Dims, Size, is_fixed, symbol_of, unknown
from tflite_partition.facts.prepare.slices import strided_slice


def slice_dims(op: NodeContext) -> Sequence[Size]:
    lengths: Sequence[Size] = op.values(2)
    return [
        op.dims()[axis] - op.values(1)[axis] if length == -1 else _length_asked(length)
        for axis, length in zip(range(len(op.dims())), lengths, strict=True)
    ]


def _length_asked(length: Size) -> Size:
    """A number that may be -1 may stand for another length in each node that reads it."""
    return length if isinstance(length, int) or length.is_size else unknown()


def strided_slice_dims(op: NodeContext) -> Sequence[Size]:
    if op.option("offset"):
        return _offset_slice(op)
    sizes, strides = list(op.dims()), op.values(3)
    ellipsis, shrunk = op.option("ellipsis_mask"), op.option("shrink_axis_mask")
    new_axes = op.option("new_axis_mask") & ~ellipsis & ((1 << len(strides)) - 1)
    spanned, shape = max(len(sizes) + new_axes.bit_count() - len(strides) + 1, 1), []
    for position, stride in enumerate(strides):
        if ellipsis >> position & 1:
            shape += sizes[:spanned]
            del sizes[:spanned]
        elif new_axes >> position & 1:
            shape.append(1)
        elif sizes:
            size = sizes.pop(0)
            if not shrunk >> position & 1:
                begin = None if op.option("begin_mask") >> position & 1 else op.values(1)[position]
                end = None if op.option("end_mask") >> position & 1 else op.values(2)[position]
                shape.append(_picked(size, begin, end, stride))
    return shape + sizes


def _offset_slice(op: NodeContext) -> Dims:
    if not is_fixed(op.dims()):
        raise LookupError("the rule needs sizes")
    return tuple(strided_slice(op)[1])


def _picked(size: Size, begin: Size | None, end: Size | None, stride: Size) -> Size:
    is_whole = stride == 1 and begin in (None, 0) and end in (None, size, LARGEST_SIZE)
    if is_whole or (stride == -1 and begin in (None, -1) and end is None):
        return size
    given = [each for each in (size, begin, end, stride) if each is not None]
    length = _length(begin is None, end is None)
    return length(*given) if is_fixed(given) else symbol_of(length, *given)


@cache
def _length(open_begin: bool, open_end: bool) -> Callable[..., int]:
    def length(size: int, *bounds: int) -> int:
        return len(
            range(size)[None if open_begin else bounds[0] : None if open_end else bounds[-2] : bounds[-1]]
        )

    return length
