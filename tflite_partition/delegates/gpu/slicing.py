"""SLICE, STRIDED_SLICE and DYNAMIC_UPDATE_SLICE."""

from tflite_partition.delegates import checks
from tflite_partition.delegates.checks import EVERY_INPUT, INPUT, inputs
from tflite_partition.delegates.evidence import Found
from tflite_partition.delegates.gpu.common import (
    RANK_3_OR_4,
    computed,
    dense,
    int32_parameters,
    known_parameters,
)
from tflite_partition.delegates.gpu.quantization import per_tensor
from tflite_partition.delegates.operands import pair
from tflite_partition.delegates.rule import About, Rule, RuleTable
from tflite_partition.delegates.scope import Scope
from tflite_partition.graph.model import Node, Tensor


def _mask(name: str) -> Rule:
    check = checks.option(name, lambda mask: mask == 0)
    return Rule(
        f"slice-{name.removesuffix('_mask').replace('_', '-')}", f"{name} is 0.", check, About.SLICE_MASK
    )


def _too_few_bounds(data: Tensor, begin: Tensor) -> Found:
    return None if data.rank - begin.elements in (0, 1) else f"it has {begin.elements}, at rank {data.rank}"


def _other_type(data: Tensor, update: Tensor) -> Found:
    return None if data.type == update.type else f"types are {data.type} and {update.type}"


def _backwards(strides: Tensor) -> Found:
    values = strides.values or ()
    return f"strides are {list(values)}" if any(stride <= 0 for stride in values) else None


def _unclamped_shape(node: Node, data: Tensor, bounds: list[tuple[int, int, int]]) -> list[int]:
    """A negative bound counts from the end, and none is clamped. Short bounds skip the first axis."""
    begin_mask, end_mask = node.options.get("begin_mask", 0), node.options.get("end_mask", 0)
    whole_axes = [(0, size, 1) for size in data.shape[: data.rank - len(bounds)]]
    shape = []
    for axis, (size, (begin, end, stride)) in enumerate(zip(data.shape, whole_axes + bounds, strict=False)):
        begin = 0 if begin_mask >> axis & 1 else begin + size * (begin < 0)
        end = size if end_mask >> axis & 1 else end + size * (end < 0)
        shape.append(int((end - begin + stride - 1) / stride) if stride else 0)
    return shape


def _bounds_outside(node: Node, scope: Scope) -> Found:
    data, result = scope.input(node, 0), scope.output(node)
    lists = [tensor.values if (tensor := scope.input(node, at)) else None for at in (1, 2, 3)]
    begin, end, strides = lists
    if not (data and result and begin and end and strides):
        return None
    shape = _unclamped_shape(node, data, list(zip(begin, end, strides, strict=False)))
    if shape == list(result.shape):
        return None
    return f"bounds are {list(begin)} to {list(end)}, on shape {list(data.shape)}"


_MASKS = [_mask(name) for name in ("ellipsis_mask", "new_axis_mask", "shrink_axis_mask")]
_NOT_SCALAR = Rule("scalar-input", "The input is not a scalar.", checks.rank(INPUT, 1, 4))

CLASSIC: RuleTable = {
    "SLICE": [RANK_3_OR_4],
    "STRIDED_SLICE": [*_MASKS, RANK_3_OR_4],
}

LITERT: RuleTable = {
    "SLICE": [computed(INPUT), _NOT_SCALAR, known_parameters(1, 2), int32_parameters(1, 2), dense(1, 2)],
    "STRIDED_SLICE": [
        *_MASKS,
        known_parameters(1, 2, 3),
        int32_parameters(1, 2, 3),
        dense(1, 2, 3),
        Rule(
            "slice-bound-count",
            "There are bounds for every axis, or for all but one.",
            pair(_too_few_bounds),
            About.SLICE_BOUNDS,
        ),
        Rule("slice-backwards", "Every stride is positive.", checks.each(inputs(3), _backwards)),
        Rule(
            "slice-bounds",
            "The bounds give the output's shape without being clamped.",
            _bounds_outside,
            About.SLICE_BOUNDS,
        ),
    ],
    "DYNAMIC_UPDATE_SLICE": [
        _NOT_SCALAR,
        int32_parameters(2),
        Rule(
            "update-type",
            "The update has the input's type; float16 weights count as FLOAT16.",
            pair(_other_type),
            About.DATA_TYPE,
        ),
        Rule(
            "constant-start",
            "The start indices are not a constant.",
            computed(inputs(2)).check,
        ),
        per_tensor(EVERY_INPUT),
    ],
}
