"""Comparisons and SELECT as float arithmetic, for a delegate that has no booleans."""

from tflite_partition.draft.builder import Builder
from tflite_partition.draft.emitter import CannotBuild
from tflite_partition.draft.graph import DraftNode, Value
from tflite_partition.transforms.fixes.arithmetic.masks import Masks, ends_of
from tflite_partition.transforms.fixes.arithmetic.operands import COMPARISONS, SELECTS
from tflite_partition.transforms.fixes.arithmetic.ranges import is_finite
from tflite_partition.transforms.fixes.rule import Skip, fix

_MAY_NOT_BE_FINITE = "its values may be infinite or NaN, which a product would spread"


class _Blends(Masks):
    def _of_results(self, node: DraftNode, depth: int) -> list[Value]:
        build, x = self._build, node.operands[0]
        if x.type == "BOOL" and node.op not in (*COMPARISONS, *SELECTS):
            return super()._of_results(node, depth)
        if not all(is_finite(value) for value in node.operands if value.is_float):
            raise CannotBuild(_MAY_NOT_BE_FINITE)
        if node.op == "CAST" and x.type == "FLOAT32":
            return [self._is_positive(build.op("ABS", x))]
        if node.op not in COMPARISONS or x.type != "FLOAT32":
            raise CannotBuild("its condition is not a comparison of floats")
        y = node.operands[1]
        excess = build.sub(y, x) if node.op in ("LESS", "GREATER_EQUAL") else build.sub(x, y)
        mask = self._is_positive(build.op("ABS", excess) if node.op in ("EQUAL", "NOT_EQUAL") else excess)
        return [mask if node.op in ("GREATER", "LESS", "NOT_EQUAL") else build.sub(1, mask)]

    def _is_positive(self, x: Value) -> Value:
        return self._build.op("CEIL", self._build.minimum(self._build.maximum(x, 0), 1))


@fix(
    "select-as-product",
    "Comparisons of finite floats become masks of 0 and 1, and SELECT a sum of products with them.",
    ops=COMPARISONS,
    rank=11,
)
def select_as_product(node: DraftNode, build: Builder) -> dict[Value, Value] | Skip | None:
    ends = ends_of(node)
    if not ends or any(end.output.type != "FLOAT32" for end in ends) or node.operands[0].type != "FLOAT32":
        return None
    if not all(is_finite(value) for end in ends for value in end.operands[1:]):
        return Skip(_MAY_NOT_BE_FINITE)
    masks, replacement = _Blends(build), {}
    for end in ends:
        build.before = end
        result = mask = masks.of(end.operands[0])
        if end.op in SELECTS:
            _, yes, no = end.operands
            if end.op == "SELECT":  # its condition may stand for whole rows
                mask = build.reshape(mask, mask.shape + (1,) * (yes.rank - mask.rank))
            result = build.add(build.mul(yes, mask), build.mul(no, build.sub(1, mask)))
        replacement[end.output] = result
    return replacement
