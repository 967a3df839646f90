"""BATCH_MATMUL and FULLY_CONNECTED, each in the forms of the other."""

from typing import Any

from tflite_partition.draft.builder import Builder
from tflite_partition.draft.graph import DraftNode, Value
from tflite_partition.transforms.fixes.arithmetic.operands import clamp_of, is_weights
from tflite_partition.transforms.fixes.arithmetic.scales import bias_scales
from tflite_partition.transforms.fixes.rule import ROUNDING, always, fix

_FORMS = (
    "matrix-product",
    "A matrix product is transposed, or changes between BATCH_MATMUL and FULLY_CONNECTED.",
)


def _flipped(build: Builder, x: Value, is_wanted: bool = True) -> Value:
    if not is_wanted:
        return x
    order = [*range(x.rank - 2), x.rank - 1, x.rank - 2]
    if x.producer and x.producer.op == "TRANSPOSE":
        source, earlier = x.producer.operands
        if (
            earlier.array is not None
            and earlier.array.tolist() == order
            and source.quantization == x.quantization
        ):
            return source
    return build.transpose(x, order)


def _is_plain(node: DraftNode) -> bool:
    """A hybrid op rounds its left side row by row, and 16-bit kernels have rules of their own."""
    types = {value.type for value in (*node.operands[:2], node.output)}
    has_one_scale = all(
        not each.quantization or len(each.quantization.scales) < 2 for each in node.operands[:2]
    )
    return types in ({"FLOAT32"}, {"INT8"}) and has_one_scale


@fix(*_FORMS, ops=["BATCH_MATMUL"], error=ROUNDING, resizable=True)
def constant_on_the_right(node: DraftNode, build: Builder) -> Value | None:
    """A·B is the transpose of Bᵀ·Aᵀ."""
    left, right = node.operands
    if not _is_plain(node) or not is_weights(left) or is_weights(right):
        return None
    if left.rank <= right.rank and left.elements == left.shape[-2] * left.shape[-1]:
        left = build.reshape(left, left.shape[-2:])
    rows = _flipped(build, right, not node.options.get("adj_y"))
    columns = _flipped(build, left, not node.options.get("adj_x"))
    return _flipped(build, build.op("BATCH_MATMUL", rows, columns, like=node.output))


@fix(*_FORMS, ops=["BATCH_MATMUL"], error=ROUNDING, resizable=True, exact_for=always)
def without_adjoints(node: DraftNode, build: Builder) -> Value | None:
    adjoints = [bool(node.options.get(name)) for name in ("adj_x", "adj_y")]
    if not any(adjoints) or any(
        each.quantization and len(each.quantization.scales) > 1 for each in node.operands
    ):
        return None
    operands = [_flipped(build, *pair) for pair in zip(node.operands, adjoints, strict=True)]
    return build.again(node, *operands, adj_x=False, adj_y=False)


@fix(*_FORMS, ops=["BATCH_MATMUL"], error=ROUNDING, rank=2)
def as_fully_connected(node: DraftNode, build: Builder) -> Value | None:
    x, matrix = node.operands
    is_symmetric = not (matrix.is_quantized and matrix.quantization and any(matrix.quantization.zero_points))
    is_one = matrix.elements == matrix.shape[-2] * matrix.shape[-1]
    if not (_is_plain(node) and is_weights(matrix) and is_symmetric and is_one):
        return None
    weights = _flipped(build, build.reshape(matrix, matrix.shape[-2:]), not node.options.get("adj_y"))
    rows = _flipped(build, x, bool(node.options.get("adj_x")))
    product = build.op("FULLY_CONNECTED", rows, weights, None, like=node.output, keep_num_dims=True)
    return build.reshape(product, node.output.shape)


@fix(*_FORMS, ops=["FULLY_CONNECTED"], error=ROUNDING, rank=2)
def as_batch_matmul(node: DraftNode, build: Builder) -> Value | None:
    x, weights, bias = (*node.inputs, None)[:3]
    if not (x and weights and x.type == weights.type == "FLOAT32") or is_weights(weights):
        return None
    activation, units = clamp_of(node), weights.shape[0]
    columns = build.reshape(_flipped(build, weights), (1, -1, units))
    product = build.op("BATCH_MATMUL", build.reshape(x, (1, -1, weights.shape[1])), columns)
    addend = build.reshape(bias, [units]) if bias else 0  # the ADD also clamps an infinity, as the layer did
    product = build.add(product, addend, fused_activation_function=activation)
    return build.reshape(product, node.output.shape)


@fix(
    "matrix-rows",
    "A FULLY_CONNECTED gets its input as a matrix of rows.",
    ops=["FULLY_CONNECTED"],
    rank=-1,
)
def in_rows(node: DraftNode, build: Builder) -> Value | None:
    x, weights = node.operands[:2]
    depth = weights.shape[-1]
    is_in_rows = (
        2 <= x.rank <= 6 and x.shape[-1] == depth
    )  # other fixes keep the batch where the rank is too high
    if is_in_rows or len(node.results) > 1:
        return None
    product = build.again(node, build.reshape(x, (-1, depth)), *node.inputs[1:], keep_num_dims=False)
    return build.reshape(product, node.output.shape)


@fix(
    "dense-as-convolution", "A UINT8 FULLY_CONNECTED becomes a 1x1 CONV_2D.", ops=["FULLY_CONNECTED"], rank=3
)
def as_convolution(node: DraftNode, build: Builder) -> Value | None:
    x, weights, bias = (*node.inputs, None)[:3]
    if not (x and weights and x.type == weights.type == node.output.type == "UINT8" and x.quantization):
        return None
    if node.options.get("weights_format", "DEFAULT") != "DEFAULT" or not weights.quantization:
        return None
    units, depth = weights.shape
    if (kernel := build.rearranged(weights, lambda array: array.reshape(units, 1, 1, depth))) is None:
        return None
    if bias is None:
        bias = build.constant([0] * units, "INT32", bias_scales(x.quantization, weights.quantization))
    options: dict[str, Any] = {
        "padding": "VALID",
        "stride_h": 1,
        "stride_w": 1,
        "fused_activation_function": clamp_of(node),
    }
    image = build.reshape(x, (1, 1, -1, depth))
    product = build.op("CONV_2D", image, kernel, build.reshape(bias, [units]), like=node.output, **options)
    return build.reshape(product, node.output.shape)
