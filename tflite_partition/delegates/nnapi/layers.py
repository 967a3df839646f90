"""Convolutions, FULLY_CONNECTED, pools, normalizations and reductions."""

from array import array

from tflite_partition.delegates import checks
from tflite_partition.delegates.checks import INPUT, INPUT_AND_OUTPUT, OUTPUT
from tflite_partition.delegates.evidence import Found, not_constant, wrong_rank, wrong_type
from tflite_partition.delegates.nnapi.common import (
    EIGHT_BIT,
    FLOAT,
    HALF,
    INT32,
    NO_ACTIVATION,
    RANK_4,
    UINT8,
    SupportTable,
    beyond_int32,
    constant,
    constant_weights,
    data_type,
    has_type,
    input_count,
    max_rank,
    not_hybrid,
    not_scalar,
    only_at,
    ops,
    output_type,
    scale_and_zero_point,
    since,
    until,
    version,
)
from tflite_partition.delegates.operands import pair, shapes_of
from tflite_partition.delegates.rule import About, Rule, only_if
from tflite_partition.delegates.scope import Scope
from tflite_partition.graph.model import Node, Tensor
from tflite_partition.graph.schema import DType

_LARGEST_WINDOW = 256
_SECOND = checks.inputs(1)


def _scales_too_large(node: Node, scope: Scope) -> Found:
    data, weights, result = (
        scale_and_zero_point(each)[0]
        for each in (scope.input(node, 0), scope.input(node, 1), scope.output(node))
    )
    product = array("f", (data * weights,))[0]  # the delegate multiplies in single precision
    return None if product < result else f"the product is {product:g} and the output's scale is {result:g}"


def _per_channel(tensor: Tensor) -> Found:
    count = len(tensor.quantization.scales) if tensor.quantization else 0
    return f"scale count is {count}" if count > 1 else None


def _large_window(node: Node, _: Scope) -> Found:
    height, width = (node.options.get(name, 0) for name in ("filter_height", "filter_width"))
    return f"window is {height}x{width}" if height * width > _LARGEST_WINDOW else None


def _wrong_axis(tensor: Tensor) -> Found:
    if tensor.type == DType.INT64:
        return beyond_int32(tensor) if tensor.is_constant else not_constant("an INT64 axis is not constant")
    return None if tensor.type in INT32 else wrong_type(tensor.type)


_BEFORE_SIGNED_TYPES = (
    until(28, data_type(FLOAT + UINT8)),
    until(
        28,
        Rule(
            "scale-product",
            "With UINT8, the input's scale times the weights' is below the output's.",
            checks.when(has_type(UINT8), _scales_too_large),
            About.OTHER_TYPE,
        ),
    ),
)
_NO_DILATION = Rule(
    "dilation",
    "The convolution is not dilated.",
    checks.first_of(*(checks.option(f"dilation_{side}_factor", lambda factor: factor == 1) for side in "wh")),
)
_SCALAR_RESULT = Rule("scalar-output", "The output has rank 1 or more.", not_scalar(OUTPUT))

LAYERS: SupportTable = {
    **ops(
        "CONV_2D",
        27,
        version(5),
        until(28, not_hybrid(1)),
        *_BEFORE_SIGNED_TYPES,
        until(28, Rule("per-channel", "The filter has one scale.", checks.each(_SECOND, _per_channel))),
        Rule("bias-missing", "The op has a third input, for its bias.", input_count(3)),
        until(28, _NO_DILATION),
        until(
            28,
            Rule(
                "grouped-convolution",
                "The filter has as many channels as the input.",
                pair(
                    lambda one, other: None if one.shape[3:4] == other.shape[3:4] else shapes_of(one, other)
                ),
            ),
        ),
    ),
    **ops("DEPTHWISE_CONV_2D", 27, version(3), *_BEFORE_SIGNED_TYPES, until(28, _NO_DILATION)),
    **ops("TRANSPOSE_CONV", 29, version(3), constant(0), constant_weights(1)),
    **ops(
        "FULLY_CONNECTED",
        27,
        version(5),
        Rule(
            "output-type-int16",
            "The output is not INT16.",
            checks.each_of_type(OUTPUT, ("INT16",), lambda tensor: wrong_type(tensor.type)),
            About.DATA_TYPE,
        ),
        until(28, not_hybrid(1)),
        *_BEFORE_SIGNED_TYPES,
        until(
            29,
            Rule(
                "keep-num-dims",
                "The op flattens its input to rank 2: keep_num_dims is off.",
                checks.option("keep_num_dims", lambda keeps: not keeps),
            ),
        ),
    ),
    **ops(
        "AVERAGE_POOL_2D",
        27,
        version(2),
        data_type(FLOAT + EIGHT_BIT),
        until(
            28,
            Rule(
                "pool-window",
                f"With 8-bit data, the window has {_LARGEST_WINDOW} elements at most.",
                checks.when(has_type(EIGHT_BIT), _large_window),
            ),
        ),
    ),
    **ops("MAX_POOL_2D", 27, version(2), data_type(FLOAT + EIGHT_BIT)),
    **ops("L2_POOL_2D", 27, version(1), data_type(FLOAT), until(28, NO_ACTIVATION)),
    **ops("L2_NORMALIZATION", 27, version(2), until(28, data_type(FLOAT)), until(28, RANK_4), NO_ACTIVATION),
    **ops("LOCAL_RESPONSE_NORMALIZATION", 27, version(1)),
    **ops(
        "SOFTMAX",
        27,
        version(2),
        data_type(FLOAT + EIGHT_BIT),
        output_type(FLOAT + EIGHT_BIT),
        max_rank(),
        until(
            28,
            Rule(
                "rank-2-or-4",
                "The input has rank 2 or 4.",
                checks.each(INPUT, lambda tensor: None if tensor.rank in (2, 4) else wrong_rank(tensor.rank)),
                About.SHAPE,
            ),
        ),
    ),
    **ops("LOG_SOFTMAX", 29, version(1), data_type(FLOAT)),
    **ops(
        "MEAN",
        28,
        version(2),
        only_at(28, data_type(FLOAT)),
        since(29, data_type(FLOAT + EIGHT_BIT)),
        _SCALAR_RESULT,
        max_rank(),
    ),
    **ops("REDUCE_PROD SUM", 29, version(1), data_type(FLOAT), _SCALAR_RESULT),
    **ops("REDUCE_ANY", 29, version(2), _SCALAR_RESULT),
    **ops(
        "REDUCE_MAX REDUCE_MIN",
        29,
        version(2),
        data_type(FLOAT + EIGHT_BIT),
        Rule("scalar-input", "The input has rank 1 or more.", not_scalar(INPUT)),
    ),
    **ops(
        "ARG_MAX ARG_MIN",
        29,
        version(2),
        data_type(FLOAT + HALF + EIGHT_BIT + INT32),
        Rule(
            "parameter-axis",
            "The axis is INT32, or an INT64 constant that fits in 32 bits.",
            checks.each(_SECOND, _wrong_axis),
        ),
        output_type(INT32),
    ),
}


