"""Ops that work element by element, and reductions."""

from typing import Any

import numpy as np

from tests.support.sweep.generic.draw import ANY, NUMBERS, QUANTIZED, USUAL, Draw, recipe

_UNIT_RANGE = {"INT8": (1 / 256, -128), "UINT8": (1 / 256, 0), "INT16": (1 / 32768, 0)}
_SIGNED_UNIT_RANGE = {"INT8": (1 / 128, 0), "UINT8": (1 / 128, 128), "INT16": (1 / 32768, 0)}
_FIXED_OUTPUTS = {
    "LOGISTIC": _UNIT_RANGE,
    "SOFTMAX": _UNIT_RANGE,
    "TANH": _SIGNED_UNIT_RANGE,
    "L2_NORMALIZATION": _SIGNED_UNIT_RANGE,
    "LOG_SOFTMAX": {"INT8": (1 / 16, 127), "UINT8": (1 / 16, 255)},
}


def _map(draw: Draw, shape: list[int], options: str | None = None, **fields: Any) -> None:
    fixed = _FIXED_OUTPUTS.get(draw.op, {}).get(draw.type)
    scaled: dict[str, Any] = (
        {"scales": fixed[:1], "zero_points": fixed[1:]} if fixed and draw.chance(0.95) else {}
    )
    output = draw.output(shape, shared=draw.chance(0.5), **scaled)
    draw.node([draw.operand(shape)], [output], options, **fields)


@recipe("ABS", f"{USUAL} INT32")
@recipe("RELU RELU6 RELU_N1_TO_1 RELU_0_TO_1 HARD_SWISH LOGISTIC TANH ELU")
@recipe("EXP LOG SQRT RSQRT", "FLOAT32 INT8 INT16")
@recipe("SIN COS FLOOR CEIL ROUND SQUARE", "FLOAT32 FLOAT32 FLOAT16")
@recipe("NEG SIGN ZEROS_LIKE", "FLOAT32 INT32 INT64")
@recipe("LOGICAL_NOT", "BOOL")
def unary(draw: Draw) -> None:
    _map(draw, draw.shape())


@recipe("LEAKY_RELU")
def leaky_relu(draw: Draw) -> None:
    _map(draw, draw.shape(), "LeakyReluOptions", alpha=draw.pick(0.2, 0.01, 0.0, -0.5, 2.0))


@recipe("GELU")
def gelu(draw: Draw) -> None:
    _map(draw, draw.shape(), "GeluOptions", approximate=draw.chance(0.5))


@recipe("SOFTMAX")
def softmax(draw: Draw) -> None:
    _map(draw, draw.shape(1), "SoftmaxOptions", beta=draw.pick(1.0, 1.0, 1.0, 0.5))


@recipe("LOG_SOFTMAX", "FLOAT32 INT8 UINT8")
def log_softmax(draw: Draw) -> None:
    _map(draw, draw.shape(1))


@recipe("L2_NORMALIZATION", "FLOAT32 INT8 UINT8")
def l2_normalization(draw: Draw) -> None:
    _map(draw, draw.shape(1, 4), "L2NormOptions")


@recipe("LOCAL_RESPONSE_NORMALIZATION", "FLOAT32")
def local_response_normalization(draw: Draw) -> None:
    _map(draw, draw.image(), "LocalResponseNormalizationOptions", radius=2, bias=1.0, alpha=1.0, beta=0.5)


@recipe("FAKE_QUANT", "FLOAT32")
def fake_quant(draw: Draw) -> None:
    _map(draw, draw.shape(), "FakeQuantOptions", min=-1.0, max=1.0, num_bits=8)


@recipe("CAST", f"{ANY} UINT32", weight=2)
def cast(draw: Draw) -> None:
    shape = draw.shape()
    draw.node([draw.operand(shape, 0.15)], [draw.output(shape, draw.choice(f"FLOAT32 INT32 {ANY}".split()))])


@recipe("QUANTIZE", weight=2)
def quantize(draw: Draw) -> None:
    shape = draw.shape()
    draw.node([draw.operand(shape)], [draw.output(shape, draw.choice(QUANTIZED.split()), shared=False)])


@recipe("DEQUANTIZE", f"{QUANTIZED} FLOAT16", weight=2)
def dequantize(draw: Draw) -> None:
    shape = draw.shape()
    channels = shape and draw.type == "INT8" and draw.chance(0.25)
    scaled: dict[str, Any] = {"scales": [0.1] * shape[0], "zero_points": [0] * shape[0]} if channels else {}
    draw.node([draw.operand(shape, 0.3, **scaled)], [draw.output(shape, "FLOAT32")])


@recipe("BITCAST", "FLOAT32 INT32 UINT32")
def bitcast(draw: Draw) -> None:
    shape = draw.shape(0, 4)
    type, last = draw.pick(("INT32", []), ("FLOAT32", []), ("UINT8", [4]), ("INT16", [2]))
    draw.node([draw.operand(shape)], [draw.output(shape + last, type)])


@recipe("REAL IMAG COMPLEX_ABS", "COMPLEX64")
def complex_part(draw: Draw) -> None:
    shape = draw.shape()
    draw.node([draw.operand(shape)], [draw.output(shape, "FLOAT32")])


@recipe("BUCKETIZE", "FLOAT32 INT32 INT64")
def bucketize(draw: Draw) -> None:
    shape = draw.shape()
    draw.node([draw.operand(shape)], [draw.output(shape, "INT32")], "BucketizeOptions", boundaries=[0.0, 1.0])


