"""Ops that reshape, join, cut, pad, resize or look up."""

from tflite_partition.delegates import checks
from tflite_partition.delegates.checks import INPUT, INPUT_AND_OUTPUT, OUTPUT
from tflite_partition.delegates.evidence import Found, wrong_shape
from tflite_partition.delegates.nnapi.common import (
    BOTH_INPUTS,
    EIGHT_BIT,
    FLOAT,
    HALF,
    INT32,
    NO_ACTIVATION,
    RANK_4,
    UINT8,
    SupportTable,
    beyond_int32,
    constant,
    data_type,
    has_type,
    int32,
    max_rank,
    not_scalar,
    only_at,
    ops,
    output_type,
    scale_and_zero_point,
    since,
    until,
    version,
)
from tflite_partition.delegates.operands import shapes_of
from tflite_partition.delegates.rule import About, Rule
from tflite_partition.delegates.scope import Scope
from tflite_partition.graph.model import Node, Tensor

_PLAIN = FLOAT + EIGHT_BIT


def _reshapes_to_scalar(node: Node, _: Scope) -> Found:
    if len(node.inputs) != 1:
        return None
    shape = list(node.options.get("new_shape") or ())
    return f"new_shape is {shape}" if shape in ([], [0]) else None


def _mixed_quantization(node: Node, scope: Scope) -> Found:
    first, *others = (scale_and_zero_point(scope.input(node, at)) for at in range(len(node.inputs)))
    return next(
        (f"input {at} differs from input 0" for at, each in enumerate(others, 1) if each != first), None
    )


def _last_axis(added: int) -> Rule:
    """`added` is how many more axes the stacked tensor has than input 0."""

    def check(node: Node, scope: Scope) -> Found:
        axis, data = node.options.get("axis", 0), scope.input(node, 0)
        return f"axis is {axis}" if data and axis in (-1, data.rank + added - 1) else None

    return Rule("last-axis", "The axis is not the last one.", check)


def _empty_part(node: Node, scope: Scope) -> Found:
    axis = scope.input(node, 2)
    values = axis.values if axis and axis.type in INT32 else None
    if not values:
        return None
    for position in range(len(node.outputs)):
        part = scope.output(node, position)
        if part and -part.rank <= values[0] < part.rank and part.shape[values[0]] == 0:
            return f"output {position} is empty"
    return None


def _crops(node: Node, scope: Scope) -> Found:
    """The shapes tell, also where Prepare computes the crops."""
    data, result = scope.input(node, 0), scope.output(node)
    if data is None or result is None or (data.rank == 4 and data.elements == result.elements):
        return None
    return shapes_of(data, result)


def _not_square(tensor: Tensor) -> Found:
    return None if tensor.shape[1:2] == tensor.shape[2:3] else wrong_shape(tensor)


_NO_CORNER_OPTIONS = Rule(
    "resize-options",
    "Both align_corners and half_pixel_centers are off.",
    checks.first_of(
        *(checks.option(name, lambda on: not on) for name in ("align_corners", "half_pixel_centers"))
    ),
)
_PADDED = (
    version(2),
    only_at(28, data_type(FLOAT)),
    since(29, data_type(_PLAIN)),
    Rule("empty-tensor", "The input has elements.", checks.not_empty(INPUT)),
)
_NO_PAD_VALUE = Rule(
    "pad-value",
    "The op has no input for the value to pad with.",
    lambda node, _: "input count is 3" if len(node.inputs) == 3 else None,
)

