"""Known trouble with nodes that a GPU delegate takes."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from tflite_partition.delegates.findings import Hazard
from tflite_partition.delegates.gpu import composites
from tflite_partition.delegates.gpu.common import (
    BINARY,
    are_computed_and_misaligned,
)
from tflite_partition.delegates.patterns import node_pattern
from tflite_partition.delegates.rule import Effect
from tflite_partition.delegates.scope import Scope
from tflite_partition.graph.model import OPTIONAL, Node
from tflite_partition.graph.schema import DType, Op

if TYPE_CHECKING:
    from tflite_partition.delegates.plan import Offer

MIXED_RANKS_SOURCE = "github.com/google-ai-edge/LiteRT/issues/8980"
PASSED_THROUGH = "wrong-input-as-output"


def batch_mismatch(delegate: str, offer: "Offer") -> Iterator[Hazard]:
    """OpenGL takes each computed tensor's first axis for the batch, which has to be the first input's."""
    scope, nodes, example = offer.scope, [], None
    tensors, weights = scope.tensors, scope.constants.unpacked
    for macro in offer.made:
        touched = {node: scope.subgraph.nodes[node] for node in macro.nodes}
        indices = [*macro.inputs, *(index for node in touched.values() for index in node.outputs)]
        computed = [
            tensors[index]
            for index in indices
            if index != OPTIONAL
            and not (tensors[index].is_constant or index in weights or index in scope.known)
        ]
        batches = [tensor.shape[0] if tensor.shape else 1 for tensor in computed]
        if odd := [tensor for tensor, batch in zip(computed, batches, strict=True) if batch != batches[0]]:
            example, others = example or (odd[0], batches[0]), {tensor.index for tensor in odd}
            nodes += [at for at, node in touched.items() if not others.isdisjoint(node.inputs + node.outputs)]
    if example:
        tensor, batch = example
        yield Hazard(
            "opengl-batch-mismatch",
            delegate,
            scope.subgraph.index,
            tuple(sorted(nodes)),
            f"OpenGL needs {batch} as every tensor's first size; T#{tensor.index} is {list(tensor.shape)}.",
            "CheckBatchSizeForAllValues in LiteRT's tflite/delegates/gpu/common/model.cc, and "
            "github.com/google-ai-edge/mediapipe/issues/5987",
        )


@node_pattern(
    "device-mixed-ranks",
    BINARY,
    "The OpenCL back end is reported to be wrong where the computed operands of {op} differ in rank.",
    Effect.HAZARD,
)
def mixed_ranks(node: Node, scope: Scope) -> bool:
    result, operands = scope.tensors[node.outputs[0]], [scope.tensors[index] for index in node.inputs]
    return are_computed_and_misaligned(operands, result)


def composite_crash(delegate: str, offer: "Offer") -> Iterator[Hazard]:
    if nodes := sorted(node.index for node in offer.taken if node.op == composites.OP):
        yield Hazard(
            "composite-crash",
            delegate,
            offer.scope.subgraph.index,
            tuple(nodes),
            "The WebGPU back end of ai-edge-litert 2.4.1 for Linux crashes when it takes a composite.",
            "compiling such a model with that wheel",
        )


def sparse_weights(delegate: str, offer: "Offer") -> Iterator[Hazard]:
    """The DENSIFY nodes of float16 weights that the GPU reads, through a DEQUANTIZE."""
    scope = offer.scope
    halves = {
        result.index: node.index
        for node in scope.subgraph.nodes
        if node.op == Op.DENSIFY and (result := scope.output(node)) and result.type == DType.FLOAT16
    }
    read = {index for node in offer.taken for index in node.inputs} if halves else set()
    readers = [node for node in scope.subgraph.nodes if node.op == Op.DEQUANTIZE] if read else []
    used = {index for node in readers if not read.isdisjoint(node.outputs) for index in node.inputs}
    if nodes := tuple(node for index, node in halves.items() if index in used):
        yield Hazard(
            "wrong-sparse-weights",
            delegate,
            scope.subgraph.index,
            nodes,
            "The GPU computes garbage with float16 weights that a DENSIFY unpacks on the CPU.",
            "running such models on the WebGPU back end of ai-edge-litert 2.4.1",
            Effect.WRONG,
        )


def passed_through(delegate: str, offer: "Offer", source: str) -> Iterator[Hazard]:
    """CompiledModel has one buffer for each tensor, so the output's takes the place of the input's."""
    subgraph, model = offer.scope.subgraph, offer.scope.model
    is_entry = subgraph.index == 0 or any(each.subgraph == subgraph.index for each in model.signatures)
    if is_entry and (shared := sorted(set(subgraph.inputs) & set(subgraph.outputs) - {OPTIONAL})):
        message = f"CompiledModel reads zeros for an input that is also an output, as T#{shared[0]} is."
        yield Hazard(PASSED_THROUGH, delegate, subgraph.index, (), message, source, Effect.WRONG)
