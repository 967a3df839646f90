"""UINT8 ops as INT8, which is all that TFLite Micro has kernels for. The model's ends keep their types."""

import numpy as np

from tflite_partition.draft.builder import Builder
from tflite_partition.draft.dead import has_effect
from tflite_partition.draft.graph import DraftNode, Value
from tflite_partition.draft.new_nodes import CannotBuild
from tflite_partition.graph.model import Quantization
from tflite_partition.graph.options import option_defaults
from tflite_partition.graph.schema import DType, Op
from tflite_partition.ops.evaluate import Array
from tflite_partition.ops.traits import LAYERS, MOVES
from tflite_partition.rewrite.rule import ANY_OP, ONE_STEP, pattern, rewrite
from tflite_partition.rewrite.rules.quantized import bias_scales, scale_of

_SHIFT, _LARGEST_WEIGHT = 128, 127
_MOST_MOVES = 8
_POOL_WEIGHT = 64  # leaves room for the bias that decides a tie


def _is_unsigned(value: Value) -> bool:
    return value.type == DType.UINT8 and scale_of(value) is not None


def _shifted(value: Value) -> Quantization:
    assert value.quantization
    return value.quantization._replace(zero_points=(value.quantization.zero_points[0] - _SHIFT,))


def _signed(b: Builder, x: Value, depth: int = 0) -> Value:
    """The same real numbers. It reads past the QUANTIZE that an earlier rewrite left, and past moves."""
    if not _is_unsigned(x):
        return x
    if x.array is not None:
        return b.constant(x.array.astype(np.int16) - _SHIFT, DType.INT8, _shifted(x))
    node = x.producer
    if node and node.op == Op.QUANTIZE and node.operands[0].type == DType.INT8:
        if node.operands[0].quantization == _shifted(x):
            return node.operands[0]
    elif node and node.op in MOVES and len(node.results) == len(x.uses) == 1 and depth < _MOST_MOVES:
        return _with_signed(b, node, depth + 1)[0]
    earlier = (reader.output for reader in x.uses if reader.op == Op.QUANTIZE and reader.origin is None)
    made = next((each for each in earlier if each.quantization == _shifted(x)), None)
    return made or b.op(Op.QUANTIZE, x, type=DType.INT8, quantization=_shifted(x))


def _with_signed(b: Builder, node: DraftNode, depth: int = 0) -> list[Value]:
    inputs = {at: _signed(b, x, depth) for at, x in enumerate(node.inputs) if x}
    return _as_signed(b.with_inputs(node, inputs))


def _as_signed(results: list[Value]) -> list[Value]:
    for each in filter(_is_unsigned, results):
        each.type, each.quantization = DType.INT8, _shifted(each)
    return results


def _pieces(weights: Value) -> list[Array]:
    """Arrays of INT8 that add up to the weights less their zero point, which can take nine bits."""
    if weights.array is None or not (found := scale_of(weights)):
        raise CannotBuild("its UINT8 weights are not stored with one scale")
    rest, pieces = weights.array.astype(np.int16) - found[1], list[Array]()
    while rest.any() or not pieces:
        pieces.append(rest.clip(-_LARGEST_WEIGHT, _LARGEST_WEIGHT))
        rest = rest - pieces[-1]
    return pieces


def _filter(b: Builder, values: Array, scale: float) -> Value:
    return b.constant(values, DType.INT8, Quantization((scale,), (0,), 0, None, {}))


def _channels_in(piece: Array) -> list[int]:
    found: list[int] = np.flatnonzero(piece.reshape(-1, piece.shape[-1]).any(0)).tolist()
    return found


