"""Small models with each pattern that fails or is wrong on a GPU, and near ones without."""

from typing import NamedTuple

import numpy as np

from tests.support.fixing import make_model, scaled, tensor


class Stored(NamedTuple):
    array: np.ndarray


class Case(NamedTuple):
    hazard: str | None  # the id, without any "wrong-"
    data: bytes
    inputs: list[np.ndarray]


def numbers(*shape, type="float32"):
    """All different, of both signs, and none 0."""
    count = int(np.prod(shape))
    values = np.random.default_rng(shape).permutation(count) - count // 2
    values = np.where(values < 0, values, values + 1).reshape(shape)
    return np.asarray(values > 0 if type == "bool" else values if type == "int32" else values / 4, type)


def stored(*shape, type="float32"):
    return Stored(numbers(*shape, type=type) * np.array(2, type))


def scalar(value):
    return Stored(np.array(value, np.float32))


def case(hazard, op, *operands, outputs=1, **options):
    """An array is an input of the model, once however often it is given."""
    inputs = {id(each): each for each in operands if isinstance(each, np.ndarray)}

    def body(build, *values):
        by_id = dict(zip(inputs, values, strict=True))
        given = [
            build.constant(each.array, each.array.dtype.name.upper())
            if isinstance(each, Stored)
            else by_id.get(id(each), each)
            for each in operands
        ]
        return build.op(op, *given, **options) if outputs == 1 else build.ops(op, *given, like=outputs)

    data = make_model(body, *(tensor(each.shape, each.dtype.name.upper()) for each in inputs.values()))
    return Case(hazard, data, list(inputs.values()))


def dequantized(hazard, *shape):
    def body(build, x):
        return build.add(x, build.op("DEQUANTIZE", build.constant(numbers(*shape) * 4, "INT8", scaled(0.1))))

    return Case(hazard, make_model(body, tensor(shape)), [numbers(*shape)])


def quantized_rows(hazard, *shape):
    """The values are whole steps, so that quantizing them while the model runs changes nothing."""

    def body(build, x):
        weights = build.constant(numbers(8, 8) * 4, "INT8", scaled(0.125))
        return build.op("FULLY_CONNECTED", x, weights, build.constant(np.zeros(8)))

    values = np.float32(127) * np.sign(numbers(*shape))
    return Case(hazard, make_model(body, tensor(shape)), [values])


def rejoined(hazard, order, axis):
    def body(build, x):
        parts = build.ops("SPLIT", 3, build.op("NEG", x), like=3, num_splits=3)
        return build.op("ABS", build.concat([parts[at] for at in order], axis))

    return Case(hazard, make_model(body, tensor([1, 2, 2, 3])), [numbers(1, 2, 2, 3)])


def position_bias(b, x):
    table = b.constant(numbers(3, 4) * 4, "INT8", scaled(0.1))
    rows = b.op("EMBEDDING_LOOKUP", b.constant([2, 0], "INT32"), table, like=tensor([2, 4]))
    return b.add(x, b.reshape(rows, x.shape))


def graph(hazard, body, *inputs, quantization=None):
    """8-bit inputs have this quantization."""
    values = [
        tensor(x.shape, x.dtype.name.upper(), quantization if x.dtype == np.int8 else None) for x in inputs
    ]
    return Case(hazard, make_model(body, *values), list(inputs))


def conv(build, x, depth=None, kernel=1, filters=4):
    weights = build.constant(numbers(filters, kernel, kernel, depth or x.shape[-1]))
    return build.op("CONV_2D", x, weights, build.constant(numbers(filters)), padding="VALID", **_STEP)


def positive_layer(build, x):
    return build.op("FULLY_CONNECTED", x, build.constant(abs(numbers(4, 4))), None, keep_num_dims=True)


