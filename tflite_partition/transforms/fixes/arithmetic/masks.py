"""Booleans as floats of 0 and 1, for a delegate that takes only a comparison right before its SELECT."""

from tflite_partition.draft.builder import Builder
from tflite_partition.draft.emitter import CannotBuild
from tflite_partition.draft.graph import DraftNode, Value
from tflite_partition.transforms.fixes.arithmetic.integers import (
    TOO_LARGE,
    as_float,
    floats_for,
    is_exact_in_float,
)
from tflite_partition.transforms.fixes.arithmetic.operands import (
    COMPARISONS,
    MOVES,
    SELECTS,
    data_of,
    data_places,
    redone,
)
from tflite_partition.transforms.fixes.arithmetic.ranges import fits
from tflite_partition.transforms.fixes.rule import fix

_ON_FLOATS = {
    "LOGICAL_AND": "MINIMUM", "LOGICAL_OR": "MAXIMUM", "REDUCE_ALL": "REDUCE_MIN", "REDUCE_ANY": "REDUCE_MAX",
}  # fmt: skip
BOOLEAN_OPS = (*_ON_FLOATS, *MOVES, *SELECTS, "LOGICAL_NOT", "PAD")
_CLEAR_OF_ROUNDING = (-2047, 2047)  # whatever float16 makes of the other integer, it stays on its side
_MOST_NODES, _MOST_DEPTH = 1024, 40


class Masks:
    """Each mask is made where its boolean was, so that it comes before all of that one's readers."""

    def __init__(self, build: Builder) -> None:
        self._build, self._made = build, dict[Value, Value]()

    def of(self, x: Value, depth: int = 0) -> Value:
        build, node = self._build, x.producer
        if x in self._made:
            return self._made[x]
        if x.is_constant:
            return build.cast(x, "FLOAT32")
        is_known = node and node.op in (*BOOLEAN_OPS, *COMPARISONS, "CAST")
        if not (node and is_known and depth < _MOST_DEPTH and len(self._made) < _MOST_NODES):
            return build.select(x, 1, 0)
        reader, build.before = build.before, node
        self._made.update(zip(node.results, self._of_results(node, depth + 1), strict=True))
        build.before = reader
        return self._made[x]

    def condition(self, x: Value, depth: int = 0) -> Value:
        return self._build.binary("GREATER", self.of(x, depth), 0.5)

    def _of_results(self, node: DraftNode, depth: int) -> list[Value]:
        build, x = self._build, node.operands[0]
        if node.op == "CAST":
            if x.type == "BOOL":
                return [self.of(x, depth)]
            real = x if x.is_float else as_float(build, x)
            return [build.select(build.binary("NOT_EQUAL", real, 0), 1, 0)]
        inputs = {
            at: self.of(each, depth) for at in data_places(node) if (each := node.operands[at]).type == "BOOL"
        }
        if node.op in COMPARISONS:
            if x.type == "INT32":
                if not any(fits(each, _CLEAR_OF_ROUNDING) for each in node.operands):
                    raise CannotBuild(TOO_LARGE.why)
                inputs = floats_for(build, node)
            return [build.select(redone(build, node, inputs)[0], 1, 0)]
        if node.op == "LOGICAL_NOT":
            return [build.sub(1, inputs[0])]
        if node.op in _ON_FLOATS:
            if not x.elements:
                raise CannotBuild("its input is empty")
            operands = [inputs.get(at, each) for at, each in enumerate(node.operands)]
            return [build.op(_ON_FLOATS[node.op], *operands, **node.options)]
        if node.op in SELECTS:
            inputs[0] = self.condition(x, depth)
        return redone(build, node, inputs, "FLOAT32")


def _is_end(node: DraftNode) -> bool:
    return node.op in (*SELECTS, "CAST") and node.operands[0].type == "BOOL" and node.output.type != "BOOL"


def ends_of(start: DraftNode) -> list[DraftNode] | None:
    """The nodes that turn these booleans into numbers; None if anything else needs them."""
    seen, pending = {start: None}, [start]
    while pending:
        node = pending.pop()
        if _is_end(node):
            continue
        if node.op not in (*BOOLEAN_OPS, *COMPARISONS, "CAST") or len(seen) > _MOST_NODES or not node.graph:
            return None
        for result in node.results:
            if result.type != "BOOL" or result in node.graph.outputs:
                return None
            pending += [reader for reader in result.uses if reader not in seen]
            seen.update(dict.fromkeys(result.uses))
    return [node for node in seen if _is_end(node)]


def _is_done(node: DraftNode, ends: list[DraftNode]) -> bool:
    is_plain = node.op in COMPARISONS and node.operands[0].type not in ("BOOL", "INT32")
    is_lone = list(node.output.uses) == ends[:1] and ends[0].op in SELECTS and ends[0].output.is_float
    return (is_plain and is_lone) or (node.op in SELECTS and _is_end(node))


@fix(
    "masks-in-float",
    "Booleans become floats of 0 and 1, with a comparison of its own before each SELECT.",
    ops=(*BOOLEAN_OPS, *COMPARISONS, "CAST"),
    rank=10,
)
def masks_in_float(node: DraftNode, build: Builder) -> dict[Value, Value] | None:
    ends = ends_of(node)
    if not ends or _is_done(node, ends):
        return None
    masks, replacement = Masks(build), {}
    for end in ends:
        build.before, x, result = end, end.operands[0], end.output
        if end.op == "CAST":
            new = build.cast(masks.of(x), result.type)
        elif data_of(end)[0].type == "INT32" and is_exact_in_float(end):
            inputs = {0: masks.condition(x), **floats_for(build, end)}
            new = build.cast(redone(build, end, inputs, "FLOAT32")[0], "INT32")
        else:
            new = redone(build, end, {0: masks.condition(x)})[0]
        replacement[result] = new
    return replacement
