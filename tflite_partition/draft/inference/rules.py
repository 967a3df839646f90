"""Output sizes and small values where some sizes are symbols.

Most kernel rules only add and multiply, so they serve as they are. These replace the ones that compare.
"""

import operator
from collections.abc import Callable, Sequence
from functools import cache, reduce
from math import prod
from typing import Any, cast

from tflite_partition.draft.inference.context import INDEX_TYPES, NodeContext
from tflite_partition.draft.inference.sizes import Dims, Size, Symbol, as_size, derived, is_fixed, unknown
from tflite_partition.facts.prepare.kernels import kernel_of
from tflite_partition.facts.prepare.layer_shapes import ELEMENTWISE
from tflite_partition.facts.prepare.operands import (
    MOST_VALUES,
    UNANSWERABLE,
    Elements,
    axis_of,
    by_op,
    replaced,
)

BROADCASTING_OPS = frozenset(
    """ADD BITWISE_XOR DIV EQUAL FLOOR_DIV FLOOR_MOD GREATER GREATER_EQUAL LESS LESS_EQUAL LOGICAL_AND
    LOGICAL_OR MAXIMUM MINIMUM MUL NOT_EQUAL POW PRELU RIGHT_SHIFT SELECT_V2 SQUARED_DIFFERENCE SUB""".split()  # noqa: SIM905
)
_LARGEST = 2**31 - 1
_MOST_AXES = 32


def output_dims(op: NodeContext) -> list[Dims] | None:
    """None where there is no rule, it needs more than is known, or the kernel would reject the operands."""
    rule: Any = _RULES.get(op.source.op)
    found: Sequence[Sequence[Size]]
    try:
        if rule:
            found = [rule(op)] * len(op.source.outputs)
        elif op.source.op == "UNIQUE":
            found = [(unknown(),), op.dims()]
        elif op.source.op == "SPLIT_V" and not is_fixed(op.values(1)):
            found = [replaced(op.shape(), op.scalar(2), cast(int, unknown())) for _ in op.source.outputs]
        elif rule := kernel_of(op.node).shapes:
            found = rule(op)
        else:
            return None
        return [_checked(dims) for dims in found]
    except UNANSWERABLE:
        return None


def _checked(sizes: Sequence[Any]) -> Dims:
    for size in sizes:
        if type(size) is not Symbol and not 0 <= operator.index(size) <= _LARGEST:
            raise ValueError("no tensor has this size")
    if len(sizes) > _MOST_AXES:
        raise ValueError("no tensor has so many axes")
    return tuple(map(as_size, sizes))


def output_values(op: NodeContext) -> Elements | None:
    """The elements of a small integer output, whose sizes are in the context already."""
    node, rule = op.source, kernel_of(op.node).values
    if rule is None or not node.results or node.output.type not in INDEX_TYPES or node.output.quantization:
        return None
    dims = op.knowledge.dims(node.output)
    if not is_fixed(dims) or prod(cast(Any, dims)) > MOST_VALUES:
        return None
    if (
        op.option("fused_activation_function", "NONE") != "NONE"
        or op.option("batch_dims")
        or op.option("offset")
    ):
        return None
    try:
        values = _VALUES[node.op](op) if node.op in _VALUES else rule(op)
        values = [each if isinstance(each, Symbol) else int(each) for each in values]
    except UNANSWERABLE:
        return None
    fits = all(isinstance(each, Symbol) or abs(each) <= _LARGEST for each in values)
    return values if fits and len(values) == prod(cast(Any, dims)) else None


def broadcast(*shapes: Dims) -> Dims:
    return reduce(_broadcast_pair, shapes)


def _broadcast_pair(first: Dims, second: Dims) -> Dims:
    if first == second:
        return first
    rank = max(len(first), len(second))
    return tuple(map(_broadcast_size, *((1,) * (rank - len(each)) + each for each in (first, second))))


def _broadcast_size(first: Size, second: Size) -> Size:
    if first == second or second == 1:
        return first
    if first == 1:
        return second
    if isinstance(first, Symbol) and isinstance(second, Symbol):
        return derived(max, first, second)
    if is_fixed((first, second)):
        raise ValueError("the shapes do not broadcast")
    return second if isinstance(first, Symbol) else first


def _kernel_rule(op: NodeContext) -> Dims:
    rule = kernel_of(op.node).shapes
    assert rule is not None
    return tuple(rule(op)[0])


def reshape_target(op: NodeContext) -> Sequence[Size]:
    """The kernel reads its second input only if that is an INT32 vector."""
    sizes = op.source.inputs[1] if len(op.source.inputs) == 2 else None
    if sizes and sizes.type == "INT32" and len(op.dims(1)) == 1:
        return op.values(1)
    stored = tuple(op.option("new_shape", ()))
    return () if stored == (0,) else stored