def _layer(b: Builder, node: DraftNode) -> Value:
    """INT8 kernels take no zero point for weights. An input channel with a weight that is then too large is
    read twice, so that every sum stays the same."""
    place, weights = node.data_places[0], node.operands[1]
    x, (first, *others) = _signed(b, node.operands[place]), _pieces(weights)
    scale, depth = (scale_of(weights) or (0,))[0], first.shape[-1]
    if others and node.op == Op.DEPTHWISE_CONV_2D:
        return _depthwise(b, node, x, [first, *others], scale)
    if others and x.sizes[-1] != depth:
        if node.op != Op.FULLY_CONNECTED:
            raise CannotBuild("its weights do not fit INT8, and it has groups")
        x = b.reshape(x, [-1, depth])
    if twice := [channel for piece in others for channel in _channels_in(piece)]:
        x = b.concat([x, b.gather(x, twice, -1)], -1)
    values = np.concatenate([first, *(piece[..., _channels_in(piece)] for piece in others)], -1)
    return _as_signed(b.with_inputs(node, {place: x, 1: _filter(b, values, scale)}))[0]


def _depthwise(b: Builder, node: DraftNode, x: Value, pieces: list[Array], scale: float) -> Value:
    """The channels that need several pieces come from a small convolution with a group for each."""
    (plain,) = _as_signed(b.with_inputs(node, {0: x, 1: _filter(b, pieces[0], scale)}))
    wide, depth = _channels_in(pieces[1]), pieces[0].shape[-1]
    sources = [channel * x.shape[-1] // depth for channel in wide for _ in pieces]
    values = np.concatenate([piece[..., wide] for piece in pieces]).transpose(3, 1, 2, 0)
    bias = node.operands[2] if node.operands[2:] else None
    if bias is None or bias.array is None:
        raise CannotBuild("its weights do not fit INT8, and it has no stored bias")
    options = {name: node.options[name] for name in option_defaults(Op.CONV_2D) if name in node.options}
    addends = b.constant(bias.array[wide], bias.type, bias.quantization)
    exact = b.op(
        Op.CONV_2D, b.gather(x, sources, 3), _filter(b, values, scale), addends, like=plain, **options
    )
    order = np.arange(depth)
    order[wide] = depth + np.arange(len(wide))
    return b.gather(b.concat([plain, exact], 3), order.tolist(), 3)


def _even_pool(b: Builder, x: Value) -> Value | None:
    """The UINT8 kernel rounds a half up, and the INT8 kernel away from 0. A convolution can do the former."""
    height, width, strides = b.option("filter_height"), b.option("filter_width"), ("stride_h", "stride_w")
    found = scale_of(x)
    if height * width % 2 or b.option("padding") != "VALID" or not found or found != scale_of(b.result):
        return None
    signed, channels = _signed(b, x), x.shape[-1]
    weights = _filter(
        b, np.full((1, height, width, channels), _POOL_WEIGHT), 1 / (_POOL_WEIGHT * height * width)
    )
    assert signed.quantization and weights.quantization
    bias = b.constant(
        [_POOL_WEIGHT // 4] * channels, DType.INT32, bias_scales(signed.quantization, weights.quantization)
    )
    kept = {name: b.option(name) for name in (*strides, "padding", "fused_activation_function")}
    return b.op(Op.DEPTHWISE_CONV_2D, signed, weights, bias, like=signed, depth_multiplier=1, **kept)


@pattern
def _computes_in_uint8(b: Builder) -> bool:
    node = b.node
    if node.op == Op.CUSTOM or node.calls or has_effect(node) or None in node.outputs:
        return False
    is_adapter = node.op == Op.QUANTIZE and {node.operands[0].type, b.result.type} == {
        DType.INT8,
        DType.UINT8,
    }
    return not is_adapter and any(map(_is_unsigned, node.data + node.results))


@rewrite(
    "signed",
    "UINT8 ops compute in INT8, with zero points 128 lower. The model's inputs and outputs stay UINT8.",
    ops=ANY_OP,
    needs=[_computes_in_uint8],
    error=ONE_STEP,
    resizable=True,
    cures="micro",
)
def signed(b: Builder, *operands: Value) -> list[Value]:
    node = b.node
    if node.op in LAYERS:
        results = [_layer(b, node)]
    elif node.op == Op.AVERAGE_POOL_2D and (pooled := _even_pool(b, operands[0])):
        results = [pooled]
    else:
        results = _with_signed(b, node)
    return [
        b.op(Op.QUANTIZE, new, like=old) if _is_unsigned(old) else new
        for new, old in zip(results, node.results, strict=True)
    ]