def pooled(build, op, x, *value):
    padded = build.op("PADV2" if value else "PAD", x, _BORDER, *map(build.constant, value))
    return build.op(op, padded, padding="VALID", filter_height=2, filter_width=2, **_STEP)


def halves(build, x):
    return build.ops("SPLIT", 3, x, like=[x, x], num_splits=2)


def grouped(build, x):
    weights, bias = build.constant(numbers(4, 1, 1, 2) * 4, "INT8", scaled(0.5)), scaled(0.5)
    return build.op("CONV_2D", x, weights, build.constant([0] * 4, "INT32", bias), like=x, **_STEP)


def cast_and_added(build, x, y):
    narrow = build.op("QUANTIZE", build.cast(x, "FLOAT32"), like=y)
    return build.add(narrow, y, like=y)


def left_padded(build, x):
    return build.op("SOFTMAX", build.add(x, np.float32([-np.inf] * 4 + [0] * 4)), beta=1.0)


def clamped_at_an_old_version():
    """At its true version the GPU refuses the node."""

    def body(build, x):
        weights, options = build.constant(numbers(3, 3, 3, 4)), {"fused_activation_function": "RELU6"}
        result = build.op("TRANSPOSE_CONV", [1, 8, 8, 3], weights, x, **_DOUBLING, **options)
        result.producer.version = 3
        return result

    return Case("transposed-activation", make_model(body, tensor(_IMAGE.shape)), [_IMAGE])


_UPDATE = "DYNAMIC_UPDATE_SLICE"
_INT, _BOOL = {"type": "int32"}, {"type": "bool"}
_STEP, _DOUBLING = {"stride_w": 1, "stride_h": 1}, {"stride_w": 2, "stride_h": 2}
_BORDER = [[0, 0], [1, 1], [1, 1], [0, 0]]
_BYTES = {"quantization": scaled(1)}
_STEPS = (numbers(1, 2, 2, 4) * 4).astype(np.int8) // 2 * 2
_SQUARE, _IMAGE = numbers(1, 4, 4), numbers(1, 4, 4, 4)