def _pair(draw: Draw, shared: bool = False) -> tuple[list[int], list[int]]:
    """Two operands that broadcast, and the shape that they broadcast to."""
    full = draw.shape()
    shapes = [draw.broadcastable(full) if draw.chance(0.15) else full, draw.broadcastable(full)]
    operands = [draw.operand(shapes[0], shared=shared), draw.operand(shapes[1], 0.45, shared=shared)]
    return operands[:: draw.pick(1, 1, 1, -1)], list(np.broadcast_shapes(*shapes))


@recipe("ADD SUB MUL DIV", NUMBERS, weight=3)
def arithmetic(draw: Draw) -> None:
    operands, shape = _pair(draw)
    general = {"pot_scale_int16": False} if draw.op in ("ADD", "SUB") else {}
    options = {"fused_activation_function": draw.activation(), **general}
    draw.node(operands, [draw.output(shape, shared=False)], f"{draw.op.title()}Options", **options)


@recipe("MAXIMUM MINIMUM", NUMBERS, weight=2)
@recipe("SQUARED_DIFFERENCE", "FLOAT32 INT8 INT32")
@recipe("POW", "FLOAT32 INT32")
@recipe("FLOOR_DIV FLOOR_MOD", "FLOAT32 INT32 INT16 INT8")
@recipe("LOGICAL_AND LOGICAL_OR", "BOOL")
@recipe("BITWISE_XOR RIGHT_SHIFT", "INT32 UINT32 INT16 INT8 UINT8")
def binary(draw: Draw) -> None:
    draw.single(*_pair(draw, shared=True))


@recipe("EQUAL NOT_EQUAL", f"{ANY} STRING")
@recipe("GREATER GREATER_EQUAL LESS LESS_EQUAL", NUMBERS)
def comparison(draw: Draw) -> None:
    operands, shape = _pair(draw)
    if draw.chance(0.5):
        draw.node(operands, [draw.output(shape, "BOOL")])
        return
    mask = draw.graph.tensor(shape, "BOOL")
    draw.node(operands, [mask])
    reader = draw.pick("CAST", "SELECT", "SELECT_V2")
    others = [] if reader == "CAST" else [draw.input(shape, "FLOAT32"), draw.operand(shape, 0.5, "FLOAT32")]
    draw.graph.node(reader, [mask, *others], [draw.output(shape, "FLOAT32")])


@recipe("PRELU", weight=2)
def prelu(draw: Draw) -> None:
    shape = draw.pick(draw.image(), draw.shape(1))
    alpha = draw.pick(shape[-1:], [1, 1, shape[-1]][-len(shape) :], draw.broadcastable(shape))
    draw.single([draw.input(shape), draw.operand(alpha, 0.85, shared=False)], shape)


@recipe("ATAN2", "FLOAT32 FLOAT64")
@recipe("ADD_N", "FLOAT32 INT32")
def same_shapes(draw: Draw) -> None:
    shape = draw.shape()
    draw.single(
        [draw.operand(shape, 0.2) for _ in range(draw.pick(2, 3) if draw.op == "ADD_N" else 2)], shape
    )


@recipe("SELECT SELECT_V2", ANY, weight=2)
def select(draw: Draw) -> None:
    shape = draw.shape(0, 5)
    broadcasts = draw.op == "SELECT_V2"
    mask = draw.broadcastable(shape) if broadcasts else draw.pick(shape, shape, shape[:1])
    other = draw.broadcastable(shape) if broadcasts else shape
    values = [draw.operand(shape, 0.2), draw.operand(other, 0.4)][:: draw.pick(1, -1)]
    draw.single([draw.operand(mask, 0.15, "BOOL"), *values], shape)


@recipe("MEAN SUM REDUCE_MAX REDUCE_MIN REDUCE_PROD", f"{USUAL} INT32 INT64", weight=2)
@recipe("REDUCE_ANY REDUCE_ALL", "BOOL")
def reduction(draw: Draw) -> None:
    shape, keep = draw.shape(1), draw.chance(0.5)
    rank = len(shape)
    axes = (
        [1, 2] if rank == 4 and draw.chance(0.4) else [draw.axis(rank) for _ in range(draw.pick(1, 1, 2, 3))]
    )
    reduced = np.zeros(shape).sum(tuple({axis % rank for axis in axes}), keepdims=keep).shape
    listed = axes[0] if len(axes) == 1 and draw.chance(0.3) else axes
    output = draw.output(reduced, shared=draw.op not in ("MEAN", "SUM"))
    draw.node(
        [draw.operand(shape), draw.integers(listed, wide=0)], [output], "ReducerOptions", keep_dims=keep
    )


@recipe("ARG_MAX ARG_MIN", "FLOAT32 INT8 UINT8 INT32 BOOL")
def arg_extreme(draw: Draw) -> None:
    shape, type = draw.shape(1), draw.pick("INT32", "INT64")
    axis = draw.pick(len(shape) - 1, draw.axis(len(shape)))
    output = draw.output(np.delete(shape, axis).tolist(), type)
    options = "ArgMaxOptions" if draw.op == "ARG_MAX" else "ArgMinOptions"
    draw.node(
        [draw.operand(shape), draw.integers(draw.pick(axis, [axis]))], [output], options, output_type=type
    )


@recipe("CUMSUM", "FLOAT32 INT32 INT64")
def cumsum(draw: Draw) -> None:
    shape = draw.shape(1)
    operands = [draw.operand(shape), draw.integers(draw.axis(len(shape)), wide=0)]
    draw.single(operands, shape, "CumsumOptions", exclusive=draw.chance(0.2), reverse=draw.chance(0.2))
