"""RuleTable that reduce an axis."""

from tflite_partition.delegates.evidence import Found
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
from tflite_partition.delegates.micro.requirement import KernelCall, requirement
from tflite_partition.delegates.operands import padded
from tflite_partition.delegates.rule import RuleTable, Stage, for_ops


def _averages_image(call: KernelCall) -> bool:
    is_special = (
        call.input().rank == 4 and call.option("keep_dims") and call.stored_integers(1) in ((1, 2), (2, 1))
    )
    return not is_special or (call.output().rank <= 4 and padded(call.output().shape)[1:3] == (1, 1))


def _axes(call: KernelCall) -> Found:
    rank = call.input().rank
    wrong = [axis for axis in call.stored_integers(1) or () if not -rank <= axis < rank]
    return f"axis is {wrong[0]}, for rank {rank}" if wrong and rank else None


def _reduced(call: KernelCall) -> tuple[int, ...]:
    shape, axes = call.input().shape, call.stored_integers(1)
    if axes is None or not shape:
        return call.output().shape
    gone = {axis % len(shape) for axis in axes}
    return tuple(size for axis, size in enumerate(shape) if axis not in gone)


def _without_axis(call: KernelCall) -> tuple[int, ...]:
    shape, axes = call.input().shape, call.stored_integers(1)
    if not axes:
        return call.output().shape if call.output().rank == len(shape) - 1 else shape[:-1]
    axis = axes[0] % len(shape)
    return shape[:axis] + shape[axis + 1 :]


AXES = requirement(
    Stage.INVOKE, "axis", "Constant axes are within the input's rank.", _axes, common.FIX_SHAPES
)
_AVERAGES_IMAGE = shapes_fit(Stage.INVOKE, "A mean over height and width leaves both at 1.", _averages_image)
# The integer kernels log a wrong axis and go on.
_SUMMED_AXES = (AXES.only_for(FLOAT), AXES.only_for(*QUANTIZED).unchecked())
_REDUCES = (
    BINARY,
    parameter_type(Stage.PREPARE, 1),
    common.output_shape(Stage.INVOKE, _reduced, by_count=True).unchecked(),
)

KERNELS: RuleTable = {
    **for_ops(
        "MEAN",
        *_REDUCES,
        input_type(Stage.INVOKE, USUAL),
        *_SUMMED_AXES,
        _AVERAGES_IMAGE.only_for(FLOAT).crashing(),
    ),
    **for_ops("SUM", *_REDUCES, input_type(Stage.INVOKE, USUAL), same_type(Stage.INVOKE, 0), *_SUMMED_AXES),
    **for_ops(
        "REDUCE_MAX REDUCE_MIN",
        *_REDUCES,
        input_type(Stage.INVOKE, FLOAT_OR_INT8),
        same_type(Stage.INVOKE, 0),
        common.same_quantization(Stage.INVOKE, 0).only_for("INT8"),
        AXES,
    ),
    **for_ops("REDUCE_ALL", *_REDUCES, input_type(Stage.PREPARE, "BOOL"), same_type(Stage.INVOKE, 0), AXES),
    **for_ops(
        "ARG_MAX ARG_MIN",
        TWO_INPUTS,
        parameter_type(Stage.INVOKE, 1),
        common.output_type(Stage.INVOKE, "INT32")._replace(
            remedy="Ask for int32 indices, as in tf.argmax(x, axis, output_type=tf.int32), "
            "or run `fix --allow int32-io`."
        ),
        input_type(Stage.INVOKE, FLOAT_OR_INT8),
        common.output_shape(Stage.INVOKE, _without_axis).unchecked(),
    ),
}