CASES = {
    "vector by vector": case("constant-axes", "MUL", numbers(6), stored(6)),
    "matrix by matrix": case("constant-axes", "SUB", stored(3, 5), numbers(3, 5)),
    "integers by vector": case("constant-axes", "MUL", numbers(1, 3, 5, **_INT), stored(5, **_INT)),
    "batch of constants": case("constant-axes", "ADD", numbers(1, 2, 3, 5), stored(2, 2, 3, 5)),
    "matrix by vector": case(None, "MUL", numbers(3, 5), stored(5)),
    "integers first": case("operand-order", "SUB", stored(1, 5, **_INT), numbers(1, 5, **_INT)),
    "integers second": case(None, "SUB", numbers(1, 5, **_INT), stored(1, 5, **_INT)),
    "base 2": case("power", "POW", scalar(2), numbers(1, 6)),
    "base 10": case(None, "POW", scalar(10), numbers(1, 6)),
    "power 5": case("power", "POW", numbers(1, 6), scalar(5)),
    "power 3": case(None, "POW", numbers(1, 6), scalar(3)),
    "clamped integers": case(
        "integer-activation",
        "ADD",
        numbers(2, 3, **_INT),
        numbers(1, 3, **_INT),
        fused_activation_function="RELU",
    ),
    "large scalar": case("integer-scalar", "MINIMUM", numbers(1, 5, **_INT), 2**31 - 1),
    "8-bit matrix": dequantized("quantized-constant", 6, 4),
    "8-bit image": dequantized(None, 1, 6, 4),
    "swapped parts": rejoined("rejoined-split", [2, 1, 0], 3),
    "stacked parts": rejoined("rejoined-split", [0, 1, 2], 1),
    "parts in order": rejoined(None, [0, 1, 2], 3),
    "steep leak": case("leaky-relu", "LEAKY_RELU", numbers(1, 6), alpha=1.5),
    "softmax of a vector": case("softmax", "SOFTMAX", numbers(6), beta=1.0),
    "exclusive sums": case("cumsum", "CUMSUM", numbers(1, 3, 5), 1, exclusive=True),
    "sums along axis -1": case("cumsum", "CUMSUM", numbers(2, 4), -1),
    "sums along axis 1": case(None, "CUMSUM", numbers(2, 4), 1),
    "largest of 5": case("arg-max", "ARG_MAX", numbers(3, 5) - 9, 1, output_type="INT32"),
    "largest of 8": case(None, "ARG_MAX", numbers(3, 8) - 9, 1, output_type="INT32"),
    "top of 7": case("top-k", "TOPK_V2", numbers(2, 7), 7, outputs=2),
    "top of 8": case(None, "TOPK_V2", numbers(2, 8), 7, outputs=2),
    "5 reversed": case("reverse", "REVERSE_V2", numbers(3, 5), [1]),
    "padded batch": case("pad", "PAD", numbers(2, 3, 4), [[0, 0], [1, 2], [1, 2]]),
    "padded integers": case("pad", "PAD", numbers(1, 3, 4, **_INT), [[0, 0], [1, 1], [0, 0]]),
    "padded row": case(None, "PAD", numbers(1, 3, 4), [[0, 0], [1, 2], [1, 2]]),
    "one-hot rows": case(
        "one-hot", "ONE_HOT", abs(numbers(1, 3, 5, **_INT)), 9, scalar(2), scalar(0), axis=-1
    ),
    "short condition": case(
        "condition-axes", "SELECT_V2", numbers(5, **_BOOL), numbers(3, 5), -numbers(3, 5)
    ),
    "batched gather": case(
        "gather-batches", "GATHER", numbers(3, 5), np.int32([1, 0, 4]), axis=1, batch_dims=1
    ),
    "deep table": case("lookup-table", "EMBEDDING_LOOKUP", np.int32([1, 0]), stored(2, 3, 5)),
    "stored ids": graph("constant-input", position_bias, numbers(1, 1, 2, 4)),
    "stored PRELU": graph(
        "constant-input",
        lambda b, x: b.add(x, b.op("PRELU", b.constant(numbers(1, 2, 2, 4)), b.constant(numbers(4)))),
        numbers(1, 2, 2, 4),
    ),
    "squared matrix": case("repeated-input", "BATCH_MATMUL", _SQUARE, _SQUARE),
    "unflattened": case("rows", "FULLY_CONNECTED", numbers(1, 2, 3, 4), stored(6, 24), stored(6)),
    "8-bit rows": quantized_rows("quantized-rows", 1, 4, 8),
    "8-bit matrix of rows": quantized_rows(None, 4, 8),
    "computed weights": case("bias", "FULLY_CONNECTED", numbers(3, 4), numbers(6, 4), stored(6)),
    "computed bias": case("computed-bias", "CONV_2D", _IMAGE, stored(6, 1, 1, 4), numbers(6), **_STEP),
    "computed groups": case("computed-filter", "CONV_2D", _IMAGE, numbers(6, 1, 1, 2), stored(6), **_STEP),
    "odd size": case(
        "transposed-padding", "TRANSPOSE_CONV", [1, 7, 7, 3], stored(3, 3, 3, 4), _IMAGE, **_DOUBLING
    ),
    "even size": case(None, "TRANSPOSE_CONV", [1, 8, 8, 3], stored(3, 3, 3, 4), _IMAGE, **_DOUBLING),
    "old transposed RELU6": clamped_at_an_old_version(),
    "fused TANH": case("fused-tanh", "ADD", _IMAGE, -_IMAGE / 2, fused_activation_function="TANH"),
    "first true": case("boolean-arg-max", "ARG_MAX", numbers(1, 4, 4, 4, **_BOOL), 3, output_type="INT32"),
    "update of a vector": case("update-axes", _UPDATE, numbers(5), numbers(2), np.int32([1])),
    "update of a matrix": case("update-axes", _UPDATE, numbers(3, 5), numbers(2, 2), np.int32([1, 2])),
    "update of one row": case(None, _UPDATE, numbers(1, 5), numbers(1, 2), np.int32([0, 2])),
    "update of images": case(None, _UPDATE, numbers(2, 3, 4, 5), numbers(1, 1, 2, 2), np.int32([1, 1, 2, 3])),
    "power 4": case("power", "POW", numbers(1, 6), scalar(4)),
    "0 to the 0": graph(
        "power", lambda b, x: b.binary("POW", b.op("RELU", x), b.op("RELU6", x)), numbers(1, 4)
    ),
    "odd input": case(
        "transposed-padding",
        "TRANSPOSE_CONV",
        [1, 6, 6, 3],
        stored(3, 3, 3, 4),
        numbers(1, 3, 3, 4),
        **_DOUBLING,
    ),
    "batch of slopes": case("prelu-batch", "PRELU", numbers(2, 2, 2, 4), stored(2, 2, 4)),
    "8-bit groups": graph("quantized-groups", grouped, _STEPS, **_BYTES),
    "unread part": graph("unread-part", lambda b, x: halves(b, x)[0], _STEPS, **_BYTES),
    "quantized cast": graph(
        "quantized-cast", cast_and_added, numbers(1, 5, **_INT), np.int8([1, 2, 3, 4, 5]), **_BYTES
    ),
    "no elements": case("empty-tensor", "ADD", np.zeros(0, np.float32), numbers(1)),
    "zeros around a maximum": graph("merged-padding", lambda b, x: pooled(b, "MAX_POOL_2D", x), _IMAGE),
    "zeros around a RELU": graph(None, lambda b, x: pooled(b, "MAX_POOL_2D", b.op("RELU", x)), _IMAGE),
    "zeros in an average": graph("merged-padding", lambda b, x: pooled(b, "AVERAGE_POOL_2D", x), _IMAGE),
    "ones before a layer": graph(
        "merged-padding", lambda b, x: conv(b, b.op("PADV2", x, _BORDER, b.constant(1)), kernel=3), _IMAGE
    ),
    "sum of parts": graph("split-operands", lambda b, x: b.add(*halves(b, x)), _IMAGE),
    "product of parts": graph(None, lambda b, x: b.mul(*halves(b, x)), _IMAGE),
    "reduced output": graph(
        "reduced-output", lambda b, x, y: [sums := b.add(x, y), b.sum(sums, [3], True)], _IMAGE, _IMAGE / 2
    ),
    "output before a layer": graph("merged-output", lambda b, x: [y := b.mul(x, 2), conv(b, y)], _IMAGE),
    "output of a layer": graph("merged-output", lambda b, x: [y := conv(b, x), b.add(y, 1)], _IMAGE),
    "output before a RELU": graph(None, lambda b, x: [y := conv(b, x), b.op("RELU", y)], _IMAGE),
    "left padding": graph("masked-softmax", left_padded, numbers(1, 2, 8)),
    "input as output": graph("input-as-output", lambda b, x: [b.add(x, 1), x], _IMAGE),
    "shift": case("unknown-op", "STABLEHLO_SHIFT_LEFT", numbers(1, 4, **_INT), np.int32([[0, 1, 2, 3]])),
}