# LSTMs, RNNs, SVDF and LSH_PROJECTION.


_BASIC_INPUTS, _NORMALIZED_INPUTS = 5, 24


def _is_basic(node: Node, _: Scope) -> bool:
    return len(node.inputs) == _BASIC_INPUTS


def _is_full(node: Node, _: Scope) -> bool:
    return len(node.inputs) != _BASIC_INPUTS


def _weights_type(types: tuple[str, ...], position: int) -> Rule:
    sentence = f"The weights are {checks.either(types)}."
    return Rule("filter-type", sentence, checks.types(checks.inputs(position), types), About.OTHER_TYPE)


def _wrong_activation_range(tensor: Tensor) -> Found:
    scale, zero_point = scale_and_zero_point(tensor)
    return (
        None
        if (scale, zero_point) == (1 / 128, 128)
        else f"scale is {scale:g} and zero point is {zero_point}"
    )


def _wrong_state_range(tensor: Tensor) -> Found:
    scale, zero_point = scale_and_zero_point(tensor)
    return (
        None if scale == 1 / 2048 or zero_point == 0 else f"scale is {scale:g} and zero point is {zero_point}"
    )


def _is_sparse(node: Node, _: Scope) -> bool:
    return bool(node.options.get("type") == "SPARSE")


_BASIC_LSTM = Rule(
    "basic-lstm-quantization",
    "A basic LSTM has UINT8 weights, and its input and output have the scale 1/128 and the zero point 128.",
    checks.first_of(
        checks.types(checks.inputs(2), UINT8),
        checks.each(INPUT_AND_OUTPUT, _wrong_activation_range),
        checks.each(checks.Operands((), (1,)), _wrong_state_range),
    ),
    About.OTHER_TYPE,
)
_NO_LAYER_NORM = Rule(
    "layer-norm-inputs",
    "The op has 20 inputs, without the four for layer normalization.",
    lambda node, _: f"input count is {len(node.inputs)}" if len(node.inputs) == _NORMALIZED_INPUTS else None,
)
_DENSE = Rule(
    "sparse-projection", "The projection is dense.", checks.option("type", lambda kind: kind != "SPARSE")
)
_UNWEIGHTED = Rule("weighted-projection", "A sparse projection has no weights.", input_count(2))

RECURRENT: SupportTable = {
    **ops(
        "LSTM",
        28,
        version(3),
        only_at(28, only_if(_is_full, not_hybrid(2))),
        only_at(28, _NO_LAYER_NORM),
        only_if(_is_basic, _BASIC_LSTM),
        only_if(_is_basic, constant_weights(2, 3)),
        until(29, only_if(_is_full, _weights_type(FLOAT + UINT8, 4))),
        since(30, only_if(_is_full, _weights_type(FLOAT + EIGHT_BIT, 4))),
    ),
    **ops("UNIDIRECTIONAL_SEQUENCE_LSTM", 29, version(2), not_hybrid(2)),
    **ops("BIDIRECTIONAL_SEQUENCE_LSTM", 29, version(1), not_hybrid(2)),
    **ops("UNIDIRECTIONAL_SEQUENCE_RNN", 29, version(1), not_hybrid(1)),
    **ops("RNN", 27, version(1), _weights_type(FLOAT, 1)),
    **ops("SVDF", 28, version(1), _weights_type(FLOAT, 1)),
    **ops("LSH_PROJECTION", 27, version(1), until(28, _DENSE), since(29, only_if(_is_sparse, _UNWEIGHTED))),
}
