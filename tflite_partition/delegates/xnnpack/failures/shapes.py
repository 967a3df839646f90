"""Faults that show when XNNPACK's operators are given their shapes."""

from itertools import zip_longest

from tflite_partition.delegates import checks
from tflite_partition.delegates.checks import Check
from tflite_partition.delegates.evidence import Found
from tflite_partition.delegates.operands import operand, values
from tflite_partition.delegates.rule import RuleTable, merged
from tflite_partition.delegates.scope import Scope
from tflite_partition.delegates.xnnpack.failures.copies import is_pointwise
from tflite_partition.delegates.xnnpack.failures.fault import CONVERT_AGAIN, IN_RESHAPE, fault, faults_for
from tflite_partition.graph.model import Node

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

COMMON: RuleTable = merged(
    faults_for("AVERAGE_POOL_2D MAX_POOL_2D", (EMPTY, checks.when(_has_a_window, _IMAGE))),
    faults_for("DEPTH_TO_SPACE SPACE_TO_DEPTH", (EMPTY, _IMAGE)),
    faults_for("SOFTMAX", (EMPTY, empty(slice(-1, None)))),
    faults_for("BATCH_MATMUL", (EMPTY, empty(slice(-2, None), 2)), (_EMPTY_BATCH, _broadcasts_empty_batch)),
)
FAULTS: RuleTable = merged(
    faults_for("BATCH_MATMUL", (_EMPTY_FILTER, _empty_hybrid_filter)),
    COMMON,
    faults_for("CONV_2D DEPTHWISE_CONV_2D RESIZE_BILINEAR", (EMPTY, _IMAGE)),
    faults_for("DEPTHWISE_CONV_2D", (_CHANNELS, _other_multiplier)),
    faults_for("CONV_2D DEPTHWISE_CONV_2D", (_WINDOW, _kernel_exceeds_input)),
    faults_for("MEAN REDUCE_MAX REDUCE_MIN SUM", (AXIS, axis_beyond_rank)),
)
