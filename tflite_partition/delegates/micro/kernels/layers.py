"""Convolutions, matrix products and pooling."""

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
from tflite_partition.delegates.micro.requirement import KernelCall, Kernels, Requirement, kernel
from tflite_partition.delegates.micro.shapes import matrix_product
from tflite_partition.graph.schema import DType

_HYBRID_LOG = "Hybrid models are not supported on TFLite Micro."
_DENSE_LOG = "Input type: {0} with filter type: {1} not supported."
_FILTERS = {"FLOAT32": ("FLOAT32",), "INT8": ("INT8", "INT4"), "INT16": ("INT8",)}


def is_hybrid(call: KernelCall, data: int = 0) -> bool:
    return call.inputs[data].type == FLOAT and "INT" in call.inputs[1].type


def unless_hybrid(requirement: Requirement, data: int = 0) -> Requirement:
    """So that one cause is not reported as two."""
    return requirement._replace(
        demand=lambda call: None if is_hybrid(call, data) else requirement.demand(call)
    )


def not_hybrid(data: int = 0) -> Requirement:
    def demand(call: KernelCall) -> str | None:
        found = f"the input is FLOAT32 and the weights are {call.inputs[1].type}"
        return found if is_hybrid(call, data) else None

    sentence = "Quantized weights have a quantized input: the model needs full integer quantization."
    return Requirement("prepare", "hybrid-weights", sentence, demand, common.QUANTIZE_FULLY)


def _filter_type(data: int = 0, has_int4: bool = True) -> Requirement:
    def demand(call: KernelCall) -> str | None:
        given, weights = call.inputs[data].type, call.inputs[1].type
        fits = weights in _FILTERS.get(given, (weights,)) and (has_int4 or weights != "INT4")
        return None if fits else f"the input is {given} and the weights are {weights}"

    int4 = " INT8 may have INT4 too." if has_int4 else ""
    sentence = f"A FLOAT32 input has FLOAT32 weights, and an INT8 or INT16 input has INT8 weights.{int4}"
    return unless_hybrid(
        Requirement("prepare", "filter-type", sentence, demand, "Quantize the weights to 8 bits."), data
    )


def _filter_scales(axis: int, data: int = 0) -> Requirement:
    def demand(call: KernelCall) -> str | None:
        weights, count = call.inputs[1], scale_count(call.inputs[1])
        if not (count and weights.quantization and scale_count(call.inputs[data])):
            return "the input or the weights are not quantized"
        along = weights.quantization.dimension
        if count == 1 or (
            count == weights.shape[axis] == weights.shape[along] and weights.type != DType.UINT8
        ):
            return None
        return f"the weights have {count} scales along axis {along}"

    sentence = (
        "An integer input is quantized, and its weights have one scale, or one for each output channel."
    )
    requirement = Requirement("prepare", "filter-scales", sentence, demand, CONVERT_AGAIN)
    return requirement.only_for(*QUANTIZED, "UINT8", at=data)


def _dense_scales(call: KernelCall) -> str | None:
    weights, count = call.inputs[1], scale_count(call.inputs[1])
    if count < 2 or weights.quantization is None:
        return None
    fits = weights.type != DType.INT4 and count == weights.shape[weights.quantization.dimension]
    return (
        None if fits and call.input.type in QUANTIZED else f"the {weights.type} weights have {count} scales"
    )


def _bias_scale(call: KernelCall) -> str | None:
    if 2 not in call.inputs or scale_count(call.inputs[1]) > 1:
        return None
    found, wanted, step = scale(call.inputs[2]), scale(call.input) * scale(call.inputs[1]), scale(call.output)
    return None if step and abs(found - wanted) / step <= 0.02 else f"its scale is {found:g}, not {wanted:g}"


def _symmetric_filter(call: KernelCall) -> str | None:
    point = common.zero_point(call.inputs[1])
    return f"their zero point is {point}" if point else None


def _bias_type(call: KernelCall) -> str | None:
    bias = call.inputs.get(2)
    return f"the bias is {bias.type}" if bias and bias.type not in (DType.INT32, DType.INT64) else None


def _wide_bias(call: KernelCall) -> str | None:
    bias = call.inputs.get(2)
    return f"the bias is {bias.type}" if bias and bias.type != DType.INT64 else None


def _has_bias_for(call: KernelCall, at: int, channels: int) -> bool:
    return at not in call.inputs or call.inputs[at].elements == channels


def _convolves(call: KernelCall) -> bool:
    (batch, _, _, depth), (channels, _, _, group) = call.input.shape, call.inputs[1].shape
    fits = call.output.rank == 4 and call.output.shape[::3] == (batch, channels)
    return fits and not depth % group and channels >= depth // group and _has_bias_for(call, 2, channels)


def _convolves_by_depth(call: KernelCall) -> bool:
    (batch, _, _, depth), (_, _, _, channels) = call.input.shape, call.inputs[1].shape
    fits = call.output.rank == 4 and call.output.shape[::3] == (batch, channels)
    return fits and channels == depth * call.option("depth_multiplier") and _has_bias_for(call, 2, channels)


