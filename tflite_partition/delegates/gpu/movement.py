"""Ops that reshape, join, pad or reduce."""

from tflite_partition.delegates import checks
from tflite_partition.delegates.checks import EVERY_INPUT, INPUT, inputs
from tflite_partition.delegates.evidence import Found
from tflite_partition.delegates.gpu.common import (
    ACTIVATION,
    KEEPS_TYPE,
    NOT_ALL_CONSTANT,
    ONE_COMPUTED,
    RANK_3_OR_4,
    computed,
    constant_data_types,
    constant_parameters,
    dense,
    float_constants,
    int32_parameters,
    int32_results,
)
from tflite_partition.delegates.gpu.quantization import per_tensor
from tflite_partition.delegates.operands import pair
from tflite_partition.delegates.rule import About, Rule, RuleTable, for_ops, only_if
from tflite_partition.delegates.scope import Scope
from tflite_partition.graph.model import OPTIONAL, Node, Tensor

_REDUCTIONS = "MEAN REDUCE_MAX REDUCE_MIN REDUCE_PROD SUM"


def _axis_outside(data: Tensor, axes: Tensor) -> Found:
    outside = [axis for axis in axes.values or () if not -data.rank <= axis < data.rank]
    return f"axis is {outside[0]}, at rank {data.rank}" if outside else None


def _value_left_out(node: Node, _: Scope) -> Found:
    return "input 2 is absent" if node.inputs[2:] == (OPTIONAL,) else None


def _splits_in_one(node: Node, _: Scope) -> bool:
    return len(node.outputs) == 1


_REFLECTS = Rule(
    "mirror-pad-mode",
    "The padding mode is REFLECT.",
    checks.option("mode", lambda mode: mode == "REFLECT", "unset"),
)
_AXES = (NOT_ALL_CONSTANT, constant_parameters(1), int32_parameters(1))
_AXES_IN_RANGE = Rule("axis-range", "Each axis is one that the input has.", pair(_axis_outside))
_SHARED = {
    **for_ops(
        "DEPTH_TO_SPACE SPACE_TO_DEPTH",
        NOT_ALL_CONSTANT,
        Rule("block-size", "block_size is above 1.", checks.option("block_size", lambda size: size > 1)),
    ),
    **for_ops("RESHAPE TILE", *ONE_COMPUTED),
    "CUMSUM": [constant_parameters(1), KEEPS_TYPE],
}

CLASSIC: RuleTable = {
    **_SHARED,
    **for_ops("CONCATENATION PACK SPLIT SPLIT_V UNPACK"),
    **for_ops(_REDUCTIONS, *_AXES),
    **for_ops("PAD PADV2", RANK_3_OR_4, *ONE_COMPUTED),
    "MIRROR_PAD": [_REFLECTS, RANK_3_OR_4, *ONE_COMPUTED],
    "TRANSPOSE": ONE_COMPUTED,
}

_PAD = (RANK_3_OR_4, constant_parameters(1, 2), int32_parameters(1), dense(0, 1, 2), constant_data_types(0))

LITERT: RuleTable = {
    **_SHARED,
    **for_ops(f"{_REDUCTIONS} REDUCE_ALL REDUCE_ANY REVERSE_V2", *_AXES, _AXES_IN_RANGE),
    "ARG_MAX": [*_AXES, int32_results(0), dense(1)],
    "BITCAST": [NOT_ALL_CONSTANT],
    "CONCATENATION": [per_tensor(EVERY_INPUT), ACTIVATION],
    "MIRROR_PAD": [_REFLECTS, *_PAD],
    "PACK": [per_tensor(EVERY_INPUT)],
    "PAD": _PAD,
    "PADV2": [
        *_PAD,
        Rule("pad-value-left-out", "The padding value is not left out.", _value_left_out),
        float_constants(2),
    ],
    "SPLIT": [only_if(_splits_in_one, NOT_ALL_CONSTANT), per_tensor(inputs(1))],
    "SPLIT_V": ONE_COMPUTED,
    "STABLEHLO_BROADCAST_IN_DIM": [computed(INPUT), constant_parameters(1), int32_parameters(1)],
    "TRANSPOSE": [
        *ONE_COMPUTED,
        Rule("input-rank-2-or-more", "The input has rank 2 or more.", checks.rank(INPUT, 2, 4), About.SHAPE),
        dense(1),
    ],
    "UNPACK": [per_tensor(INPUT)],
}
