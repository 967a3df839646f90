"""Booleans as floats of 0 and 1, for a delegate that has few ops on booleans, or none."""

from tflite_partition.draft.builder import Builder
from tflite_partition.draft.graph import DraftNode, Value
from tflite_partition.draft.new_nodes import CannotBuild
from tflite_partition.graph.schema import DType, Op
from tflite_partition.ops.intervals import Interval
from tflite_partition.ops.traits import COMPARES, MOVES, SELECTS
from tflite_partition.rewrite.conditions import float32
from tflite_partition.rewrite.rule import condition, pattern, rewrite
from tflite_partition.rewrite.rules.integers import TOO_LARGE, as_float, floats_for, is_exact_in_float

_ON_FLOATS = {
    "LOGICAL_AND": "MINIMUM", "LOGICAL_OR": "MAXIMUM", "REDUCE_ALL": "REDUCE_MIN", "REDUCE_ANY": "REDUCE_MAX",
}  # fmt: skip
_MASK_OPS = {*_ON_FLOATS, *MOVES, *SELECTS, *COMPARES, Op.CAST, Op.LOGICAL_NOT, Op.PAD}
_CLEAR_OF_ROUNDING = Interval(
    -2047, 2047
)  # whatever float16 makes of the other integer, it stays on its side
_MOST_NODES, _MOST_DEPTH = 1024, 40


class Masks:
    """Each mask is made where its boolean was, so that it comes before all of that one's readers."""

    def __init__(self, b: Builder) -> None:
        self._build, self._made = b, dict[Value, Value]()

    def of(self, x: Value, depth: int = 0) -> Value:
        b, node = self._build, x.producer
        if x in self._made:
            return self._made[x]
        if x.is_constant:
            return b.cast(x, DType.FLOAT32)
        is_known = node and node.op in _MASK_OPS
        if not (node and is_known and depth < _MOST_DEPTH and len(self._made) < _MOST_NODES):
            return b.select(x, 1, 0)
        reader, b.before = b.before, node
        self._made.update(zip(node.results, self._of_results(node, depth + 1), strict=True))
        b.before = reader
        return self._made[x]

    def condition(self, x: Value, depth: int = 0) -> Value:
        return self._build.binary(Op.GREATER, self.of(x, depth), 0.5)

    def _of_results(self, node: DraftNode, depth: int) -> list[Value]:
        b, x = self._build, node.operands[0]
        if node.op == Op.CAST:
            if x.type == DType.BOOL:
                return [self.of(x, depth)]
            real = x if x.is_float else as_float(b, x)
            return [b.select(b.binary(Op.NOT_EQUAL, real, 0), 1, 0)]
        inputs = {
            at: self.of(each, depth)
            for at in node.data_places
            if (each := node.operands[at]).type == DType.BOOL
        }
        if node.op in COMPARES:
            if x.type == DType.INT32:
                if not any(b.ranges.fits(each, _CLEAR_OF_ROUNDING) for each in node.operands):
                    raise CannotBuild(TOO_LARGE)
                inputs = floats_for(b, node)
            return [b.select(b.with_inputs(node, inputs)[0], 1, 0)]
        if node.op == Op.LOGICAL_NOT:
            return [b.sub(1, inputs[0])]
        if node.op in _ON_FLOATS:
            if not x.elements:
                raise CannotBuild("its input is empty")
            operands = [inputs.get(at, each) for at, each in enumerate(node.operands)]
            return [b.op(Op(_ON_FLOATS[node.op]), *operands, **node.options)]
        if node.op in SELECTS:
            inputs[0] = self.condition(x, depth)
        return b.with_inputs(node, inputs, DType.FLOAT32)


def _is_end(node: DraftNode) -> bool:
    return (
        node.op in (*SELECTS, Op.CAST)
        and node.operands[0].type == DType.BOOL
        and node.output.type != DType.BOOL
    )


def ends_of(start: DraftNode) -> list[DraftNode] | None:
    """The nodes that turn these booleans into numbers; None if anything else needs them."""
    seen, pending = {start: None}, [start]
    while pending:
        node = pending.pop()
        if _is_end(node):
            continue
        if node.op not in _MASK_OPS or len(seen) > _MOST_NODES or not node.graph:
            return None
        for result in node.results:
            if result.type != DType.BOOL or result in node.graph.outputs:
                return None
            pending += [reader for reader in result.uses if reader not in seen]
            seen.update(dict.fromkeys(result.uses))
    return [node for node in seen if _is_end(node)]


