"""Rules on the ops that move or resize elements."""

from collections.abc import Sequence
from math import prod

from tflite_partition.delegates import checks
from tflite_partition.delegates.ethos.tensors import height_and_width, source
from tflite_partition.delegates.evidence import Found, not_constant
from tflite_partition.delegates.operands import integers, operand, padded, result
from tflite_partition.delegates.rule import About, Rule
from tflite_partition.delegates.scope import Scope
from tflite_partition.graph.model import Node
from tflite_partition.graph.schema import DType, Op
from tflite_partition.ops.sizes import divides

# Rules on ops that move data: slices, transposes, gathers and their like.


_MAX_AXIS = 1 << 16
_MAX_TRANSPOSE_RANK = 8


def _strides(node: Node, scope: Scope) -> list[int]:
    """The stride along each input axis. Vela takes a new axis for one of the input's."""
    given, rank = integers(node, scope, 3), source(node, scope).rank
    strides, axis = [1] * rank, 0
    for position, stride in enumerate(given[:32]):
        if node.options.get("ellipsis_mask", 0) >> position & 1:
            axis = rank - (len(given) - position - 1)
        else:
            if 0 <= axis < rank:
                strides[axis] = stride
            axis += 1
    return strides


def _slice_strides(node: Node, scope: Scope) -> Found:
    strides = _strides(node, scope)
    *outer, height, width, depth = padded(strides)
    fits = min(height, width) >= 0 and all(stride == 1 for stride in (*outer, depth))
    return None if fits else f"strides are {strides}"


def _split_count(node: Node, scope: Scope) -> Found:
    count = node.options.get("num_splits", 0)
    return None if count == len(node.outputs) else f"num_splits is {count}, for {len(node.outputs)} outputs"


def _moved_axes(node: Node, scope: Scope) -> tuple[int, ...]:
    """The permutation from its first moved axis on, counted from the end: (-1, -2) swaps the last two."""
    order = integers(node, scope, 1)
    first = next((at for at, axis in enumerate(order) if axis != at), len(order))
    return tuple(axis - len(order) for axis in order[first:])


def _transposed(node: Node, scope: Scope) -> str:
    return f"shape is {list(source(node, scope).shape)}, permutation {list(integers(node, scope, 1))}"


def _within(shape: Sequence[int], most: Sequence[int]) -> bool:
    return all(size <= limit for size, limit in zip(shape, most, strict=True))


