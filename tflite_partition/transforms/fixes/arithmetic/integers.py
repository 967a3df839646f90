"""Small integers as floats, for delegates that have no others. A GPU's float16 is exact up to 2,048."""

from tflite_partition.draft.builder import Builder
from tflite_partition.draft.graph import DraftNode, Value
from tflite_partition.transforms.fixes.arithmetic.operands import (
    MOVES,
    SELECTS,
    activation_of,
    data_of,
    data_places,
    number_in,
    redone,
)
from tflite_partition.transforms.fixes.arithmetic.ranges import (
    EXACT_IN_FLOAT16,
    Range,
    fits,
    is_finite,
    is_inside,
)
from tflite_partition.transforms.fixes.rule import Skip, fix

_IN_FLOAT = (
    "integers-in-float",
    "INT32 values of up to 2,048, which float16 holds exactly, are computed as floats.",
)
TOO_LARGE = Skip("its integers are not known to stay within 2,048, the most that is computed as floats")
_WHOLE_FROM_WHOLE = (
    *MOVES, *SELECTS, "ABS", "ADD", "CUMSUM", "MAXIMUM", "MINIMUM", "MUL", "NEG", "PAD", "REDUCE_MAX",
    "REDUCE_MIN", "SUB", "SUM",
)  # fmt: skip
_EXACT_QUOTIENTS: Range = (-512, 512)  # (x + ½) / n stays clear of a whole number, even in float16
_MOST_DEPTH, _MOST_VISITS = 8, 200


def as_float(build: Builder, x: Value, depth: int = 0) -> Value:
    """A CAST to FLOAT32, which comes before the ops that only move `x`."""
    node = x.producer
    if x.type == "INT32" and node and depth < _MOST_DEPTH:
        real = node.operands[0] if node.op == "CAST" and node.operands[0].type == "FLOAT32" else None
        if real and _is_whole(real, [0]) and (node.origin is None or is_finite(real)):
            return real
        if node.op in MOVES and len(data_places(node)) == len(node.results) == 1:
            source = as_float(build, data_of(node)[0], depth + 1)
            return redone(build, node, {data_places(node)[0]: source}, "FLOAT32")[0]
    return build.cast(x, "FLOAT32")


def _is_whole(x: Value, visits: list[int]) -> bool:
    visits[0] += 1
    if x.array is not None:
        return bool((x.array % 1 == 0).all())
    node = x.producer
    if node is None or visits[0] > _MOST_VISITS:
        return False
    if node.op == "CAST":
        return not node.operands[0].is_float
    if node.op in _WHOLE_FROM_WHOLE:
        return all(_is_whole(each, visits) for each in data_of(node))
    return node.op in ("CEIL", "FLOOR", "ROUND")


def _shift(node: DraftNode, x: Value) -> float | None:
    """What the node adds to the elements of `x` that it hands on; None if it does more."""
    if activation_of(node) != "NONE":
        return None
    if node.op in (*MOVES, *SELECTS):
        return 0
    if node.op == "CAST":
        return 0 if node.output.type in ("FLOAT32", "INT32") else None
    if node.op in ("ADD", "SUB") and x is node.operands[0]:
        number = number_in(node.operands[1])
        if number is not None and is_inside((number, number), EXACT_IN_FLOAT16):
            return number if node.op == "ADD" else -number
    return None


def _are_small_indices(x: Value, offset: float, visits: list[int]) -> bool:
    """Only values that are exact as floats give valid indices, and nothing else is done with `x`.

    `offset` is what was added since the value in question; each step on the way is asked in its turn.
    """
    visits[0] += 1
    graph = x.producer and x.producer.graph
    if not x.uses or visits[0] > _MOST_VISITS or (graph and x in graph.outputs):
        return False
    for reader in x.uses:
        if (size := _indexed_size(reader, x)) is not None:
            if not is_inside((-offset, size - 1 - offset), EXACT_IN_FLOAT16):
                return False
            continue
        shift = _shift(reader, x)
        if shift is None or reader.inputs.count(x) != data_of(reader).count(x):
            return False
        if not all(_are_small_indices(result, offset + shift, visits) for result in reader.results):
            return False
    return True


def _indexed_size(reader: DraftNode, x: Value) -> int | None:
    if reader.op not in ("EMBEDDING_LOOKUP", "GATHER", "GATHER_ND"):
        return None
    table, indices = reader.operands[::-1] if reader.op == "EMBEDDING_LOOKUP" else reader.operands
    if indices is not x or table is x or not table.is_static:
        return None
    if reader.op == "GATHER_ND":
        return max(table.shape[: x.shape[-1]])
    return int(table.shape[reader.options.get("axis", 0)])


def is_exact_in_float(node: DraftNode) -> bool:
    data = data_of(node)
    if all(fits(value, EXACT_IN_FLOAT16) for value in data + node.results):
        return True
    shift = _shift(node, data[0])
    return shift is not None and all(
        _are_small_indices(result, offset, [0]) for result in node.results for offset in {0, shift}
    )


def floats_for(build: Builder, node: DraftNode) -> dict[int, Value]:
    made = {value: as_float(build, value) for value in dict.fromkeys(data_of(node))}
    return {place: made[node.operands[place]] for place in data_places(node)}


def _is_integer(node: DraftNode) -> bool:
    return all(value.type == "INT32" and not value.is_quantized for value in data_of(node))


@fix(
    "cast-first", "A CAST of INT32 to float comes before the ops that only move its data.", ops=MOVES, rank=8
)
def cast_first(node: DraftNode, build: Builder) -> dict[Value, Value] | None:
    readers = [reader for value in node.results for reader in value.uses]
    if not _is_integer(node) or len(data_places(node)) > 1 or len(node.results) > 1:
        return None
    if not readers or any(reader.op != "CAST" or reader.output.type != "FLOAT32" for reader in readers):
        return None
    return dict.fromkeys((reader.output for reader in readers), as_float(build, node.output))


@fix(*_IN_FLOAT, ops=_WHOLE_FROM_WHOLE, rank=9)
def integers_in_float(node: DraftNode, build: Builder) -> list[Value] | Skip | None:
    if not _is_integer(node):
        return None
    if not is_exact_in_float(node):
        return TOO_LARGE
    return [build.cast(each, "INT32") for each in redone(build, node, floats_for(build, node), "FLOAT32")]


@fix(*_IN_FLOAT, ops=["FLOOR_DIV", "FLOOR_MOD"], rank=9)
def quotients_in_float(node: DraftNode, build: Builder) -> Value | Skip | None:
    x, divisor = node.operands
    number = number_in(divisor)
    if not _is_integer(node) or number is None or number < 1 or x.shape != node.output.shape:
        return None
    if not (fits(x, _EXACT_QUOTIENTS) and fits(divisor, _EXACT_QUOTIENTS)):
        return Skip("its integers are not known to stay within 512, the most that is divided as floats")
    real = as_float(build, x)
    quotient = build.op("FLOOR", build.mul(build.add(real, 0.5), 1 / number))
    return build.cast(
        quotient if node.op == "FLOOR_DIV" else build.sub(real, build.mul(quotient, number)), "INT32"
    )
