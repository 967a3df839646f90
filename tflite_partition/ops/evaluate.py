"""What the CPU kernels compute, on numpy arrays. Where numpy might differ from them, there is no answer.

These rules stand apart from the ops' records, since a report does not import numpy.
"""

from collections.abc import Callable, Sequence
from functools import reduce
from math import inf, prod
from typing import Any

import numpy as np

from tflite_partition.errors import NotKnown, Rejected
from tflite_partition.graph.schema import DType, Op
from tflite_partition.graph.types import FLOAT_TYPES, INDEX_TYPES, STRUCT_CODES
from tflite_partition.ops.definition import definition
from tflite_partition.ops.indexing import slice_ranges
from tflite_partition.ops.inference import check_operands, checked_shapes, output_values
from tflite_partition.ops.intervals import ACTIVATION_LIMITS
from tflite_partition.ops.traits import COPIES, DECIDES, LINEAR, RESHAPES, SELECTS
from tflite_partition.ops.view import AnyTensor, View

Array = np.ndarray[Any, Any]
DTYPES: dict[str, np.dtype[Any]] = {
    name: np.dtype(name.lower()).newbyteorder("<")
    for name in (*STRUCT_CODES, DType.COMPLEX64, DType.COMPLEX128)
}
ArrayRule = Callable[..., Any]  # from the view and an array for each input; gives a list for several outputs
_COMPUTED_TYPES = {"BOOL": "BOOL", "FLOAT32": "FLOAT32", "INT32": "INT32", "INT64": "INT32"}  # with their kin
_MOST_PRODUCTS, _MOST_TAPS = 2**28, 4096


def evaluate(op: View, arrays: Sequence[Array | None]) -> list[Array]:
    """The stored elements of each output. An operand that is left out is None. Raises NoAnswer."""
    check_operands(op)
    outputs = [op.output(place) for place in range(len(op.node.outputs))]
    if (op.node.op not in EVALUATED_OPS and op.node.op not in LINEAR) or any(
        each.type not in DTYPES for each in outputs
    ):
        raise NotKnown("no rule computes it")
    if [tuple(shape) for shape in checked_shapes(op)] != [each.shape for each in outputs]:
        raise Rejected("its outputs do not have the shapes that its inputs give")
    try:
        with np.errstate(all="raise", under="ignore"):
            found = _copied(op, arrays) if op.node.op in COPIES else _computed(op, arrays)
            pairs = zip(found if isinstance(found, list) else [found], outputs, strict=True)
            return [np.asarray(array, DTYPES[each.type]).reshape(each.shape) for array, each in pairs]
    except FloatingPointError as error:
        raise NotKnown("kernels differ in what they make of an overflow or a division by 0") from error


def _copied(op: View, arrays: Sequence[Array | None]) -> Any:
    data = [op.optional(place) for place in definition(op.node).data_places(len(arrays))]
    kinds = {
        (each.type, _scale(each)) for each in (*data, *map(op.output, range(len(op.node.outputs)))) if each
    }
    if len(kinds) > 1 or op.node.options.get("fused_activation_function", "NONE") != "NONE":
        raise NotKnown("the kernel converts the elements")
    return _RULES[op.node.op](op, *arrays)


def _scale(tensor: AnyTensor) -> object:
    if tensor.type in FLOAT_TYPES or tensor.quantization is None:
        return None
    scales, zero_points, _, details_type, _ = tensor.quantization
    if len(scales) > 1 or details_type:
        raise NotKnown("the scales would have to move too")
    return scales, zero_points


def _computed(op: View, arrays: Sequence[Any]) -> Any:
    node, tensors = op.node, [*op.inputs.values(), op.output()]
    if node.op in LINEAR and op.output().type == DType.FLOAT32 and not arrays[0].any():
        # An RNN's first state. Only the bias is left, however the kernel treats quantized weights.
        result = _biased(np.zeros(op.output().shape, np.float32), *arrays[2:])
    elif any(_scale(each) for each in tensors):
        raise NotKnown("the rounding depends on the kernel")
    elif node.op == Op.CAST:
        return _cast(op, *arrays)
    elif node.op in _RULES and _has_plain_types(op, tensors):
        result = np.asarray(_RULES[node.op](op, *arrays))
    else:
        raise NotKnown("the kernels for other types have their own ways")
    if (activation := node.options.get("fused_activation_function", "NONE")) != "NONE":
        result = _clipped(activation, result)
    floats = [array for array in (*arrays, result) if array is not None and array.dtype.kind == "f"]
    if not all(np.isfinite(array).all() for array in floats):
        raise NotKnown("some kernels clamp what is not finite")
    return result


