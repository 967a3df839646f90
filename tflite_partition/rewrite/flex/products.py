"""Matrix products, Einsum, inverses and determinants."""

from collections.abc import Sequence
from functools import reduce

import numpy as np

from tflite_partition.draft.builder import Builder, fixed, rank_of
from tflite_partition.draft.graph import Value
from tflite_partition.draft.new_nodes import CannotBuild, NeedsFixedShape
from tflite_partition.graph.schema import DType, Op
from tflite_partition.rewrite.flex.elementwise import activate, add_bias
from tflite_partition.rewrite.flex.lowering import rounded
from tflite_partition.rewrite.flex.reductions import normalized

_MOST_RANK = 5
_ELLIPSIS_LABELS = "0123456789"


@rounded("MatMul _FusedMatMul BatchMatMul BatchMatMulV2 BatchMatMulV3")
def matrix_product(b: Builder, x: Value, y: Value, *fused: Value) -> Value:
    names = ("adj_x", "adj_y") if b.name.startswith("Batch") else ("transpose_a", "transpose_b")
    x, y = (b.cast(each, b.result.type) for each in (x, y))
    return with_fused_ops(b, multiply(b, x, y, *(b.attributes.get(name, False) for name in names)), fused)


def with_fused_ops(b: Builder, x: Value, operands: Sequence[Value]) -> Value:
    """What TensorFlow's optimizer has merged into a product or a convolution."""
    waiting = list(operands)
    for name in b.attributes.get("fused_ops") or ():
        if name == "BiasAdd":
            x = add_bias(b, x, *_next_operands(waiting, 1))
        elif name == "Add":
            x = b.add(x, *_next_operands(waiting, 1))
        elif name == "FusedBatchNorm":
            scale, offset, mean, variance = _next_operands(waiting, 4)
            x = normalized(b, b.sub(x, mean), scale, offset, variance, [-1])
        elif name in ("GeluExact", "GeluApproximate"):
            x = b.op(Op.GELU, x, approximate=name == "GeluApproximate")
        elif name in ("Relu", "Relu6", "LeakyRelu", "Elu", "Tanh", "Sigmoid"):
            x = activate(b, x, name, b.attributes.get("leakyrelu_alpha", 0.2))
        else:
            raise CannotBuild(f"no rewrite is known for the {name} that is fused into it")
    return x


def _next_operands(waiting: list[Value], count: int) -> list[Value]:
    if len(waiting) < count:
        raise CannotBuild("it lacks an input for an op that is fused into it")
    return [waiting.pop(0) for _ in range(count)]


def multiply(b: Builder, x: Value, y: Value, flip_x: bool = False, flip_y: bool = False) -> Value:
    if x.type in (DType.INT32, DType.INT64):
        x, y = (_flipped(b, each) if flip else each for each, flip in ((x, flip_x), (y, flip_y)))
        return b.sum(b.mul(b.expanded(x, -1), b.expanded(y, -3)), [-2])
    if y.rank == 2 and not flip_x and y.is_weights and y.elements:
        weights = y if flip_y else b.transpose(y, [1, 0])
        is_matrix = x.rank == 2 or b.name.endswith("FusedMatMul") or b.name == "MatMul"
        return b.op(Op.FULLY_CONNECTED, x, weights, None, keep_num_dims=not is_matrix)
    if max(x.rank, y.rank) <= _MOST_RANK:
        return b.op(Op.BATCH_MATMUL, x, y, adj_x=flip_x, adj_y=flip_y)
    rank = max(rank_of(x), rank_of(y))
    shapes = [[b.scalar(1)] * (rank - each.rank) + b.sizes(each) for each in (x, y)]
    batch = [
        b.select(b.binary(Op.EQUAL, m, 1), n, m) for m, n in zip(shapes[0][:-2], shapes[1], strict=False)
    ]
    stacks = []
    for each, shape in zip((x, y), shapes, strict=True):
        whole = [fixed(size) for size in (*batch, *shape[-2:])]
        if not each.is_static or list(each.shape) != whole:
            each = b.op(Op.BROADCAST_TO, each, b.vector([*batch, *shape[-2:]]), shape=whole)
        stacks.append(b.reshaped(each, [b.product(batch), *shape[-2:]]))
    return b.reshaped(
        b.op(Op.BATCH_MATMUL, *stacks, adj_x=flip_x, adj_y=flip_y),
        [*batch, shapes[0][-1 if flip_x else -2], shapes[1][-2 if flip_y else -1]],
    )


def _flipped(b: Builder, x: Value) -> Value:
    return b.transpose(x, [*range(rank_of(x) - 2), x.rank - 1, x.rank - 2])


