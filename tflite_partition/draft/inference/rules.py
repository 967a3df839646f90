"""Output sizes where some sizes are symbols.

Most kernel rules only add and multiply, so they serve as they are. These replace the ones that compare.
"""

import operator
from collections.abc import Callable, Sequence
from functools import reduce
from math import prod
from typing import Any, cast

from tflite_partition.draft.inference.context import NodeContext
from tflite_partition.draft.inference.sizes import (
    LARGEST_SIZE,
    Dims,
    Size,
    Symbol,
    as_size,
    is_fixed,
    symbol_of,
    unknown,
)
from tflite_partition.draft.inference.slices import slice_dims, strided_slice_dims
from tflite_partition.facts.prepare.kernels import kernel_of
from tflite_partition.facts.prepare.layer_shapes import ELEMENTWISE
from tflite_partition.facts.prepare.operands import (
    UNANSWERABLE,
    axis_of,
    by_op,
    replaced,
)

BROADCASTING_OPS = frozenset(
    """ADD BITWISE_XOR DIV EQUAL FLOOR_DIV FLOOR_MOD GREATER GREATER_EQUAL LESS LESS_EQUAL LOGICAL_AND
    LOGICAL_OR MAXIMUM MINIMUM MUL NOT_EQUAL POW PRELU RIGHT_SHIFT SELECT_V2 SQUARED_DIFFERENCE SUB""".split()  # noqa: SIM905
)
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
        if type(size) is not Symbol and not 0 <= operator.index(size) <= LARGEST_SIZE:
            raise ValueError("no tensor has this size")
    if len(sizes) > _MOST_AXES:
        raise ValueError("no tensor has so many axes")
    return tuple(map(as_size, sizes))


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
        return symbol_of(max, first, second)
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
        "SLICE": slice_dims,
        "STRIDED_SLICE": strided_slice_dims,
        "BATCH_MATMUL": _batch_matmul,
        "RANGE": _range,
        "WHERE": _where,
    }
)
