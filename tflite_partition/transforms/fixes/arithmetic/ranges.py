"""The values that a tensor can hold, whatever the model is fed."""

from itertools import product
from math import ceil, floor, inf, isfinite

import numpy as np

from tflite_partition.draft.arrays import DTYPES, real_array
from tflite_partition.draft.graph import DraftNode, Value
from tflite_partition.transforms.fixes.arithmetic.operands import MOVES, SELECTS, activation_of, data_of

Range = tuple[float, float]

INT32: Range = (-(2**31), 2**31 - 1)
EXACT_IN_FLOAT16: Range = (-2048, 2048)
_UNKNOWN: Range = (-inf, inf)
_MOST_DEPTH, _MOST_VALUES = 40, 400  # so that each question takes constant time
_PICKING = frozenset({*MOVES, *SELECTS, "CEIL", "FLOOR", "REDUCE_MAX", "REDUCE_MIN", "ROUND", "TOPK_V2"})
_CLAMPS: dict[str, Range] = {
    "LOGISTIC": (0, 1), "RELU6": (0, 6), "RELU_0_TO_1": (0, 1), "RELU_N1_TO_1": (-1, 1), "SIGN": (-1, 1),
    "TANH": (-1, 1),
}  # fmt: skip


def is_inside(inner: Range, outer: Range) -> bool:
    return outer[0] <= inner[0] and inner[1] <= outer[1]


def fits(value: Value, limits: Range) -> bool:
    return is_inside(_Search().range_of(value, 0), limits)


def _of_type(value: Value) -> Range:
    if value.type == "BOOL":
        return 0, 1
    if value.type not in DTYPES or DTYPES[value.type].kind not in "iu":
        return _UNKNOWN
    limits = np.iinfo(DTYPES[value.type])
    return limits.min, limits.max


def _longest_axis(value: Value) -> int:
    return max(value.shape, default=1) if value.is_static else int(INT32[1])


class _Search:
    def __init__(self) -> None:
        self._found: dict[Value, Range] = {}

    def range_of(self, value: Value, depth: int) -> Range:
        if value not in self._found:
            self._found[value] = whole = _of_type(value)
            if value.is_quantized or value.type in ("BFLOAT16", "COMPLEX64", "COMPLEX128", "FLOAT16"):
                return whole
            low, high = whole
            if (array := real_array(value)) is not None and array.size and not value.is_variable:
                low, high = array.min().item(), array.max().item()
            elif value.producer and depth < _MOST_DEPTH and len(self._found) < _MOST_VALUES:
                low, high = self._of_result(value.producer, value, depth + 1)
            if value.is_float:  # rounding never passes a whole number that float32 holds
                low = floor(low) if abs(low) <= 2**24 else -inf
                high = ceil(high) if abs(high) <= 2**24 else inf
            if is_inside((low, high), whole):  # otherwise it wraps around
                self._found[value] = low, high
        return self._found[value]

    def _of_result(self, node: DraftNode, value: Value, depth: int) -> Range:
        op = node.op
        if op in ("ARG_MAX", "ARG_MIN") or (op == "TOPK_V2" and value is not node.output):
            axis = node.operands[1].array if op != "TOPK_V2" else np.array(-1)
            x = node.operands[0]
            return 0, (x.shape[axis.item()] if axis is not None and x.is_static else _longest_axis(x)) - 1
        if op in ("SHAPE", "WHERE"):
            return 0, _longest_axis(node.operands[0])
        if op in _CLAMPS:
            return _CLAMPS[op]
        if op not in _PICKING and op not in _ARITHMETIC:
            return _UNKNOWN
        ranges = [self.range_of(each, depth) for each in data_of(node)]
        if op in _PICKING:
            return min(low for low, _ in ranges), max(high for _, high in ranges)
        return _arithmetic(node, ranges) if activation_of(node) == "NONE" else _UNKNOWN


_ARITHMETIC = frozenset({
    "ABS", "ADD", "CAST", "CUMSUM", "DIV", "FLOOR_DIV", "FLOOR_MOD", "MAXIMUM", "MINIMUM", "MUL", "NEG",
    "PAD", "RANGE", "RELU", "SUB", "SUM",
})  # fmt: skip


def _arithmetic(node: DraftNode, ranges: list[Range]) -> Range:
    op, (low, high), (other_low, other_high) = node.op, ranges[0], ranges[min(1, len(ranges) - 1)]
    if op in ("MAXIMUM", "MINIMUM"):
        pick = max if op == "MAXIMUM" else min
        return pick(low, other_low), pick(high, other_high)
    if op == "RELU":
        return max(low, 0), max(high, 0)
    if op == "FLOOR_MOD":
        return min(other_low, 0), max(other_high - (not node.output.is_float), 0)
    if not all(isfinite(end) for each in ranges for end in each):
        return _UNKNOWN
    if op in ("DIV", "FLOOR_DIV") and other_low < 1:
        return _UNKNOWN if node.output.is_float else (-max(-low, high), max(-low, high))
    if op in ("CUMSUM", "SUM"):
        x = node.operands[0]
        count = x.elements // (node.output.elements or 1) if op == "SUM" else _longest_axis(x)
        return (min(low, 0) * count, max(high, 0) * count) if x.is_static else _UNKNOWN
    products = [one * other for one, other in product((low, high), (other_low, other_high))]
    quotients = [low // max(other_low, 1), -(-high // max(other_low, 1)), 0]
    ends = {
        "ABS": [0, abs(low), abs(high)],
        "ADD": [low + other_low, high + other_high],
        "CAST": [low, high],
        "DIV": quotients,
        "FLOOR_DIV": quotients,
        "MUL": products,
        "NEG": [-low, -high],
        "PAD": [low, high, 0],
        "RANGE": [low, high, other_low, other_high],
        "SUB": [low - other_high, high - other_low],
    }[op]
    return min(ends), max(ends)
