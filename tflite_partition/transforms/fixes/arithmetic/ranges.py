"""The values that a tensor can hold, whatever the model is fed."""

from itertools import product
from math import ceil, floor, inf, isfinite

import numpy as np

from tflite_partition.draft.arrays import DTYPES, real_array
from tflite_partition.draft.graph import DraftNode, Value
from tflite_partition.transforms.fixes.arithmetic.operands import (
    MOVES,
    SELECTS,
    activation_of,
    data_of,
    number_in,
)

Range = tuple[float, float]

INT32: Range = (-(2**31), 2**31 - 1)
EXACT_IN_FLOAT16: Range = (-2048, 2048)
FINITE_IN_FLOAT16: Range = (-65504, 65504)
LARGEST = float(np.finfo(np.float32).max)
_UNKNOWN: Range = (-inf, inf)
_MOST_DEPTH, _MOST_VALUES = 40, 400  # so that each question takes constant time
_MOST_SIGN_DEPTH = 6
_NEVER_NEGATIVE = frozenset({"ABS", "EXP", "SOFTMAX", "SQRT", "SQUARE", "SQUARED_DIFFERENCE"})
_KEEP_SIGN = frozenset({*MOVES, "ADD", "AVERAGE_POOL_2D", "MEAN", "MUL", "SUM"})
_PICKING = frozenset({*MOVES, *SELECTS, "CEIL", "FLOOR", "REDUCE_MAX", "REDUCE_MIN", "ROUND", "TOPK_V2"})
_CLAMPS: dict[str, Range] = {
    "LOGISTIC": (0, 1), "RELU6": (0, 6), "RELU_0_TO_1": (0, 1), "RELU_N1_TO_1": (-1, 1), "SIGN": (-1, 1),
    "TANH": (-1, 1),
}  # fmt: skip


def is_inside(inner: Range, outer: Range) -> bool:
    return outer[0] <= inner[0] and inner[1] <= outer[1]


def fits(value: Value, limits: Range) -> bool:
    return is_inside(_Search().range_of(value, 0), limits)


def is_finite(value: Value) -> bool:
    """It holds no NaN and no infinity, even in float16. An input of floats can hold both."""
    return is_inside(_Search(rules_out_nan=True).range_of(value, 0), FINITE_IN_FLOAT16)


def is_never_negative(value: Value, depth: int = 0) -> bool:
    """It may still be NaN or infinite."""
    node = value.producer
    if fits(value, (0, inf)):
        return True
    if node is None or not value.is_float or depth == _MOST_SIGN_DEPTH:
        return False
    if node.op in _NEVER_NEGATIVE or activation_of(node) in ("RELU", "RELU6"):
        return True
    if node.op == "MUL" and node.inputs[0] is node.inputs[1]:
        return True
    data = data_of(node) if node.op in _KEEP_SIGN else []
    return 0 < len(data) <= 2 and all(is_never_negative(each, depth + 1) for each in data)


def _of_type(value: Value) -> Range:
    if value.type == "BOOL":
        return 0, 1
    if value.type not in DTYPES or DTYPES[value.type].kind not in "iu":
        return _UNKNOWN
    limits = np.iinfo(DTYPES[value.type])
    return limits.min, limits.max


def _longest_axis(value: Value) -> int:
    return max(value.shape, default=1) if value.is_static else int(INT32[1])


def _wrapped_size(select: DraftNode) -> int | None:
    """The n of `x + n if x < 0 else x`, by which converters let an index count from the end."""
    test, wrapped, x = select.operands
    less, add = test.producer, wrapped.producer
    if x.is_float or not (less and add) or (less.op, add.op, activation_of(add)) != ("LESS", "ADD", "NONE"):
        return None
    narrow = x.producer.operands[0] if x.producer and x.producer.op == "CAST" else x
    same = (x, narrow) if narrow.type == "INT32" and x.type == "INT64" else (x,)
    if less.operands[0] not in same or add.operands[0] is not x or number_in(less.operands[1]) != 0:
        return None
    size = number_in(add.operands[1])
    return int(size) if size and size > 0 else None


class _Search:
    """The ranges leave NaN aside. With `rules_out_nan`, a value that may be NaN has no known range."""

    def __init__(self, rules_out_nan: bool = False) -> None:
        self._rules_out_nan = rules_out_nan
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
        if (
            op == "DEQUANTIZE"
            and (found := node.operands[0].quantization)
            and found.scales
            and found.zero_points
        ):
            low, high = _of_type(node.operands[0])
            reach = max(found.scales) * max(high - min(found.zero_points), max(found.zero_points) - low)
            return -reach, reach
        if self._rules_out_nan and value.is_float and not self._keeps_nan_out(node, depth):
            return _UNKNOWN
        if op in _CLAMPS:
            return _CLAMPS[op]
        if op not in _PICKING and op not in _ARITHMETIC:
            return _UNKNOWN
        ranges = [self.range_of(each, depth) for each in data_of(node)]
        if op in SELECTS and (size := _wrapped_size(node)):
            return ranges[1][0], max(ranges[1][1], size)
        if op in _PICKING:
            return min(low for low, _ in ranges), max(high for _, high in ranges)
        return _arithmetic(node, ranges) if activation_of(node) == "NONE" else _UNKNOWN

    def _keeps_nan_out(self, node: DraftNode, depth: int) -> bool:
        if node.op == "FLOOR_MOD" or not (
            node.op in _CLAMPS or node.op in _PICKING or node.op in _ARITHMETIC
        ):
            return False
        return all(isfinite(end) for each in data_of(node) for end in self.range_of(each, depth))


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