def _has_plain_types(op: View, tensors: Sequence[AnyTensor]) -> bool:
    record = definition(op.node)
    types = {op.input(place).type for place in record.data_places(len(op.node.inputs))}
    if len(types) != 1 or any(each.type not in _COMPUTED_TYPES for each in tensors):
        return False
    is_tested = op.node.op in DECIDES and op.output().type in INDEX_TYPES  # any type has a largest or a zero
    return is_tested or _COMPUTED_TYPES[types.pop()] in (record.kernel_types or "INT32").split()


def _clipped(activation: str, x: Array) -> Any:
    if activation not in ACTIVATION_LIMITS:
        raise NotKnown("only some kernels apply this activation")
    low, high, _ = ACTIVATION_LIMITS[activation]
    return np.clip(x, low, high if high < inf else None)


# Ops that copy.


def _sliced(op: View, x: Array, *_: Array) -> Array:
    ranges = slice_ranges(op)
    if any(each and not 0 <= each[0] < size for each, size in zip(ranges, x.shape, strict=True)):
        raise Rejected("the slice starts outside its input")
    picks = [slice(r.start, r.stop if r.stop >= 0 else None, r.step) if r else slice(0) for r in ranges]
    return x[(*picks, ...)]


def _within(indices: Array, sizes: int | Sequence[int]) -> Array:
    """The kernels do not count from the end."""
    if indices.dtype.kind not in "iu" or ((indices < 0) | (indices >= np.array(sizes))).any():
        raise Rejected("an index lies outside its axis")
    return indices


def _gather(op: View, x: Array, indices: Array) -> Any:
    if op.option("batch_dims"):
        raise NotKnown("batches are not evaluated")
    return np.take(x, _within(indices, x.shape[op.option("axis")]), op.option("axis"))


def _widths(op: View, x: Array, paddings: Array) -> Array:
    if not x.ndim or not x.size or (paddings < 0).any():
        raise NotKnown("numpy does not pad as the kernel does")
    return paddings.reshape(-1, 2)


def _pad(op: View, x: Array, paddings: Array, value: Array | None = None) -> Array:
    quantization = op.output().quantization if _scale(op.output()) else None
    zero = quantization.zero_points[0] if quantization and quantization.zero_points else 0
    return np.pad(x, _widths(op, x, paddings), constant_values=zero if value is None else value.item())


def _select(op: View, condition: Array, x: Array, y: Array) -> Any:
    if op.node.op == Op.SELECT and condition.ndim == 1 and x.ndim > 1:  # it picks whole rows
        condition = condition.reshape(-1, *[1] * (x.ndim - 1))
    return np.where(condition, x, y)


def _one_hot(op: View, indices: Array, depth: Array, on: Array, off: Array) -> Any:
    rows = np.where(indices[..., None] == np.arange(depth.flat[0]), on.item(), off.item())
    return np.moveaxis(rows, -1, op.option("axis"))


def _split(op: View, x: Array, axis: Array) -> list[Array]:
    sizes = [op.output(place).shape[axis.flat[0]] for place in range(len(op.node.outputs))]
    return np.split(x, np.cumsum(sizes)[:-1], axis.flat[0])


def _updated(_: View, whole: Array, part: Array, starts: Array) -> Array:
    starts = np.clip(starts.ravel().astype(np.int64), 0, np.subtract(whole.shape, part.shape, dtype=np.int64))
    result: Array = whole.copy()
    result[tuple(map(slice, starts, starts + part.shape))] = part
    return result


# Ops that compute.


def _cast(op: View, x: Array) -> Array:
    dtype = DTYPES[op.output().type]
    if "c" in (x.dtype.kind, dtype.kind):
        raise NotKnown("complex numbers are left alone")
    result: Array = x.astype(dtype)
    if x.dtype.kind == "f" and dtype.kind in "iu" and (result != np.trunc(x)).any():
        raise NotKnown("the number does not fit")
    return result


def _reduced(function: Callable[..., Any]) -> ArrayRule:
    def rule(op: View, x: Array, axes: Array) -> Any:
        if function is np.mean and x.dtype.kind != "f":
            raise NotKnown("the integer kernel rounds in its own way")
        if not x.size and function in (np.max, np.min, np.mean):
            raise NotKnown("its input is empty")
        return function(x, tuple({axis % x.ndim for axis in axes.ravel()} if x.ndim else ()))

    return rule


