"""The newest version of each op that a delegate takes. An op that is absent is taken at any version."""

from tflite_partition.delegates import checks
from tflite_partition.delegates.gpu.elementwise import COMPARISONS
from tflite_partition.delegates.rule import About, Rule


def _caps(ops_by_version: dict[int, str]) -> dict[str, Rule]:
    return {
        op: Rule(
            f"version-above-{most}",
            f"The op's version is at most {most}.",
            checks.max_version(most),
            About.VERSION,
        )
        for most, ops in ops_by_version.items()
        for op in ops.split()
    }


_SHARED = _caps(
    {
        1: "CUMSUM ONE_HOT PRELU RESHAPE SELECT SELECT_V2",
        2: f"{COMPARISONS} ADD_N AVERAGE_POOL_2D COS DIV ELU EXP FLOOR FLOOR_MOD LEAKY_RELU LOG LOGICAL_AND "
        "LOGISTIC MAX_POOL_2D NEG POW RELU RELU6 RELU_N1_TO_1 RSQRT SIGN SIN SPACE_TO_DEPTH SQRT SQUARE "
        "SQUARED_DIFFERENCE SUB TANH custom:MaxPoolingWithArgmax2D",
        3: "RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR TRANSPOSE_CONV",
        4: "LSTM",
        6: "CONV_2D DEPTHWISE_CONV_2D",
    }
)

CLASSIC = _SHARED | _caps(
    {
        1: "DENSIFY GATHER",
        2: "ABS ADD CONCATENATION FLOOR_DIV GELU MAXIMUM MINIMUM MIRROR_PAD PAD PADV2 QUANTIZE SLICE SOFTMAX",
        3: "DEQUANTIZE MUL",
        4: "STRIDED_SLICE TRANSPOSE",
        9: "FULLY_CONNECTED",
    }
)

LITERT = _SHARED | _caps(
    {
        1: "TOPK_V2",
        2: "ATAN2 CEIL LOGICAL_NOT LOGICAL_OR RIGHT_SHIFT ROUND STABLEHLO_SHIFT_LEFT STRIDED_SLICE",
        3: "FLOOR_DIV GELU GREATER",
        4: "MAXIMUM MINIMUM QUANTIZE SOFTMAX",
        5: "ABS MIRROR_PAD PAD PADV2",
        6: "ADD ADD_N CONCATENATION DEQUANTIZE",
    }
)
