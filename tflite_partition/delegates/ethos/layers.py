"""Rules on convolutions, pools, matrix products and reductions."""

from collections.abc import Iterator
from math import prod

from tflite_partition.delegates import checks
from tflite_partition.delegates.checks import INPUT, OUTPUT, Check, TensorTest
from tflite_partition.delegates.ethos.tensors import QUANTIZED_WEIGHTS, height_and_width, source, zero_points
from tflite_partition.delegates.evidence import Found, not_constant, wrong_type
from tflite_partition.delegates.operands import embedded, integers, operand, padded, result
from tflite_partition.delegates.rule import About, Rule
from tflite_partition.delegates.scope import Scope
from tflite_partition.graph.model import Node, Tensor
from tflite_partition.graph.schema import DType, Op
from tflite_partition.ops.sizes import item_at

# Rules on the kernels and strides of convolutions and pools. Pairs are (height, width).


_Pair = tuple[int, int]
_MAX_STRIDE = 3
_MAX_POOL_HEIGHT = 256
_MAX_POOL_AREA = 256 * 256
_MAX_PADDED_POOL = 8


def _shown(pair: _Pair) -> str:
    return f"{pair[0]}x{pair[1]}"


def _kernel(node: Node, scope: Scope) -> _Pair:
    if node.op.endswith("POOL_2D"):
        return node.options.get("filter_height", 1), node.options.get("filter_width", 1)
    return height_and_width(operand(node, scope, 1))


def _stride(node: Node) -> _Pair:
    return node.options.get("stride_h", 1), node.options.get("stride_w", 1)


def _dilation(node: Node) -> _Pair:
    return node.options.get("dilation_h_factor", 1), node.options.get("dilation_w_factor", 1)


def _is_padded(node: Node, scope: Scope) -> bool:
    """SAME adds nothing where the windows fit the input exactly. For undilated kernels only."""
    axes = zip(height_and_width(source(node, scope)), _kernel(node, scope), _stride(node), strict=True)
    return node.options.get("padding") == "SAME" and any(
        (size - 1) // max(stride, 1) * stride + kernel > size for size, kernel, stride in axes
    )


def _pool_size(node: Node, scope: Scope) -> Found:
    height, width = kernel = _kernel(node, scope)
    fits = 1 <= height <= _MAX_POOL_HEIGHT and height * width <= _MAX_POOL_AREA
    return None if fits else f"kernel is {_shown(kernel)}"


def _padded_pool_size(node: Node, scope: Scope) -> Found:
    kernel = _kernel(node, scope)
    return (
        f"kernel is {_shown(kernel)}" if max(kernel) > _MAX_PADDED_POOL and _is_padded(node, scope) else None
    )


def _long_stride(node: Node, scope: Scope) -> Found:
    return f"stride is {_shown(_stride(node))}" if max(_stride(node)) > _MAX_STRIDE else None


def _stride_that_cannot_unroll(node: Node, scope: Scope) -> Found:
    axes = zip(_stride(node), height_and_width(result(node, scope)), strict=True)
    if all(stride <= _MAX_STRIDE or size == 1 for stride, size in axes):
        return None
    if _dilation(node) != (1, 1):
        return f"stride is {_shown(_stride(node))} with dilation {_shown(_dilation(node))}"
    return f"stride is {_shown(_stride(node))} with padding" if _is_padded(node, scope) else None


def _transposed_size(node: Node, scope: Scope) -> Found:
    is_same = node.options.get("padding") == "SAME"
    height, width = (
        size * stride + (0 if is_same else max(kernel - stride, 0))
        for size, kernel, stride in zip(
            height_and_width(source(node, scope)), _kernel(node, scope), _stride(node), strict=True
        )
    )
    found = height_and_width(result(node, scope))
    return None if found == (height, width) else f"output is {_shown(found)}, not {height}x{width}"


def _transposed_stride(node: Node, scope: Scope) -> Found:
    stride = _stride(node)
    if stride in ((1, 2), (2, 1)):
        axis = stride.index(1)
        fits = height_and_width(source(node, scope))[axis] == _kernel(node, scope)[axis] == 1
    else:
        fits = stride in ((1, 1), (2, 2))
    return None if fits else f"stride is {_shown(stride)}"