def _convolves_back(call: KernelCall) -> bool:
    (batch, _, _, depth), (channels, _, _, taken) = call.inputs[2].shape, call.inputs[1].shape
    fits = call.output.rank == 4 and call.output.shape[::3] == (batch, channels)
    return fits and depth == taken and _has_bias_for(call, 3, channels)


def _connects(call: KernelCall) -> bool:
    rows, units = call.inputs[1].shape[-2], call.output.shape[-1]
    return units == rows if call.input.type == FLOAT else units <= rows


def _multiplies(call: KernelCall) -> bool:
    """The kernel sets the output's shape itself, within the room that the file gives it."""
    shape = matrix_product(call)
    stored = call.scope.subgraph.tensors[call.output.index]
    return shape is not None and len(shape) <= stored.rank and call.output.elements == stored.elements


def _pools(call: KernelCall) -> bool:
    return call.input.rank == call.output.rank == 4 and call.input.shape[::3] == call.output.shape[::3]


_WEIGHTED = operands(2, optional=1)
_CHANNELS = "The tensors have rank 4, and agree on the batch and the channels."
_DENSE_SCALES = Requirement(
    "prepare",
    "filter-scales",
    "Weights with a scale for each unit are INT8.",
    _dense_scales,
    "Set converter._experimental_disable_per_channel_quantization_for_dense_layers = True.",
).only_for(*QUANTIZED, "UINT8")
_BIAS_SCALE = Requirement(
    "prepare", "bias-scale", "The bias's scale is the input's times the weights'.", _bias_scale, CONVERT_AGAIN
).only_for(*QUANTIZED)
_SYMMETRIC_FILTER = Requirement(
    "prepare",
    "filter-zero-point",
    "The weights' zero point is 0.",
    _symmetric_filter,
    CONVERT_AGAIN,
    hazard="micro-filter-zero-point",
).only_for(*QUANTIZED)
_BIAS_TYPE = Requirement(
    "invoke", "bias-type", "An INT16 input has an INT32 or INT64 bias.", _bias_type, CONVERT_AGAIN
).only_for("INT16")

_WIDE_BIAS = Requirement(
    "invoke", "bias-type", "An INT16 input has an INT64 bias.", _wide_bias, "Convert with an int64 bias."
).only_for("INT16")

KERNELS: Kernels = {
    **kernel(
        "CONV_2D",
        _WEIGHTED,
        KEEPS_TYPE,
        not_hybrid().logging(_HYBRID_LOG),
        input_type("prepare", USUAL).logging(_HYBRID_LOG),
        _filter_type().logging(_HYBRID_LOG),
        _filter_scales(0),
        ACTIVATION_RANGE,
        _BIAS_TYPE,
        shapes_fit("invoke", _CHANNELS, _convolves).asserted(),
    ),
    **kernel(
        "DEPTHWISE_CONV_2D",
        _WEIGHTED,
        not_hybrid().logging(_HYBRID_LOG),
        _filter_type().logging(_HYBRID_LOG),
        input_type("invoke", USUAL),
        _filter_scales(3),
        _WIDE_BIAS.asserted(),
        common.output_type("prepare", "INT8 INT16 UINT8").only_for(*QUANTIZED),
        ACTIVATION_RANGE,
        shapes_fit("invoke", _CHANNELS, _convolves_by_depth).asserted(),
    ),
    **kernel(
        "TRANSPOSE_CONV",
        operands(3, optional=1),
        not_hybrid(2).logging(_HYBRID_LOG),
        _filter_type(2, has_int4=False).logging(_HYBRID_LOG),
        input_type("invoke", USUAL, 2),
        _filter_scales(0, 2),
        ACTIVATION_RANGE,
        common.same_type("invoke", 2),
        shapes_fit("invoke", _CHANNELS, _convolves_back).asserted(),
    ),
    **kernel(
        "FULLY_CONNECTED",
        common.TWO_INPUTS,
        KEEPS_TYPE,
        not_hybrid().logging(_DENSE_LOG),
        _filter_type().logging(_DENSE_LOG),
        input_type("invoke", USUAL),
        _DENSE_SCALES,
        _BIAS_SCALE,
        _SYMMETRIC_FILTER,
        ACTIVATION_RANGE,
        shapes_fit(
            "invoke", "The output's last dimension is the number of the weights' rows.", _connects
        ).asserted(),
    ),
    **kernel(
        "BATCH_MATMUL",
        common.BINARY,
        input_type("prepare", USUAL),
        not_hybrid(),
        unless_hybrid(common.same_type("prepare")),
        rank("prepare", 2, 5),
        rank("prepare", 2, 5, 1),
        common.symmetric(),
        shapes_fit("prepare", "The matrices multiply, and the output has room for the product.", _multiplies),
    ),
    **kernel(
        "AVERAGE_POOL_2D MAX_POOL_2D",
        common.ONE_INPUT,
        input_type("prepare", USUAL),
        common.same_quantization("prepare", 0, tolerance=1e-6).only_for(*QUANTIZED),
        shapes_fit("invoke", _CHANNELS, _pools).asserted(),
    ),
    **kernel(
        "L2_POOL_2D",
        UNARY,
        rank("prepare", 4, 4),
        common.IMAGE_OUTPUT,
        input_type("prepare", FLOAT),
        KEEPS_TYPE,
    ),
}