def _is_done(node: DraftNode, ends: list[DraftNode]) -> bool:
    is_plain = node.op in COMPARES and node.operands[0].type not in (DType.BOOL, DType.INT32)
    is_lone = list(node.output.uses) == ends[:1] and ends[0].op in SELECTS and ends[0].output.is_float
    return (is_plain and is_lone) or (node.op in SELECTS and _is_end(node))


@rewrite(
    "masks-in-float",
    "Booleans become floats of 0 and 1, with a comparison of its own before each SELECT.",
    ops=_MASK_OPS,
)
def masks_in_float(b: Builder, *_: Value) -> dict[Value, Value] | None:
    ends = ends_of(b.node)
    if not ends or _is_done(b.node, ends):
        return None
    masks, replacement = Masks(b), {}
    for end in ends:
        b.before, x, result = end, end.operands[0], end.output
        if end.op == Op.CAST:
            new = b.cast(masks.of(x), result.type)
        elif end.data[0].type == DType.INT32 and is_exact_in_float(b, end):
            inputs = {0: masks.condition(x), **floats_for(b, end)}
            new = b.cast(b.with_inputs(end, inputs, DType.FLOAT32)[0], DType.INT32)
        else:
            new = b.with_inputs(end, {0: masks.condition(x)})[0]
        replacement[result] = new
    return replacement


_MAY_NOT_BE_FINITE = "its values may be infinite or NaN, which a product would spread"


class _Blends(Masks):
    def _of_results(self, node: DraftNode, depth: int) -> list[Value]:
        b, x = self._build, node.operands[0]
        if x.type == DType.BOOL and node.op not in (*COMPARES, *SELECTS):
            return super()._of_results(node, depth)
        if not all(b.ranges.is_finite(value) for value in node.operands if value.is_float):
            raise CannotBuild(_MAY_NOT_BE_FINITE)
        if node.op == Op.CAST and x.type == DType.FLOAT32:
            return [self._is_positive(b.op(Op.ABS, x))]
        if node.op not in COMPARES or x.type != DType.FLOAT32:
            raise CannotBuild("its condition is not a comparison of floats")
        y = node.operands[1]
        excess = b.sub(y, x) if node.op in (Op.LESS, Op.GREATER_EQUAL) else b.sub(x, y)
        mask = self._is_positive(b.op(Op.ABS, excess) if node.op in (Op.EQUAL, Op.NOT_EQUAL) else excess)
        return [mask if node.op in (Op.GREATER, Op.LESS, Op.NOT_EQUAL) else b.sub(1, mask)]

    def _is_positive(self, x: Value) -> Value:
        return self._build.op(Op.CEIL, self._build.minimum(self._build.maximum(x, 0), 1))


@pattern
def _chooses_floats(b: Builder) -> bool:
    return {end.output.type for end in ends_of(b.node) or ()} == {DType.FLOAT32}


@condition(_MAY_NOT_BE_FINITE)
def _finite_choices(b: Builder) -> bool:
    return all(b.ranges.is_finite(value) for end in ends_of(b.node) or () for value in end.operands[1:])


@rewrite(
    "select-as-product",
    "Comparisons of finite floats become masks of 0 and 1, and SELECT a sum of products with them.",
    ops=COMPARES,
    needs=[float32, _chooses_floats, _finite_choices],
)
def select_as_product(b: Builder, *compared: Value) -> dict[Value, Value]:
    ends = ends_of(b.node) or []
    masks, replacement = _Blends(b), {}
    for end in ends:
        b.before = end
        result = mask = masks.of(end.operands[0])
        if end.op in SELECTS:
            _, yes, no = end.operands
            if end.op == Op.SELECT:  # its condition may stand for whole rows
                mask = b.reshape(mask, mask.shape + (1,) * (yes.rank - mask.rank))
            result = b.add(b.mul(yes, mask), b.mul(no, b.sub(1, mask)))
        replacement[end.output] = result
    return replacement
