"""Kernels that resize an image, or move its blocks."""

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
from tflite_partition.delegates.micro.requirement import KernelCall, Kernels, Requirement, kernel
from tflite_partition.graph.schema import Op


def _in_blocks(call: KernelCall) -> bool:
    (_, height, width, depth), block = call.input.shape, call.option("block_size")
    return block > 0 and not (
        depth % block**2 if call.node.op == Op.DEPTH_TO_SPACE else height % block or width % block
    )


def _corners(call: KernelCall) -> str | None:
    return "both are set" if call.option("align_corners") and call.option("half_pixel_centers") else None


def _resizes(call: KernelCall) -> bool:
    output = (1,) * (4 - call.output.rank) + call.output.shape
    return len(output) == 4 and call.input.shape[::3] == output[::3]


_RESIZES = (
    BINARY,
    rank("prepare", 4, 4),
    parameter_type("prepare", 1),
    constant(1, "size"),
    shapes_fit("prepare", "The size is a height and a width.", lambda call: call.inputs[1].shape == (2,)),
)
_RESIZED = shapes_fit("invoke", "The output has the input's batch and channels.", _resizes).asserted()

KERNELS: Kernels = {
    **kernel(
        "DEPTH_TO_SPACE SPACE_TO_DEPTH",
        UNARY,
        rank("prepare", 4, 4),
        input_type("prepare", FLOAT_OR_INT8),
        KEEPS_TYPE,
        common.IMAGE_OUTPUT,
        shapes_fit("prepare", "The input divides into whole blocks.", _in_blocks),
    ),
    **kernel(
        "BATCH_TO_SPACE_ND SPACE_TO_BATCH_ND",
        operands(3),
        rank("prepare", 3, 4),
        KEEPS_TYPE,
        shapes_fit("prepare", "The output has rank 3 or 4.", lambda call: call.output.rank in (3, 4)),
        parameter_type("invoke", 1).asserted(),
        input_type("invoke", FLOAT_OR_INT8),
    ),
    **kernel(
        "RESIZE_BILINEAR",
        *_RESIZES,
        Requirement(
            "prepare", "resize-corners", "align_corners and half_pixel_centers are not both set.", _corners
        ),
        *common.by_output(FLOAT_OR_INT8, 0),
        _RESIZED,
    ),
    **kernel("RESIZE_NEAREST_NEIGHBOR", *_RESIZES, *common.by_output(USUAL, 0), _RESIZED),
}
