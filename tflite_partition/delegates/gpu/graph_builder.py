"""What the classic GPU delegate takes, and then cannot put into its own graph.

These are the checks of the `Parse` functions in LiteRT's tflite/delegates/gpu/common/model_builder.cc. All
back ends share them: OpenCL, OpenGL, and Metal on iOS. The log line follows "TfLiteGpuDelegate Init: ".
"""

from tflite_partition.delegates.gpu.common import (
    BINARY,
    FLOATS,
    four_axes,
    has_computed_groups,
    is_row,
    needs_flattening,
    packs_in_place,
)
from tflite_partition.delegates.gpu.movement import unclamped_shape
from tflite_partition.delegates.operands import computed_inputs
from tflite_partition.delegates.patterns import EVERY_OP, failing_pattern, node_pattern
from tflite_partition.delegates.rule import Effect, merged
from tflite_partition.delegates.scope import Scope
from tflite_partition.graph.model import OPTIONAL, Node, Tensor
from tflite_partition.graph.schema import DType, Op
from tflite_partition.ops.traits import LAYERS

_READ_AS_FLOATS = ("FLOAT32", "FLOAT16", "INT8", "UINT8", "INT32")
_NOT_FOUR_AXES = "{op}: Expected a 4D tensor of shape BxHxWxC"
_IS_CONSTANT = "{op}: ReadNonConstantTensor: value is a constant tensor"
_TAKES_CONSTANTS = frozenset({*BINARY.split(), "ADD_N", "CONCATENATION", "DENSIFY", "DEQUANTIZE", "PACK"})


def computed_tensors(node: Node, scope: Scope) -> list[Tensor]:
    """The inputs and outputs that become values of the delegate's graph."""
    tensors = (scope.tensors[index] for index in node.inputs + node.outputs if index != OPTIONAL)
    return [tensor for tensor in tensors if not tensor.is_constant]


def _unpacks_halves(node: Node, scope: Scope) -> bool:
    """The builder passes over such a node."""
    source = scope.input(node, 0) if node.op == Op.DEQUANTIZE else None
    return bool(source and source.is_constant and source.type == DType.FLOAT16)


@node_pattern(
    "computed-scalar",
    EVERY_OP,
    "The GPU has no computed tensors of rank 0.",
    Effect.FAILS,
    "has bad input dims size: 0",
)
def _computed_scalar(node: Node, scope: Scope) -> bool:
    return any(not each.shape for each in computed_tensors(node, scope)) and not _unpacks_halves(node, scope)


@node_pattern(
    "tensor-scale",
    EVERY_OP,
    "A computed 8-bit tensor needs exactly one scale on the GPU.",
    Effect.FAILS,
    "Tensor not quantized",
)
def _tensor_scale(node: Node, scope: Scope) -> bool:
    narrow = (each for each in computed_tensors(node, scope) if each.type in (DType.INT8, DType.UINT8))
    return any(not each.quantization or len(each.quantization.scales) != 1 for each in narrow)


@node_pattern(
    "variable-tensor",
    EVERY_OP,
    "On the GPU, only an LSTM can read a variable tensor.",
    Effect.FAILS,
    "{op} did not provide a new value for the variable input tensor",
)
def _variable_tensor(node: Node, scope: Scope) -> bool:
    return node.op != Op.LSTM and any(scope.tensors[at].is_variable for at in node.inputs if at != OPTIONAL)


@node_pattern(
    "constant-input",
    EVERY_OP,
    "The GPU needs the main input of {op} to be computed.",
    Effect.FAILS,
    _IS_CONSTANT,
)
def _constant_input(node: Node, scope: Scope) -> bool:
    """For a SELECT that is the condition, and for a GATHER the table."""
    data = scope.input(node, {"SPLIT": 1, "TRANSPOSE_CONV": 2}.get(node.op, 0))
    return bool(data and data.is_constant and node.op not in _TAKES_CONSTANTS)


