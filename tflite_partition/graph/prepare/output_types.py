"""The kernels that set the type of their first output, whatever the file declares."""

from collections.abc import Callable

from tflite_partition.graph.prepare.operands import Operands, by_op

_LIKE_FIRST_INPUT = """ADD_N BITWISE_XOR CEIL DENSIFY DYNAMIC_UPDATE_SLICE EXP EXPAND_DIMS FAKE_QUANT FLOOR
    FLOOR_DIV FLOOR_MOD GATHER GATHER_ND LOGICAL_AND LOGICAL_OR MATRIX_DIAG MATRIX_SET_DIAG MAXIMUM
    MINIMUM NEG POW PRELU RANGE RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR RIGHT_SHIFT ROUND
    STABLEHLO_SHIFT_LEFT ZEROS_LIKE"""

TYPES: dict[str, Callable[[Operands], str]] = by_op(
    {
        _LIKE_FIRST_INPUT: lambda op: op.input(0).type,
        "ADD DIV FILL SCATTER_ND SELECT SELECT_V2 SQUARED_DIFFERENCE SUB": lambda op: op.input(1).type,
        "ONE_HOT SPARSE_TO_DENSE": lambda op: op.input(2).type,
        "ARG_MAX ARG_MIN": lambda op: op.node.options["output_type"],
        "SHAPE": lambda op: op.node.options["out_type"],
        "EQUAL GREATER GREATER_EQUAL LESS LESS_EQUAL NOT_EQUAL": lambda _: "BOOL",
        "RFFT2D": lambda _: "COMPLEX64",
        "DEQUANTIZE": lambda _: "FLOAT32",
        "BUCKETIZE NON_MAX_SUPPRESSION_V4 NON_MAX_SUPPRESSION_V5 RANK": lambda _: "INT32",
        "WHERE": lambda _: "INT64",
    }
)
