"""The kernels that set the types of their outputs, whatever the file declares."""

from collections.abc import Callable, Sequence

from tflite_partition.facts.prepare.operands import KernelContext, by_op

_LIKE_FIRST_INPUT = """ADD_N BITWISE_XOR CEIL DENSIFY DYNAMIC_UPDATE_SLICE EXP EXPAND_DIMS FAKE_QUANT FLOOR
    FLOOR_DIV FLOOR_MOD GATHER GATHER_ND LOGICAL_AND LOGICAL_OR MATRIX_DIAG MATRIX_SET_DIAG MAXIMUM
    MINIMUM NEG POW PRELU RANGE RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR RIGHT_SHIFT ROUND
    SPLIT_V STABLEHLO_SHIFT_LEFT ZEROS_LIKE"""
_LIKE_SECOND_INPUT = "ADD DIV FILL SCATTER_ND SELECT SELECT_V2 SPLIT SQUARED_DIFFERENCE SUB"
KEEPS_TYPE = frozenset(f"{_LIKE_FIRST_INPUT} {_LIKE_SECOND_INPUT}".split())

TypesRule = Callable[[KernelContext], Sequence[str]]  # one type for each output


def _like(position: int) -> TypesRule:
    return lambda op: [op.input(position).type] * len(op.node.outputs)


def _fixed(*types: str) -> TypesRule:
    return lambda _: types


TYPES: dict[str, TypesRule] = by_op(
    {
        _LIKE_FIRST_INPUT: _like(0),
        _LIKE_SECOND_INPUT: _like(1),
        "ONE_HOT SPARSE_TO_DENSE": _like(2),
        "ARG_MAX ARG_MIN": lambda op: [op.node.options["output_type"]],
        "SHAPE": lambda op: [op.node.options["out_type"]],
        "EQUAL GREATER GREATER_EQUAL LESS LESS_EQUAL NOT_EQUAL": _fixed("BOOL"),
        "BUCKETIZE RANK": _fixed("INT32"),
        "DEQUANTIZE": _fixed("FLOAT32"),
        "NON_MAX_SUPPRESSION_V4": _fixed("INT32", "INT32"),
        "NON_MAX_SUPPRESSION_V5": _fixed("INT32", "FLOAT32", "INT32"),
        "RFFT2D": _fixed("COMPLEX64"),
        "TFLite_Detection_PostProcess": _fixed("FLOAT32", "FLOAT32", "FLOAT32", "FLOAT32"),
        "WHERE": _fixed("INT64"),
    }
)
