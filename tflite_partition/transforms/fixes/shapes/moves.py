"""The ops that only move elements, on arrays. The output's shape is known by then."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from tflite_partition.draft.arrays import Array
from tflite_partition.draft.graph import DraftNode, Shape
from tflite_partition.draft.inference.context import Knowledge, NodeContext
from tflite_partition.facts.prepare.operands import by_op
from tflite_partition.facts.prepare.slices import slice_ranges, strided_slice


class ConstantCall(NamedTuple):
    """A node with its operands' elements."""

    node: DraftNode
    arrays: Sequence[Any]  # None for an operand that is left out

    @property
    def shape(self) -> Shape:
        return self.node.output.shape

    @property
    def options(self) -> Mapping[str, Any]:
        return self.node.options

    @property
    def axis(self) -> int:
        return int(self.options.get("axis", 0))


Evaluate = Callable[[ConstantCall], Any]  # an array, or a list with one for each output


def _sliced(call: ConstantCall) -> Array:
    op = NodeContext(call.node, Knowledge(guesses=False))
    array: Array = call.arrays[0]
    ranges = slice_ranges(op) if call.node.op == "SLICE" else strided_slice(op)[0]
    if any(each and not 0 <= each[0] < size for each, size in zip(ranges, array.shape, strict=True)):
        raise IndexError("the slice starts outside its input")
    picks = [slice(r.start, r.stop if r.stop >= 0 else None, r.step) if r else slice(0) for r in ranges]
    return array[(*picks, ...)]


def _indices(array: Array) -> Array:
    if array.size and array.min() < 0:
        raise IndexError("the kernels do not count from the end")
    return array


def _gather(call: ConstantCall) -> Array:
    if call.options.get("batch_dims"):
        raise LookupError("batches are not evaluated")
    return np.asarray(np.take(call.arrays[0], _indices(call.arrays[1]), call.axis))


def _pad(call: ConstantCall) -> Array:
    array, widths, *rest = call.arrays
    quantization = call.node.output.quantization if call.node.output.is_quantized else None
    filler = (
        rest[0].item() if rest and rest[0] is not None else quantization.zero_points[0] if quantization else 0
    )
    return np.pad(array, widths, constant_values=filler)


def _select(call: ConstantCall) -> Any:
    condition, x, y = call.arrays
    if call.node.op == "SELECT" and condition.ndim == 1 and x.ndim > 1:  # it picks whole rows
        condition = condition.reshape(-1, *[1] * (x.ndim - 1))
    return np.where(condition, x, y)


def _one_hot(call: ConstantCall) -> Any:
    indices, depth, on, off = call.arrays
    return np.moveaxis(
        np.where(indices[..., None] == np.arange(depth.item()), on.item(), off.item()), -1, call.axis
    )


def _split(call: ConstantCall, array: Array, axis: int) -> list[Array]:
    return np.split(array, np.cumsum([value.shape[axis] for value in call.node.results])[:-1], axis)


def _updated(call: ConstantCall) -> Array:
    whole, part, starts = call.arrays
    starts = np.clip(starts, 0, np.subtract(whole.shape, part.shape))
    result: Array = whole.copy()
    result[tuple(map(slice, starts, starts + part.shape))] = part
    return result


# With each op, the inputs whose elements end up in its outputs.
_FIRST, _SECOND, _ALL = slice(1), slice(1, 2), slice(None)
MOVES: dict[str, tuple[slice, Evaluate]] = by_op(
    {
        "EXPAND_DIMS RESHAPE SQUEEZE": (_FIRST, lambda call: call.arrays[0]),
        "TRANSPOSE": (_FIRST, lambda call: call.arrays[0].transpose(call.arrays[1])),
        "SLICE STRIDED_SLICE": (_FIRST, _sliced),
        "GATHER": (_FIRST, _gather),
        "GATHER_ND": (
            _FIRST,
            lambda call: call.arrays[0][tuple(np.moveaxis(_indices(call.arrays[1]), -1, 0))],
        ),
        "EMBEDDING_LOOKUP": (_SECOND, lambda call: call.arrays[1][_indices(call.arrays[0])]),
        "CONCATENATION": (
            _ALL,
            lambda call: np.concatenate(list(map(np.atleast_1d, call.arrays)), call.axis),
        ),
        "PACK": (_ALL, lambda call: np.stack(call.arrays, call.axis)),
        "UNPACK": (_FIRST, lambda call: list(np.moveaxis(call.arrays[0], call.axis, 0))),
        "SPLIT": (_SECOND, lambda call: _split(call, call.arrays[1], call.arrays[0].item())),
        "SPLIT_V": (_FIRST, lambda call: _split(call, call.arrays[0], call.arrays[2].item())),
        "TILE": (_FIRST, lambda call: np.tile(call.arrays[0], call.arrays[1])),
        "BROADCAST_TO": (_FIRST, lambda call: np.broadcast_to(call.arrays[0], call.shape)),
        "FILL": (_SECOND, lambda call: np.broadcast_to(call.arrays[1].reshape(()), call.shape)),
        "REVERSE_V2": (_FIRST, lambda call: np.flip(call.arrays[0], tuple(call.arrays[1].ravel()))),
        "PAD PADV2": (slice(0, 3, 2), _pad),
        "MIRROR_PAD": (
            _FIRST,
            lambda call: np.pad(call.arrays[0], call.arrays[1], call.options.get("mode", "REFLECT").lower()),
        ),
        "SELECT SELECT_V2": (slice(1, 3), _select),
        "ONE_HOT": (slice(2, 4), _one_hot),
        "DYNAMIC_UPDATE_SLICE": (slice(2), _updated),
    }
)
