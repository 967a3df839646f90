"""Matrix products and convolutions, on float arrays."""

from typing import Any

import numpy as np

from tflite_partition.draft.arrays import Array
from tflite_partition.transforms.fixes.shapes.moves import ConstantCall

_MOST_PRODUCTS = 2**28
_MOST_TAPS = 4096


def product(left: Array, right: Array) -> Any:
    if left.size * right.shape[-1] > _MOST_PRODUCTS:
        raise ValueError("it would take long")
    return left @ right


def convolved(call: ConstantCall) -> Array:
    """CONV_2D without groups, or DEPTHWISE_CONV_2D; before the bias."""
    x, weights = call.arrays[:2]
    is_depthwise, (_, height, width, _) = call.node.op == "DEPTHWISE_CONV_2D", weights.shape
    if np.prod(call.shape[:3], dtype=float) * weights.size > _MOST_PRODUCTS or height * width > _MOST_TAPS:
        raise ValueError("it would take long")
    if is_depthwise:
        x = np.repeat(x, weights.shape[3] // x.shape[3], 3)
    rows, columns = _positions(call, 1, "h"), _positions(call, 2, "w")
    x = np.pad(x, [(0, 0), (0, 1), (0, 1), (0, 0)])
    result = np.zeros(call.shape, np.float32)
    for row, column in np.ndindex(height, width):
        window, tap = x[:, rows[row][:, None], columns[column]], weights[:, row, column]
        result += window * tap if is_depthwise else window @ tap.T
    return result


def _positions(call: ConstantCall, axis: int, letter: str) -> Array:
    """For each tap and output, the input's position along the axis; -1 in the padding."""
    size, taps = call.arrays[0].shape[axis], call.arrays[1].shape[axis]
    starts = np.arange(call.shape[axis]) * call.options[f"stride_{letter}"]
    offsets = np.arange(taps) * call.options.get(f"dilation_{letter}_factor", 1)
    positions = offsets[:, None] + starts - max(starts[-1] + offsets[-1] + 1 - size, 0) // 2
    return np.where((positions >= 0) & (positions < size), positions, -1)