@rounded("Einsum")
def einsum(b: Builder, *given: Value) -> Value:
    terms, result, operands = _spelled_out(b, given)
    if any(len(set(term)) < len(term) for term in (*terms, result)):
        raise CannotBuild("its equation repeats an axis within one tensor")
    for place, term in enumerate(terms):
        needed = result + "".join(terms[:place] + terms[place + 1 :])
        if summed := [axis for axis, label in enumerate(term) if label not in needed]:
            operands[place] = b.sum(operands[place], summed)
            terms[place] = "".join(label for label in term if label in needed)
    x, labels = (operands[0], terms[0]) if len(terms) == 1 else _contracted(b, operands, terms, result)
    return b.transpose(x, [labels.index(label) for label in result])


def _spelled_out(b: Builder, operands: Sequence[Value]) -> tuple[list[str], str, list[Value]]:
    """The equation with a label for each axis of an ellipsis, and operands of known rank."""
    left, _, result = b.attributes["equation"].replace(" ", "").partition("->")
    if left.count(",") + 1 != len(operands) or len(operands) > 2 or not set(result) <= set(left):
        raise CannotBuild("its equation does not fit its inputs")
    terms, ranked, longest = [], [], ""
    for term, x in zip(left.split(","), operands, strict=True):
        count = rank_of(x) - len(term) + 3 if "..." in term else 0
        labels = _ELLIPSIS_LABELS[:count][::-1]
        terms.append(term.replace("...", labels))
        ranked.append(b.ranked(x, len(terms[-1])))
        longest = max(longest, labels, key=len)
    return terms, result.replace("...", longest), ranked


def _contracted(b: Builder, operands: list[Value], terms: list[str], result: str) -> tuple[Value, str]:
    shared = [label for label in terms[0] if label in terms[1]]
    batch, inner = [n for n in shared if n in result], [n for n in shared if n not in result]
    rows, columns = ([label for label in term if label not in shared] for term in terms)
    matrices, sizes = [], dict[str, Value]()
    for x, term, groups in zip(operands, terms, ((rows, inner), (inner, columns)), strict=True):
        own = dict(zip(term, b.sizes(x), strict=True))
        moved = b.transpose(x, [term.index(label) for label in (*batch, *groups[0], *groups[1])])
        merged = [b.product(own[label] for label in group) for group in groups]
        matrices.append(b.reshaped(moved, [*(own[label] for label in batch), *merged]))
        sizes |= own
    product = multiply(b, *matrices)  # type: ignore[arg-type]
    leading = b.sizes(product)[: len(batch)]  # those of an ellipsis may have been broadcast
    return b.reshaped(product, [*leading, *(sizes[n] for n in rows + columns)]), "".join(
        batch + rows + columns
    )


_MOST_ELIMINATED = 16  # each takes some twenty nodes


@rounded("MatrixInverse MatrixDeterminant")
def eliminate(b: Builder, x: Value) -> Value:
    *batch, rows, columns = b.sizes(x, 2)
    if (size := max(fixed(rows), fixed(columns))) == -1:
        raise NeedsFixedShape("the size of its matrices can change")
    if not 0 < size <= _MOST_ELIMINATED:
        raise CannotBuild(f"its matrices do not have 1 to {_MOST_ELIMINATED} rows")
    x = b.reshape(x, [-1, size, size])
    x = b.transpose(x, [0, 2, 1]) if b.attributes.get("adjoint") else x
    x = b.add(b.padded(x, [(0, 0), (0, 0), (0, size)]), np.eye(size, 2 * size, size))
    numbers, factors = b.count_to(size), []
    for step in range(size):
        candidates = b.cut(b.op(Op.ABS, b.gather(x, b.scalar(step), 2)), 1, step)
        pivot = b.expanded(b.add(b.op(Op.ARG_MAX, candidates, 1, output_type=DType.INT32), step), 1)
        is_step = b.binary(Op.EQUAL, numbers, step)
        order = b.select(is_step, pivot, b.select(b.op(Op.EQUAL, numbers, pivot), step, numbers))
        x = b.op(Op.GATHER, x, order, axis=1, batch_dims=1)
        row = b.gather(x, [step], 1)
        lead = b.gather(row, [step], 2)
        factors.append(b.select(b.expanded(b.binary(Op.EQUAL, pivot, step), 2), lead, b.op(Op.NEG, lead)))
        is_singular = b.binary(Op.EQUAL, lead, 0)  # its determinant is 0, and it has no inverse
        if b.name == "MatrixInverse":
            b.require_zero(is_singular)
        # In TensorFlow's order, so that the same matrices come out as singular.
        lead = b.select(is_singular, 1, lead)
        shares = b.div(b.gather(x, [step], 2), lead)
        x = b.select(b.expanded(is_step, 1), b.div(row, lead), b.sub(x, b.mul(shares, row)))
    if b.name == "MatrixDeterminant":
        return b.reshaped(reduce(b.mul, factors), batch)
    return b.reshaped(b.cut(x, 2, size), [*batch, size, size])
