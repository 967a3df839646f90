"""Element-wise arithmetic, comparisons and logic."""

from functools import reduce
from math import inf

from tflite_partition.draft.arrays import real_array
from tflite_partition.draft.builder import Builder, rank_of
from tflite_partition.draft.graph import Value
from tflite_partition.draft.new_nodes import CannotBuild
from tflite_partition.graph.schema import DType, Op
from tflite_partition.graph.types import FLOAT32_MAX
from tflite_partition.ops.evaluate import DTYPES
from tflite_partition.ops.intervals import Interval
from tflite_partition.rewrite.flex.lowering import exact, rounded

_EXACT = {
    "Ceil": "CEIL", "Equal": "EQUAL", "Floor": "FLOOR", "Greater": "GREATER", "GreaterEqual": "GREATER_EQUAL",
    "Less": "LESS", "LessEqual": "LESS_EQUAL", "LogicalAnd": "LOGICAL_AND", "LogicalNot": "LOGICAL_NOT",
    "LogicalOr": "LOGICAL_OR", "NotEqual": "NOT_EQUAL", "SelectV2": "SELECT_V2", "BitwiseXor": "BITWISE_XOR",
    "Rint": "ROUND", "ZerosLike": "ZEROS_LIKE",
}  # fmt: skip
_ROUNDED = {
    "Add": "ADD", "AddV2": "ADD", "Cos": "COS", "Elu": "ELU", "Exp": "EXP",
    "Log": "LOG", "Maximum": "MAXIMUM", "Minimum": "MINIMUM", "Mul": "MUL", "Neg": "NEG", "Pow": "POW",
    "Sigmoid": "LOGISTIC", "Sin": "SIN", "Sub": "SUB", "Tanh": "TANH",
}  # fmt: skip


@exact(*_EXACT)
def exact_builtin(b: Builder, *operands: Value) -> Value:
    if not b.attributes.get("incompatible_shape_error", True):  # then the answer is one boolean
        shapes = [each.signature for each in operands]
        if () not in shapes and (shapes[0] != shapes[1] or not operands[0].is_static):
            raise CannotBuild("it also compares tensors whose shapes do not fit, which no builtin does")
    return b.op(Op(_EXACT[b.name]), *operands)


@rounded(*_ROUNDED)
def rounded_builtin(b: Builder, *operands: Value) -> Value:
    return b.op(Op(_ROUNDED[b.name]), *operands)


@rounded("FloorMod")
def floor_remainder(b: Builder, x: Value, y: Value) -> Value:
    return b.op(Op.FLOOR_MOD, x, _divisor(b, x, y))


@rounded("Sqrt Rsqrt")
def root(b: Builder, x: Value) -> Value:
    """XNNPACK gives NaN for the RSQRT of 0, and in 2.18 for the SQRT of infinity."""
    if b.ranges.fits(x, Interval(-inf, FLOAT32_MAX)):
        result = b.op(Op.SQRT, x)
    else:
        finite = b.minimum(x, FLOAT32_MAX)
        result = b.add(b.op(Op.SQRT, finite), b.sub(x, finite))
    return result if b.name == "Sqrt" else b.div(1, result)


def _divisor(b: Builder, x: Value, y: Value) -> Value:
    """The builtins reject an integer 0 even where nothing is divided, so it is empty whenever `x` is."""
    is_harmless = x.is_float or (x.is_static and x.elements) or (y.array is not None and y.array.all())
    return y if is_harmless else b.add(y, b.op(Op.ZEROS_LIKE, x))


@exact("Select")
def select(b: Builder, condition: Value, x: Value, y: Value) -> Value:
    return b.op(Op.SELECT, condition, x, y)  # like TensorFlow's, it takes a condition for each row


@exact("OnesLike")
def ones_like(b: Builder, x: Value) -> Value:
    return b.full_like(x, 1)