@node_pattern(
    "constant-type",
    " ".join([*LAYERS, "BATCH_MATMUL CONCATENATION DEQUANTIZE LSTM PACK PRELU"]),
    "The GPU reads only constants that are floats, INT8, UINT8 or INT32.",
    Effect.FAILS,
    "{op}: Unsupported data type for float32 tensor",
)
def _constant_type(node: Node, scope: Scope) -> bool:
    """A bias that it cannot read is taken for absent."""
    read = node.inputs[1:2] if node.op in LAYERS else node.inputs
    constants = [scope.tensors[at] for at in read if at != OPTIONAL and scope.tensors[at].is_constant]
    return any(each.type not in (FLOATS if each.is_sparse else _READ_AS_FLOATS) for each in constants)


@failing_pattern(
    "constant-rank",
    "CONCATENATION DENSIFY DEQUANTIZE PACK",
    None,
    "The GPU needs a constant input of {op} to have rank 4.",
    _NOT_FOUR_AXES,
)
def _constant_rank(node: Node, _: Tensor, *operands: Tensor) -> bool:
    if node.op == Op.DEQUANTIZE and operands and operands[0].type == DType.FLOAT16:
        return False
    return any(each.is_constant and each.rank != 4 for each in operands)


@failing_pattern(
    "constant-rank",
    "SELECT SELECT_V2",
    3,
    "The GPU needs a constant branch of {op} to have rank 4.",
    _NOT_FOUR_AXES,
)
def _constant_branch(_: Node, __: Tensor, ___: Tensor, yes: Tensor, no: Tensor) -> bool:
    """It makes an exception for one element, and for rank 3 in the second branch."""
    return any(
        x.is_constant and x.elements > 1 and x.rank not in ranks for x, ranks in ((yes, [4]), (no, [3, 4]))
    )


@failing_pattern(
    "constant-batch",
    f"{BINARY} ADD_N",
    2,
    "The GPU cannot read a constant operand of rank 4 whose first size is above 1.",
    "{op}: Batch size is not equal to 1",
)
def _constant_batch(_: Node, __: Tensor, *operands: Tensor) -> bool:
    return any(each.is_constant and each.rank == 4 and each.shape[0] != 1 for each in operands)


@failing_pattern(
    "constant-operands",
    f"{BINARY} ADD_N",
    2,
    "The GPU needs one input of {op} to be computed.",
    "{op}: Expected 1 const input tensor(s), but node has 2",
)
def _constant_operands(_: Node, __: Tensor, first: Tensor, second: Tensor) -> bool:
    return first.is_constant and second.is_constant


@failing_pattern(
    "repeated-input",
    f"{BINARY} BATCH_MATMUL CONV_2D FULLY_CONNECTED SELECT SELECT_V2",
    2,
    "On the GPU, {op} cannot read one tensor twice.",
    "{op}: No support of few identical inputs in the same operation",
)
def _repeated_operand(node: Node, _: Tensor, __: Tensor, second: Tensor) -> bool:
    return node.op not in (Op.ADD, Op.MUL) and node.inputs.count(second.index) > 1 and not second.is_constant


@failing_pattern(
    "repeated-input",
    "PACK",
    None,
    "On the GPU, {op} cannot read one tensor twice.",
    "is already a consumer of the value",
)
def _repeated_part(node: Node, result: Tensor, *parts: Tensor) -> bool:
    computed = [part.index for part in parts if not part.is_constant]
    return len(set(computed)) < len(computed) and packs_in_place(node, result, parts[0])


@failing_pattern(
    "constant-matrices",
    "BATCH_MATMUL",
    2,
    "The GPU needs a constant input of BATCH_MATMUL to be the second, and to have rank 2.",
    "{op}: Not supported batched mat mul case",
)
def _constant_matrices(_: Node, __: Tensor, left: Tensor, right: Tensor) -> bool:
    return left.is_constant or (right.is_constant and right.rank != 2)


