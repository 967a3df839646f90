"""The element types that each op may have. They bind only the tensors that live in the runtime's arena."""

from collections import defaultdict
from collections.abc import Sequence

from tflite_partition.delegates.checks import EVERY_INPUT, EVERY_OPERAND, OUTPUT, Operands, either
from tflite_partition.delegates.evidence import Found, wrong_type
from tflite_partition.delegates.gpu.common import FLOATS
from tflite_partition.delegates.gpu.elementwise import COMPARISONS
from tflite_partition.delegates.rule import About, Rule, RuleTable, for_ops
from tflite_partition.delegates.scope import Scope
from tflite_partition.graph.model import OPTIONAL, Node, Tensor
from tflite_partition.graph.schema import Op
from tflite_partition.graph.types import HEAP_TYPES


def _is_in_arena(tensor: Tensor, scope: Scope) -> bool:
    if tensor.is_constant or tensor.is_variable or tensor.type in HEAP_TYPES or tensor.index in scope.known:
        return False
    producer = scope.producers.get(tensor.index)
    return producer is None or producer.op != Op.DENSIFY


def type_rule(name: str, allowed: Sequence[str], operands: Operands = EVERY_OPERAND) -> Rule:
    def check(node: Node, scope: Scope) -> Found:
        for side, indices, positions in zip(
            ("input", "output"), (node.inputs, node.outputs), operands, strict=True
        ):
            for position, index in enumerate(indices):
                if index == OPTIONAL or scope.tensors[index].type in allowed:
                    continue
                if (positions is None or position in positions) and _is_in_arena(scope.tensors[index], scope):
                    return wrong_type(scope.tensors[index].type, allowed).at(side, position)
        return None

    return Rule(
        name, f"Data that is computed while the model runs is {either(allowed)}.", check, About.DATA_TYPE
    )


def _classic(operands: Operands = EVERY_OPERAND) -> Rule:
    return type_rule("type-float-or-8-bit", (*FLOATS, "INT8", "UINT8"), operands)


_CLASSIC_USUAL = [_classic()]
CLASSIC: RuleTable = defaultdict(
    lambda: _CLASSIC_USUAL,
    {
        **for_ops(COMPARISONS, _classic(EVERY_INPUT)),
        **for_ops("GATHER", _classic(OUTPUT)),
        **for_ops("CAST DENSIFY LOGICAL_AND ONE_HOT SELECT SELECT_V2"),  # their own rules are narrower
    },
)

NARROW = (*FLOATS, "INT8", "UINT8", "INT4", "INT2")
_INTEGERS = (*NARROW, "INT16", "INT32")
_COMPARABLE = (*_INTEGERS, "UINT16", "UINT32", "BOOL")


def narrow(operands: Operands = EVERY_OPERAND) -> Rule:
    return type_rule("type-float-or-narrow", NARROW, operands)


_LITERT_USUAL = [narrow()]
LITERT: RuleTable = defaultdict(
    lambda: _LITERT_USUAL,
    {
        **for_ops(
            "CEIL CONV_2D EXP FLOOR LOG LOGISTIC POW ROUND RSQRT SQRT STABLEHLO_CBRT TANH",
            type_rule("type-any-float-or-narrow", (*NARROW, "BFLOAT16")),
        ),
        **for_ops(
            "FLOOR_DIV FLOOR_MOD REDUCE_MAX REDUCE_MIN REDUCE_PROD RIGHT_SHIFT STABLEHLO_REMAINDER "
            "STABLEHLO_SHIFT_LEFT SUM TILE",
            type_rule("type-float-or-integer", _INTEGERS),
        ),
        **for_ops(
            "ABS ADD ATAN2 COS DIV MAXIMUM MINIMUM MUL NEG SIGN SIN STABLEHLO_CLAMP SUB",
            type_rule("type-any-float-or-integer", (*_INTEGERS, "BFLOAT16")),
        ),
        **for_ops(
            "BITCAST CAST CONCATENATION DYNAMIC_UPDATE_SLICE GATHER PACK PAD PADV2 RESHAPE REVERSE_V2 SELECT "
            "SELECT_V2 SLICE STABLEHLO_BROADCAST_IN_DIM STRIDED_SLICE TRANSPOSE",
            type_rule("type-up-to-32-bits", (*_COMPARABLE, "BFLOAT16")),
        ),
        **for_ops(COMPARISONS, type_rule("type-comparable", _COMPARABLE)),
        **for_ops("EMBEDDING_LOOKUP ONE_HOT TOPK_V2", narrow(OUTPUT)),
        **for_ops("ARG_MAX LOGICAL_AND LOGICAL_NOT LOGICAL_OR REDUCE_ALL REDUCE_ANY"),  # all that the CPU has
        **for_ops("STABLEHLO_COMPOSITE custom:moe"),  # by name, among their own rules
    },
)
