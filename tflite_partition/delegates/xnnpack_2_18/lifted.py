"""The rules of 2.18 that later versions have lifted."""

import re
from struct import unpack

from tflite_partition.delegates import checks
from tflite_partition.delegates.checks import INPUT, OUTPUT, each, each_of_type, either, inputs
from tflite_partition.delegates.evidence import Found, wrong_shape, wrong_version
from tflite_partition.delegates.operands import operand, result, values
from tflite_partition.delegates.rule import About, Rule
from tflite_partition.delegates.scope import Scope
from tflite_partition.delegates.xnnpack.common import FLOAT32_OR_8_BIT, shapes
from tflite_partition.delegates.xnnpack.filters import FILTER, filter_quantization, misquantized
from tflite_partition.delegates.xnnpack.options import mediapipe_options
from tflite_partition.delegates.xnnpack.quantization import (
    EIGHT_BIT,
    ZERO_POINTS,
    affine,
    invalid_parameters,
    invalid_scale,
)
from tflite_partition.graph.model import Node, Tensor
from tflite_partition.graph.schema import DType, Op

_CLAMPS = range(4)  # the runtime's codes of activations
_SPARSE_VERSION = 8
_FILTER_TYPES = (*FLOAT32_OR_8_BIT, "INT4")


def _not_per_channel(slope: Tensor) -> Found:
    return None if slope.shape and all(size == 1 for size in slope.shape[:-1]) else wrong_shape(slope)


def _open_size(node: Node, scope: Scope) -> Found:
    sizes = values(node, scope, 2)
    return f"sizes are {list(sizes)}" if min(sizes, default=1) < 1 else None


def _is_not_the_rank(node: Node, scope: Scope) -> Found:
    """The delegate means to compare each parameter's length with the rank, and takes its first value."""
    rank = operand(node, scope, 0).rank
    firsts = [each for position in (1, 2, 3) for each in values(node, scope, position)[:1]]
    if firsts != [rank] * 3:
        return f"they are {firsts} for rank {rank}"
    return "end_mask is set" if node.options.get("end_mask", 0) & 1 else None


def _invalid_filter(weights: Tensor) -> Found:
    """Per channel, a zero point other than 0 passes here, and fails later."""
    found = affine(weights)
    if found and len(found.scales) > 1 and found.zero_points[0] in ZERO_POINTS[weights.type]:
        return invalid_scale(found.scales)
    return invalid_parameters(weights)


def _negative_overrun(node: Node, scope: Scope) -> Found:
    """The delegate checks two rows of paddings, however many there are."""
    paddings = operand(node, scope, 1)
    if paddings.shape != (1, 2) or paddings.data is None:
        return None
    least = min(scope.cached(_after_paddings).get(bytes(paddings.data), (0,)))
    return f"one is {least}" if least < 0 else None


def _after_paddings(scope: Scope) -> dict[bytes, tuple[int, int]]:
    """The two numbers after each single row of paddings, found in the file by its length and bytes."""
    paddings = (scope.input(node, 1) for node in scope.nodes if node.op == Op.PAD)
    rows = {bytes(each.data) for each in paddings if each and each.shape == (1, 2) and each.data is not None}
    found: dict[bytes, tuple[int, int]] = {}
    for match in re.finditer(rb"\x08\0\0\0(?=(.{8})(.{8}))", scope.model.data, re.DOTALL):
        if match[1] in rows:
            found.setdefault(match[1], unpack("<2i", match[2]))
            if len(found) == len(rows):
                break
    return found


def _other_activation(node: Node, scope: Scope) -> Found:
    code = mediapipe_options(node)["activation"]
    return None if code in _CLAMPS else f"activation code is {code}"


def is_quantized(node: Node, scope: Scope) -> bool:
    return operand(node, scope, 0).type != DType.FLOAT32


def _other_axes(node: Node, scope: Scope) -> Found:
    axes = values(node, scope, 1)
    return None if sorted(axes) in ([2], [1, 2]) else f"axes are {list(axes)}"


def _other_output(node: Node, scope: Scope) -> Found:
    output = result(node, scope)
    rank = 4 if node.options.get("keep_dims") else 4 - len(values(node, scope, 1))
    return None if output.rank == rank else wrong_shape(output)


EXACT_GELU = Rule("gelu-exact", "GELU is not approximate.", checks.option("approximate", lambda on: not on))
SLOPE_SHAPE = Rule(
    "prelu-slope",
    "The slope is no scalar, and varies along its last axis only.",
    each(inputs(1), _not_per_channel),
)
NOT_SPARSE_VERSION = Rule(
    "sparse-version",
    f"The op's version is not {_SPARSE_VERSION}, which stands for a sparse filter.",
    lambda node, scope: wrong_version(node) if node.version == _SPARSE_VERSION else None,
    About.VERSION,
)
NO_ADJOINT = Rule(
    "matmul-adj-x", "The left side is not transposed.", checks.option("adj_x", lambda on: not on)
)
POOL_ACTIVATION = Rule(
    "pool-activation", "The fused activation is NONE, RELU, RELU_N1_TO_1 or RELU6.", _other_activation
)
SLICE_SIZES = Rule("slice-sizes", "Each size is at least 1.", _open_size)
STRIDED_BOUNDS = Rule(
    "strided-slice-rank",
    "The first begin, end and stride all equal the rank, with no end mask: in practice, never.",
    _is_not_the_rank,
    About.SHAPE,
)
SPATIAL = (
    *shapes(INPUT, 4, 4),
    Rule("spatial-axes", "The axes are 1 and 2, or 2 alone.", _other_axes),
    Rule("reduced-rank", "The output has the rank that the axes imply.", _other_output, About.SHAPE),
)
FILLED_OUTPUT = Rule("empty-output", "Every dimension of the output is at least 1.", checks.not_empty(OUTPUT))
FILTER_VALUES = Rule(
    "quantization-values",
    "Scales are positive and normal, and zero points fit the type.",
    each_of_type(FILTER, EIGHT_BIT, _invalid_filter),
    About.OTHER_TYPE,
)
PAD_OVERRUN = Rule(
    "pad-rank-1",
    "At rank 1, the two numbers that follow the paddings in the file are not negative.",
    _negative_overrun,
    About.SHAPE,
)
MATRIX_FILTER = (
    Rule(
        "fully-connected-filter-type",
        f"The filter is {either(_FILTER_TYPES)}.",
        checks.types(FILTER, _FILTER_TYPES),
        About.DATA_TYPE,
    ),
    filter_quantization(
        each_of_type(FILTER, ("INT8", "UINT8", "INT4"), lambda weights: misquantized(weights, 0))
    ),
)