def four_bit(build, x):
    weights = build.constant(np.int8([0x21, 0x7F, -0x1D, 0x05] * 4), "INT8", scaled(0.5))
    weights.type, weights.shape, weights.signature = "INT4", (4, 8), (4, 8)
    return build.op("FULLY_CONNECTED", x, weights, None)


_MASK = numbers(1, 4, 4, **_BOOL)

# What the classic delegate cannot put into its graph, on any back end.
UNBUILT = {
    "scalar": graph("computed-scalar", lambda b, x: b.mul(x, b.sum(x, [0, 1])), numbers(1, 4)),
    "stored table": case("constant-input", "GATHER", stored(3, 4), np.int32([1, 0])),
    "class token": case("constant-rank", "CONCATENATION", stored(1, 1, 4), _SQUARE, axis=1),
    "8-bit matrix": dequantized("constant-rank", 1, 4),
    "stored branch": case("constant-rank", "SELECT_V2", _MASK, stored(1, 4, 4), _SQUARE),
    "4-bit weights": graph("constant-type", four_bit, np.float32(127) * np.sign(numbers(1, 8))),
    "stored batch": case("constant-batch", "ADD", numbers(2, 2, 2, 4), stored(2, 2, 2, 4)),
    "x - x": case("repeated-input", "SUB", _SQUARE, _SQUARE),
    "x times x": case("repeated-input", "BATCH_MATMUL", _SQUARE, _SQUARE),
    "stored matrices": case("constant-matrices", "BATCH_MATMUL", numbers(1, 2, 3, 4), stored(1, 2, 4, 5)),
    "computed bias": case("computed-bias", "CONV_2D", _IMAGE, stored(6, 1, 1, 4), numbers(6), **_STEP),
    "computed groups": case("computed-groups", "CONV_2D", _IMAGE, numbers(6, 1, 1, 2), stored(6), **_STEP),
    "unflattened": case("input-rows", "FULLY_CONNECTED", numbers(1, 2, 3, 4), stored(6, 24), stored(6)),
    "one slope": case("prelu-slopes", "PRELU", _IMAGE, stored(1, 1, 1)),
    "backwards": case(
        "reverse-slice", "STRIDED_SLICE", _IMAGE, [0] * 4, [0] * 4, [1, 1, 1, -1], begin_mask=15, end_mask=15
    ),
    "past the end": case("slice-size", "STRIDED_SLICE", _IMAGE, [0, 1, 0, 0], [1, 99, 4, 4], [1] * 4),
}

