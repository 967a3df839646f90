"""Convolutions, matrix products and pooling."""

from tflite_partition.delegates.evidence import Found
from tflite_partition.delegates.micro.kernels import common
from tflite_partition.delegates.micro.kernels.common import (
    ACTIVATION_RANGE,
    CONVERT_AGAIN,
    FLOAT,
    KEEPS_TYPE,
    QUANTIZED,
    UNARY,
    USUAL,
    input_type,
    operands,
    rank,
    scale,
    scale_count,
    shapes_fit,
)
from tflite_partition.delegates.micro.requirement import KernelCall, requirement
from tflite_partition.delegates.micro.shapes import matrix_product
from tflite_partition.delegates.rule import About, Effect, Rule, RuleTable, Stage, for_ops, only_if
from tflite_partition.graph.schema import DType
from tflite_partition.ops.sizes import item_at, quotient

_HYBRID_LOG = "Hybrid models are not supported on TFLite Micro."
_DENSE_LOG = "Input type: {0} with filter type: {1} not supported."
_FILTERS = {"FLOAT32": ("FLOAT32",), "INT8": ("INT8", "INT4"), "INT16": ("INT8",)}


def is_hybrid(call: KernelCall, data: int = 0) -> bool:
    return call.input(data).type == FLOAT and "INT" in call.input(1).type


def unless_hybrid(rule: Rule, data: int = 0) -> Rule:
    """So that one cause is not reported as two."""
    hybrid = not_hybrid(data).check
    return only_if(lambda node, scope: not hybrid(node, scope), rule)


def not_hybrid(data: int = 0) -> Rule:
    def demand(call: KernelCall) -> Found:
        found = f"the input is FLOAT32 and the weights are {call.input(1).type}"
        return found if is_hybrid(call, data) else None

    sentence = "Quantized weights have a quantized input: the model needs full integer quantization."
    return requirement(Stage.PREPARE, "hybrid-weights", sentence, demand, common.QUANTIZE_FULLY)


def _filter_type(data: int = 0, has_int4: bool = True) -> Rule:
    def demand(call: KernelCall) -> Found:
        given, weights = call.input(data).type, call.input(1).type
        fits = weights in _FILTERS.get(given, (weights,)) and (has_int4 or weights != "INT4")
        return None if fits else f"the input is {given} and the weights are {weights}"

    int4 = " INT8 may have INT4 too." if has_int4 else ""
    sentence = f"A FLOAT32 input has FLOAT32 weights, and an INT8 or INT16 input has INT8 weights.{int4}"
    return unless_hybrid(
        requirement(
            Stage.PREPARE,
            "filter-type",
            sentence,
            demand,
            "Quantize the weights to 8 bits.",
            about=About.OTHER_TYPE,
        ),
        data,
    )


def _filter_scales(axis: int, data: int = 0) -> Rule:
    def demand(call: KernelCall) -> Found:
        weights, count = call.input(1), scale_count(call.input(1))
        if not (count and weights.quantization and scale_count(call.input(data))):
            return "the input or the weights are not quantized"
        along = weights.quantization.dimension
        if count == 1 or (
            count == item_at(weights.shape, axis) == item_at(weights.shape, along)
            and weights.type != DType.UINT8
        ):
            return None
        return f"the weights have {count} scales along axis {along}"

    sentence = (
        "An integer input is quantized, and its weights have one scale, or one for each output channel."
    )
    rule = requirement(
        Stage.PREPARE, "filter-scales", sentence, demand, CONVERT_AGAIN, about=About.OTHER_TYPE
    )
    return rule.only_for(*QUANTIZED, "UINT8", at=data)


def _dense_scales(call: KernelCall) -> Found:
    weights, count = call.input(1), scale_count(call.input(1))
    if count < 2 or weights.quantization is None:
        return None
    fits = weights.type != DType.INT4 and count == item_at(weights.shape, weights.quantization.dimension)
    return (
        None if fits and call.input().type in QUANTIZED else f"the {weights.type} weights have {count} scales"
    )


