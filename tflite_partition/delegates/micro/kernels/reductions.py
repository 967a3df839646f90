"""Kernels that reduce an axis."""

from tflite_partition.delegates.micro.kernels import common
from tflite_partition.delegates.micro.kernels.common import (
    BINARY,
    FLOAT,
    FLOAT_OR_INT8,
    QUANTIZED,
    TWO_INPUTS,
    USUAL,
    input_type,
    parameter_type,
    same_type,
    shapes_fit,
)
from tflite_partition.delegates.micro.requirement import KernelCall, Kernels, Requirement, kernel
from tflite_partition.delegates.operands import padded


def _averages_image(call: KernelCall) -> bool:
    is_special = call.input.rank == 4 and call.option("keep_dims") and call.integers(1) in ((1, 2), (2, 1))
    return not is_special or (call.output.rank <= 4 and padded(call.output.shape)[1:3] == (1, 1))


def _axes(call: KernelCall) -> str | None:
    rank = call.input.rank
    wrong = [axis for axis in call.integers(1) or () if not -rank <= axis < rank]
    return f"axis is {wrong[0]}, for rank {rank}" if wrong and rank else None


def _reduced(call: KernelCall) -> tuple[int, ...]:
    shape, axes = call.input.shape, call.integers(1)
    if axes is None or not shape:
        return call.output.shape
    gone = {axis % len(shape) for axis in axes}
    return tuple(size for axis, size in enumerate(shape) if axis not in gone)


def _without_axis(call: KernelCall) -> tuple[int, ...]:
    shape, axes = call.input.shape, call.integers(1)
    if not axes:
        return call.output.shape if call.output.rank == len(shape) - 1 else shape[:-1]
    axis = axes[0] % len(shape)
    return shape[:axis] + shape[axis + 1 :]


AXES = Requirement("invoke", "axis", "Constant axes are within the input's rank.", _axes, common.FIX_SHAPES)
_AVERAGES_IMAGE = shapes_fit("invoke", "A mean over height and width leaves both at 1.", _averages_image)
# The integer kernels log a wrong axis and go on.
_SUMMED_AXES = (AXES.only_for(FLOAT), AXES.only_for(*QUANTIZED).asserted())
_REDUCES = (
    BINARY,
    parameter_type("prepare", 1),
    common.output_shape("invoke", _reduced, by_count=True).asserted(),
)

KERNELS: Kernels = {
    **kernel(
        "MEAN",
        *_REDUCES,
        input_type("invoke", USUAL),
        *_SUMMED_AXES,
        _AVERAGES_IMAGE.only_for(FLOAT).aborting(),
    ),
    **kernel("SUM", *_REDUCES, input_type("invoke", USUAL), same_type("invoke", 0), *_SUMMED_AXES),
    **kernel(
        "REDUCE_MAX REDUCE_MIN",
        *_REDUCES,
        input_type("invoke", FLOAT_OR_INT8),
        same_type("invoke", 0),
        common.same_quantization("invoke", 0).only_for("INT8"),
        AXES,
    ),
    **kernel("REDUCE_ALL", *_REDUCES, input_type("prepare", "BOOL"), same_type("invoke", 0), AXES),
    **kernel(
        "ARG_MAX ARG_MIN",
        TWO_INPUTS,
        parameter_type("invoke", 1),
        common.output_type("invoke", "INT32")._replace(
            workaround="Ask for int32 indices, as in tf.argmax(x, axis, output_type=tf.int32), "
            "or run `fix --allow int32-io`."
        ),
        input_type("invoke", FLOAT_OR_INT8),
        common.output_shape("invoke", _without_axis).asserted(),
    ),
}
