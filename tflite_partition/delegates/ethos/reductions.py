"""Rules on MEAN, ARG_MAX and SOFTMAX."""

from math import prod

from tflite_partition.delegates import checks
from tflite_partition.delegates.checks import INPUT
from tflite_partition.delegates.ethos.roles import height_and_width, source
from tflite_partition.delegates.evidence import Found
from tflite_partition.delegates.operands import integers, padded
from tflite_partition.delegates.rule import About, Rule
from tflite_partition.delegates.scope import Scope
from tflite_partition.graph.model import Node
from tflite_partition.ops.sizes import item_at

_MAX_MEAN_AXIS = 4096
_MEAN_BITS = {"INT8": 24, "UINT8": 23, "INT16": 16}  # so that the sum fits 32 bits
_MAX_ARG_MAX_DEPTH = 127
_MAX_SOFTMAX_ROWS = 1 << 16


def _reduced(node: Node, scope: Scope) -> dict[int, int]:
    """The size of each reduced axis; the last axis is -1."""
    shape = source(node, scope).shape
    axes = (axis - len(shape) if axis >= 0 else axis for axis in integers(node, scope, 1))
    return {axis: shape[axis] for axis in axes if -len(shape) <= axis < 0}


def _mean_batch(node: Node, scope: Scope) -> Found:
    batch = padded(source(node, scope).shape)[-4]
    return f"batch is {batch}" if batch > 1 else None


def _mean_depth(node: Node, scope: Scope) -> Found:
    shape = source(node, scope).shape
    return f"shape is {list(shape)}" if -1 in _reduced(node, scope) and 1 not in padded(shape)[1:4] else None


def _mean_axis(node: Node, scope: Scope) -> Found:
    longest = max((size for axis, size in _reduced(node, scope).items() if axis >= -4), default=0)
    return f"an axis is {longest:,} long" if longest > _MAX_MEAN_AXIS else None


def _mean_elements(node: Node, scope: Scope) -> Found:
    count = prod(_reduced(node, scope).values())
    bits = _MEAN_BITS.get(source(node, scope).type)
    return f"it averages {count:,}" if bits and count > 1 << bits else None


def _arg_max_depth(node: Node, scope: Scope) -> Found:
    depth = item_at(source(node, scope).shape, -1)
    return f"depth is {depth}" if depth > _MAX_ARG_MAX_DEPTH else None


def _arg_max_axis(node: Node, scope: Scope) -> Found:
    axes, rank = integers(node, scope, 1), source(node, scope).rank
    return f"axis is {axes[0]} of {rank}" if axes and axes[0] not in (-1, rank - 1) else None


def _softmax_rows(node: Node, scope: Scope) -> Found:
    rows = prod(height_and_width(source(node, scope)))
    return f"their product is {rows:,}" if rows > _MAX_SOFTMAX_ROWS else None


MEAN = (
    Rule("mean-batch", "The batch (the fourth dimension from the end) is 1.", _mean_batch),
    Rule("mean-depth", "The last axis is reduced only if height, width or depth is 1.", _mean_depth),
    Rule("mean-axis-size", f"No reduced axis is longer than {_MAX_MEAN_AXIS:,}.", _mean_axis),
    Rule(
        "mean-elements",
        "The number of values in each mean is at most "
        + checks.either(f"2^{bits} for {type}" for type, bits in _MEAN_BITS.items())
        + ".",
        _mean_elements,
    ),
)
U85_MEAN_TYPE = Rule(
    "mean-type",
    f"The input is {checks.either(_MEAN_BITS)}.",
    checks.types(INPUT, _MEAN_BITS),
    About.DATA_TYPE,
)
U55_ARG_MAX = (
    Rule("arg-max-axis", "The axis is the last one.", _arg_max_axis),
    Rule("arg-max-depth", f"The input's last dimension is at most {_MAX_ARG_MAX_DEPTH}.", _arg_max_depth),
)
SOFTMAX_ROWS = Rule(
    "softmax-size", f"The input's height times its width is at most {_MAX_SOFTMAX_ROWS:,}.", _softmax_rows
)