POOL_SIZE = Rule(
    "pool-size",
    f"The kernel is at most {_MAX_POOL_HEIGHT} high, with at most {_MAX_POOL_AREA:,} elements.",
    _pool_size,
)
PADDED_POOL_SIZE = Rule(
    "padded-pool-size",
    f"Where padding is added, the kernel is at most {_MAX_PADDED_POOL}x{_MAX_PADDED_POOL}.",
    _padded_pool_size,
)
TRANSPOSED_SIZE = Rule(
    "transpose-conv-size",
    "The output's height and width are the input's times the stride, plus with VALID padding what the "
    "kernel exceeds the stride by.",
    _transposed_size,
)
U55_STRIDE = Rule("stride", f"Strides are at most {_MAX_STRIDE}.", _long_stride)
U55_UNROLLED_STRIDE = Rule(
    "long-stride",
    f"A stride above {_MAX_STRIDE} has neither padding nor dilation, unless the output is 1 long there.",
    _stride_that_cannot_unroll,
)
U55_TRANSPOSED_STRIDE = Rule(
    "transpose-conv-stride",
    "The stride is 1x1 or 2x2, or else 2 along one axis where input and kernel are 1 long on the other.",
    _transposed_stride,
)


# Rules on weights and biases, and on matrix products.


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


# Rules on MEAN, ARG_MAX and SOFTMAX.


_MAX_MEAN_AXIS = 4096
_MEAN_BITS = {"INT8": 24, "UINT8": 23, "INT16": 16}  # so that the sum fits 32 bits
_MAX_ARG_MAX_DEPTH = 127
_MAX_SOFTMAX_ROWS = 1 << 16


def _reduced(node: Node, scope: Scope) -> dict[int, int]:
    """The size of each reduced axis; the last axis is -1."""
    shape = source(node, scope).shape
    axes = (axis - len(shape) if axis >= 0 else axis for axis in integers(node, scope, 1))
    return {axis: shape[axis] for axis in axes if -len(shape) <= axis < 0}


def _mean_batch(node: Node, scope: Scope) -> Found:
    batch = padded(source(node, scope).shape)[-4]
    return f"batch is {batch}" if batch > 1 else None


def _mean_depth(node: Node, scope: Scope) -> Found:
    shape = source(node, scope).shape
    return f"shape is {list(shape)}" if -1 in _reduced(node, scope) and 1 not in padded(shape)[1:4] else None


def _mean_axis(node: Node, scope: Scope) -> Found:
    longest = max((size for axis, size in _reduced(node, scope).items() if axis >= -4), default=0)
    return f"an axis is {longest:,} long" if longest > _MAX_MEAN_AXIS else None


def _mean_elements(node: Node, scope: Scope) -> Found:
    count = prod(_reduced(node, scope).values())
    bits = _MEAN_BITS.get(source(node, scope).type)
    return f"it averages {count:,}" if bits and count > 1 << bits else None


def _arg_max_depth(node: Node, scope: Scope) -> Found:
    depth = item_at(source(node, scope).shape, -1)
    return f"depth is {depth}" if depth > _MAX_ARG_MAX_DEPTH else None


def _arg_max_axis(node: Node, scope: Scope) -> Found:
    axes, rank = integers(node, scope, 1), source(node, scope).rank
    return f"axis is {axes[0]} of {rank}" if axes and axes[0] not in (-1, rank - 1) else None


def _softmax_rows(node: Node, scope: Scope) -> Found:
    rows = prod(height_and_width(source(node, scope)))
    return f"their product is {rows:,}" if rows > _MAX_SOFTMAX_ROWS else None


MEAN = (
    Rule("mean-batch", "The batch (the fourth dimension from the end) is 1.", _mean_batch),
    Rule("mean-depth", "The last axis is reduced only if height, width or depth is 1.", _mean_depth),
    Rule("mean-axis-size", f"No reduced axis is longer than {_MAX_MEAN_AXIS:,}.", _mean_axis),
    Rule(
        "mean-elements",
        "The number of values in each mean is at most "
        + checks.either(f"2^{bits} for {type}" for type, bits in _MEAN_BITS.items())
        + ".",
        _mean_elements,
    ),
)
U85_MEAN_TYPE = Rule(
    "mean-type",
    f"The input is {checks.either(_MEAN_BITS)}.",
    checks.types(INPUT, _MEAN_BITS),
    About.DATA_TYPE,
)
U55_ARG_MAX = (
    Rule("arg-max-axis", "The axis is the last one.", _arg_max_axis),
    Rule("arg-max-depth", f"The input's last dimension is at most {_MAX_ARG_MAX_DEPTH}.", _arg_max_depth),
)
SOFTMAX_ROWS = Rule(
    "softmax-size", f"The input's height times its width is at most {_MAX_SOFTMAX_ROWS:,}.", _softmax_rows
)
