"""Comparisons and SELECT as float arithmetic, for a delegate that has no booleans."""

import numpy as np

from tflite_partition.draft.arrays import real_array
from tflite_partition.draft.builder import Builder
from tflite_partition.draft.emitter import CannotBuild
from tflite_partition.draft.graph import DraftNode, Value
from tflite_partition.transforms.fixes.arithmetic.masks import BOOLEAN_OPS, Masks, ends_of
from tflite_partition.transforms.fixes.arithmetic.operands import COMPARISONS, MOVES, SELECTS, is_weights
from tflite_partition.transforms.fixes.rule import Skip, fix

# From finite operands these give finite results, short of an overflow. DIV, EXP, LOG and SQRT do not.
_FINITE_OPS = frozenset({
    *MOVES, *SELECTS, *COMPARISONS, *BOOLEAN_OPS, "ABS", "ADD", "AVERAGE_POOL_2D", "BATCH_MATMUL", "CAST",
    "CEIL", "CONV_2D", "COS", "DEPTHWISE_CONV_2D", "DEQUANTIZE", "ELU", "FLOOR", "FULLY_CONNECTED", "GELU",
    "HARD_SWISH", "LEAKY_RELU", "LOGISTIC", "MAXIMUM", "MAX_POOL_2D", "MEAN", "MINIMUM", "MUL", "NEG",
    "PRELU", "REDUCE_MAX", "REDUCE_MIN", "RELU", "RELU6", "RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR", "SIN",
    "SOFTMAX", "SQUARE", "SQUARED_DIFFERENCE", "SUB", "SUM", "TANH", "TRANSPOSE_CONV",
})  # fmt: skip
_MOST_VALUES, _MOST_CHECKED = 8192, 1 << 16  # a larger constant is a layer's weights, and stays unread
_LARGEST_CONSTANT = 1e18  # its square is finite
_MAY_HIDE = Skip("it may be there to hide a NaN or an infinity, which a product would spread")


class _Blends(Masks):
    def _of_results(self, node: DraftNode, depth: int) -> list[Value]:
        build, x = self._build, node.operands[0]
        if x.type == "BOOL" and node.op not in (*COMPARISONS, *SELECTS):
            return super()._of_results(node, depth)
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


def _stays_finite(ends: list[DraftNode]) -> bool:
    pending = [value for node in ends for value in node.operands]
    seen = set(pending)
    while pending:
        node = (value := pending.pop()).producer
        if is_weights(value):
            array = real_array(value) if value.elements <= _MOST_CHECKED else None
            if array is not None and not (np.abs(array.astype(float)) <= _LARGEST_CONSTANT).all():
                return False
        elif node:
            is_test_for_nan = node.op in COMPARISONS and node.inputs[0] is node.inputs[1]
            if node.op not in _FINITE_OPS or is_test_for_nan or len(seen) > _MOST_VALUES:
                return False
            pending += [each for each in node.operands if each not in seen]
            seen.update(node.operands)
    return True


@fix(
    "select-as-product",
    "Comparisons of floats become masks of 0 and 1, and SELECT a sum of products with them.",
    ops=COMPARISONS,
    error="exact for finite inputs",
    rank=11,
)
def select_as_product(node: DraftNode, build: Builder) -> dict[Value, Value] | Skip | None:
    ends = ends_of(node)
    if not ends or any(end.output.type != "FLOAT32" for end in ends) or node.operands[0].type != "FLOAT32":
        return None
    if build.graph not in build.draft.entry_graphs() or not _stays_finite(ends):
        return _MAY_HIDE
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
