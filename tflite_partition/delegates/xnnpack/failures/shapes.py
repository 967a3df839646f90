"""Faults that show when XNNPACK's operators get their shapes, and those of ops that move values."""

from itertools import zip_longest

from tflite_partition.delegates import checks
from tflite_partition.delegates.checks import Check
from tflite_partition.delegates.evidence import Found
from tflite_partition.delegates.operands import operand, result, values
from tflite_partition.delegates.rule import RuleTable, merged
from tflite_partition.delegates.scope import Scope
from tflite_partition.delegates.xnnpack.common import MAX_RANK
from tflite_partition.delegates.xnnpack.failures.fault import (
    CONVERT_AGAIN,
    IN_CREATE,
    IN_DEFINE,
    IN_RESHAPE,
    fault,
    faults_for,
)
from tflite_partition.delegates.xnnpack.failures.tensors import RANK, data_inputs
from tflite_partition.delegates.xnnpack.quantization import EIGHT_BIT, scale_and_zero_point
from tflite_partition.delegates.xnnpack.variables import first_values, value_of
from tflite_partition.graph.model import Node, Tensor
from tflite_partition.graph.schema import DType

# Faults of the ops that only move values, and of their parameters.


_SIZE_BOUND = 2**24

TYPES = fault("type-mismatch", "one type for its input and output", IN_DEFINE, CONVERT_AGAIN)
RESCALES = fault(
    "quantization-mismatch",
    "one scale and zero point for the values that it copies",
    IN_DEFINE,
    "Give them the same quantization, with a QUANTIZE beside the op where it has to change",
    "quantized",
)
PERMUTATION = fault("transpose-axes", "each axis once in the permutation", IN_DEFINE, CONVERT_AGAIN)
_RESIZE = fault(
    "resize-size", f"a new height and width from 1 to {_SIZE_BOUND - 1}", IN_DEFINE, "Resize to such a size"
)


def _operands(node: Node, scope: Scope) -> list[Tensor]:
    return [scope.tensors[index] for index in (*data_inputs(node), *node.outputs)]


def other_type(node: Node, scope: Scope) -> Found:
    tensors = scope.tensors
    wanted = tensors[node.outputs[0]].type
    for index in (*data_inputs(node), *node.outputs[1:]):
        if tensors[index].type != wanted:
            return f"tensor {index} is {tensors[index].type} and the output is {wanted}"
    return None


def _differ(first: Tensor, *others: Tensor) -> Found:
    wanted = scale_and_zero_point(first)
    for other in others:
        if (found := scale_and_zero_point(other)) != wanted:
            return "tensor {} has {:.9g} and {}; tensor {} has {:.9g} and {}".format(
                first.index, *wanted, other.index, *found
            )
    return None


def other_quantization(node: Node, scope: Scope) -> Found:
    return _differ(*_operands(node, scope)) if result(node, scope).type in EIGHT_BIT else None


def _variable_quantization(node: Node, scope: Scope) -> Found:
    """The first read or write stands for the variable."""
    value, first = value_of(node, scope), scope.cached(first_values).get(node.inputs[0])
    return _differ(first, value) if first and value and value.type in EIGHT_BIT else None


def is_pointwise(node: Node, scope: Scope) -> bool:
    """The delegate builds such a pool as a clamp."""
    return bool(node.options["filter_height"] == node.options["filter_width"] == 1)


def _is_windowed(node: Node, scope: Scope) -> bool:
    return not is_pointwise(node, scope)


def _is_copy(node: Node, scope: Scope) -> bool:
    """XNNPACK turns a clamp without bounds into a copy."""
    clamps = node.options["fused_activation_function"] in ("RELU", "RELU6", "RELU_N1_TO_1")
    return is_pointwise(node, scope) and not clamps


def _repeats_an_axis(node: Node, scope: Scope) -> Found:
    order = values(node, scope, 1) if scope.tensors[node.inputs[1]].type == DType.INT32 else ()
    axes = sorted(axis + len(order) if axis < 0 else axis for axis in order)
    return None if axes == list(range(len(order))) else f"it is {list(order)}"


def long_shape(node: Node, scope: Scope) -> Found:
    given = scope.input(node, 1)
    rank = given.elements if given else len(node.options.get("new_shape") or ())
    return f"the new shape has rank {rank}" if rank > MAX_RANK else None


def _unusable_size(node: Node, scope: Scope) -> Found:
    size = values(node, scope, 1)
    return None if all(0 < each < _SIZE_BOUND for each in size) else f"the size is {list(size)}"


_COPY = ((TYPES, other_type), (RESCALES, other_quantization))

COMMON_COPY_FAULTS: RuleTable = merged(
    faults_for("CONCATENATION DEPTH_TO_SPACE PAD SLICE SPACE_TO_DEPTH STRIDED_SLICE", *_COPY),
    faults_for("MAX_POOL_2D", *((rule, checks.when(_is_windowed, check)) for rule, check in _COPY)),
    faults_for("RESIZE_BILINEAR", (_RESIZE, _unusable_size), (RESCALES, other_quantization)),
    faults_for("RESHAPE", (RANK, long_shape), (TYPES, other_type)),
    faults_for("TRANSPOSE", (PERMUTATION, _repeats_an_axis), (TYPES, other_type)),
)
COPY_FAULTS: RuleTable = merged(
    COMMON_COPY_FAULTS,
    faults_for("SPLIT", *_COPY),
    faults_for("TRANSPOSE", (RESCALES, other_quantization)),
    faults_for("MAX_POOL_2D", (RESCALES._replace(log=IN_CREATE), checks.when(_is_copy, other_quantization))),
    faults_for("READ_VARIABLE ASSIGN_VARIABLE", (RESCALES, _variable_quantization)),
    faults_for("DIV MAXIMUM MINIMUM PRELU SOFTMAX SQUARED_DIFFERENCE", (TYPES, other_type)),
)


