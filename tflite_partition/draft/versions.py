"""The version that an op needs for its operands and options, as the converter works it out.

No CPU kernel reads its version. It decides which runtimes load the model and which delegates take the node.
"""

from collections.abc import Callable, Sequence

from tflite_partition.draft.graph import DraftNode, Value
from tflite_partition.graph.schema import DType

# A test is false for a node that lacks the operand it asks about.
Applies = Callable[[DraftNode], bool]

_ABSENT = Value(DType.VARIANT, (), ())  # no version asks for this type


def _at(values: Sequence[Value | None], index: int) -> Value:
    return (values[index] if index < len(values) else None) or _ABSENT


def _scales(value: Value) -> tuple[float, ...]:
    return value.quantization.scales if value.quantization else ()


def takes(types: str, index: int = 0) -> Applies:
    names = frozenset(types.split())
    return lambda node: _at(node.inputs, index).type in names


def gives(types: str, index: int = 0) -> Applies:
    names = frozenset(types.split())
    return lambda node: _at(node.outputs, index).type in names


def every(*conditions: Applies) -> Applies:
    return lambda node: all(condition(node) for condition in conditions)


def either(*conditions: Applies) -> Applies:
    return lambda node: any(condition(node) for condition in conditions)


def touches(types: str) -> Applies:
    return either(takes(types), gives(types))


def layer(activations: str, weights: str, index: int = 1) -> Applies:
    """Its input and output have one type, and its weights, which are input `index`, another."""
    return lambda node: (
        _at(node.inputs, index).type == weights
        and _at(node.inputs, 0).type == activations == _at(node.outputs, 0).type
    )


def option(name: str, default: object = False) -> Applies:
    """The option is not at its default."""
    return lambda node: node.options.get(name, default) != default


def rank_over(rank: int) -> Applies:
    return lambda node: _at(node.inputs, 0).rank > rank


def rank_is_not(rank: int) -> Applies:
    return lambda node: _at(node.inputs, 0).rank != rank


def has_input(index: int) -> Applies:
    return lambda node: _at(node.inputs, index) is not _ABSENT


def scale_per_filter(axis: int = 0, at_least: int = 1) -> Applies:
    def applies(node: DraftNode) -> bool:
        weights = _at(node.inputs, 1)
        count = len(_scales(weights))
        return count >= at_least and weights.shape[axis : axis + 1] == (count,)

    return applies


def _is_per_channel(value: Value) -> bool:
    count, axis = len(_scales(value)), value.quantization.dimension if value.quantization else 0
    return count > 1 and value.shape[axis : axis + 1] == (count,)


def per_channel_input(node: DraftNode) -> bool:
    return _is_per_channel(_at(node.inputs, 0))


def per_channel_output(node: DraftNode) -> bool:
    return _is_per_channel(_at(node.outputs, 0))


def always(node: DraftNode) -> bool:
    return True


def plain_int16(node: DraftNode) -> bool:
    first = _at(node.inputs, 0)
    return first.type == DType.INT16 and first.quantization is None


def any_int16_scale(node: DraftNode) -> bool:
    """Without options the runtime takes `pot_scale_int16` as false; within them it defaults to true."""
    has_options = bool(node.options_type or node.options)
    is_int16 = _at(node.inputs, 0).type == DType.INT16 == _at(node.outputs, 0).type
    return is_int16 and not node.options.get("pot_scale_int16", has_options)


def scales_up(node: DraftNode) -> bool:
    left, right, result = map(_scales, (_at(node.inputs, 0), _at(node.inputs, 1), _at(node.outputs, 0)))
    return bool(left and right and result and result[0]) and left[0] * right[0] / result[0] >= 1


def broadcasts_over_rank_4(node: DraftNode) -> bool:
    left, right = _at(node.inputs, 0), _at(node.inputs, 1)
    return max(left.rank, right.rank) > 4 and left.shape != right.shape


def any_of_rank_5(node: DraftNode) -> bool:
    return any(value.rank == 5 for value in node.operands)


def is_grouped(node: DraftNode) -> bool:
    image, weights = _at(node.inputs, 0), _at(node.inputs, 1)
    return image.rank == weights.rank == 4 and image.shape[3] != weights.shape[3]


def sparse_weights(node: DraftNode) -> bool:
    return _at(node.inputs, 1).sparsity is not None


def no_place_for_bias(node: DraftNode) -> bool:
    """A bias that is listed but left out needs no newer version."""
    return len(node.inputs) == 2


# The first version whose test holds counts, though a later one may be higher.
_Versions = list[tuple[int, Applies]]

_FLOAT8 = "FLOAT8_E4M3FN FLOAT8_E5M2"
_ASYMMETRIC = option("asymmetric_quantize_inputs")
_BIAS_TYPE = option("quantized_bias_type", "FLOAT32")
_HYBRID = layer("FLOAT32", "INT8")
_HYBRID_LSTM = layer("FLOAT32", "INT8", 2)
_HYBRID_RNN = every(takes("INT8", 1), gives("FLOAT32"))
_INT16_THROUGHOUT = every(takes("INT16"), gives("INT16"))
# The converter gives this version 5, which no runtime registers.
_INT16_LSTM = (4, layer("INT16", "INT8", 2))