def _bias_scale(call: KernelCall) -> Found:
    if 2 not in call.inputs or scale_count(call.input(1)) > 1:
        return None
    found, wanted, step = (
        scale(call.input(2)),
        scale(call.input()) * scale(call.input(1)),
        scale(call.output()),
    )
    return None if step and abs(found - wanted) / step <= 0.02 else f"its scale is {found:g}, not {wanted:g}"


def _symmetric_filter(call: KernelCall) -> Found:
    point = common.zero_point(call.input(1))
    return f"their zero point is {point}" if point else None


def _bias_type(call: KernelCall) -> Found:
    bias = call.optional(2)
    return f"the bias is {bias.type}" if bias and bias.type not in (DType.INT32, DType.INT64) else None


def _wide_bias(call: KernelCall) -> Found:
    bias = call.optional(2)
    return f"the bias is {bias.type}" if bias and bias.type != DType.INT64 else None


def _has_bias_for(call: KernelCall, at: int, channels: int) -> bool:
    return at not in call.inputs or call.input(at).elements == channels


def _convolves(call: KernelCall) -> bool:
    (batch, _, _, depth), (channels, _, _, group) = call.ranked(0, 4), call.ranked(1, 4)
    fits = call.output().rank == 4 and call.output().shape[::3] == (batch, channels)
    return (
        fits and channels >= quotient(depth, group) and not depth % group and _has_bias_for(call, 2, channels)
    )


def _convolves_by_depth(call: KernelCall) -> bool:
    (batch, _, _, depth), (_, _, _, channels) = call.ranked(0, 4), call.ranked(1, 4)
    fits = call.output().rank == 4 and call.output().shape[::3] == (batch, channels)
    return fits and channels == depth * call.option("depth_multiplier") and _has_bias_for(call, 2, channels)


def _convolves_back(call: KernelCall) -> bool:
    (batch, _, _, depth), (channels, _, _, taken) = call.ranked(2, 4), call.ranked(1, 4)
    fits = call.output().rank == 4 and call.output().shape[::3] == (batch, channels)
    return fits and depth == taken and _has_bias_for(call, 3, channels)


def _connects(call: KernelCall) -> bool:
    rows, units = item_at(call.input(1).shape, -2), item_at(call.output().shape, -1)
    return units == rows if call.input().type == FLOAT else units <= rows


def _multiplies(call: KernelCall) -> bool:
    """The kernel sets the output's shape itself, within the room that the file gives it."""
    shape = matrix_product(call)
    stored = call.scope.subgraph.tensors[call.output().index]
    return shape is not None and len(shape) <= stored.rank and call.output().elements == stored.elements


def _pools(call: KernelCall) -> bool:
    return (
        call.input().rank == call.output().rank == 4 and call.input().shape[::3] == call.output().shape[::3]
    )


_WEIGHTED = operands(2, optional=1)
_CHANNELS = "The tensors have rank 4, and agree on the batch and the channels."
_DENSE_SCALES = requirement(
    Stage.PREPARE,
    "filter-scales",
    "Weights with a scale for each unit are INT8.",
    _dense_scales,
    "Set converter._experimental_disable_per_channel_quantization_for_dense_layers = True.",
    about=About.OTHER_TYPE,
).only_for(*QUANTIZED, "UINT8")
_BIAS_SCALE = requirement(
    Stage.PREPARE,
    "bias-scale",
    "The bias's scale is the input's times the weights'.",
    _bias_scale,
    CONVERT_AGAIN,
    about=About.OTHER_TYPE,
).only_for(*QUANTIZED)
_SYMMETRIC_FILTER = (
    requirement(
        Stage.PREPARE,
        "filter-zero-point",
        "The weights' zero point is 0.",
        _symmetric_filter,
        CONVERT_AGAIN,
    )
    ._replace(effect=Effect.HAZARD)
    .only_for(*QUANTIZED)
)
_BIAS_TYPE = requirement(
    Stage.INVOKE,
    "bias-type",
    "An INT16 input has an INT32 or INT64 bias.",
    _bias_type,
    CONVERT_AGAIN,
    about=About.OTHER_TYPE,
).only_for("INT16")