def _wide_transpose(node: Node, scope: Scope) -> Found:
    tensor = source(node, scope)
    if tensor.type != DType.INT32:
        return None
    batch, height, width, depth = shape = padded(tensor.shape)[-4:]
    allowed: dict[tuple[int, ...], bool] = {
        (): depth <= _MAX_AXIS // 2,
        (-2, -3, -1): _within(shape, (1, _MAX_AXIS, _MAX_AXIS, _MAX_AXIS // 4)),
        (-1, -2): max(batch * height, width, depth) <= _MAX_AXIS,
    }
    return None if tensor.rank <= 4 and allowed.get(_moved_axes(node, scope)) else _transposed(node, scope)


def _narrow_transpose(node: Node, scope: Scope) -> Found:
    tensor, moved = source(node, scope), _moved_axes(node, scope)
    if tensor.type == DType.INT32 or not moved:
        return None
    if len(moved) <= 3 and prod(tensor.shape[:-3]) == 1:
        fits = max(tensor.shape) <= _MAX_AXIS
    else:
        fits = not tensor.elements or prod(sorted(tensor.shape)[2:]) <= _MAX_AXIS
    return None if fits else _transposed(node, scope)


def _reversed_axes(node: Node, scope: Scope) -> Found:
    axes = integers(node, scope, 1)
    return f"axes are {list(axes)}" if axes else None


def _gather_axis(node: Node, scope: Scope) -> Found:
    axis, batch_dims = node.options.get("axis", 0), node.options.get("batch_dims", 0)
    from_start = axis + source(node, scope).rank if axis < 0 else axis
    return None if from_start == batch_dims else f"axis is {axis}, batch_dims is {batch_dims}"


def _scatter_indices(node: Node, scope: Scope) -> Found:
    indices = operand(node, scope, 0)
    data = indices.data
    if data is None:
        return not_constant("they are not constant")
    if indices.shape[-1] != 1:
        return f"their shape is {list(indices.shape)}"
    values = data[: len(data) // 4 * 4].cast("i")[: indices.elements]
    return "some are equal" if len(set(values)) < len(values) else None


SLICE_STRIDES = Rule(
    "slice-strides",
    "Strides are not negative, and are 1 except along height and width (the two axes before the last).",
    _slice_strides,
)
SPLIT_COUNT = Rule("split-count", "num_splits is the number of outputs.", _split_count)
PADDING_TYPE = Rule(
    "padding-type",
    "The paddings are INT32 or INT64.",
    checks.types(checks.inputs(1), ("INT32", "INT64")),
    About.DATA_TYPE,
)
TRANSPOSE_RANK = Rule(
    "transpose-rank",
    f"The rank is at most {_MAX_TRANSPOSE_RANK}.",
    checks.rank(checks.INPUT, 1, _MAX_TRANSPOSE_RANK),
    About.SHAPE,
)
U55_TRANSPOSE = (
    Rule(
        "transpose-int32",
        f"An INT32 transpose has rank at most 4, and moves nothing (depth at most {_MAX_AXIS // 2:,}), swaps "
        f"height and width (batch 1, depth at most {_MAX_AXIS // 4:,}) or swaps the last two axes; no axis, "
        f"nor batch times height, exceeds {_MAX_AXIS:,}.",
        _wide_transpose,
    ),
    Rule(
        "transpose-size",
        f"No axis exceeds {_MAX_AXIS:,}; if an axis before the last three moves or is above 1, neither does "
        "the product of all axes but the two shortest.",
        _narrow_transpose,
    ),
)
U55_REVERSE = Rule("reverse-axes", "No axis is reversed.", _reversed_axes)
U85_GATHER_AXIS = Rule("gather-axis", "The axis equals batch_dims.", _gather_axis)
U85_SCATTER_INDICES = Rule(
    "scatter-indices",
    "The indices are constant and distinct, and their last dimension is 1.",
    _scatter_indices,
)


# Rules on RESIZE_BILINEAR and RESIZE_NEAREST_NEIGHBOR.


_ALIGNED = "(with align_corners, sizes count 1 less)"


def _found(node: Node, scope: Scope) -> str:
    before, after = height_and_width(source(node, scope)), height_and_width(result(node, scope))
    modes = "".join(
        f" with {mode}" for mode in ("align_corners", "half_pixel_centers") if node.options.get(mode)
    )
    return f"it resizes {before[0]}x{before[1]} to {after[0]}x{after[1]}{modes}"


def _sizes(node: Node, scope: Scope) -> list[tuple[int, int]]:
    """(input, output) for the height and for the width."""
    return list(
        zip(height_and_width(source(node, scope)), height_and_width(result(node, scope)), strict=True)
    )


def _is_one_pixel(node: Node, scope: Scope) -> bool:
    return height_and_width(source(node, scope)) == (1, 1)


def _u55_factor(before: int, after: int, aligned: bool) -> float:
    if aligned and after == 1:
        return 1
    return (after - aligned) / (before - aligned) if before > aligned else float("inf")


def _u55_factors(node: Node, scope: Scope) -> Found:
    sizes = _sizes(node, scope)
    half_pixel = node.op == Op.RESIZE_BILINEAR and node.options.get("half_pixel_centers")
    if _is_one_pixel(node, scope) or (not half_pixel and all(before == after for before, after in sizes)):
        return None
    factors = [_u55_factor(*pair, bool(node.options.get("align_corners"))) for pair in sizes]
    is_line = any(after == factor == 1 for (_, after), factor in zip(sizes, factors, strict=True))
    is_even = factors[0] == factors[1] or (is_line and not half_pixel)
    return None if is_even and max(factors) in ((2,) if half_pixel else (2, 4, 8)) else _found(node, scope)


def _u85_fractions(node: Node, scope: Scope) -> list[tuple[int, int]]:
    aligned = node.options.get("align_corners")
    return [(a - 1, b - 1) if aligned and a > 1 else (a, b) for a, b in _sizes(node, scope)]


def _both_modes(node: Node, scope: Scope) -> Found:
    return (
        "both are set"
        if node.options.get("align_corners") and node.options.get("half_pixel_centers")
        else None
    )


def _u85_range(node: Node, scope: Scope) -> Found:
    is_centered = node.options.get("half_pixel_centers") or (
        node.op == Op.RESIZE_NEAREST_NEIGHBOR and not node.options.get("align_corners")
    )
    most = 1024 if is_centered else 2048
    fits = all(before and after and after // before <= most for before, after in _u85_fractions(node, scope))
    return None if fits else _found(node, scope)


def _u85_power_of_two(node: Node, scope: Scope) -> Found:
    fits = _is_one_pixel(node, scope) or all(
        divides(before, after) and (after // before).bit_count() == 1
        for before, after in _u85_fractions(node, scope)
    )
    return None if fits else _found(node, scope)


U55_RESIZE = Rule(
    "resize-factor",
    "Unless the input is one pixel, both axes grow by the same factor of 1, 2, 4 or 8, or one stays 1 long; "
    f"RESIZE_BILINEAR with half_pixel_centers doubles both {_ALIGNED}.",
    _u55_factors,
)
U85_RESIZE = (
    Rule("resize-modes", "At most one of align_corners and half_pixel_centers is set.", _both_modes),
    Rule(
        "resize-range",
        "Factors are above 0 and at most 2048; at most 1024 with half_pixel_centers, and for "
        f"RESIZE_NEAREST_NEIGHBOR without align_corners {_ALIGNED}.",
        _u85_range,
    ),
)
U85_POWER_OF_TWO = Rule(
    "resize-power-of-two",
    f"Unless the input is one pixel, each axis grows by a whole power of two {_ALIGNED}.",
    _u85_power_of_two,
)
