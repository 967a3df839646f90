"""Known trouble with nodes that a GPU delegate takes."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from tflite_partition.delegates.findings import Hazard
from tflite_partition.delegates.gpu import composites
from tflite_partition.delegates.rule import Effect
from tflite_partition.graph.model import OPTIONAL
from tflite_partition.graph.schema import DType, Op

if TYPE_CHECKING:
    from tflite_partition.delegates.plan import Offer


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
            'On a device without OpenCL, the OpenGL back end fails with "Batch size mismatch": it expects '
            f"{batch} as every tensor's first size, and T#{tensor.index} is {list(tensor.shape)}.",
            "CheckBatchSizeForAllValues in LiteRT's tflite/delegates/gpu/common/model.cc, and "
            "github.com/google-ai-edge/mediapipe/issues/5987",
        )


def computed_scalars(delegate: str, offer: "Offer") -> Iterator[Hazard]:
    scope = offer.scope
    scalars = {tensor.index for tensor in scope.tensors if not (tensor.shape or tensor.is_constant)}
    scalars -= {*scope.constants.unpacked, *scope.known}
    taken = offer.taken if scalars else ()
    if nodes := sorted(node.index for node in taken if not scalars.isdisjoint(node.inputs + node.outputs)):
        yield Hazard(
            "wrong-scalar",
            delegate,
            scope.subgraph.index,
            tuple(nodes),
            'The classic GPU delegate fails on a computed tensor of rank 0: it "has bad input dims size".',
            "ExtractTensorShape in LiteRT's tflite/delegates/gpu/common/model_builder_helper.cc",
            Effect.WRONG,
        )


def rejoined_splits(delegate: str, offer: "Offer", source: str) -> Iterator[Hazard]:
    """The GPU drops a split together with a CONCATENATION of its parts, as if that always undid it."""
    scope, taken = offer.scope, offer.taken
    splits = {index: node for node in taken if node.op in (Op.SPLIT, Op.SPLIT_V) for index in node.outputs}
    nodes = []
    for node in taken if splits else ():
        split = splits.get(node.inputs[0]) if node.op == Op.CONCATENATION and node.inputs else None
        if split and len(split.outputs) > 1 and set(node.inputs) <= set(split.outputs):
            whole, result = scope.input(split, int(split.op == Op.SPLIT)), scope.output(node)
            if node.inputs != split.outputs or (whole and whole.shape) != (result and result.shape):
                nodes.append(node.index)
    if nodes:
        message = "The GPU takes any CONCATENATION of one split's parts for the tensor that was split."
        yield Hazard(
            "wrong-rejoined-split",
            delegate,
            scope.subgraph.index,
            tuple(sorted(nodes)),
            message,
            source,
            Effect.WRONG,
        )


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