def _reshape(op: NodeContext) -> Sequence[Size]:
    source, target = op.knowledge.dims(op.operand(0)), list(reshape_target(op))
    if is_fixed(source) and is_fixed(target):
        return _kernel_rule(op)
    open_axes = [
        axis
        for axis, size in enumerate(target)
        if size == -1 or (isinstance(size, Symbol) and not size.is_size)
    ]
    if not open_axes and is_fixed(source):
        open_axes = [axis for axis, size in enumerate(target) if isinstance(size, Symbol)]
    others = [size for axis, size in enumerate(target) if axis not in open_axes]
    for axis in open_axes:
        if len(open_axes) == 1 and source is not None and 0 not in others:
            target[axis] = _elements(source) // _elements(others)
        else:
            target[axis] = unknown()
    return target


def _elements(dims: Sequence[Size]) -> Size:
    return cast(Size, prod(cast(Any, dims)))


def _squeeze(op: NodeContext) -> Dims:
    if not op.option("squeeze_dims") and not is_fixed(op.dims()):
        raise LookupError("only Invoke knows which sizes are 1")
    return _kernel_rule(op)


def _concatenation(op: NodeContext) -> Sequence[Size]:
    joined = _kernel_rule(op)
    if is_fixed(joined):
        return joined
    axis, columns = axis_of(op.option("axis"), len(joined)), zip(*op.shapes(), strict=True)
    return [
        size if place == axis else next((each for each in column if isinstance(each, int)), size)
        for place, (size, column) in enumerate(zip(joined, columns, strict=True))
    ]


def _slice(op: NodeContext) -> Sequence[Size]:
    lengths: Sequence[Size] = op.values(2)
    return [
        op.dims()[axis] - op.values(1)[axis] if length == -1 else _length_asked(length)
        for axis, length in zip(range(len(op.dims())), lengths, strict=True)
    ]


def _length_asked(length: Size) -> Size:
    """A number that may be -1 may stand for another length in each node that reads it."""
    return length if isinstance(length, int) or length.is_size else unknown()


def _strided_slice(op: NodeContext) -> Sequence[Size]:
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
    return _kernel_rule(op)


def _picked(size: Size, begin: Size | None, end: Size | None, stride: Size) -> Size:
    is_whole = stride == 1 and begin in (None, 0) and end in (None, size, _LARGEST)
    if is_whole or (stride == -1 and begin in (None, -1) and end is None):
        return size
    given = [each for each in (size, begin, end, stride) if each is not None]
    length = _length(begin is None, end is None)
    return length(*given) if is_fixed(given) else derived(length, *given)


@cache
def _length(open_begin: bool, open_end: bool) -> Callable[..., int]:
    def length(size: int, *bounds: int) -> int:
        return len(
            range(size)[None if open_begin else bounds[0] : None if open_end else bounds[-2] : bounds[-1]]
        )

    return length


def _batch_matmul(op: NodeContext) -> Dims:
    left, right = op.dims(0), op.dims(1)
    rows, columns = left[-1 if op.option("adj_x") else -2], right[-2 if op.option("adj_y") else -1]
    return *broadcast(left[:-2], right[:-2]), rows, columns


def _range(op: NodeContext) -> Sequence[Size]:
    start, limit, step = (op.scalar(position) for position in range(3))
    if is_fixed((start, limit, step)):
        return _kernel_rule(op)
    return [limit if (start, step) == (0, 1) else unknown()]


def _where(op: NodeContext) -> Sequence[Size]:
    try:
        return _kernel_rule(op)
    except UNANSWERABLE:
        return unknown(), len(op.dims())


def _select(op: NodeContext) -> Dims:
    shapes = [op.dims(position) for position in range(3)]
    return broadcast(*shapes) if op.source.op == "SELECT_V2" else shapes[1]


_RULES: dict[str, Callable[[NodeContext], Sequence[Size]]] = by_op(
    {
        " ".join(BROADCASTING_OPS - {"SELECT_V2"}): lambda op: broadcast(op.dims(0), op.dims(1)),
        " ".join(op for op, inputs in ELEMENTWISE.items() if inputs == 1): NodeContext.dims,
        "SELECT SELECT_V2": _select,
        "RESHAPE": _reshape,
        "SQUEEZE": _squeeze,
        "CONCATENATION": _concatenation,
        "SLICE": _slice,
        "STRIDED_SLICE": _strided_slice,
        "BATCH_MATMUL": _batch_matmul,
        "RANGE": _range,
        "WHERE": _where,
    }
)


def _cast(op: NodeContext) -> Elements:
    """A size fits every index type; another INT64 may not."""
    values = op.values(0)
    if op.operand(0).type == "INT64" and not all(each.is_size for each in values if isinstance(each, Symbol)):
        raise LookupError("the cast may wrap")
    return values


def _divided(op: NodeContext) -> Elements:
    """Integer division rounds to zero, which for sizes is down."""
    left, right = op.values(0), op.values(1)
    pairs = zip(left, [*right] * len(left) if len(right) == 1 else right, strict=True)
    if not all(each.is_size if isinstance(each, Symbol) else each >= 0 for each in (*left, *right)):
        raise LookupError("the rounding is not known")
    return [one // other for one, other in pairs]


_VALUES: dict[str, Callable[[NodeContext], Elements]] = {
    "SHAPE": NodeContext.dims,
    "CAST": _cast,
    "DIV": _divided,
    "BROADCAST_ARGS": lambda op: broadcast(tuple(op.values(0)), tuple(op.values(1))),
}
