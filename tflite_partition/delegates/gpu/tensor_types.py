"""The types, quantization and versions that each op may have."""

from collections import defaultdict
from collections.abc import Sequence

from tflite_partition.delegates import checks
from tflite_partition.delegates.checks import EVERY_INPUT, EVERY_OPERAND, INPUT, OUTPUT, Operands, either
from tflite_partition.delegates.evidence import Found, wrong_type
from tflite_partition.delegates.gpu.common import (
    COMPARISONS,
    FLOATS,
    NOT_ALL_CONSTANT,
    dense,
    float_constants,
)
from tflite_partition.delegates.rule import About, Rule, RuleTable, for_ops
from tflite_partition.delegates.scope import Scope
from tflite_partition.graph.model import OPTIONAL, Node, Tensor
from tflite_partition.graph.schema import DType, Op
from tflite_partition.graph.types import HEAP_TYPES

# The element types that each op may have. They bind only the tensors that live in the runtime's arena.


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
CLASSIC_TYPES: RuleTable = defaultdict(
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
LITERT_TYPES: RuleTable = defaultdict(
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


# QUANTIZE, DEQUANTIZE and DENSIFY, and what LiteRT's accelerator demands of quantized tensors.


PACKED_WEIGHTS = ("INT8", "INT4", "INT2")
_ONE_SCALE = ("per-axis-data", "Quantized data, unlike the weights of a layer, has a single scale.")


def _many_scales(tensor: Tensor) -> Found:
    count = len(tensor.quantization.scales) if tensor.quantization else 0
    return f"scale count is {count}" if count > 1 else None


def _many_8_bit_scales(tensor: Tensor) -> Found:
    return _many_scales(tensor) if tensor.type in (DType.INT8, DType.UINT8) else None


def per_tensor(operands: Operands) -> Rule:
    """For operands that the GPU reads as data even when they are constant."""
    return Rule(*_ONE_SCALE, checks.each(operands, _many_8_bit_scales))


def computed_per_tensor(operands: Operands) -> Rule:
    return Rule(
        *_ONE_SCALE, checks.each(operands, lambda t: None if t.is_constant else _many_8_bit_scales(t))
    )


COMPUTED_PER_TENSOR = computed_per_tensor(Operands((0,), None))


def _no_scales(tensor: Tensor) -> Found:
    return None if tensor.quantization and tensor.quantization.scales else f"{tensor.type} has no scales"


def _reads_constant(node: Node, scope: Scope) -> bool:
    source = scope.input(node, 0)
    return source is not None and source.is_constant


_NOT_16_BITS = Rule(
    "dequantize-int16",
    "The input is not INT16.",
    checks.each(INPUT, lambda tensor: wrong_type(DType.INT16) if tensor.type == DType.INT16 else None),
    About.OTHER_TYPE,
)
_HAS_SCALES = ("not-quantized", "The narrow side of the conversion has a scale and a zero point.")

CLASSIC: RuleTable = {
    "DENSIFY": [],
    "DEQUANTIZE": [_NOT_16_BITS],
    "QUANTIZE": [NOT_ALL_CONSTANT],
}

LITERT: RuleTable = {
    "DEQUANTIZE": [
        float_constants(0),
        Rule(*_HAS_SCALES, checks.each(INPUT, _no_scales), About.OTHER_TYPE),
        Rule(
            *_ONE_SCALE,
            checks.each(INPUT, lambda tensor: None if tensor.is_constant else _many_scales(tensor)),
        ),
        Rule(
            "dequantize-constant-rank",
            "A constant input has rank 2, 3 or 4.",
            checks.when(_reads_constant, checks.rank(INPUT, 2, 4)),
            About.OTHER_TYPE,
        ),
        dense(0),
    ],
    "QUANTIZE": [
        NOT_ALL_CONSTANT,
        Rule(*_HAS_SCALES, checks.each(OUTPUT, _no_scales), About.OTHER_TYPE),
        Rule(*_ONE_SCALE, checks.each(OUTPUT, _many_scales)),
    ],
}


# The newest version of each op that a delegate takes. An op that is absent is taken at any version.


def _caps(ops_by_version: dict[int, str]) -> dict[str, Rule]:
    return {
        op: Rule(
            f"version-above-{most}",
            f"The op's version is at most {most}.",
            checks.max_version(most),
            About.VERSION,
        )
        for most, ops in ops_by_version.items()
        for op in ops.split()
    }


_SHARED = _caps(
    {
        1: "CUMSUM ONE_HOT PRELU RESHAPE SELECT SELECT_V2",
        2: f"{COMPARISONS} ADD_N AVERAGE_POOL_2D COS DIV ELU EXP FLOOR FLOOR_MOD LEAKY_RELU LOG LOGICAL_AND "
        "LOGISTIC MAX_POOL_2D NEG POW RELU RELU6 RELU_N1_TO_1 RSQRT SIGN SIN SPACE_TO_DEPTH SQRT SQUARE "
        "SQUARED_DIFFERENCE SUB TANH custom:MaxPoolingWithArgmax2D",
        3: "RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR TRANSPOSE_CONV",
        4: "LSTM",
        6: "CONV_2D DEPTHWISE_CONV_2D",
    }
)

CLASSIC_VERSIONS = _SHARED | _caps(
    {
        1: "DENSIFY GATHER",
        2: "ABS ADD CONCATENATION FLOOR_DIV GELU MAXIMUM MINIMUM MIRROR_PAD PAD PADV2 QUANTIZE SLICE SOFTMAX",
        3: "DEQUANTIZE MUL",
        4: "STRIDED_SLICE TRANSPOSE",
        9: "FULLY_CONNECTED",
    }
)

LITERT_VERSIONS = _SHARED | _caps(
    {
        1: "TOPK_V2",
        2: "ATAN2 CEIL LOGICAL_NOT LOGICAL_OR RIGHT_SHIFT ROUND STABLEHLO_SHIFT_LEFT STRIDED_SLICE",
        3: "FLOOR_DIV GELU GREATER",
        4: "MAXIMUM MINIMUM QUANTIZE SOFTMAX",
        5: "ABS MIRROR_PAD PAD PADV2",
        6: "ADD ADD_N CONCATENATION DEQUANTIZE",
    }
)
