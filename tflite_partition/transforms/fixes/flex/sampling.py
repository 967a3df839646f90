"""Ops that draw random numbers."""

from tflite_partition.draft.emitter import CannotBuild
from tflite_partition.draft.graph import Value
from tflite_partition.transforms.fixes.flex.lowering import FlexBuilder, random
from tflite_partition.transforms.fixes.flex.reshaping import open_shape

_DRAWN_BITS = 23  # in one uniform float32


def _drawn(b: FlexBuilder, op: str, shape: Value, stream: int = 0) -> Value:
    seed, second = b.attributes.get("seed", 0), b.attributes.get("seed2", 0)
    second ^= stream if seed or second else 0  # two zeros ask for a random seed
    return b.op(op, b.int32(shape), seed=seed, seed2=second, shape=open_shape(shape))


@random("RandomUniform RandomStandardNormal")
def draw(b: FlexBuilder, shape: Value) -> Value:
    return _drawn(b, "RANDOM_UNIFORM" if b.name == "RandomUniform" else "RANDOM_STANDARD_NORMAL", shape)


@random("RandomUniformInt")
def draw_integers(b: FlexBuilder, shape: Value, low: Value, high: Value) -> Value:
    low, high = b.cast(low, "INT64"), b.cast(high, "INT64")
    span = b.sub(high, low)
    if b.result.type == "INT64" and (span.array is None or not 0 < span.array <= 2**32):
        raise CannotBuild("its range may be wider than the builtin's random bits cover")
    upper, lower = (
        b.cast(b.mul(_drawn(b, "RANDOM_UNIFORM", shape, stream), 2**_DRAWN_BITS), "INT64")
        for stream in (0, 1 << 32)
    )
    bits = b.add(b.mul(upper, 2**_DRAWN_BITS), lower)
    return b.cast(b.add(b.op("FLOOR_MOD", bits, span), low), b.result.type)


@random("RandomShuffle")
def shuffle(b: FlexBuilder, x: Value) -> Value:
    count = b.size(x, 0)
    return b.gather(x, b.ops("TOPK_V2", _drawn(b, "RANDOM_UNIFORM", b.vector([count])), count, like=2)[1])


@random("Multinomial")
def draw_classes(b: FlexBuilder, logits: Value, count: Value) -> Value:
    seeds = {name: b.attributes.get(name, 0) for name in ("seed", "seed2")}
    return b.op("MULTINOMIAL", logits, count, type=b.result.type, shape=[-1, -1], **seeds)
