"""QUANTIZE, DEQUANTIZE and DENSIFY, and what LiteRT's accelerator demands of quantized tensors."""

from tflite_partition.delegates import checks
from tflite_partition.delegates.checks import INPUT, OUTPUT, Operands
from tflite_partition.delegates.evidence import Found, wrong_type
from tflite_partition.delegates.gpu.common import NOT_ALL_CONSTANT, dense, float_constants
from tflite_partition.delegates.rule import About, Rule, RuleTable
from tflite_partition.delegates.scope import Scope
from tflite_partition.graph.model import Node, Tensor
from tflite_partition.graph.schema import DType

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