@exact("Round")
def round_to_even(b: Builder, x: Value) -> Value:
    return b.op(Op.ROUND, x) if x.is_float else x


@rounded("Abs")
def absolute(b: Builder, x: Value) -> Value:
    return b.maximum(x, b.op(Op.NEG, x)) if x.type == DType.INT64 else b.op(Op.ABS, x)


@rounded("Sign")
def sign(b: Builder, x: Value) -> Value:
    if not x.is_float:
        return b.maximum(b.minimum(x, 1), -1)
    return b.select(b.op(Op.EQUAL, x, x), b.op(Op.SIGN, x), x)  # the builtin makes 0 of NaN


@rounded("Square SquaredDifference")
def square(b: Builder, x: Value, y: Value | None = None) -> Value:
    if x.is_float:
        return b.op(Op.SQUARED_DIFFERENCE, x, y) if y else b.op(Op.SQUARE, x)
    x = b.sub(x, y) if y else x
    return b.mul(x, x)


@rounded("AddN")
def add_all(b: Builder, *operands: Value) -> Value:
    return reduce(b.add, operands)


@rounded("Div RealDiv TruncateDiv")
def divide(b: Builder, x: Value, y: Value) -> Value:
    y = _divisor(b, x, y)
    if x.type == DType.INT64:
        return _exact_quotient(b, b.sub(x, _truncated_remainder(b, x, y)), y)
    quotient = b.div(x, y)
    if b.name == "TruncateDiv" and x.is_float:
        return b.select(b.binary(Op.LESS, quotient, 0), b.op(Op.CEIL, quotient), b.op(Op.FLOOR, quotient))
    return quotient


@rounded("FloorDiv")
def floor_divide(b: Builder, x: Value, y: Value) -> Value:
    y = _divisor(b, x, y)
    if x.type == DType.INT64:
        return _exact_quotient(b, b.sub(x, b.op(Op.FLOOR_MOD, x, y)), y)
    # The builtin stops the model at a divisor of 0.0.
    return b.op(Op.FLOOR, b.div(x, y)) if x.is_float else b.op(Op.FLOOR_DIV, x, y)


@rounded("Mod TruncateMod")
def truncated_remainder(b: Builder, x: Value, y: Value) -> Value:
    return _truncated_remainder(b, x, _divisor(b, x, y))


def _truncated_remainder(b: Builder, x: Value, y: Value) -> Value:
    size = b.op(Op.FLOOR_MOD, *(b.maximum(each, b.op(Op.NEG, each)) for each in (x, y)))
    return b.select(b.binary(Op.LESS, x, 0), b.op(Op.NEG, size), size)


def _exact_quotient(b: Builder, multiple: Value, divisor: Value) -> Value:
    """No kernel divides INT64. Each float division finds 22 more bits of the quotient."""
    parts, real_divisor = [], b.cast(divisor, DType.FLOAT32)
    for share in (1 - 2**-22, 1, 1, 1):  # the first falls short, so that it cannot overflow
        estimate = b.mul(b.div(b.cast(multiple, DType.FLOAT32), real_divisor), share)
        parts.append(b.cast(b.op(Op.ROUND, estimate), DType.INT64))
        multiple = b.sub(multiple, b.mul(parts[-1], divisor))
    return reduce(b.add, parts)


@rounded("Reciprocal Inv")
def reciprocal(b: Builder, x: Value) -> Value:
    return b.div(1, x)


@rounded("DivNoNan MulNoNan Xdivy")
def zero_at_zero(b: Builder, x: Value, y: Value) -> Value:
    result = b.mul(x, y) if b.name == "MulNoNan" else b.div(x, y)
    return b.select(b.binary(Op.EQUAL, x if b.name == "Xdivy" else y, 0), 0, result)


@rounded("ClipByValue")
def clip(b: Builder, x: Value, low: Value, high: Value) -> Value:
    return b.maximum(b.minimum(x, high), low)


