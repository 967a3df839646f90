"""Reductions, running sums, normalizations and random numbers."""

from tflite_partition.draft.builder import Builder, fixed, integers, rank_of
from tflite_partition.draft.graph import Value
from tflite_partition.draft.new_nodes import CannotBuild, NeedsFixedShape
from tflite_partition.graph.schema import DType, Op
from tflite_partition.ops.sizes import axis_of, item_at
from tflite_partition.rewrite.flex.layout import open_shape
from tflite_partition.rewrite.flex.lowering import random, rounded
from tflite_partition.rewrite.rules.elementwise import without_infinities
from tflite_partition.rewrite.rules.reductions import normalized_response

_REDUCERS = {
    "Sum": "SUM", "Mean": "MEAN", "Prod": "REDUCE_PROD", "Max": "REDUCE_MAX", "Min": "REDUCE_MIN",
    "All": "REDUCE_ALL", "Any": "REDUCE_ANY",
}  # fmt: skip


@rounded(*_REDUCERS)
def reduction(b: Builder, x: Value, axes: Value) -> Value:
    if axes.is_static and not axes.elements:
        return x
    axes, keep_dims = b.int32(axes), b.attributes.get("keep_dims", False)
    result = b.op(Op(_REDUCERS[b.name]), x, axes, keep_dims=keep_dims)
    if b.name != "Prod" or not x.is_float:
        return result
    # In the builtin's order a product can overflow before it meets a 0. Finite factors never give NaN.
    zero_or_nan = b.op(Op.SUM, b.mul(x, 0), axes, keep_dims=keep_dims)
    return b.select(b.binary(Op.EQUAL, result, result), result, zero_or_nan)


@rounded("Cumsum")
def running_sum(b: Builder, x: Value, axis: Value) -> Value:
    options = {name: b.attributes.get(name, False) for name in ("exclusive", "reverse")}
    return b.op(Op.CUMSUM, x, b.int32(axis), **options)


@rounded("Cumprod")
def running_product(b: Builder, x: Value, axis: Value) -> Value:
    """Each step doubles the number of factors in every element."""
    along = axis_of(item_at(integers(axis, "axis"), 0), rank_of(x))
    if (length := fixed(b.size(x, along))) == -1:
        raise NeedsFixedShape("the length of its axis can change")
    is_reversed, one = b.attributes.get("reverse", False), b.constant(1, x.type)

    def shifted(y: Value, by: int) -> Value:
        widths = [
            ((0, by) if is_reversed else (by, 0)) if each == along else (0, 0) for each in range(x.rank)
        ]
        return b.cut(b.padded(y, widths, one), along, by * is_reversed, length + by * is_reversed)

    x = shifted(x, 1) if b.attributes.get("exclusive") else x
    for step in range(max(length - 1, 0).bit_length()):
        x = b.mul(x, shifted(x, 1 << step))
        if x.is_float:  # an overflow must not meet a 0 that would have come first
            x = without_infinities(b, x)
    return x


@rounded("L2Loss")
def half_squared_sum(b: Builder, x: Value) -> Value:
    return b.mul(b.sum(b.reshape(b.mul(x, x), [-1]), [0]), 0.5)


@rounded("Softmax LogSoftmax")
def softmax(b: Builder, x: Value) -> Value:
    return b.op(Op.SOFTMAX, x, beta=1.0) if b.name == "Softmax" else b.op(Op.LOG_SOFTMAX, x)


@rounded("SoftmaxCrossEntropyWithLogits SparseSoftmaxCrossEntropyWithLogits")
def cross_entropy(b: Builder, logits: Value, labels: Value) -> list[Value]:
    if not labels.is_float:
        b.require_within(labels, b.size(logits, -1))
        labels = b.op(Op.ONE_HOT, labels, b.size(logits, -1), b.constant(1), b.constant(0), axis=-1)
    loss = b.mul(b.sum(b.mul(labels, b.op(Op.LOG_SOFTMAX, logits)), [1]), -1)
    return [loss, b.sub(b.op(Op.SOFTMAX, logits, beta=1.0), labels)]


@rounded("LRN")
def local_response(b: Builder, x: Value) -> Value:
    options = {
        name: b.attributes.get(name, usual) for name, usual in (("bias", 1.0), ("alpha", 1.0), ("beta", 0.5))
    }
    options["radius"] = b.attributes.get("depth_radius", 5)
    # The builtin slides one sum along the channels, in which a large value wipes out those that follow.
    if x.is_static and x.elements and (result := normalized_response(b, x, **options)):
        b.assume_sizes(x)
        return result
    return b.op(Op.LOCAL_RESPONSE_NORMALIZATION, x, **options)