# Faults that show when XNNPACK's operators are given their shapes.


EMPTY = fault(
    "empty-tensor",
    "sizes of at least 1 outside the batch",
    IN_RESHAPE,
    "Remove the op, or give the model larger inputs",
    "empty",
)
_EMPTY_BATCH = EMPTY._replace(sentence="an empty batch not to be broadcast")
_EMPTY_FILTER = EMPTY._replace(sentence="a quantized filter to have a batch and columns").crashing()
_WINDOW = fault(
    "kernel-exceeds-input",
    "an input as large as the kernel, with VALID padding",
    IN_RESHAPE,
    "Give the model larger inputs",
)
_CHANNELS = fault(
    "filter-channels", "as many input channels as its filter and options imply", IN_RESHAPE, CONVERT_AGAIN
)
AXIS = fault("axis-range", "axes within the input's rank", IN_RESHAPE, CONVERT_AGAIN)


def empty(axes: slice, inputs: int = 1) -> Check:
    def check(node: Node, scope: Scope) -> Found:
        for index in node.inputs[:inputs]:
            if 0 in (shape := scope.tensors[index].shape)[axes]:
                return f"tensor {index} has shape {list(shape)}"
        return None

    return check


def _has_a_window(node: Node, scope: Scope) -> bool:
    return not is_pointwise(node, scope)


def _kernel_exceeds_input(node: Node, scope: Scope) -> Found:
    options, source, kernel = node.options, operand(node, scope, 0).shape, operand(node, scope, 1).shape
    if options["padding"] != "VALID" or len(source) != 4 or len(kernel) != 4:
        return None
    height = (kernel[1] - 1) * options["dilation_h_factor"] + 1
    width = (kernel[2] - 1) * options["dilation_w_factor"] + 1
    is_small = source[1] < height or source[2] < width
    return f"the input is {source[1]}x{source[2]} and the kernel {height}x{width}" if is_small else None


def _other_multiplier(node: Node, scope: Scope) -> Found:
    """The CPU kernel ignores the option, and works it out from the channels."""
    source, kernel = operand(node, scope, 0).shape, operand(node, scope, 1).shape
    multiplier = node.options["depth_multiplier"]
    if len(source) != 4 or len(kernel) != 4 or source[3] * multiplier == kernel[3]:
        return None
    return f"the input has {source[3]} and the filter {kernel[3]}, and depth_multiplier is {multiplier}"


def axis_beyond_rank(node: Node, scope: Scope) -> Found:
    rank, axes = operand(node, scope, 0).rank, values(node, scope, 1)
    return None if all(-rank <= axis < rank for axis in axes) else f"they are {list(axes)} for rank {rank}"


def _broadcasts_empty_batch(node: Node, scope: Scope) -> Found:
    left, right = (scope.tensors[index].shape for index in node.inputs[:2])
    sizes = zip_longest(reversed(left[:-2]), reversed(right[:-2]), fillvalue=1)
    is_wrong = (0 in left or 0 in right) and any(set(pair) == {0, 1} for pair in sizes)
    return f"the shapes are {list(left)} and {list(right)}" if is_wrong else None


def _empty_hybrid_filter(node: Node, scope: Scope) -> Found:
    left, right = (scope.tensors[index] for index in node.inputs[:2])
    if right.type == left.type or right.rank < 2:
        return None
    sizes = (*right.shape[:-2], right.shape[-2 if node.options.get("adj_y") else -1])
    return f"its shape is {list(right.shape)}" if 0 in sizes else None


_IMAGE = empty(slice(1, None))

COMMON_SHAPE_FAULTS: RuleTable = merged(
    faults_for("AVERAGE_POOL_2D MAX_POOL_2D", (EMPTY, checks.when(_has_a_window, _IMAGE))),
    faults_for("DEPTH_TO_SPACE SPACE_TO_DEPTH", (EMPTY, _IMAGE)),
    faults_for("SOFTMAX", (EMPTY, empty(slice(-1, None)))),
    faults_for("BATCH_MATMUL", (EMPTY, empty(slice(-2, None), 2)), (_EMPTY_BATCH, _broadcasts_empty_batch)),
)
SHAPE_FAULTS: RuleTable = merged(
    faults_for("BATCH_MATMUL", (_EMPTY_FILTER, _empty_hybrid_filter)),
    COMMON_SHAPE_FAULTS,
    faults_for("CONV_2D DEPTHWISE_CONV_2D RESIZE_BILINEAR", (EMPTY, _IMAGE)),
    faults_for("DEPTHWISE_CONV_2D", (_CHANNELS, _other_multiplier)),
    faults_for("CONV_2D DEPTHWISE_CONV_2D", (_WINDOW, _kernel_exceeds_input)),
    faults_for("MEAN REDUCE_MAX REDUCE_MIN SUM", (AXIS, axis_beyond_rank)),
)