@exact("IsNan IsInf IsFinite")
def classify(b: Builder, x: Value) -> Value:
    if b.name == "IsNan":
        return b.op(Op.NOT_EQUAL, x, x)
    return b.binary(Op.EQUAL if b.name == "IsInf" else Op.LESS, b.op(Op.ABS, x), float("inf"))


@exact("ApproximateEqual")
def approximately_equal(b: Builder, x: Value, y: Value) -> Value:
    return b.binary(Op.LESS, b.op(Op.ABS, b.sub(x, y)), b.attributes.get("tolerance", 1e-5))


@exact("BitwiseAnd BitwiseOr")
def bitwise(b: Builder, x: Value, y: Value) -> Value:
    """x + y is (x ^ y) + 2 (x & y). The lowest bit is taken apart, so that nothing overflows."""
    differing = b.op(Op.BITWISE_XOR, x, y)
    halves = [b.binary(Op.RIGHT_SHIFT, each, 1) for each in (x, y, differing)]
    last_bit = b.mul(b.binary(Op.FLOOR_MOD, x, 2), b.binary(Op.FLOOR_MOD, y, 2))
    common = b.add(b.sub(b.add(halves[0], halves[1]), halves[2]), last_bit)
    return common if b.name == "BitwiseAnd" else b.op(Op.BITWISE_XOR, common, differing)


@exact("Invert")
def invert(b: Builder, x: Value) -> Value:
    return b.sub(b.cast(b.constant(-1, DType.INT64), x.type), x)


@exact("LeftShift RightShift")
def shift(b: Builder, x: Value, by: Value) -> Value:
    bits = 8 * DTYPES[x.type].itemsize
    by = b.maximum(b.minimum(by, bits - 1), 0)
    if b.name == "RightShift":
        return b.op(Op.RIGHT_SHIFT, x, by)
    powers = b.cast(b.constant([1 << each for each in range(bits)], DType.UINT64), x.type)
    return b.mul(x, b.gather(powers, b.int32(by)))


@rounded("BiasAdd BiasAddV1")
def bias_add(b: Builder, x: Value, bias: Value) -> Value:
    if b.attributes.get("data_format") == "NCHW" and rank_of(x) > 2:
        return b.add(x, b.reshape(bias, [-1] + [1] * (x.rank - 2)))
    return add_bias(b, x, bias)


@rounded("Relu Relu6 LeakyRelu")
def rectify(b: Builder, x: Value) -> Value:
    return activate(b, x, b.name, b.attributes.get("alpha", 0.2))


def add_bias(b: Builder, x: Value, bias: Value) -> Value:
    if _can_absorb(b, x) and x.producer and real_array(bias) is not None:
        data, weights, old = x.producer.inputs
        if old is None or (old.array is not None and not old.array.any()):
            return b.again(x.producer, data, weights, bias)
    return b.add(x, bias)


def activate(b: Builder, x: Value, name: str, alpha: float) -> Value:
    if name == "LeakyRelu":
        return b.op(Op.LEAKY_RELU, x, alpha=alpha)
    if not x.is_float:
        return b.maximum(b.minimum(x, 6) if name == "Relu6" else x, 0)
    if name in ("Relu", "Relu6") and _can_absorb(b, x) and x.producer:
        return b.again(x.producer, *x.producer.inputs, fused_activation_function=name.upper())
    return b.op(Op({"Relu": Op.RELU, "Relu6": Op.RELU6, **_ROUNDED}[name]), x)


def _can_absorb(b: Builder, x: Value) -> bool:
    """Its writer is a layer that was a Flex op, has no activation yet, and has no other reader."""
    layer = x.producer
    if (
        layer is None
        or layer.origin
        or layer.op not in (Op.CONV_2D, Op.DEPTHWISE_CONV_2D, Op.FULLY_CONNECTED)
        or x in b.graph.outputs
    ):
        return False
    return set(x.uses) <= {b.node} and layer.options["fused_activation_function"] == "NONE"
