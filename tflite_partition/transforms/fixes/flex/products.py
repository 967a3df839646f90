"""Matrix products, and Einsum as one."""

from collections.abc import Sequence

from tflite_partition.draft.emitter import CannotBuild
from tflite_partition.draft.graph import Value
from tflite_partition.transforms.fixes.flex.elementwise import activate, add_bias
from tflite_partition.transforms.fixes.flex.lowering import FlexBuilder, rounded
from tflite_partition.transforms.fixes.flex.reductions import normalized
from tflite_partition.transforms.fixes.flex.sizes import fixed, rank_of

_MOST_RANK = 5
_ELLIPSIS_LABELS = "0123456789"


@rounded("MatMul _FusedMatMul BatchMatMul BatchMatMulV2 BatchMatMulV3")
def matrix_product(b: FlexBuilder, x: Value, y: Value, *fused: Value) -> Value:
    names = ("adj_x", "adj_y") if b.name.startswith("Batch") else ("transpose_a", "transpose_b")
    x, y = (b.cast(each, b.result.type) for each in (x, y))
    return with_fused_ops(b, multiply(b, x, y, *(b.attributes.get(name, False) for name in names)), fused)


def with_fused_ops(b: FlexBuilder, x: Value, operands: Sequence[Value]) -> Value:
    """What TensorFlow's optimizer has merged into a product or a convolution."""
    waiting = list(operands)
    for name in b.attributes.get("fused_ops") or ():
        if name == "BiasAdd":
            x = add_bias(b, x, waiting.pop(0))
        elif name == "Add":
            x = b.add(x, waiting.pop(0))
        elif name == "FusedBatchNorm":
            scale, offset, mean, variance, *waiting = waiting
            x = normalized(b, b.sub(x, mean), scale, offset, variance, [-1])
        elif name in ("GeluExact", "GeluApproximate"):
            x = b.op("GELU", x, approximate=name == "GeluApproximate")
        elif name in ("Relu", "Relu6", "LeakyRelu", "Elu", "Tanh", "Sigmoid"):
            x = activate(b, x, name, b.attributes.get("leakyrelu_alpha", 0.2))
        else:
            raise CannotBuild(f"no rewrite is known for the {name} that is fused into it")
    return x


def multiply(b: FlexBuilder, x: Value, y: Value, flip_x: bool = False, flip_y: bool = False) -> Value:
    if x.type in ("INT32", "INT64"):
        x, y = (_flipped(b, each) if flip else each for each, flip in ((x, flip_x), (y, flip_y)))
        return b.sum(b.mul(b.expanded(x, -1), b.expanded(y, -3)), [-2])
    if y.rank == 2 and not flip_x and _is_weights(y):
        weights = y if flip_y else b.transpose(y, [1, 0])
        is_matrix = x.rank == 2 or b.name.endswith("FusedMatMul") or b.name == "MatMul"
        return b.op("FULLY_CONNECTED", x, weights, None, keep_num_dims=not is_matrix)
    if max(x.rank, y.rank) <= _MOST_RANK:
        return b.op("BATCH_MATMUL", x, y, adj_x=flip_x, adj_y=flip_y)
    rank = max(rank_of(x), rank_of(y))
    shapes = [[b.scalar(1)] * (rank - each.rank) + b.sizes(each) for each in (x, y)]
    batch = [b.select(b.binary("EQUAL", m, 1), n, m) for m, n in zip(shapes[0][:-2], shapes[1], strict=False)]
    stacks = []
    for each, shape in zip((x, y), shapes, strict=True):
        whole = [fixed(size) for size in (*batch, *shape[-2:])]
        if not each.is_static or list(each.shape) != whole:
            each = b.op("BROADCAST_TO", each, b.vector([*batch, *shape[-2:]]), shape=whole)
        stacks.append(b.reshaped(each, [b.product(batch), *shape[-2:]]))
    return b.reshaped(
        b.op("BATCH_MATMUL", *stacks, adj_x=flip_x, adj_y=flip_y),
        [*batch, shapes[0][-1 if flip_x else -2], shapes[1][-2 if flip_y else -1]],
    )


def _is_weights(x: Value) -> bool:
    source = x.producer.operands[0] if x.producer and x.producer.op == "DEQUANTIZE" else x
    return source.is_constant and x.elements > 0


def _flipped(b: FlexBuilder, x: Value) -> Value:
    return b.transpose(x, [*range(rank_of(x) - 2), x.rank - 1, x.rank - 2])


@rounded("Einsum")
def einsum(b: FlexBuilder, *given: Value) -> Value:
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


def _spelled_out(b: FlexBuilder, operands: Sequence[Value]) -> tuple[list[str], str, list[Value]]:
    """The equation with a label for each axis of an ellipsis, and operands of known rank."""
    left, result = b.attributes["equation"].replace(" ", "").split("->")
    terms, ranked, longest = [], [], ""
    for term, x in zip(left.split(","), operands, strict=True):
        count = rank_of(x) - len(term) + 3 if "..." in term else 0
        labels = _ELLIPSIS_LABELS[:count][::-1]
        terms.append(term.replace("...", labels))
        ranked.append(b.ranked(x, len(terms[-1])))
        longest = max(longest, labels, key=len)
    return terms, result.replace("...", longest), ranked


def _contracted(b: FlexBuilder, operands: list[Value], terms: list[str], result: str) -> tuple[Value, str]:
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
