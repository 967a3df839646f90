"""What LiteRT's GPU accelerator takes, and then fails to load or compile."""

from collections.abc import Iterator

from tflite_partition.delegates.findings import NodeFailure
from tflite_partition.delegates.gpu.common import (
    BINARY,
    FLOATS,
    four_axes,
    is_misaligned,
    is_row,
    packs_in_place,
)
from tflite_partition.delegates.operands import padded
from tflite_partition.delegates.patterns import EVERY_OP, failing_pattern, node_pattern
from tflite_partition.delegates.rule import Effect, merged
from tflite_partition.delegates.scope import Scope
from tflite_partition.graph.model import OPTIONAL, Model, Node, Tensor
from tflite_partition.graph.schema import DType, Op

_UNKNOWN_OPS = frozenset({Op.STABLEHLO_CASE, Op.STABLEHLO_CBRT, Op.STABLEHLO_SHIFT_LEFT})
_NOT_LOADED = "Failed to load model from file"
_NOT_BUILT = "Failed to modify graph with delegate"
_BAD_SHADER = "Error while parsing WGSL"


def load_failures(delegate: str, model: Model) -> Iterator[NodeFailure]:
    """What CompiledModel's own loader refuses in any subgraph, whether or not the GPU would take it."""
    for subgraph in model.subgraphs:
        variables = {tensor.index for tensor in subgraph.tensors if tensor.is_variable}
        for node in subgraph.nodes:
            place = delegate, subgraph.index, node.index
            if node.op in _UNKNOWN_OPS:
                yield NodeFailure(
                    "unknown-op", *place, f"CompiledModel does not know {node.op}.", _NOT_LOADED
                )
            elif variables and not variables.isdisjoint(node.inputs + node.outputs):
                message = "CompiledModel does not load a model that has variable tensors."
                remedy = "Use the Interpreter, or convert the model with its state as inputs and outputs."
                yield NodeFailure("variable-tensor", *place, message, _NOT_LOADED, remedy)


@failing_pattern(
    "lookup-table", "EMBEDDING_LOOKUP", 2, "The GPU crashes on a float table whose rank is not 2."
)
def _lookup_table(_: Node, __: Tensor, ___: Tensor, table: Tensor) -> bool:
    return table.type == DType.FLOAT32 and table.rank != 2


@failing_pattern(
    "constant-input",
    "EMBEDDING_LOOKUP PRELU",
    1,
    "The GPU crashes where the first input of {op} is a constant.",
)
def _constant_input(_: Node, __: Tensor, first: Tensor) -> bool:
    return first.is_constant


@failing_pattern(
    "repeated-input", "BATCH_MATMUL PACK", None, "The GPU crashes where {op} reads one tensor twice."
)
def _repeated_input(node: Node, result: Tensor, *operands: Tensor) -> bool:
    """Unless it has to reshape that tensor first."""
    computed = [tensor.index for tensor in operands if not tensor.is_constant]
    if len(set(computed)) == len(computed):
        return False
    if node.op == Op.PACK:
        return packs_in_place(node, result, operands[0])
    return four_axes(operands[0]) == padded(operands[0].shape)


@failing_pattern(
    "computed-bias", "CONV_2D DEPTHWISE_CONV_2D FULLY_CONNECTED", 3, "The GPU crashes on a computed bias."
)
def _computed_bias(_: Node, __: Tensor, ___: Tensor, ____: Tensor, bias: Tensor) -> bool:
    return not bias.is_constant


@failing_pattern(
    "quantized-constant",
    "DEQUANTIZE",
    1,
    "The GPU cannot build the DEQUANTIZE of an integer constant of rank 2 or 3 with a first size above 1.",
    _NOT_BUILT,
)
def _quantized_constant(_: Node, __: Tensor, packed: Tensor) -> bool:
    return packed.is_constant and packed.type not in FLOATS and four_axes(packed) != padded(packed.shape)


@failing_pattern(
    "prelu-batch",
    "PRELU",
    2,
    "With a batch, the GPU cannot build a PRELU that has a slope for each pixel.",
    _NOT_BUILT,
)
def _prelu_batch(_: Node, result: Tensor, __: Tensor, slope: Tensor) -> bool:
    return four_axes(result)[0] > 1 and not is_row(slope)


@node_pattern(
    "unread-part",
    "SPLIT SPLIT_V UNPACK",
    "The GPU crashes on an 8-bit {op} with an output that nothing reads.",
    Effect.FAILS,
)
def _unread_part(node: Node, scope: Scope) -> bool:
    unread = [at for at in node.outputs if at not in scope.consumers and at not in scope.results]
    return any(scope.tensors[index].type in (DType.INT8, DType.UINT8) for index in unread)


@node_pattern(
    "quantized-cast",
    BINARY,
    "The GPU's shader is invalid, and the outputs are zeros, where {op} reshapes one operand and the other "
    "is the QUANTIZE of a CAST of integers.",
    Effect.FAILS,
    _BAD_SHADER,
)
def _quantized_cast(node: Node, scope: Scope) -> bool:
    def is_cast(index: int) -> bool:
        quantize = scope.producers.get(index)
        cast = scope.producers.get(quantize.inputs[0]) if quantize and quantize.op == Op.QUANTIZE else None
        return bool(cast and cast.op == Op.CAST and scope.tensors[cast.inputs[0]].type not in FLOATS)

    if not any(map(is_cast, node.inputs)):
        return False
    result, operands = scope.tensors[node.outputs[0]], [scope.tensors[index] for index in node.inputs]
    return any(not x.is_constant and is_misaligned(x, result) for x in operands)


@node_pattern("empty-tensor", EVERY_OP, "The GPU crashes on a tensor without elements.", Effect.FAILS)
def _empty_tensor(node: Node, scope: Scope) -> bool:
    return node.outputs[0] != OPTIONAL and 0 in scope.tensors[node.outputs[0]].shape


LITERT = merged(
    _constant_input, _lookup_table, _repeated_input, _computed_bias, _quantized_constant, _prelu_batch,
    _unread_part, _quantized_cast, _empty_tensor,
)  # fmt: skip
