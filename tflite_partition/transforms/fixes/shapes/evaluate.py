"""What the CPU kernels would compute from constants. Where numpy might differ, there is no answer."""

from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from tflite_partition.draft.arrays import DTYPES, Array, real_array
from tflite_partition.draft.graph import DraftNode, Value
from tflite_partition.facts.prepare.operands import UNANSWERABLE
from tflite_partition.transforms.fixes.shapes.layers import convolved, product
from tflite_partition.transforms.fixes.shapes.moves import MOVES, ConstantCall, Evaluate

_COMPUTED_TYPES = frozenset({"BOOL", "FLOAT32", "INT32", "INT64"})
_LIMITS = {"RELU": (0, None), "RELU6": (0, 6), "RELU_N1_TO_1": (-1, 1), "RELU_0_TO_1": (0, 1)}
LINEAR_OPS = frozenset({"BATCH_MATMUL", "CONV_2D", "CONV_3D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED"})


def packed_source(value: Value) -> Value:
    """The constant behind a DEQUANTIZE of weights, or else the value itself."""
    producer = value.producer
    is_unpacked = (
        producer and producer.op == "DEQUANTIZE" and producer.operands and producer.operands[0].is_constant
    )
    return producer.operands[0] if producer and is_unpacked else value


def can_evaluate(node: DraftNode) -> bool:
    """Without reading any data."""
    if node.op not in EVALUATED_OPS:
        return False
    needed = 2 if node.op in LINEAR_OPS else 1 if node.op == "RESHAPE" else len(node.inputs)
    if None in node.inputs[:needed]:  # only a bias or a RESHAPE's shape may be left out
        return False
    for value in node.operands:
        source = packed_source(value)
        if source.data is None or source.is_variable:
            return False
    return bool(node.operands and node.results) and all(value.is_static for value in node.results)


def is_exact(node: DraftNode) -> bool:
    """numpy gives the kernel's own bits."""
    if any(value.is_float and packed_source(value).is_quantized for value in node.operands):
        return False
    return not (node.output.is_float and (node.op in _ROUNDED or node.op in LINEAR_OPS))


def evaluate(node: DraftNode) -> list[Array] | None:
    """The stored elements of each output, for a node of which `can_evaluate` holds."""
    arrays = [value and (real_array(value) if value.producer else value.array) for value in node.inputs]
    if any(value and array is None for value, array in zip(node.inputs, arrays, strict=True)):
        return None
    try:
        with np.errstate(all="raise", under="ignore"):
            found = (
                _moved(ConstantCall(node, arrays))
                if node.op in MOVES
                else _computed(ConstantCall(node, arrays))
            )
            outputs = zip(found if isinstance(found, list) else [found], node.outputs, strict=True)
            return [
                np.asarray(array, DTYPES[value.type]).reshape(value.shape)
                for array, value in outputs
                if value
            ]
    except UNANSWERABLE:
        return None


def _moved(call: ConstantCall) -> Any:
    data, move = MOVES[call.node.op]
    kinds = {(value.type, _scale(value)) for value in (*call.node.inputs[data], *call.node.outputs) if value}
    if len(kinds) > 1 or call.options.get("fused_activation_function", "NONE") != "NONE":
        raise ValueError("the kernel converts the elements")
    return move(call)


def _scale(value: Value) -> object:
    if not (value.is_quantized and value.quantization):
        return None
    scales, zero_points, _, details_type, _ = value.quantization
    if len(scales) > 1 or details_type:
        raise ValueError("the scales would have to move too")
    return scales, zero_points


def _computed(call: ConstantCall) -> Any:
    node = call.node
    if node.op in LINEAR_OPS and node.output.type == "FLOAT32" and not call.arrays[0].any():
        # An RNN's first state. Only the bias is left, however the kernel treats quantized weights.
        result = np.zeros(call.shape, np.float32) + _bias(call)
    elif any(value.is_quantized for value in node.operands + node.results):
        raise ValueError("the rounding depends on the kernel")
    elif node.op == "CAST":
        return _cast(call)
    elif all(value.type in _COMPUTED_TYPES for value in node.operands + node.results):
        result = np.asarray(_ARITHMETIC[node.op](call))
    else:
        raise ValueError("the kernels for other types have their own ways")
    if (activation := call.options.get("fused_activation_function", "NONE")) != "NONE":
        result = np.clip(result, *_LIMITS[activation])
    floats = [array for array in (*call.arrays, result) if array is not None and array.dtype.kind == "f"]
    if not all(np.isfinite(array).all() for array in floats):
        raise ValueError("some kernels clamp what is not finite")
    return result


def _cast(call: ConstantCall) -> Array:
    array, dtype = call.arrays[0], DTYPES[call.node.output.type]
    if "c" in (array.dtype.kind, dtype.kind):
        raise ValueError("complex numbers are left alone")
    result: Array = array.astype(dtype)
    if array.dtype.kind == "f" and dtype.kind in "iu" and (result != np.trunc(array)).any():
        raise ValueError("the number does not fit")
    return result


def _each(function: Callable[..., Any]) -> Evaluate:
    return lambda call: function(*call.arrays)


def _clipped(low: int, high: int | None) -> Evaluate:
    return lambda call: np.clip(call.arrays[0], low, high)


def _reduced(function: Callable[..., Any]) -> Evaluate:
    def evaluate(call: ConstantCall) -> Any:
        array, axes = call.arrays
        return function(
            array, tuple({range(array.ndim)[axis] for axis in axes.ravel()} if array.ndim else ())
        )

    return evaluate