_WIDE_BIAS = requirement(
    Stage.INVOKE,
    "bias-type",
    "An INT16 input has an INT64 bias.",
    _wide_bias,
    "Convert with an int64 bias.",
    about=About.OTHER_TYPE,
).only_for("INT16")

KERNELS: RuleTable = {
    **for_ops(
        "CONV_2D",
        _WEIGHTED,
        KEEPS_TYPE,
        not_hybrid().logging(_HYBRID_LOG),
        input_type(Stage.PREPARE, USUAL).logging(_HYBRID_LOG),
        _filter_type().logging(_HYBRID_LOG),
        _filter_scales(0),
        ACTIVATION_RANGE,
        _BIAS_TYPE,
        shapes_fit(Stage.INVOKE, _CHANNELS, _convolves).unchecked(),
    ),
    **for_ops(
        "DEPTHWISE_CONV_2D",
        _WEIGHTED,
        not_hybrid().logging(_HYBRID_LOG),
        _filter_type().logging(_HYBRID_LOG),
        input_type(Stage.INVOKE, USUAL),
        _filter_scales(3),
        _WIDE_BIAS.unchecked(),
        common.output_type(Stage.PREPARE, "INT8 INT16 UINT8").only_for(*QUANTIZED),
        ACTIVATION_RANGE,
        shapes_fit(Stage.INVOKE, _CHANNELS, _convolves_by_depth).unchecked(),
    ),
    **for_ops(
        "TRANSPOSE_CONV",
        operands(3, optional=1),
        not_hybrid(2).logging(_HYBRID_LOG),
        _filter_type(2, has_int4=False).logging(_HYBRID_LOG),
        input_type(Stage.INVOKE, USUAL, 2),
        _filter_scales(0, 2),
        ACTIVATION_RANGE,
        common.same_type(Stage.INVOKE, 2),
        shapes_fit(Stage.INVOKE, _CHANNELS, _convolves_back).unchecked(),
    ),
    **for_ops(
        "FULLY_CONNECTED",
        common.TWO_INPUTS,
        KEEPS_TYPE,
        not_hybrid().logging(_DENSE_LOG),
        _filter_type().logging(_DENSE_LOG),
        input_type(Stage.INVOKE, USUAL),
        _DENSE_SCALES,
        _BIAS_SCALE,
        _SYMMETRIC_FILTER,
        ACTIVATION_RANGE,
        shapes_fit(
            Stage.INVOKE, "The output's last dimension is the number of the weights' rows.", _connects
        ).unchecked(),
    ),
    **for_ops(
        "BATCH_MATMUL",
        common.BINARY,
        input_type(Stage.PREPARE, USUAL),
        not_hybrid(),
        unless_hybrid(common.same_type(Stage.PREPARE)),
        rank(Stage.PREPARE, 2, 5),
        rank(Stage.PREPARE, 2, 5, 1),
        common.symmetric(),
        shapes_fit(
            Stage.PREPARE, "The matrices multiply, and the output has room for the product.", _multiplies
        ),
    ),
    **for_ops(
        "AVERAGE_POOL_2D MAX_POOL_2D",
        common.ONE_INPUT,
        input_type(Stage.PREPARE, USUAL),
        common.same_quantization(Stage.PREPARE, 0, tolerance=1e-6).only_for(*QUANTIZED),
        shapes_fit(Stage.INVOKE, _CHANNELS, _pools).unchecked(),
    ),
    **for_ops(
        "L2_POOL_2D",
        UNARY,
        rank(Stage.PREPARE, 4, 4),
        common.IMAGE_OUTPUT,
        input_type(Stage.PREPARE, FLOAT),
        KEEPS_TYPE,
    ),
}
