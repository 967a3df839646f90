"""For each known wrong pattern, small models that have it, and near ones that do not."""

from typing import NamedTuple

import numpy as np

from tests.support.fixing import make_model, scaled, tensor


class Stored(NamedTuple):
    array: np.ndarray


class Case(NamedTuple):
    hazard: str | None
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
    return Case(hazard and f"wrong-{hazard}", data, list(inputs.values()))


def dequantized(hazard, *shape):
    def body(build, x):
        return build.add(x, build.op("DEQUANTIZE", build.constant(numbers(*shape) * 4, "INT8", scaled(0.1))))

    return Case(hazard and f"wrong-{hazard}", make_model(body, tensor(shape)), [numbers(*shape)])


def quantized_rows(hazard, *shape):
    """The values are whole steps, so that quantizing them while the model runs changes nothing."""

    def body(build, x):
        weights = build.constant(numbers(8, 8) * 4, "INT8", scaled(0.125))
        return build.op("FULLY_CONNECTED", x, weights, build.constant(np.zeros(8)))

    values = np.float32(127) * np.sign(numbers(*shape))
    return Case(hazard and f"wrong-{hazard}", make_model(body, tensor(shape)), [values])


def rejoined(hazard, order, axis):
    def body(build, x):
        parts = build.ops("SPLIT", 3, build.op("NEG", x), like=3, num_splits=3)
        return build.op("ABS", build.concat([parts[at] for at in order], axis))

    return Case(hazard and f"wrong-{hazard}", make_model(body, tensor([1, 2, 2, 3])), [numbers(1, 2, 2, 3)])


def clamped_at_an_old_version():
    """At its true version the GPU refuses the node."""

    def body(build, x):
        weights, options = build.constant(numbers(3, 3, 3, 4)), {"fused_activation_function": "RELU6"}
        result = build.op("TRANSPOSE_CONV", [1, 8, 8, 3], weights, x, **_DOUBLING, **options)
        result.producer.version = 3
        return result

    return Case("wrong-transposed-activation", make_model(body, tensor(_IMAGE.shape)), [_IMAGE])


_UPDATE = "DYNAMIC_UPDATE_SLICE"
_INT, _BOOL = {"type": "int32"}, {"type": "bool"}
_STEP, _DOUBLING = {"stride_w": 1, "stride_h": 1}, {"stride_w": 2, "stride_h": 2}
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
    "squared matrix": case("repeated-input", "BATCH_MATMUL", _SQUARE, _SQUARE),
    "unflattened": case("rows", "FULLY_CONNECTED", numbers(1, 2, 3, 4), stored(6, 24), stored(6)),
    "8-bit rows": quantized_rows("quantized-rows", 1, 4, 8),
    "8-bit matrix of rows": quantized_rows(None, 4, 8),
    "computed weights": case("bias", "FULLY_CONNECTED", numbers(3, 4), numbers(6, 4), stored(6)),
    "computed bias": case("bias", "CONV_2D", _IMAGE, stored(6, 1, 1, 4), numbers(6), **_STEP),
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
    "shift": case("shift-left", "STABLEHLO_SHIFT_LEFT", numbers(1, 4, **_INT), np.int32([[0, 1, 2, 3]])),
}