def _position(function: Callable[..., Any]) -> ArrayRule:
    def rule(_: View, x: Array, axis: Array) -> Any:
        if not x.size:
            raise NotKnown("its input is empty")
        return function(x, axis.item())

    return rule


def _power(x: Array, y: Array) -> Any:
    if y.dtype.kind != "f" and (y < 0).any():
        raise Rejected("an integer's exponent is negative")
    return np.power(x, y)


def _range(op: View, start: Array, _: Array, step: Array) -> Array:
    """The kernel adds the step again and again."""
    steps = np.full(op.output().shape, step.flat[0])
    steps[:1] = start.flat[0]
    return np.cumsum(steps, dtype=steps.dtype)


def _running_sum(op: View, x: Array, axis: Array) -> Array:
    order = slice(None, None, -1 if op.option("reverse") else 1)
    rows = np.moveaxis(x, axis.item(), 0)[order]
    if op.option("exclusive"):
        rows = np.concatenate([np.zeros_like(rows[:1]), rows[:-1]])
    return np.moveaxis(np.cumsum(rows, 0, rows.dtype)[order], 0, axis.item())


def _softmax(op: View, x: Array) -> Any:
    powers = np.exp((x - x.max(-1, keepdims=True, initial=-np.inf)) * op.option("beta"))
    return powers / powers.sum(-1, keepdims=True)


def _biased(x: Array, bias: Array | None = None) -> Any:
    if bias is not None and (bias.size,) != x.shape[-1:]:
        raise Rejected("its bias does not fit its output")
    return x if bias is None else x + bias.ravel()


def _product(left: Array, right: Array) -> Any:
    if left.size * right.shape[-1] > _MOST_PRODUCTS:
        raise NotKnown("it would take long")
    return left @ right


def _batch_matmul(op: View, *sides: Array) -> Any:
    pairs = zip(sides, ("adj_x", "adj_y"), strict=True)
    return _product(*(side.swapaxes(-1, -2) if op.option(name) else side for side, name in pairs))


