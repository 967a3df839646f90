"""What kernels ask of their operands' shapes, beyond what it takes to work out their outputs'."""

from collections.abc import Callable
from math import prod

from tflite_partition.facts.prepare.operands import KernelContext, Shape, axis_of, by_op, replaced
from tflite_partition.facts.prepare.slices import slice_ranges, strided_slice

# The positions of the input weights and of the state.
_RECURRENT = {
    "LSTM": (4, 18), "UNIDIRECTIONAL_SEQUENCE_LSTM": (4, 18), "BIDIRECTIONAL_SEQUENCE_LSTM": (4, 35),
    "RNN": (1, 4), "UNIDIRECTIONAL_SEQUENCE_RNN": (1, 4), "BIDIRECTIONAL_SEQUENCE_RNN": (1, 4),
    "SVDF": (1, 4),
}  # fmt: skip


def _all_equal(op: KernelContext) -> bool:
    return len(set(op.shapes())) == 1


def _concatenation(op: KernelContext) -> bool:
    return not op.shape() or len({tuple(replaced(shape, op.option("axis"))) for shape in op.shapes()}) == 1


def _convolution(op: KernelContext) -> bool:
    groups, rest = divmod(op.shape()[3], op.shape(1)[3])
    return not rest and op.shape(1)[0] % groups == 0


def _transposed_convolution(op: KernelContext, window: Shape) -> bool:
    """The convolution that it transposes has to lead from its output to its input."""
    options, (batch, *sizes, _), (given_batch, *given, depth) = op.node.options, op.values(0), op.shape(2)
    expected = []
    for axis, size, extent in zip("dhw"[-len(window) :], sizes, window, strict=True):
        lost = (extent - 1) * options.get(f"dilation_{axis}_factor", 1) * (options["padding"] == "VALID")
        expected.append(-((lost - size) // options[f"stride_{axis}"]))
    return (batch, expected, op.shape(1)[-1]) == (given_batch, given, depth)


def _select(op: KernelContext) -> bool:
    condition, x, y = op.shapes()
    return all(prod(shape) == 1 for shape in op.shapes()) or (x == y and condition in (x, x[:1], ()))


def _gather(op: KernelContext) -> bool:
    batches, size = op.option("batch_dims"), op.shape()[op.option("axis")]
    batches += op.input(1).rank * (batches < 0)
    return op.shape()[:batches] == op.shape(1)[:batches] and all(index < size for index in op.values(1))


def _fully_connected(op: KernelContext) -> bool:
    depth = op.shape(1)[1]
    return op.shape()[-1] == depth if op.option("keep_num_dims") else prod(op.shape()) % depth == 0


def _recurrent(op: KernelContext) -> bool:
    if op.option("kernel_type") == "BASIC":
        return op.shape()[0] == op.shape(1)[0]
    (weights, state), shape = _RECURRENT[op.node.op], op.shape()
    batch = shape[1 if op.option("time_major") and len(shape) == 3 else 0]
    return shape[-1] == op.shape(weights)[1] and (op.input(state).rank < 2 or op.shape(state)[0] == batch)


def _slice(op: KernelContext) -> bool:
    return all(
        0 <= each.start <= each.stop <= size for each, size in zip(slice_ranges(op), op.shape(), strict=True)
    )


def _strided_slice(op: KernelContext) -> bool:
    picks = zip(strided_slice(op)[0], op.shape(), strict=True)
    return all(each[0] < size for each, size in picks if each)


def _split_v(op: KernelContext) -> bool:
    sizes, whole = op.values(1), op.shape()[op.scalar(2)]
    return bool(sum(sizes) < whole if -1 in sizes else sum(sizes) == whole)


def _broadcast_to(op: KernelContext) -> bool:
    return all(old in (1, new) for old, new in zip(op.shape()[::-1], op.values(1)[::-1], strict=False))


def _space_to_batch(op: KernelContext) -> bool:
    pads = op.values(2)
    return not any(
        (op.shape()[axis + 1] + pads[2 * axis] + pads[2 * axis + 1]) % block
        for axis, block in enumerate(op.values(1))
    )


def _update(op: KernelContext) -> bool:
    return all(part <= whole for whole, part in zip(op.shape(), op.shape(1), strict=True))


FITS: dict[str, Callable[[KernelContext], bool]] = by_op(
    {
        "ADD_N ATAN2 PACK STABLEHLO_ADD STABLEHLO_AND STABLEHLO_MAXIMUM STABLEHLO_MINIMUM": _all_equal,
        "STABLEHLO_MULTIPLY STABLEHLO_SHIFT_LEFT": _all_equal,
        "CONCATENATION": _concatenation,
        "CONV_2D": _convolution,
        "DEPTHWISE_CONV_2D": lambda op: op.shape(1)[3] % op.shape()[3] == 0,
        "CONV_3D": lambda op: op.shape()[4] == op.shape(1)[3],
        "TRANSPOSE_CONV": lambda op: _transposed_convolution(op, op.shape(1)[1:3]),
        "CONV_3D_TRANSPOSE": lambda op: _transposed_convolution(op, op.shape(1)[:3]),
        "FULLY_CONNECTED": _fully_connected,
        "BATCH_MATMUL": lambda op: (
            op.shape()[-2 if op.option("adj_x") else -1] == op.shape(1)[-1 if op.option("adj_y") else -2]
        ),
        " ".join(_RECURRENT): _recurrent,
        "SQUEEZE": lambda op: all(op.shape()[axis] == 1 for axis in op.option("squeeze_dims", ())),
        "SLICE": _slice,
        "STRIDED_SLICE": _strided_slice,
        "SPLIT": lambda op: op.shape(1)[op.scalar(0)] % len(op.node.outputs) == 0,
        "SPLIT_V": _split_v,
        "UNPACK": lambda op: op.shape()[axis_of(op.option("axis"), op.input(0).rank)] == len(op.node.outputs),
        "SELECT": _select,
        "MATRIX_SET_DIAG": lambda op: op.shape()[:-2] == op.shape(1)[:-1],
        "NON_MAX_SUPPRESSION_V4 NON_MAX_SUPPRESSION_V5": lambda op: op.shape() == (*op.shape(1), 4),
        "SEGMENT_SUM UNSORTED_SEGMENT_MAX UNSORTED_SEGMENT_MIN UNSORTED_SEGMENT_PROD UNSORTED_SEGMENT_SUM": (
            lambda op: op.shape()[: op.input(1).rank] == op.shape(1)
        ),
        "BROADCAST_TO": _broadcast_to,
        "GATHER": _gather,
        "TOPK_V2": lambda op: bool(op.scalar(1) <= op.shape()[-1]),
        "SPACE_TO_DEPTH": lambda op: not any(size % op.option("block_size") for size in op.shape()[1:3]),
        "DEPTH_TO_SPACE": lambda op: op.shape()[3] % op.option("block_size") ** 2 == 0,
        "SPACE_TO_BATCH_ND": _space_to_batch,
        "BATCH_TO_SPACE_ND": lambda op: op.shape()[0] % prod(op.values(1)) == 0,
        "DYNAMIC_UPDATE_SLICE": _update,
        "TFLite_Detection_PostProcess": lambda op: op.shape()[0] == 1 and op.shape()[1] == op.shape(2)[0],
    }
)
