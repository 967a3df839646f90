"""Arithmetic on shapes: the values of small tensors that follow from constants and shapes alone.

This goes further than the kernels' own folding, so that the shape of a dynamic tensor can often be told too.
"""

import operator
from collections.abc import Callable, Sequence
from itertools import product
from math import prod
from typing import Any

from tflite_partition.facts.prepare.operands import (
    MOST_VALUES,
    UNANSWERABLE,
    Elements,
    KernelContext,
    Shape,
    axis_of,
    broadcast,
    by_op,
    with_rank,
)
from tflite_partition.facts.prepare.slices import slice_ranges, strided_slice

_LARGEST = 2**63

ValueRule = Callable[[KernelContext], Elements]


def values_of(op: KernelContext, rule: ValueRule) -> Elements | None:
    """The values of a small output, as its type holds them."""
    output = op.output()
    count = output.elements
    if not (0 < count <= MOST_VALUES or output.shape == (0,)) or output.index in op.state.unsized:
        return None
    try:
        values = rule(op)
    except UNANSWERABLE:
        return None
    if len(values) != count or not all(abs(value) < _LARGEST for value in values):
        return None
    return tuple(map(float if output.type.startswith("FLOAT") else int, values))


def _take(values: Elements, shape: Shape, picks: Sequence[Sequence[int]]) -> Elements:
    """The elements at every combination of the indices in `picks`, which has some for each axis."""
    if prod(map(len, picks)) not in range(1, MOST_VALUES + 1):
        return ()
    steps = [prod(shape[axis + 1 :]) for axis in range(len(shape))]
    return [values[sum(map(operator.mul, index, steps))] for index in product(*picks)]


def _repeated(op: KernelContext, position: int = 0) -> Elements:
    """An input, tiled or broadcast to the output's shape."""
    values, target = op.values(position), op.output().shape
    shape = with_rank(op.shape(position), len(target))
    if shape == target:
        return values
    return _take(
        values, shape, [[at % old for at in range(new)] for old, new in zip(shape, target, strict=True)]
    )


def _gather(op: KernelContext) -> Elements:
    picks: list[Sequence[int]] = [range(size) for size in op.shape()]
    picks[op.option("axis")] = op.values(1)
    return _take(op.values(0), op.shape(), picks)


def _joined(op: KernelContext) -> Elements:
    shape, parts = op.output().shape, [op.values(position) for position in range(len(op.node.inputs))]
    rows = prod(shape[: axis_of(op.option("axis"), len(shape))])
    return [
        value
        for row in range(rows)
        for part in parts
        for value in part[row * len(part) // rows : (row + 1) * len(part) // rows]
    ]


def _binary(function: Callable[[Any, Any], Any]) -> ValueRule:
    return lambda op: list(map(function, _repeated(op, 0), _repeated(op, 1)))


def _total(function: Callable[[Elements], Any]) -> ValueRule:
    return lambda op: [function(op.values(0))]


VALUES: dict[str, ValueRule] = by_op(
    {
        "SHAPE": KernelContext.shape,
        "RANK": lambda op: [op.input(0).rank],
        "CAST EXPAND_DIMS RESHAPE SQUEEZE": lambda op: op.values(0),
        "CONCATENATION PACK": _joined,
        "SLICE": lambda op: _take(op.values(0), op.shape(), slice_ranges(op)),
        "STRIDED_SLICE": lambda op: _take(op.values(0), op.shape(), strided_slice(op)[0]),
        "GATHER": _gather,
        "BROADCAST_TO TILE": _repeated,
        "FILL": lambda op: _repeated(op, 1),
        "RANGE": lambda op: [op.scalar(0) + step * op.scalar(2) for step in range(op.output().elements)],
        "BROADCAST_ARGS": lambda op: broadcast(op.values(0), op.values(1)),
        "ADD": _binary(operator.add),
        "SUB": _binary(operator.sub),
        "MUL": _binary(operator.mul),
        "DIV": _binary(operator.truediv),
        "FLOOR_DIV": _binary(operator.floordiv),
        "FLOOR_MOD": _binary(operator.mod),
        "MAXIMUM": _binary(max),
        "MINIMUM": _binary(min),
        "REDUCE_PROD": _total(prod),
        "REDUCE_MAX": _total(max),
        "REDUCE_MIN": _total(min),
        "SUM": _total(sum),
    }
)
