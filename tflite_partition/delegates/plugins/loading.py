"""The models that LiteRT's compiler will not read at all (litert/core/model/model_load.cc)."""

from collections.abc import Iterator

from tflite_partition.delegates.evidence import Found
from tflite_partition.graph.model import OPTIONAL, Model, Subgraph, Tensor
from tflite_partition.graph.schema import DType

_HIGHEST_RANK = 8
_NEWER_OPS = ("STABLEHLO_SHIFT_LEFT", "STABLEHLO_CBRT", "STABLEHLO_CASE", "UNKNOWN_")


def why_unreadable(model: Model) -> str | None:
    reasons = (why for subgraph in model.subgraphs for why in _objections(subgraph))
    found = next(reasons, None) or next(_signature_objections(model), None)
    return found and f"LiteRT's compiler does not read a model in which {found}"


def _objections(subgraph: Subgraph) -> Iterator[str]:
    where = f" of subgraph {subgraph.index}" if subgraph.index else ""
    for tensor in subgraph.tensors:
        if why := _tensor_objection(tensor):
            yield f"tensor {tensor.index}{where} {why}"
    for node in subgraph.nodes:
        if node.op.startswith(_NEWER_OPS):
            yield f"node {node.index}{where} is a {node.op}, which is newer than its list of ops"
        if node.intermediates:
            yield f"node {node.index}{where} ({node.name}) has intermediate tensors"
        if OPTIONAL in node.outputs:
            yield f"node {node.index}{where} ({node.name}) leaves out an output"
    if OPTIONAL in subgraph.inputs + subgraph.outputs:
        yield f"subgraph {subgraph.index} leaves out an input or output"


def _tensor_objection(tensor: Tensor) -> Found:
    if tensor.type == DType.VARIANT and tensor.has_subtypes:
        return "is a variant, as a TensorList is"
    if tensor.rank > _HIGHEST_RANK:
        return f"has {tensor.rank} dimensions, where it takes at most {_HIGHEST_RANK}"
    if tensor.is_variable:
        return "is a variable, as the state of an LSTM or SVDF is"
    quantization = tensor.quantization
    if quantization and quantization.details_type != "BlockwiseQuantization":
        scales, zero_points = len(quantization.scales), len(quantization.zero_points)
        if scales != zero_points:
            return f"has {scales} scales and {zero_points} zero points"
    return None


def _signature_objections(model: Model) -> Iterator[str]:
    for key, index, inputs, outputs in model.signatures:
        subgraph = model.subgraphs[index]
        if (len(inputs), len(outputs)) != (len(subgraph.inputs), len(subgraph.outputs)):
            yield f"the signature {key!r} does not name every input and output of its subgraph"