def _types(index: int = 0, **versions: int) -> _Versions:
    """Versions for the type of one input."""
    return [
        (version, takes(_FLOAT8 if type == "FLOAT8" else type, index)) for type, version in versions.items()
    ]


_INT8 = _types(INT8=2)

# fmt: off
_VERSIONS: dict[str, _Versions] = {
    # By type alone.
    "ARG_MAX ARG_MIN": _types(INT8=2, BOOL=3),
    "CONCATENATION": _types(INT8=2, INT16=3, UINT32=4, INT4=5, FLOAT16=6, FLOAT8=7),
    "COS SIN": _types(FLOAT16=2),
    "DEPTH_TO_SPACE GREATER LESS_EQUAL LOG_SOFTMAX SPACE_TO_DEPTH SQUARED_DIFFERENCE SUM": _INT8,
    "EQUAL": _types(INT8=2, STRING=3, INT16=4),  # the converter now gives 5, which 2.18 refuses needlessly
    "EXP LOG REDUCE_PROD SQRT": _types(INT8=2, INT16=2),
    "FILL": _types(1, BOOL=2, STRING=2, INT8=3, INT16=3, FLOAT16=4, FLOAT8=5),
    "FLOOR_DIV": _types(FLOAT32=2, INT8=3, INT16=3),
    "FLOOR_MOD": _types(INT8=2, INT16=2),
    "GELU": _types(INT8=2, UINT8=2, FLOAT16=3),
    "GREATER_EQUAL LESS MEAN MIRROR_PAD REDUCE_MAX REDUCE_MIN RELU6 RSQRT": _types(INT8=2, INT16=3),
    "LEAKY_RELU": _types(INT16=2),
    "NOT_EQUAL": _types(INT8=2, STRING=3, INT16=4),
    "PACK": _types(INT8=2, INT16=3, UINT32=4, FLOAT8=5),
    "RANGE": _types(INT64=2),
    "RELU": _types(INT8=2, UINT8=2, INT16=3),
    "REVERSE_V2": _types(BOOL=2, INT8=3, FLOAT8=4),
    "SELECT_V2": _types(UINT32=2),
    "SIGN": _types(INT32=2),
    "SOFTMAX": _types(INT8=2, INT16=3, FLOAT16=4),
    "SPARSE_TO_DENSE": _types(2, INT64=2, INT8=3, UINT8=3),
    "SPLIT": _types(1, INT8=2, INT32=3, INT16=4, FLOAT8=5),
    "SPLIT_V": _types(INT8=2, FLOAT8=3),
    "SQUEEZE": _types(STRING=2),
    "TILE": _types(STRING=2, INT8=3),
    "UNPACK": _types(INT8=2, UINT8=2, BOOL=3, INT16=4, FLOAT16=5, BFLOAT16=5, FLOAT8=6),
    "AVERAGE_POOL_2D LOGISTIC MAX_POOL_2D TANH": [(3, _INT16_THROUGHOUT), *_INT8],
    "BROADCAST_TO": [*_types(INT8=3, INT16=3, FLOAT8=4), (2, always)],  # version 1 was withdrawn
    "CAST": [
        (9, touches(_FLOAT8)), (8, touches("INT2 UINT4")), (7, touches("BFLOAT16")),
        (6, every(takes("INT4"), gives("FLOAT32"))), (5, touches("FLOAT16 FLOAT64")),
        (4, touches("UINT16")), (3, touches("INT8")), (2, touches("UINT32")),
    ],
    "DYNAMIC_UPDATE_SLICE": _types(FLOAT16=3, INT16=4, INT4=5, BFLOAT16=6) + _types(2, INT64=2),
    "GATHER_ND": _types(FLOAT8=6, BOOL=5) + _types(1, INT16=4) + _types(INT16=3, STRING=2),
    "L2_NORMALIZATION": [(2, gives("INT8"))],
    "TOPK_V2": [(3, either(takes("INT16"), takes("INT16", 1), gives("INT16", 1))), *_INT8],
    "WHERE": [*_types(BOOL=1), (2, always)],

    # Arithmetic and quantization.
    "ABS": [(4, plain_int16), *_types(INT8=2, UINT8=2, INT16=3, INT32=5)],
    "ADD": [(5, plain_int16), (3, any_int16_scale), *_types(INT8=2, INT64=4, FLOAT16=6)],
    "DEQUANTIZE": [
        (5, every(takes("INT8"), per_channel_input)),
        *_types(INT8=2, INT16=3, FLOAT16=3, INT4=6, INT2=7, UINT4=8, FLOAT8=9),
    ],
    "DIV": [(2, broadcasts_over_rank_4)],
    "FAKE_QUANT": [(2, option("narrow_range"))],
    "MAXIMUM MINIMUM": [(4, _INT16_THROUGHOUT), (3, broadcasts_over_rank_4), *_INT8],
    "MUL": [
        (7, plain_int16), *_types(INT16=4, INT64=5, COMPLEX64=6, UINT32=7, FLOAT16=8),
        (3, scales_up), *_INT8,
    ],
    "QUANTIZE": [
        (5, touches("UINT4")), (4, touches("INT4")), (3, per_channel_output),
        (2, gives("INT16")),
    ],
    "SELECT": [*_types(UINT32=4), (3, any_of_rank_5), *_INT8],
    "SUB": [(5, any_int16_scale), *_types(INT64=4), (3, broadcasts_over_rank_4), *_INT8],

    # Layout.
    "BATCH_TO_SPACE_ND SPACE_TO_BATCH_ND": [*_types(INT16=4), (3, rank_is_not(4)), *_INT8],
    "EMBEDDING_LOOKUP": [(4, scale_per_filter(at_least=2)), *_types(1, INT4=4, INT2=5)],
    "GATHER": [
        *_types(FLOAT8=8, INT4=7), *_types(1, INT16=6), (5, option("batch_dims", 0)),
        *_types(INT16=4, BOOL=3, INT8=2),
    ],
    "PAD PADV2": [*_types(FLOAT8=6, BOOL=5), (4, rank_over(4)), *_types(INT16=3, INT8=2)],
    "RESIZE_BILINEAR": [*_types(INT16=4), (3, option("half_pixel_centers")), *_INT8],
    "RESIZE_NEAREST_NEIGHBOR": [
        *_types(INT16=4), (3, option("half_pixel_centers")), (3, option("align_corners")), *_INT8,
    ],
    "SLICE": [
        *_types(FLOAT16=8, INT4=7, UINT32=6), (5, rank_over(4)), *_types(INT16=4, STRING=3, INT8=2),
    ],
    "STRIDED_SLICE": [
        (8, option("offset")), *_types(UINT32=7), (6, option("ellipsis_mask", 0)),
        (6, option("new_axis_mask", 0)), *_types(STRING=5), (4, rank_over(4)), *_types(BOOL=3, INT8=2),
    ],
    "TRANSPOSE": [
        *_types(FLOAT16=9, BFLOAT16=8), (8, rank_over(6)), *_types(INT4=7), (6, rank_over(5)),
        *_types(INT16=5), (4, rank_over(4)), *_types(BOOL=3, INT8=2),
    ],

    # Layers with weights.
    "BATCH_MATMUL": [*_types(INT16=3, INT8=2), (4, every(_HYBRID, _ASYMMETRIC))],
    "CONV_2D": [
        (8, every(layer("INT16", "INT8"), _BIAS_TYPE)), (6, is_grouped), (4, layer("INT16", "INT16")),
        (3, layer("INT8", "INT8")), (7, layer("INT8", "INT4")), (5, every(_HYBRID, scale_per_filter())),
        (2, _HYBRID),
    ],
    "DEPTHWISE_CONV_2D": [
        (5, layer("INT16", "INT16")), (6, every(_HYBRID, scale_per_filter(3))), (4, _HYBRID),
        (3, layer("INT8", "INT8")), (7, layer("INT8", "INT4")), (2, option("dilation_w_factor", 1)),
        (2, option("dilation_h_factor", 1)),
    ],
    "FULLY_CONNECTED": [
        *_types(1, INT2=14), (13, layer("INT16", "INT4")), (12, every(_HYBRID, scale_per_filter())),
        (11, every(layer("INT16", "INT8"), _BIAS_TYPE)), (8, sparse_weights),
        (7, layer("INT16", "INT16")), (6, no_place_for_bias), (5, option("keep_num_dims")),
        (4, layer("INT8", "INT8")), (10, layer("INT8", "INT4")), (9, every(_HYBRID, _ASYMMETRIC)),
        (3, _HYBRID), (2, option("weights_format", "DEFAULT")),
    ],
    "TRANSPOSE_CONV": [
        # The converter asks for input 0, which is the output's shape, so it never gives version 5.
        (4, option("fused_activation_function", "NONE")), (3, has_input(3)), *_types(1, INT8=2),
    ],
    "BIDIRECTIONAL_SEQUENCE_LSTM BIDIRECTIONAL_SEQUENCE_RNN RNN UNIDIRECTIONAL_SEQUENCE_RNN": [
        (3, every(_HYBRID_RNN, _ASYMMETRIC)), (2, _HYBRID_RNN),
    ],
    "LSTM": [
        (2, option("kernel_type", "FULL")), _INT16_LSTM, (4, every(_HYBRID_LSTM, _ASYMMETRIC)),
        (3, _HYBRID_LSTM),
    ],
    "SVDF": [*_types(INT8=3), (4, every(_HYBRID, _ASYMMETRIC)), (2, _HYBRID)],
    "UNIDIRECTIONAL_SEQUENCE_LSTM": [
        _INT16_LSTM, (4, option("diagonal_recurrent_tensors")), (3, every(_HYBRID_LSTM, _ASYMMETRIC)),
        (2, _HYBRID_LSTM),
    ],
}
# fmt: on

VERSIONS = {op: rules for ops, rules in _VERSIONS.items() for op in ops.split()}


def op_version(node: DraftNode) -> int:
    for version, applies in VERSIONS.get(node.op, ()):
        if applies(node):
            return version
    return 1
