"""Inverses and determinants of small matrices, by Gauss-Jordan elimination with pivoting."""

from functools import reduce

import numpy as np

from tflite_partition.draft.emitter import CannotBuild
from tflite_partition.draft.graph import Value
from tflite_partition.transforms.fixes.flex.lowering import FlexBuilder, rounded
from tflite_partition.transforms.fixes.flex.sizes import NeedsFixedShape, fixed

_MOST_ROWS = 16  # each takes some twenty nodes


@rounded("MatrixInverse MatrixDeterminant")
def eliminate(b: FlexBuilder, x: Value) -> Value:
    *batch, rows, columns = b.sizes(x)
    if (size := max(fixed(rows), fixed(columns))) == -1:
        raise NeedsFixedShape("the size of its matrices can change")
    if not 0 < size <= _MOST_ROWS:
        raise CannotBuild(f"its matrices do not have 1 to {_MOST_ROWS} rows")
    x = b.reshape(x, [-1, size, size])
    x = b.transpose(x, [0, 2, 1]) if b.attributes.get("adjoint") else x
    x = b.add(b.padded(x, [(0, 0), (0, 0), (0, size)]), np.eye(size, 2 * size, size))
    numbers, factors = b.count_to(size), []
    for step in range(size):
        candidates = b.cut(b.op("ABS", b.gather(x, b.scalar(step), 2)), 1, step)
        pivot = b.expanded(b.add(b.op("ARG_MAX", candidates, 1, output_type="INT32"), step), 1)
        is_step = b.binary("EQUAL", numbers, step)
        order = b.select(is_step, pivot, b.select(b.op("EQUAL", numbers, pivot), step, numbers))
        x = b.op("GATHER", x, order, axis=1, batch_dims=1)
        row = b.gather(x, [step], 1)
        lead = b.gather(row, [step], 2)
        factors.append(b.select(b.expanded(b.binary("EQUAL", pivot, step), 2), lead, b.op("NEG", lead)))
        is_singular = b.binary("EQUAL", lead, 0)  # its determinant is 0, and it has no inverse
        if b.name == "MatrixInverse":
            b.require_zero(is_singular)
        # In TensorFlow's order, so that the same matrices come out as singular.
        lead = b.select(is_singular, 1, lead)
        shares = b.div(b.gather(x, [step], 2), lead)
        x = b.select(b.expanded(is_step, 1), b.div(row, lead), b.sub(x, b.mul(shares, row)))
    if b.name == "MatrixDeterminant":
        return b.reshaped(reduce(b.mul, factors), batch)
    return b.reshaped(b.cut(x, 2, size), [*batch, size, size])