@node_pattern(
    "computed-bias",
    " ".join(LAYERS),
    "Where the bias or the output shape of {op} is computed, the GPU expects its weights to be computed too.",
    Effect.FAILS,
    _IS_CONSTANT,
)
def _computed_bias(node: Node, scope: Scope) -> bool:
    weights = scope.input(node, 1)
    return bool(weights and weights.is_constant) and len(computed_inputs(node, scope)) > 1


@failing_pattern(
    "computed-groups",
    "CONV_2D",
    2,
    "The GPU has no grouped convolution with computed weights.",
    "{op}: No support of CONVOLUTION_2D with runtime grouped weights",
)
def _computed_groups(_: Node, __: Tensor, data: Tensor, weights: Tensor) -> bool:
    return has_computed_groups(data, weights)


@failing_pattern(
    "input-rows",
    "FULLY_CONNECTED",
    2,
    "The GPU does not flatten the input of a FULLY_CONNECTED.",
    "{op}: Amount of input channels should match weights width",
)
def _input_rows(_: Node, __: Tensor, data: Tensor, weights: Tensor) -> bool:
    return needs_flattening(data, weights)


@failing_pattern(
    "prelu-slopes",
    "PRELU",
    2,
    "The GPU needs constant slopes in a PRELU: one for each channel, or one for each element of an image.",
    "{op}: Linear alpha shape does not match the number of input channels",
)
def _prelu_slopes(_: Node, __: Tensor, data: Tensor, slopes: Tensor) -> bool:
    _batch, *image = four_axes(data)
    fits = slopes.shape[-1] == image[-1] if is_row(slopes) else list(slopes.shape) in (image, [1, *image])
    return not (fits and slopes.is_constant)


@failing_pattern(
    "reverse-slice",
    "STRIDED_SLICE",
    4,
    "The GPU has no slice that steps backwards.",
    "{op}: Reverse slices are not supported",
)
def _reverse_slice(_: Node, __: Tensor, *operands: Tensor) -> bool:
    return any(stride <= 0 for stride in operands[3].values or ())


@failing_pattern(
    "slice-size",
    "STRIDED_SLICE",
    4,
    "The GPU does not clamp the bounds of a slice, and takes three bounds for height, width and channels.",
    "{op}: Output height doesn't match",
)
def _slice_size(node: Node, result: Tensor, data: Tensor, *bounds: Tensor) -> bool:
    begin, end, strides = (each.values for each in bounds)
    if not (begin and end and strides):
        return False
    whole, skipped = four_axes(data), 4 - len(begin)
    sizes = unclamped_shape(node, whole[skipped:], list(zip(begin, end, strides, strict=False)))
    return skipped > 1 or (*whole[:skipped], *sizes) != four_axes(result)


@failing_pattern(
    "transpose-rank",
    "TRANSPOSE",
    1,
    "The GPU has no TRANSPOSE of rank 1.",
    "{op}: Permutation for transpose is invalid",
)
def _transpose_rank(_: Node, __: Tensor, data: Tensor) -> bool:
    return data.rank < 2


@node_pattern(
    "lstm-sizes",
    "LSTM",
    "The GPU needs a batch of 1 in a full LSTM, and a multiple of 4 units in a basic one.",
    Effect.FAILS,
    "{op}: Batched execution is not supported for LSTM",
)
def _lstm_sizes(node: Node, scope: Scope) -> bool:
    if node.options.get("kernel_type") == "BASIC":
        return bool((gates := scope.output(node, 3)) and four_axes(gates)[-1] % 4)
    return bool((state := scope.input(node, 19)) and four_axes(state)[0] != 1)


FAILURES = merged(
    _constant_matrices, _constant_type, _constant_rank, _constant_branch, _constant_batch, _constant_operands,
    _repeated_operand, _repeated_part, _computed_bias, _computed_groups, _input_rows, _prelu_slopes,
    _reverse_slice, _slice_size, _transpose_rank, _lstm_sizes, _computed_scalar, _tensor_scale,
    _variable_tensor, _constant_input,
)  # fmt: skip