MOVEMENT: SupportTable = {
    **ops(
        "RESHAPE",
        27,
        version(1),
        data_type(_PLAIN),
        max_rank(INPUT_AND_OUTPUT),
        constant(1),
        Rule(
            "reshape-to-scalar",
            "A new shape that is given as an option is not a scalar's.",
            _reshapes_to_scalar,
            About.SHAPE,
        ),
    ),
    **ops(
        "SQUEEZE",
        28,
        version(1),
        only_at(
            28,
            Rule("squeeze-axes", "The op lists the axes to remove.", checks.option("squeeze_dims", bool, ())),
        ),
    ),
    **ops("EXPAND_DIMS", 29, version(1), data_type(FLOAT + HALF + EIGHT_BIT + INT32), int32(1), constant(1)),
    **ops("TRANSPOSE", 28, version(2), constant(1)),
    **ops(
        "CONCATENATION",
        27,
        version(2),
        NO_ACTIVATION,
        max_rank(),
        data_type(FLOAT + HALF + EIGHT_BIT),
        until(
            28,
            Rule(
                "same-quantization",
                "UINT8 inputs have the same scale and zero point.",
                checks.when(has_type(UINT8), _mixed_quantization),
                About.OTHER_TYPE,
            ),
        ),
    ),
    **ops("PACK", 30, version(2), data_type((*FLOAT, "INT8")), _last_axis(1)),
    **ops(
        "UNPACK",
        30,
        version(2),
        data_type(_PLAIN),
        max_rank(),
        _last_axis(0),
    ),
    **ops(
        "SPLIT",
        29,
        version(3),
        only_at(29, data_type(FLOAT + UINT8 + INT32, 1)),
        since(30, data_type(_PLAIN + INT32, 1)),
        int32(0),
        constant(0),
    ),
    **ops(
        "SPLIT_V",
        30,
        version(2),
        data_type(_PLAIN + INT32),
        int32(1, 2),
        constant(1, 2),
        Rule("empty-part", "No part has the size 0.", _empty_part),
    ),
    **ops("SLICE", 29, version(2), data_type(_PLAIN + INT32), int32(1, 2)),
    **ops("STRIDED_SLICE", 28, version(2), data_type(_PLAIN)),
    **ops("TILE", 29, version(1), data_type(_PLAIN + INT32), int32(1)),
    **ops("TOPK_V2", 29, version(2), data_type(_PLAIN + INT32), int32(1), constant(1)),
    **ops("PAD PADV2", 28, *_PADDED, only_at(28, _NO_PAD_VALUE)),
    **ops("SPACE_TO_DEPTH", 27, version(2), data_type(_PLAIN)),
    **ops("DEPTH_TO_SPACE", 27, data_type(_PLAIN)),
    **ops("SPACE_TO_BATCH_ND", 28, version(2)),
    **ops(
        "BATCH_TO_SPACE_ND",
        28,
        version(2),
        Rule("crops", "The op has two spatial axes, and crops neither.", _crops),
    ),
    **ops(
        "RESIZE_BILINEAR",
        27,
        version(3),
        RANK_4,
        until(28, data_type(FLOAT)),
        since(29, data_type(_PLAIN)),
        constant(1),
        until(
            28,
            Rule("square-output", "The output is as high as it is wide.", checks.each(OUTPUT, _not_square)),
        ),
        until(29, _NO_CORNER_OPTIONS),
    ),
    **ops(
        "RESIZE_NEAREST_NEIGHBOR",
        29,
        version(3),
        data_type(_PLAIN),
        constant(1),
        until(29, _NO_CORNER_OPTIONS),
    ),
    **ops(
        "GATHER",
        29,
        version(2),
        data_type(FLOAT + HALF + EIGHT_BIT + INT32),
        int32(1),
        Rule("scalar-indices", "The indices have rank 1 or more.", not_scalar(checks.inputs(1))),
    ),
    **ops("EMBEDDING_LOOKUP", 27, version(1), data_type(FLOAT, 1)),
    **ops("HASHTABLE_LOOKUP", 27, version(1), output_type(FLOAT)),
    **ops(
        "FILL",
        30,
        version(1),
        constant(0),
        Rule("scalar-output", "The output has rank 1 or more.", not_scalar(OUTPUT)),
        data_type((*FLOAT, *INT32, "INT64"), 1),
        Rule("int64-range", "INT64 constants fit in 32 bits.", checks.each(BOTH_INPUTS, beyond_int32)),
    ),
}
