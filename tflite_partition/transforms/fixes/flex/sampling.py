"""Ops that draw random numbers."""

from tflite_partition.draft.emitter import CannotBuild
from tflite_partition.draft.graph import Value
from tflite_partition.transforms.fixes.flex.lowering import FlexBuilder, random
from tflite_partition.transforms.fixes.flex.reshaping import open_shape

_DRAWN_BITS = 23  # in one uniform float32


def _drawn(b: FlexBuilder, op: str, shape: Value) -> Value:
    """Without the op's seeds. A builtin with seeds starts again whenever it is prepared, as in a loop."""
    return b.op(op, b.int32(shape), shape=open_shape(shape))


@random("RandomUniform RandomStandardNormal")
def draw(b: FlexBuilder, shape: Value) -> Value:
    return _drawn(b, "RANDOM_UNIFORM" if b.name == "RandomUniform" else "RANDOM_STANDARD_NORMAL", shape)


@random("RandomUniformInt")
def draw_integers(b: FlexBuilder, shape: Value, low: Value, high: Value) -> Value:
    low, high = b.cast(low, "INT64"), b.cast(high, "INT64")
    span = b.sub(high, low)
    if b.result.type == "INT64" and (span.array is None or not 0 < span.array <= 2**32):
        raise CannotBuild("its range may be wider than the builtin's random bits cover")
    b.require_zero(b.binary("LESS_EQUAL", span, 0))
    upper, lower = (
        b.cast(b.mul(_drawn(b, "RANDOM_UNIFORM", shape), 2**_DRAWN_BITS), "INT64") for _ in range(2)
    )
    bits = b.add(b.mul(upper, 2**_DRAWN_BITS), lower)
    return b.cast(b.add(b.op("FLOOR_MOD", bits, span), low), b.result.type)


@random("RandomShuffle")
def shuffle(b: FlexBuilder, x: Value) -> Value:
    count = b.size(x, 0)
    return b.gather(x, b.ops("TOPK_V2", _drawn(b, "RANDOM_UNIFORM", b.vector([count])), count, like=2)[1])


@random("Multinomial")
def draw_classes(b: FlexBuilder, logits: Value, count: Value) -> Value:
    return b.op("MULTINOMIAL", logits, count, type=b.result.type, shape=[-1, -1])