def _floats(function: Evaluate) -> Evaluate:
    def evaluate(call: ConstantCall) -> Any:
        if call.arrays[0].dtype.kind != "f":
            raise ValueError("the integer kernel rounds in its own way")
        return function(call)

    return evaluate


def _divided(x: Array, y: Array) -> Any:
    return x / y if x.dtype.kind == "f" else np.sign(x) * np.sign(y) * (abs(x) // abs(y))


def _range(call: ConstantCall) -> Array:
    """The kernel adds the step again and again."""
    start, _, step = call.arrays
    steps = np.full(call.shape, step)
    steps[:1] = start
    return np.cumsum(steps, dtype=steps.dtype)


def _running_sum(call: ConstantCall) -> Array:
    array, axis = call.arrays[0], call.arrays[1].item()
    order = slice(None, None, -1 if call.options.get("reverse") else 1)
    rows = np.moveaxis(array, axis, 0)[order]
    if call.options.get("exclusive"):
        rows = np.concatenate([np.zeros_like(rows[:1]), rows[:-1]])
    return np.moveaxis(np.cumsum(rows, 0, rows.dtype)[order], 0, axis)


def _bias(call: ConstantCall) -> Any:
    return call.arrays[2] if len(call.arrays) > 2 and call.arrays[2] is not None else np.float32(0)


def _fully_connected(call: ConstantCall) -> Any:
    x, weights = call.arrays[:2]
    return product(x.reshape(-1, weights.shape[1]), weights.T) + _bias(call)


def _batch_matmul(call: ConstantCall) -> Any:
    sides = zip(call.arrays, ("adj_x", "adj_y"), strict=True)
    return product(*(array.swapaxes(-1, -2) if call.options.get(name) else array for array, name in sides))


def _softmax(call: ConstantCall) -> Any:
    powers = np.exp((call.arrays[0] - call.arrays[0].max(-1, keepdims=True)) * call.options.get("beta", 0))
    return powers / powers.sum(-1, keepdims=True)


_EXACT_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "ABS": np.abs, "ADD": np.add, "BITWISE_XOR": np.bitwise_xor, "BROADCAST_ARGS": np.broadcast_shapes,
    "CEIL": np.ceil, "DIV": _divided, "EQUAL": np.equal, "FLOOR": np.floor, "GREATER": np.greater,
    "GREATER_EQUAL": np.greater_equal, "LESS": np.less, "LESS_EQUAL": np.less_equal,
    "LOGICAL_AND": np.logical_and, "LOGICAL_NOT": np.logical_not, "LOGICAL_OR": np.logical_or,
    "MAXIMUM": np.maximum, "MINIMUM": np.minimum, "MUL": np.multiply, "NEG": np.negative,
    "NOT_EQUAL": np.not_equal, "ROUND": np.rint, "SIGN": np.sign, "SQRT": np.sqrt, "SQUARE": np.square,
    "SQUARED_DIFFERENCE": lambda x, y: np.square(x - y), "SUB": np.subtract, "WHERE": np.argwhere,
    "ZEROS_LIKE": np.zeros_like,
}  # fmt: skip
_EXACT: dict[str, Evaluate] = {
    **{op: _each(function) for op, function in _EXACT_FUNCTIONS.items()},
    **{op: _clipped(*limits) for op, limits in _LIMITS.items()},
    "ARG_MAX": lambda call: np.argmax(call.arrays[0], call.arrays[1].item()),
    "ARG_MIN": lambda call: np.argmin(call.arrays[0], call.arrays[1].item()),
    "CAST": _cast,
    "RANGE": _range,
    "REDUCE_ALL": _reduced(np.all),
    "REDUCE_ANY": _reduced(np.any),
    "REDUCE_MAX": _reduced(np.max),
    "REDUCE_MIN": _reduced(np.min),
}
# On floats, these may differ in the last bits.
_ROUNDED: dict[str, Evaluate] = {
    "ADD_N": lambda call: reduce(np.add, call.arrays),
    "BATCH_MATMUL": _floats(_batch_matmul),
    "CONV_2D": _floats(lambda call: convolved(call) + _bias(call)),
    "COS": _each(np.cos),
    "CUMSUM": _running_sum,
    "DEPTHWISE_CONV_2D": _floats(lambda call: convolved(call) + _bias(call)),
    "EXP": _each(np.exp),
    "FLOOR_DIV": _each(lambda x, y: np.floor(x.astype(float) / y) if x.dtype.kind == "f" else x // y),
    "FLOOR_MOD": _each(np.mod),
    "FULLY_CONNECTED": _floats(_fully_connected),
    "LOG": _each(np.log),
    "LOGISTIC": _each(lambda x: np.exp(-np.logaddexp(0, -x))),
    "MEAN": _floats(_reduced(np.mean)),
    "POW": _each(np.power),
    "REDUCE_PROD": _reduced(np.prod),
    "RSQRT": _each(lambda x: 1 / np.sqrt(x)),
    "SIN": _each(np.sin),
    "SOFTMAX": _softmax,
    "SUM": _reduced(np.sum),
    "TANH": _each(np.tanh),
}
_ARITHMETIC = _EXACT | _ROUNDED
EVALUATED_OPS = frozenset({*_ARITHMETIC, *MOVES, *LINEAR_OPS})
