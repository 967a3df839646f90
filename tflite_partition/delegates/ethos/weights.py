"""Rules on weights and biases, and on matrix products."""

from collections.abc import Iterator

from tflite_partition.delegates import checks
from tflite_partition.delegates.checks import INPUT, OUTPUT, Check, TensorTest
from tflite_partition.delegates.ethos.roles import source, zero_points
from tflite_partition.delegates.ethos.tensors import QUANTIZED_WEIGHTS
from tflite_partition.delegates.evidence import Found, not_constant, wrong_type
from tflite_partition.delegates.operands import embedded, operand, padded
from tflite_partition.delegates.rule import About, Rule
from tflite_partition.delegates.scope import Scope
from tflite_partition.graph.model import Node, Tensor
from tflite_partition.graph.schema import DType, Op
from tflite_partition.ops.sizes import item_at

MAX_WEIGHT_SUM = 127 << 16
_MAX_DEPTH = 1 << 16


def _bias(test: TensorTest) -> Check:
    def check(node: Node, scope: Scope) -> Found:
        bias = scope.input(node, 3 if node.op == Op.TRANSPOSE_CONV else 2)
        return None if bias is None else test(bias)

    return check


def _bias_range(bits: int) -> Rule:
    def test(bias: Tensor) -> Found:
        data = bias.data
        if bias.type != DType.INT64 or data is None:
            return None
        largest = max(data[: len(data) // 8 * 8].cast("q"), default=0)
        return f"largest value is {largest}" if largest >= 1 << bits else None

    return Rule("bias-range", f"An INT64 bias is below 2^{bits}.", _bias(test))


def _channel_sums(weights: Tensor, is_depthwise: bool, limit: int) -> Iterator[int]:
    """Weights are read only where a channel has enough of them to reach the limit."""
    data, channels = weights.data, item_at(weights.shape, -1 if is_depthwise else 0)
    if data is None or not 0 < weights.elements <= len(data):
        return
    size, points = weights.elements // channels, zero_points(weights)
    if 255 * size < limit:
        return
    values = range(256) if weights.type == DType.UINT8 else (*range(128), *range(-128, 0))
    for channel in range(channels):
        point = points[min(channel, len(points) - 1)]
        magnitudes = bytes(min(abs(value - point), 255) for value in values)
        if max(magnitudes) * size > limit:
            row = data[channel::channels] if is_depthwise else data[channel * size :]
            yield sum(bytes(row[:size]).translate(magnitudes))


def _weight_sum(wide_limit: int) -> Rule:
    def check(node: Node, scope: Scope) -> Found:
        limit = MAX_WEIGHT_SUM if source(node, scope).type in (DType.INT8, DType.UINT8) else wide_limit
        sums = _channel_sums(operand(node, scope, 1), node.op == Op.DEPTHWISE_CONV_2D, limit)
        return next((f"a channel's sum is {total:,}" for total in sums if total > limit), None)

    wide = "" if wide_limit == MAX_WEIGHT_SUM else f" ({wide_limit:,} for an input wider than 8 bits)"
    sentence = f"An output channel's weights have magnitudes that sum to at most {MAX_WEIGHT_SUM:,}{wide}."
    return Rule("weight-sum", sentence, check)


def weights_and_bias(wide_sum_limit: int, bias_bits: int) -> tuple[Rule, ...]:
    return (
        Rule(
            "weight-type",
            "The weights are INT8 or UINT8.",
            checks.types(checks.inputs(1), ("INT8", "UINT8")),
            About.DATA_TYPE,
        ),
        QUANTIZED_WEIGHTS,
        _weight_sum(wide_sum_limit),
        Rule(
            "bias-shape",
            "The bias has all its values in its last dimension.",
            _bias(
                lambda bias: (
                    f"shape is {list(bias.shape)}" if bias.elements > item_at(bias.shape, -1) else None
                )
            ),
            About.SHAPE,
        ),
        Rule(
            "constant-bias",
            "The bias is constant.",
            _bias(lambda bias: None if bias.is_embedded else not_constant()),
        ),
        Rule(
            "bias-type",
            "The bias is INT32 or INT64.",
            _bias(lambda bias: None if bias.type in (DType.INT32, DType.INT64) else wrong_type(bias.type)),
            About.OTHER_TYPE,
        ),
        _bias_range(bias_bits),
    )


def _not_a_matrix(weights: Tensor) -> Found:
    shape = weights.shape
    return f"shape is {list(shape)}" if len(shape) < 2 or weights.elements != shape[0] * shape[-1] else None


def _is_product(node: Node, scope: Scope) -> bool:
    return node.op == Op.BATCH_MATMUL or not operand(node, scope, 1).is_embedded


def _inner_size(node: Node, scope: Scope) -> Found:
    size = padded(source(node, scope).shape)[-2 if node.options.get("adj_x") else -1]
    return f"inner size is {size:,}" if size > _MAX_DEPTH else None


def _too_deep(tensor: Tensor) -> Found:
    return f"depth is {tensor.shape[-1]:,}" if item_at(tensor.shape, -1) > _MAX_DEPTH else None


CONSTANT_WEIGHTS = Rule("constant-weights", "The weights are constant.", embedded(checks.inputs(1)))
MATRIX_WEIGHTS = Rule(
    "weight-shape",
    "The weights are a matrix: any dimensions between the first and the last are 1.",
    checks.each(checks.inputs(1), _not_a_matrix),
    About.SHAPE,
)
U55_PRODUCT = (
    Rule(
        "matmul-type",
        "The input of a BATCH_MATMUL, or of a FULLY_CONNECTED with computed weights, is INT8.",
        checks.when(_is_product, checks.types(INPUT, ("INT8",))),
        About.DATA_TYPE,
    ),
    Rule(
        "matmul-size",
        "A BATCH_MATMUL, or a FULLY_CONNECTED with computed weights, has an inner size and an output depth "
        f"of at most {_MAX_DEPTH:,}.",
        checks.when(_is_product, checks.first_of(_inner_size, checks.each(OUTPUT, _too_deep))),
    ),
)
