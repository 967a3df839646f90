"""What 2.18 claims and cannot build: most of today's faults, and those that have been mended since."""

from tflite_partition.delegates import checks
from tflite_partition.delegates.checks import Check
from tflite_partition.delegates.evidence import Found
from tflite_partition.delegates.operands import operand, result, values
from tflite_partition.delegates.rule import Rule, merged
from tflite_partition.delegates.scope import Scope
from tflite_partition.delegates.xnnpack.common import FLOAT, FLOAT32_OR_8_BIT, MAX_RANK
from tflite_partition.delegates.xnnpack.failures import shapes, tensors, weighted
from tflite_partition.delegates.xnnpack.failures.fault import (
    CONVERT_AGAIN,
    IN_CREATE,
    IN_DATATYPE,
    IN_DEFINE,
    IN_RESHAPE,
    QUANTIZE_AGAIN,
    FaultBook,
    fault,
    faults_for,
)
from tflite_partition.delegates.xnnpack.failures.shapes import (
    COMMON_COPY_FAULTS,
    PERMUTATION,
    RESCALES,
    long_shape,
    other_quantization,
)
from tflite_partition.delegates.xnnpack.quantization import (
    EIGHT_BIT,
    affine,
    invalid_scale,
    ratio,
    scale,
    scale_and_zero_point,
)
from tflite_partition.delegates.xnnpack_2_18.rules import is_quantized
from tflite_partition.graph.model import Node, Tensor
from tflite_partition.graph.schema import DType

_MEAN_BOUND = 256
_UPDATE = "Use a later runtime"

_RANK = tensors.RANK._replace(log="failed to create XNNPACK Value for tensor {tensor}")
_INT4 = fault("int4-per-tensor", "an INT4 filter to have a scale for each channel", IN_DATATYPE, _UPDATE)
_RANGE = fault(
    "activation-quantization", "the output quantization that the converter gives it", IN_CREATE, CONVERT_AGAIN
)
_MEAN_SCALE = fault(
    "mean-scale",
    f"input scale over output scale to be at least 1/{_MEAN_BOUND} and below {_MEAN_BOUND}",
    IN_CREATE,
    QUANTIZE_AGAIN,
)
_MEAN_AXES = fault("mean-axes", "at least one axis, and none twice", IN_DEFINE, _UPDATE)
_COMPUTED = fault("computed-filter", "a quantized right side to be constant", IN_DEFINE, _UPDATE)
_SCALES = fault("matmul-scales", "one scale, or one for each column of each batch", IN_DEFINE, _UPDATE)
_SLICE = fault("slice-range", "a slice that lies within its input", IN_RESHAPE, _UPDATE)


def _tensor_fault(tensor: Tensor, scope: Scope) -> tuple[Rule, str] | None:
    found = None if tensor.type in FLOAT else affine(tensor)
    if found and tensor.type == DType.INT4 and len(found.scales) == 1:
        return _INT4, f"tensor {tensor.index} has one"
    if (
        found
        and tensor.type != DType.INT32
        and len(found.scales) > 1
        and not invalid_scale(found.scales)
        and {0, 8} >= set(found.zero_points)
    ):
        return None  # 8 is meant for INT4, and passes for INT8 too
    wrong = tensors.tensor_fault(tensor, scope)
    return (_RANK, wrong[1]) if wrong and wrong[0] is tensors.RANK else wrong


def _other_output_quantization(step: float, int8_zero_point: int) -> Check:
    def check(node: Node, scope: Scope) -> Found:
        output = result(node, scope)
        wanted = step, int8_zero_point + (128 if output.type == DType.UINT8 else 0)
        if output.type not in EIGHT_BIT or (found := scale_and_zero_point(output)) == wanted:
            return None
        return "scale and zero point are {:.9g} and {}, not {:.9g} and {}".format(*found, *wanted)

    return check


def _mean_scale(node: Node, scope: Scope) -> Found:
    found = ratio(scale(operand(node, scope, 0)), scale(result(node, scope)))
    return None if 1 / _MEAN_BOUND <= found < _MEAN_BOUND else f"it is {found:g}"


def _mean_axes(node: Node, scope: Scope) -> Found:
    rank, axes = operand(node, scope, 0).rank, values(node, scope, 1)
    distinct = {axis + rank if axis < 0 else axis for axis in axes}
    is_usable = axes and len(distinct) == len(axes) and all(0 <= axis <= rank for axis in distinct)
    return None if is_usable else f"the axes are {list(axes)} for rank {rank}"


def _computed_filter(node: Node, scope: Scope) -> Found:
    right = operand(node, scope, 1)
    return "it is computed" if right.type == DType.INT8 and not right.is_embedded else None


def _matmul_scales(node: Node, scope: Scope) -> Found:
    right = operand(node, scope, 1)
    found, depth = affine(right), right.shape[-1 if node.options.get("adj_y") else -2]
    count = len(found.scales) if found and right.type == DType.INT8 else 1
    return (
        None
        if count == 1 or count * depth == right.elements
        else f"there are {count} for {list(right.shape)}"
    )


def _empty_batch(node: Node, scope: Scope) -> Found:
    return shapes.empty(slice(-2), 2)(node, scope)


def _slice_range(node: Node, scope: Scope) -> Found:
    shape = operand(node, scope, 0).shape
    for begin, size, whole in zip(values(node, scope, 1), values(node, scope, 2), shape, strict=False):
        if begin < 0 or begin + size > whole:
            return f"it takes {size} from {begin} of {whole}"
    return None


def _overruns_shape(node: Node, scope: Scope) -> Found:
    """The delegate copies the new shape into room for six sizes before it looks at the output's rank."""
    source, given = scope.input(node, 0), scope.input(node, 1)
    is_reached = source and source.type in FLOAT32_OR_8_BIT and source.rank <= MAX_RANK
    return long_shape(node, scope) if is_reached and (given is None or given.is_embedded) else None


def _scalar(node: Node, scope: Scope) -> Found:
    return None if operand(node, scope, 1).elements else "it has none"


FAULTS = FaultBook(
    merged(tensors.QUANTIZE_CRASH, faults_for("RESHAPE", (tensors.RANK.crashing(), _overruns_shape))),
    _tensor_fault,
    merged(
        COMMON_COPY_FAULTS,
        weighted.CONVOLUTIONS,
        weighted.ATTENTION,
        faults_for("MAX_POOL_2D", (RESCALES, other_quantization)),
        faults_for("TRANSPOSE", (PERMUTATION, _scalar)),
        faults_for("LOGISTIC", (_RANGE, _other_output_quantization(1 / 256, -128))),
        faults_for("TANH", (_RANGE, _other_output_quantization(1 / 128, 0))),
        faults_for("MEAN", (_MEAN_AXES, _mean_axes), (_MEAN_SCALE, checks.when(is_quantized, _mean_scale))),
        faults_for("BATCH_MATMUL", (_SCALES, _matmul_scales), (_COMPUTED, _computed_filter)),
        faults_for(
            "FULLY_CONNECTED",
            (weighted.BIAS, weighted.unsuited_bias),
            (weighted.REQUANTIZATION, weighted.large_requantization),
        ),
    ),
    None,  # it overruns an array instead, with no error
    merged(
        shapes.COMMON_SHAPE_FAULTS,
        faults_for(
            "BATCH_MATMUL", (shapes.EMPTY._replace(sentence="no empty batch").crashing(), _empty_batch)
        ),
        faults_for("MEAN", (shapes.AXIS, shapes.axis_beyond_rank)),
        faults_for("SLICE", (_SLICE, _slice_range)),
    ),
)