@rounded("FusedBatchNorm FusedBatchNormV2 FusedBatchNormV3")
def batch_norm(
    b: Builder, x: Value, scale: Value, offset: Value, mean: Value, variance: Value
) -> dict[Value, Value]:
    layout, results = b.attributes.get("data_format", "NHWC"), b.node.results
    if any(map(b.is_used, results[3:])):
        raise CannotBuild("a gradient reads its inner results, and gradients have no builtins")
    x = b.ranked(x, len(layout)) if x.signature is None else x
    channels = 1 if layout.startswith("NC") else x.rank - 1
    shape = [-1] + [1] * (x.rank - 1 - channels)
    statistics = [mean, variance]
    if b.attributes.get("is_training", True):  # Keras normalizes layers and instances this way too
        axes = [axis for axis in range(x.rank) if axis != channels]
        mean = b.op(Op.MEAN, x, axes)
        x = b.sub(x, b.reshape(mean, shape))
        variance = b.op(Op.MEAN, b.mul(x, x), axes)
        count = b.cast(b.product(b.size(x, axis) for axis in axes), DType.FLOAT32)
        new = [mean, b.mul(variance, b.div(count, b.maximum(b.sub(count, 1), 1)))]
        if (share := b.attributes.get("exponential_avg_factor", 1.0)) != 1:
            new = [
                b.add(b.mul(old, 1 - share), b.mul(n, share)) for old, n in zip(statistics, new, strict=True)
            ]
        statistics = new
    else:
        x = b.sub(x, b.reshape(mean, shape))
    y = normalized(b, x, scale, offset, variance, shape)
    return {b.result: y} | {old: n for old, n in zip(results[1:], statistics, strict=False) if b.is_used(old)}


def normalized(
    b: Builder, centered: Value, scale: Value, offset: Value, variance: Value, shape: list[int]
) -> Value:
    factor = b.div(scale, b.op(Op.SQRT, b.add(variance, b.attributes.get("epsilon", 1e-4))))
    return b.add(b.mul(centered, b.reshape(factor, shape)), b.reshape(offset, shape))


@rounded("FakeQuantWithMinMaxArgs FakeQuantWithMinMaxVars FakeQuantWithMinMaxVarsPerChannel")
def fake_quantize(b: Builder, x: Value, *limits: Value) -> Value:
    low, high = (
        (item_at(limits, 0), item_at(limits, 1))
        if limits
        else (
            b.constant(b.attributes.get("min", -6.0)),
            b.constant(b.attributes.get("max", 6.0)),
        )
    )
    first, last = int(b.attributes.get("narrow_range", False)), 2 ** b.attributes.get("num_bits", 8) - 1
    span = b.maximum(b.sub(high, low), 1e-30)  # a range of 0 to 0 gives zeros
    scale = b.div(span, last - first)
    zero = b.op(Op.FLOOR, b.add(b.maximum(b.minimum(b.sub(first, b.div(low, scale)), last), first), 0.5))
    low, high = b.mul(b.sub(first, zero), scale), b.mul(b.sub(last, zero), scale)
    steps = b.mul(b.sub(b.maximum(b.minimum(x, high), low), low), b.div(last - first, span))
    return b.add(b.mul(b.op(Op.FLOOR, b.add(steps, 0.5)), scale), low)


_DRAWN_BITS = 23  # in one uniform float32


def _drawn(b: Builder, op: Op, shape: Value) -> Value:
    """Without the op's seeds. A builtin with seeds starts again whenever it is prepared, as in a loop."""
    return b.op(op, b.int32(shape), shape=open_shape(shape))


@random("RandomUniform RandomStandardNormal")
def draw(b: Builder, shape: Value) -> Value:
    return _drawn(b, Op.RANDOM_UNIFORM if b.name == "RandomUniform" else Op.RANDOM_STANDARD_NORMAL, shape)


@random("RandomUniformInt")
def draw_integers(b: Builder, shape: Value, low: Value, high: Value) -> Value:
    low, high = b.cast(low, DType.INT64), b.cast(high, DType.INT64)
    span = b.sub(high, low)
    if b.result.type == DType.INT64 and (span.array is None or not 0 < span.array <= 2**32):
        raise CannotBuild("its range may be wider than the builtin's random bits cover")
    b.require_zero(b.binary(Op.LESS_EQUAL, span, 0))
    upper, lower = (
        b.cast(b.mul(_drawn(b, Op.RANDOM_UNIFORM, shape), 2**_DRAWN_BITS), DType.INT64) for _ in range(2)
    )
    bits = b.add(b.mul(upper, 2**_DRAWN_BITS), lower)
    return b.cast(b.add(b.op(Op.FLOOR_MOD, bits, span), low), b.result.type)


@random("RandomShuffle")
def shuffle(b: Builder, x: Value) -> Value:
    count = b.size(x, 0)
    return b.gather(x, b.ops(Op.TOPK_V2, _drawn(b, Op.RANDOM_UNIFORM, b.vector([count])), count, like=2)[1])


@random("Multinomial")
def draw_classes(b: Builder, logits: Value, count: Value) -> Value:
    return b.op(Op.MULTINOMIAL, logits, count, type=b.result.type, shape=[-1, -1])