def _convolved(op: View, x: Array, weights: Array, bias: Array | None = None) -> Any:
    is_depthwise, (_, height, width, depth) = op.node.op == Op.DEPTHWISE_CONV_2D, weights.shape
    shape = op.output().shape
    if prod(shape[:3]) * weights.size > _MOST_PRODUCTS or not 0 < height * width <= _MOST_TAPS:
        raise NotKnown("it would take long")
    if is_depthwise:
        x = np.repeat(x, depth // x.shape[3], 3)
    if x.shape[3] != depth or (is_depthwise and len(weights) != 1):
        raise NotKnown("groups are not evaluated")
    rows, columns = _tap_positions(op, 1, "h"), _tap_positions(op, 2, "w")
    x = np.pad(x, [(0, 0), (0, 1), (0, 1), (0, 0)])
    result = np.zeros(shape, np.float32)
    for row, column in np.ndindex(height, width):
        window, tap = x[:, rows[row][:, None], columns[column]], weights[:, row, column]
        result += window * tap if is_depthwise else window @ tap.T
    return _biased(result, bias)


def _tap_positions(op: View, axis: int, letter: str) -> Array:
    """For each tap and output, the input's position along the axis; -1 in the padding."""
    size, taps = op.input(0).shape[axis], op.input(1).shape[axis]
    starts = np.arange(op.output().shape[axis]) * op.option(f"stride_{letter}")
    offsets = np.arange(taps) * op.option(f"dilation_{letter}_factor")
    positions = offsets[:, None] + starts - max(starts[-1] + offsets[-1] + 1 - size, 0) // 2
    return np.where((positions >= 0) & (positions < size), positions, -1)


def _plain(function: Callable[..., Any]) -> ArrayRule:
    return lambda _, *arrays: function(*arrays)


_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "ABS": np.abs, "ADD": np.add, "BITWISE_XOR": np.bitwise_xor, "CEIL": np.ceil, "COS": np.cos,
    "EQUAL": np.equal, "EXP": np.exp, "FLOOR": np.floor, "FLOOR_MOD": np.mod, "GREATER": np.greater,
    "GREATER_EQUAL": np.greater_equal, "LESS": np.less, "LESS_EQUAL": np.less_equal, "LOG": np.log,
    "LOGICAL_AND": np.logical_and, "LOGICAL_NOT": np.logical_not, "LOGICAL_OR": np.logical_or,
    "MAXIMUM": np.maximum, "MINIMUM": np.minimum, "MUL": np.multiply, "NEG": np.negative,
    "NOT_EQUAL": np.not_equal, "POW": _power, "ROUND": np.rint, "SIGN": np.sign, "SIN": np.sin,
    "SQRT": np.sqrt, "SQUARE": np.square, "SUB": np.subtract, "TANH": np.tanh, "WHERE": np.argwhere,
    "ZEROS_LIKE": np.zeros_like,
    "ADD_N": lambda *parts: reduce(np.add, parts),
    "DIV": lambda x, y: x / y if x.dtype.kind == "f" else np.sign(x) * np.sign(y) * (abs(x) // abs(y)),
    "EMBEDDING_LOOKUP": lambda indices, table: table[_within(indices, len(table))],
    "FLOOR_DIV": lambda x, y: np.floor(x.astype(float) / y) if x.dtype.kind == "f" else x // y,
    "GATHER_ND": lambda x, at: x[tuple(np.moveaxis(_within(at, x.shape[: at.shape[-1]]), -1, 0))],
    "LOGISTIC": lambda x: np.exp(-np.logaddexp(0, -x)),
    "REVERSE_V2": lambda x, axes: np.flip(x, tuple({axis % x.ndim for axis in axes.ravel()})),
    "RSQRT": lambda x: 1 / np.sqrt(x),
    "SQUARED_DIFFERENCE": lambda x, y: np.square(x - y),
    "TILE": lambda x, times: np.tile(x, times.ravel()),
    "TRANSPOSE": lambda x, order: x.transpose(order.ravel()),
}  # fmt: skip
_RULES: dict[str, ArrayRule] = {
    **{op: _plain(function) for op, function in _FUNCTIONS.items()},
    **dict.fromkeys(ACTIVATION_LIMITS, lambda op, x: _clipped(op.node.op, x)),
    **dict.fromkeys(RESHAPES, lambda op, x, *_: x),
    **dict.fromkeys(SELECTS, _select),
    "ARG_MAX": _position(np.argmax),
    "ARG_MIN": _position(np.argmin),
    "BATCH_MATMUL": _batch_matmul,
    "BROADCAST_ARGS": lambda op, *_: output_values(op),
    "BROADCAST_TO": lambda op, x, _: np.broadcast_to(x, op.output().shape),
    "CAST": _cast,
    "CONCATENATION": lambda op, *parts: np.concatenate(
        list(map(np.atleast_1d, parts)), op.option("axis") if parts[0].ndim else 0
    ),
    "CONV_2D": _convolved,
    "CUMSUM": _running_sum,
    "DEPTHWISE_CONV_2D": _convolved,
    "DYNAMIC_UPDATE_SLICE": _updated,
    "FILL": lambda op, _, x: np.broadcast_to(x.reshape(()), op.output().shape),
    "FULLY_CONNECTED": lambda op, x, weights, bias=None: _biased(
        _product(x.reshape(-1, weights.shape[1]), weights.T), bias
    ),
    "GATHER": _gather,
    "MEAN": _reduced(np.mean),
    "MIRROR_PAD": lambda op, x, paddings: np.pad(
        x, _widths(op, x, paddings), "reflect" if op.option("mode") == "REFLECT" else "symmetric"
    ),
    "ONE_HOT": _one_hot,
    "PACK": lambda op, *parts: np.stack(parts, op.option("axis")),
    "PAD": _pad,
    "PADV2": _pad,
    "RANGE": _range,
    "REDUCE_ALL": _reduced(np.all),
    "REDUCE_ANY": _reduced(np.any),
    "REDUCE_MAX": _reduced(np.max),
    "REDUCE_MIN": _reduced(np.min),
    "REDUCE_PROD": _reduced(np.prod),
    "SLICE": _sliced,
    "SOFTMAX": _softmax,
    "SPLIT": lambda op, axis, x: _split(op, x, axis),
    "SPLIT_V": lambda op, x, _, axis: _split(op, x, axis),
    "STRIDED_SLICE": _sliced,
    "SUM": _reduced(np.sum),
    "UNPACK": lambda op, x: list(np.moveaxis(x, op.option("axis"), 0)),
}
EVALUATED_OPS = frozenset(_RULES)
