"""By op, versions with their conditions. The first that holds counts, though a later one may be higher."""

from tflite_partition.draft.op_versions import conditions as when
from tflite_partition.draft.op_versions.conditions import (
    Condition,
    either,
    every,
    gives,
    layer,
    option,
    takes,
)

Rules = list[tuple[int, Condition]]

_FLOAT8 = "FLOAT8_E4M3FN FLOAT8_E5M2"
_ASYMMETRIC = option("asymmetric_quantize_inputs")
_BIAS_TYPE = option("quantized_bias_type", "FLOAT32")
_HYBRID = layer("FLOAT32", "INT8")
_HYBRID_LSTM = layer("FLOAT32", "INT8", 2)
_HYBRID_RNN = every(takes("INT8", 1), gives("FLOAT32"))
_INT16_THROUGHOUT = every(takes("INT16"), gives("INT16"))
# The converter gives this version 5, which no runtime registers.
_INT16_LSTM = (4, layer("INT16", "INT8", 2))


def _types(index: int = 0, **versions: int) -> Rules:
    """Versions for the type of one input."""
    return [
        (version, takes(_FLOAT8 if type == "FLOAT8" else type, index)) for type, version in versions.items()
    ]


_INT8 = _types(INT8=2)

# fmt: off
_RULES: dict[str, Rules] = {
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
    "BROADCAST_TO": [*_types(INT8=3, INT16=3, FLOAT8=4), (2, when.always)],  # version 1 was withdrawn
    "CAST": [
        (9, when.touches(_FLOAT8)), (8, when.touches("INT2 UINT4")), (7, when.touches("BFLOAT16")),
        (6, every(takes("INT4"), gives("FLOAT32"))), (5, when.touches("FLOAT16 FLOAT64")),
        (4, when.touches("UINT16")), (3, when.touches("INT8")), (2, when.touches("UINT32")),
    ],
    "DYNAMIC_UPDATE_SLICE": _types(FLOAT16=3, INT16=4, INT4=5, BFLOAT16=6) + _types(2, INT64=2),
    "GATHER_ND": _types(FLOAT8=6, BOOL=5) + _types(1, INT16=4) + _types(INT16=3, STRING=2),
    "L2_NORMALIZATION": [(2, gives("INT8"))],
    "TOPK_V2": [(3, either(takes("INT16"), takes("INT16", 1), gives("INT16", 1))), *_INT8],
    "WHERE": [*_types(BOOL=1), (2, when.always)],

    # Arithmetic and quantization.
    "ABS": [(4, when.plain_int16), *_types(INT8=2, UINT8=2, INT16=3, INT32=5)],
    "ADD": [(5, when.plain_int16), (3, when.any_int16_scale), *_types(INT8=2, INT64=4, FLOAT16=6)],
    "DEQUANTIZE": [
        (5, every(takes("INT8"), when.per_channel_input)),
        *_types(INT8=2, INT16=3, FLOAT16=3, INT4=6, INT2=7, UINT4=8, FLOAT8=9),
    ],
    "DIV": [(2, when.broadcasts_over_rank_4)],
    "FAKE_QUANT": [(2, option("narrow_range"))],
    "MAXIMUM MINIMUM": [(4, _INT16_THROUGHOUT), (3, when.broadcasts_over_rank_4), *_INT8],
    "MUL": [
        (7, when.plain_int16), *_types(INT16=4, INT64=5, COMPLEX64=6, UINT32=7, FLOAT16=8),
        (3, when.scales_up), *_INT8,
    ],
    "QUANTIZE": [
        (5, when.touches("UINT4")), (4, when.touches("INT4")), (3, when.per_channel_output),
        (2, gives("INT16")),
    ],
    "SELECT": [*_types(UINT32=4), (3, when.any_of_rank_5), *_INT8],
    "SUB": [(5, when.any_int16_scale), *_types(INT64=4), (3, when.broadcasts_over_rank_4), *_INT8],

    # Layout.
    "BATCH_TO_SPACE_ND SPACE_TO_BATCH_ND": [*_types(INT16=4), (3, when.rank_is_not(4)), *_INT8],
    "EMBEDDING_LOOKUP": [(4, when.scale_per_filter(at_least=2)), *_types(1, INT4=4, INT2=5)],
    "GATHER": [
        *_types(FLOAT8=8, INT4=7), *_types(1, INT16=6), (5, option("batch_dims", 0)),
        *_types(INT16=4, BOOL=3, INT8=2),
    ],
    "PAD PADV2": [*_types(FLOAT8=6, BOOL=5), (4, when.rank_over(4)), *_types(INT16=3, INT8=2)],
    "RESIZE_BILINEAR": [*_types(INT16=4), (3, option("half_pixel_centers")), *_INT8],
    "RESIZE_NEAREST_NEIGHBOR": [
        *_types(INT16=4), (3, option("half_pixel_centers")), (3, option("align_corners")), *_INT8,
    ],
    "SLICE": [
        *_types(FLOAT16=8, INT4=7, UINT32=6), (5, when.rank_over(4)), *_types(INT16=4, STRING=3, INT8=2),
    ],
    "STRIDED_SLICE": [
        (8, option("offset")), *_types(UINT32=7), (6, option("ellipsis_mask", 0)),
        (6, option("new_axis_mask", 0)), *_types(STRING=5), (4, when.rank_over(4)), *_types(BOOL=3, INT8=2),
    ],
    "TRANSPOSE": [
        *_types(FLOAT16=9, BFLOAT16=8), (8, when.rank_over(6)), *_types(INT4=7), (6, when.rank_over(5)),
        *_types(INT16=5), (4, when.rank_over(4)), *_types(BOOL=3, INT8=2),
    ],

    # Layers with weights.
    "BATCH_MATMUL": [*_types(INT16=3, INT8=2), (4, every(_HYBRID, _ASYMMETRIC))],
    "CONV_2D": [
        (8, every(layer("INT16", "INT8"), _BIAS_TYPE)), (6, when.is_grouped), (4, layer("INT16", "INT16")),
        (3, layer("INT8", "INT8")), (7, layer("INT8", "INT4")), (5, every(_HYBRID, when.scale_per_filter())),
        (2, _HYBRID),
    ],
    "DEPTHWISE_CONV_2D": [
        (5, layer("INT16", "INT16")), (6, every(_HYBRID, when.scale_per_filter(3))), (4, _HYBRID),
        (3, layer("INT8", "INT8")), (7, layer("INT8", "INT4")), (2, option("dilation_w_factor", 1)),
        (2, option("dilation_h_factor", 1)),
    ],
    "FULLY_CONNECTED": [
        *_types(1, INT2=14), (13, layer("INT16", "INT4")), (12, every(_HYBRID, when.scale_per_filter())),
        (11, every(layer("INT16", "INT8"), _BIAS_TYPE)), (8, when.sparse_weights),
        (7, layer("INT16", "INT16")), (6, when.no_place_for_bias), (5, option("keep_num_dims")),
        (4, layer("INT8", "INT8")), (10, layer("INT8", "INT4")), (9, every(_HYBRID, _ASYMMETRIC)),
        (3, _HYBRID), (2, option("weights_format", "DEFAULT")),
    ],
    "TRANSPOSE_CONV": [
        # The converter asks for input 0, which is the output's shape, so it never gives version 5.
        (4, option("fused_activation_function", "NONE")), (3, when.has_input(3)), *_types(1, INT8=2),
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

RULES = {op: rules for ops, rules in _RULES.items() for op in ops.split()}
