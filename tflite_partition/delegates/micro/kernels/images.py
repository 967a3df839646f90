"""RuleTable that resize an image, or move its blocks."""

from tflite_partition.delegates.evidence import Found
from tflite_partition.delegates.micro.kernels import common
from tflite_partition.delegates.micro.kernels.common import (
    BINARY,
    FLOAT_OR_INT8,
    KEEPS_TYPE,
    UNARY,
    USUAL,
    constant,
    input_type,
    operands,
    parameter_type,
    rank,
    shapes_fit,
)
from tflite_partition.delegates.micro.requirement import KernelCall, requirement
from tflite_partition.delegates.rule import RuleTable, Stage, for_ops
from tflite_partition.graph.schema import Op


def _in_blocks(call: KernelCall) -> bool:
    (_, height, width, depth), block = call.ranked(0, 4), call.option("block_size")
    return block > 0 and not (
        depth % block**2 if call.node.op == Op.DEPTH_TO_SPACE else height % block or width % block
    )


def _corners(call: KernelCall) -> Found:
    return "both are set" if call.option("align_corners") and call.option("half_pixel_centers") else None


def _resizes(call: KernelCall) -> bool:
    output = (1,) * (4 - call.output().rank) + call.output().shape
    return len(output) == 4 and call.input().shape[::3] == output[::3]


_RESIZES = (
    BINARY,
    rank(Stage.PREPARE, 4, 4),
    parameter_type(Stage.PREPARE, 1),
    constant(1, "size"),
    shapes_fit(Stage.PREPARE, "The size is a height and a width.", lambda call: call.input(1).shape == (2,)),
)
_RESIZED = shapes_fit(Stage.INVOKE, "The output has the input's batch and channels.", _resizes).unchecked()

KERNELS: RuleTable = {
    **for_ops(
        "DEPTH_TO_SPACE SPACE_TO_DEPTH",
        UNARY,
        rank(Stage.PREPARE, 4, 4),
        input_type(Stage.PREPARE, FLOAT_OR_INT8),
        KEEPS_TYPE,
        common.IMAGE_OUTPUT,
        shapes_fit(Stage.PREPARE, "The input divides into whole blocks.", _in_blocks),
    ),
    **for_ops(
        "BATCH_TO_SPACE_ND SPACE_TO_BATCH_ND",
        operands(3),
        rank(Stage.PREPARE, 3, 4),
        KEEPS_TYPE,
        shapes_fit(Stage.PREPARE, "The output has rank 3 or 4.", lambda call: call.output().rank in (3, 4)),
        parameter_type(Stage.INVOKE, 1).unchecked(),
        input_type(Stage.INVOKE, FLOAT_OR_INT8),
    ),
    **for_ops(
        "RESIZE_BILINEAR",
        *_RESIZES,
        requirement(
            Stage.PREPARE,
            "resize-corners",
            "align_corners and half_pixel_centers are not both set.",
            _corners,
        ),
        *common.by_output(FLOAT_OR_INT8, 0),
        _RESIZED,
    ),
    **for_ops("RESIZE_NEAREST_NEIGHBOR", *_RESIZES, *common.by_output(USUAL, 0), _RESIZED),
}
