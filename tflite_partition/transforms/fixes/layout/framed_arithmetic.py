"""How ops that compute run in a frame of four axes."""

from collections.abc import Hashable, Sequence

from tflite_partition.draft.emitter import CannotBuild
from tflite_partition.draft.graph import DraftNode, Shape, Value
from tflite_partition.draft.inference import BROADCASTING_OPS
from tflite_partition.transforms.fixes.arithmetic.operands import is_weights
from tflite_partition.transforms.fixes.layout.frames import ALONE, Frame, Framer, merged
from tflite_partition.transforms.fixes.layout.moves import tiled
from tflite_partition.transforms.fixes.layout.rule import integers, replaced, sizes, view

SAME_SHAPE = """ABS ADD_N ATAN2 CAST CEIL COS DEQUANTIZE ELU EXP FLOOR GELU HARD_SWISH LEAKY_RELU LOG
LOGICAL_NOT LOGISTIC NEG QUANTIZE RELU RELU6 RELU_0_TO_1 RELU_N1_TO_1 ROUND RSQRT SIGN SIN SQRT
SQUARE TANH""".split()  # noqa: SIM905
ELEMENTWISE = (*sorted(BROADCASTING_OPS), "SELECT", *SAME_SHAPE)
REDUCTIONS = ("MEAN", "REDUCE_ALL", "REDUCE_ANY", "REDUCE_MAX", "REDUCE_MIN", "REDUCE_PROD", "SUM")
_REDUCED = "reduced"


def aligned(value: Value, rank: int) -> Shape:
    """Its shape as broadcasting sees it."""
    return (1,) * (rank - value.rank) + sizes(value)


def is_number(value: Value) -> bool:
    """Every delegate broadcasts a constant scalar."""
    return value.rank == 0 and is_weights(value)


def _broadcast_kinds(shapes: Sequence[Shape]) -> list[Hashable]:
    """A size that can change may turn out to be 1, and be broadcast."""
    return [
        ALONE if -1 in column and len(shapes) > 1 else tuple(size == 1 for size in column)
        for column in zip(*shapes, strict=True)
    ]


def _broadcast_frame(
    framer: Framer, operands: Sequence[Value], shapes: Sequence[Shape], result: Shape, matrix_axes: int = 0
) -> tuple[list[Value], Frame]:
    """Where too many axes take turns in being broadcast, operands are tiled until the axes merge."""
    operands, shapes, outer = list(operands), list(shapes), len(result) - matrix_axes

    def kinds() -> list[Hashable]:
        return _broadcast_kinds([shape[:outer] for shape in shapes]) + [ALONE] * matrix_axes

    for at in sorted(range(len(shapes)), key=lambda at: (is_weights(operands[at]), -operands[at].elements)):
        if framer.find([*shapes, result], kinds()) or framer.is_strict or -1 in result:
            break
        if operands[at].elements > 1:
            whole = result[:outer] + shapes[at][outer:]
            counts = [new // old for new, old in zip(whole, shapes[at], strict=True)]
            operands[at], shapes[at] = tiled(framer, operands[at], shapes[at], counts), whole
    frame = framer.frame([*shapes, result], kinds())
    pairs = list(zip(operands, shapes, strict=True))
    views = {
        (x, shape): x if is_number(x) else view(framer.build, x, frame.shape(shape))
        for x, shape in dict.fromkeys(pairs)
    }
    return [views[pair] for pair in pairs], frame


def _elementwise(node: DraftNode, framer: Framer) -> Value:
    result = sizes(node.output)
    if node.output.quantization and len(node.output.quantization.scales) > 1:
        raise CannotBuild("its output has a scale for each channel")
    shapes = [aligned(value, len(result)) for value in node.operands]
    if node.op == "SELECT":  # its condition goes with the first axes
        shapes[0] = (*sizes(node.operands[0]), *[1] * len(result))[: len(result)]
    operands, frame = _broadcast_frame(framer, node.operands, shapes, result)
    if node.op in SAME_SHAPE:
        operands = [view(framer.build, value, frame.shape(result)) for value in operands]
    if node.op == "SELECT" and len({value.shape for value in operands}) > 1:
        return framer.build.op("SELECT_V2", *operands, like=node.output)
    return framer.build.again(node, *operands)


def _reduction(node: DraftNode, framer: Framer) -> Value | None:
    x, build = node.operands[0], framer.build
    shape, axes = sizes(x), sorted({axis % max(x.rank, 1) for axis in integers(node, 1)}, reverse=True)
    if not axes or not shape:
        return None
    long_axes = [axis for axis in axes if shape[axis] != 1]

    def emit(part: Value, frame: Frame, step: list[int]) -> Value:
        rounds = node.op not in ("REDUCE_MAX", "REDUCE_MIN") if x.is_quantized else node.op == "MEAN"
        if rounds and not x.is_float and len(step) < len(long_axes):
            raise CannotBuild("its integers would be rounded twice, in two steps")
        return build.again(node, part, sorted({frame.axis(axis) for axis in step}), keep_dims=True)

    return framer.stepwise(
        x, shape, dict.fromkeys(long_axes or axes[:1], 1), emit, _REDUCED if long_axes else ALONE
    )


def _along_last_axis(node: DraftNode, framer: Framer) -> Value | list[Value] | None:
    x, *parameters = node.operands
    if not x.rank:
        return None
    x = view(framer.build, x, framer.around([sizes(x)], x.rank - 1).shape(sizes(x)))
    if len(node.results) > 1:
        return framer.build.ops(node.op, x, *parameters, like=node.results)
    return framer.build.again(node, x, *parameters)


def _along_given_axis(node: DraftNode, framer: Framer) -> Value:
    x = node.operands[0]
    axis = integers(node, 1)[0] % x.rank
    frame = framer.around([sizes(x)], axis)
    return framer.build.again(node, view(framer.build, x, frame.shape(sizes(x))), frame.axis(axis))


def _fully_connected(node: DraftNode, framer: Framer) -> Value | None:
    x, weights = node.operands[:2]
    if node.options.get("weights_format", "DEFAULT") != "DEFAULT" or len(node.results) != 1:
        return None
    shape = replaced(sizes(node.output), node.output.rank - 1, weights.shape[-1])
    if merged(shape[:-1]) == 1 and not framer.is_strict:
        return framer.build.again(node, view(framer.build, x, (1, shape[-1])), *node.inputs[1:])
    rows = view(framer.build, x, framer.around([shape], len(shape) - 1).shape(shape))
    return framer.build.again(node, rows, *node.inputs[1:], keep_num_dims=True)


def _batch_matmul(node: DraftNode, framer: Framer) -> Value:
    result, (x, y) = sizes(node.output), node.operands
    varying = [x] if y.rank == 2 and is_weights(y) else [x, y]
    operands, _ = _broadcast_frame(framer, varying, [aligned(v, len(result)) for v in varying], result, 2)
    return framer.build.again(node, *[*operands, y][:2])


FRAMED = {
    **dict.fromkeys(ELEMENTWISE, _elementwise),
    **dict.fromkeys(REDUCTIONS, _reduction),
    **dict.fromkeys(("L2_NORMALIZATION", "LOG_SOFTMAX", "SOFTMAX", "TOPK_V2"), _along_last_axis),
    **dict.fromkeys(("ARG_MAX", "ARG_MIN", "CUMSUM"), _along_given_axis),
    "BATCH_MATMUL": _batch_matmul,
    "FULLY_CONNECTED": _fully_connected,
}