# What only its OpenGL back end lacks, or gets wrong.
NOT_ON_OPENGL = {
    "channels first": case("opengl-no-shader", "TRANSPOSE", numbers(1, 3, 4, 5), [0, 2, 3, 1]),
    "largest channel": case("opengl-no-shader", "REDUCE_MAX", _IMAGE, [3], keep_dims=True),
    "stored part": case("opengl-no-shader", "CONCATENATION", stored(1, 1, 4, 4), _IMAGE, axis=1),
    "mean of channels": case("opengl-form", "MEAN", _IMAGE, [3], keep_dims=True),
    "one for each pixel": case("opengl-form", "SUB", _IMAGE, numbers(1, 4, 4, 1)),
    "groups": graph("opengl-form", lambda b, x: conv(b, x, 2, 3), _IMAGE),
    "root of a layer": graph("opengl-form", lambda b, x: b.op("SQRT", positive_layer(b, x)), abs(_IMAGE)),
    "inner batch": graph(
        "opengl-batch-mismatch",
        lambda b, x: b.op("ABS", b.reshape(b.op("NEG", b.reshape(x, [4, 16])), x.shape)),
        _IMAGE,
    ),
    "ones around": case("pad-value", "PADV2", _IMAGE, _BORDER, scalar(1)),
    "stored column": case("constant-image", "MUL", _IMAGE, stored(1, 4, 1, 4)),
    "fifth channel": graph(
        "padded-channels",
        lambda b, x: b.op("PAD", b.op("COS", x), [[0, 0]] * 3 + [[0, 1]]),
        numbers(1, 2, 2, 5),
    ),
    "inner output": graph("inner-output", lambda b, x: [y := b.op("ABS", x), b.op("NEG", y)], _IMAGE),
    "negative base": case("power", "POW", _IMAGE, scalar(2)),
    "layer": graph(None, conv, _IMAGE),
}
