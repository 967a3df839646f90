"""A plain node of each op that either GPU delegate knows, and of their near misses, in `sweep.notation`.

`{t}` is the type of its data, `{q}` that type's quantization, and `{b}` the type of a bias.
"""

UNARY = (
    "ABS CEIL COS ELU EXP FLOOR GELU HARD_SWISH LEAKY_RELU LOG LOGICAL_NOT LOGISTIC NEG RELU RELU6 "
    "RELU_0_TO_1 RELU_N1_TO_1 ROUND RSQRT SIGN SIN SOFTMAX SQRT SQUARE STABLEHLO_CBRT TANH"
)
BINARY = (
    "ADD ADD_N ATAN2 BITWISE_XOR DIV FLOOR_DIV FLOOR_MOD LOGICAL_AND LOGICAL_OR MAXIMUM MINIMUM MUL POW "
    "RIGHT_SHIFT SQUARED_DIFFERENCE STABLEHLO_REMAINDER STABLEHLO_SHIFT_LEFT SUB"
)
COMPARISONS = "EQUAL GREATER GREATER_EQUAL LESS LESS_EQUAL NOT_EQUAL"
REDUCTIONS = "MEAN REDUCE_ALL REDUCE_ANY REDUCE_MAX REDUCE_MIN REDUCE_PROD SUM"

_X = "{t}[1,2,2,4]{q}"
PLAIN = {
    **dict.fromkeys(UNARY.split(), f"{_X} -> {_X}"),
    **dict.fromkeys(BINARY.split(), f"{_X} {_X} -> {_X}"),
    **dict.fromkeys(COMPARISONS.split(), f"{_X} {_X} -> bool[1,2,2,4]; CAST %0 -> f32[1,2,2,4]"),
    **dict.fromkeys(REDUCTIONS.split(), f"{_X} i32[1]=3 -> " + "{t}[1,2,2]{q}"),
    **dict.fromkeys(("AVERAGE_POOL_2D", "MAX_POOL_2D"), f"{_X} -> {_X}"),
    **dict.fromkeys(("MIRROR_PAD", "PAD"), f"{_X} i32[4,2]=0 -> {_X}"),
    **dict.fromkeys(("RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR"), f"{_X} i32[2]=2 -> {_X}"),
    **dict.fromkeys(("SELECT", "SELECT_V2"), f"bool[1,2,2,4] {_X} {_X} -> {_X}"),
    "ARG_MAX": f"{_X} i32[]=3 -> i32[1,2,2] output_type=INT32",
    "BATCH_MATMUL": _X + " {t}[1,2,4,4]{q} -> " + _X,
    "BITCAST": f"{_X} -> {_X}",
    "CAST": "{t}[1,4] -> f32[1,4]",
    "CONCATENATION": f"{_X} {_X} -> " + "{t}[1,2,2,8]{q} axis=3",
    "CONV_2D": _X + " {t}[4,1,1,4]{q}= {b}[4]{q}= -> " + _X,
    "CUMSUM": f"{_X} i32[]=3 -> {_X}",
    "DENSIFY": "{t}[4,4]{q}~ -> {t}[4,4]{q}",
    "DEPTHWISE_CONV_2D": _X + " {t}[1,1,1,4]{q}= {b}[4]{q}= -> " + _X,
    "DEPTH_TO_SPACE": _X + " -> {t}[1,4,4,1]{q} block_size=2",
    "DEQUANTIZE": _X + " -> f32[1,2,2,4]",
    "DYNAMIC_UPDATE_SLICE": f"{_X} {_X} i32[4] -> {_X}",
    "EMBEDDING_LOOKUP": "i32[2] {t}[4,4]{q}= -> f32[2,4]",
    "FULLY_CONNECTED": "{t}[1,4]{q} {t}[4,4]{q}= {b}[4]{q}= -> {t}[1,4]{q}",
    "GATHER": f"{_X} i32[4] -> {_X} axis=3",
    "ONE_HOT": "i32[2] i32[]=4 {t}[]= {t}[]=0 -> {t}[2,4] axis=-1",
    "PACK": "{t}[2,4]{q} {t}[2,4]{q} -> {t}[2,2,4]{q} values_count=2",
    "PADV2": _X + " i32[4,2]=0 {t}[]{q}= -> " + _X,
    "PRELU": _X + " {t}[4]{q}= -> " + _X,
    "QUANTIZE": "f32[1,2,2,4] -> " + _X,
    "RESHAPE": _X + " i32[2]=4 -> {t}[4,4]{q}",
    "REVERSE_V2": f"{_X} i32[1]=3 -> {_X}",
    "SLICE": f"{_X} i32[4]=0 i32[4]=-1 -> {_X}",
    "SPACE_TO_DEPTH": _X + " -> {t}[1,1,1,16]{q} block_size=2",
    "SPLIT": "i32[]=1 {t}[1,4]{q} -> {t}[1,2]{q} {t}[1,2]{q} num_splits=2",
    "SPLIT_V": "{t}[1,4]{q} i32[2]=2 i32[]=1 -> {t}[1,2]{q} {t}[1,2]{q} num_splits=2",
    "STABLEHLO_BROADCAST_IN_DIM": f"{_X} i32[4]=0,1,2,3 -> {_X}",
    "STABLEHLO_CLAMP": f"{_X} {_X} {_X} -> {_X}",
    "STRIDED_SLICE": f"{_X} i32[4]=0 i32[4]=1,2,2,4 i32[4]=1 -> {_X}",
    "TILE": f"{_X} i32[4]=1 -> {_X}",
    "TOPK_V2": f"{_X} i32[]=4 -> {_X} i32[1,2,2,4]",
    "TRANSPOSE": f"{_X} i32[4]=0,2,1,3 -> {_X}",
    "TRANSPOSE_CONV": "i32[4]=1,2,2,4 {t}[4,1,1,4]{q}= " + f"{_X} -> {_X}",
    "UNPACK": "{t}[2,4]{q} -> {t}[4]{q} {t}[4]{q} num=2",
}


def plain(op: str, type: str = "f32", version: int = 1) -> str:
    """A type that ends in `q` is quantized: `i8q`."""
    name, quantized = type.removesuffix("q"), type.endswith("q")
    bias = ("i64" if name == "i16" else "i32") if quantized else name
    return f"{op} v{version} " + PLAIN[op].format(t=name, q="q" * quantized, b=bias)
