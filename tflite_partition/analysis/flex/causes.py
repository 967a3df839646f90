"""Choosing the likely cause of a Flex op from what the model shows."""

from collections.abc import Callable, Sequence
from functools import cached_property

from tflite_partition.analysis.flex import advice
from tflite_partition.analysis.flex.advice import Cause
from tflite_partition.analysis.flex.evidence import TRAINING_OP, FlexEvidence
from tflite_partition.analysis.flex.tables import builtin_types
from tflite_partition.graph.model import OPTIONAL, Node, Subgraph, Tensor

_LOOP_LIST_OPS = frozenset(
    f"TensorList{end}" for end in ("Reserve", "FromTensor", "GetItem", "SetItem", "Stack")
)
# Their first input is a shape, an axis, indices or a condition.
_TYPED_BY_OUTPUT = frozenset({
    "Conv2DBackpropInput", "Fill", "OneHot", "RandomStandardNormal", "RandomUniform", "ScatterNd", "SelectV2",
    "Split",
})  # fmt: skip
# The converter has builtins for some uses of these, and we have no fix to offer for the others.
_SOMETIMES_BUILTIN = frozenset({
    "Add", "AssignVariableOp", "BatchMatMul", "Bitcast", "BroadcastArgs", "Cast", "Conv3DBackpropInputV2",
    "DynamicStitch", "Empty", "FFT", "FakeQuantWithMinMaxArgs", "FakeQuantWithMinMaxVars", "FusedBatchNorm",
    "Gather", "HashTableV2", "InvertPermutation", "LookupTableFindV2", "LookupTableImportV2",
    "LookupTableSizeV2", "NonMaxSuppressionV3", "NonMaxSuppressionV5", "OnesLike", "RFFT", "RFFT2D", "Rank",
    "ReadVariableOp", "ResourceGather", "Select", "SoftmaxCrossEntropyWithLogits",
    "SparseSoftmaxCrossEntropyWithLogits", "SparseToDense", "VarHandleOp",
})  # fmt: skip
_HANDLES = ("RESOURCE", "VARIANT")
_SCALING_OPS = ("MUL", "DIV", "FlexMul", "FlexRealDiv")
_ADDING_OPS = ("ADD", "FlexAddV2")


def _operand(subgraph: Subgraph, indices: Sequence[int], position: int) -> Tensor | None:
    index = indices[position] if position < len(indices) else OPTIONAL
    return None if index == OPTIONAL else subgraph.tensors[index]


class Diagnoser:
    def __init__(self, evidence: FlexEvidence) -> None:
        self._evidence = evidence

    def for_op(self, subgraph: Subgraph, op: str) -> Callable[[Node], Cause]:
        """Decide what the op's name and its subgraph can decide, and leave only the rest for each node."""
        if TRAINING_OP.fullmatch(op) or self._only_trains(subgraph):
            cause = advice.training(self._evidence.inference_signature)
        elif op in _LOOP_LIST_OPS:
            cause = self._list_cause
        elif op in builtin_types():
            return lambda node: self._despite_builtin(subgraph, node, op)
        elif op == "Erf":
            gelus = _gelu_erfs(subgraph)
            return lambda node: _replaced(
                subgraph, node, advice.GELU if node.index in gelus else advice.NO_BUILTIN
            )
        elif op in advice.REPLACEMENTS:
            replaced = advice.NO_BUILTIN._replace(fix=advice.REPLACEMENTS[op])
            return lambda node: _replaced(subgraph, node, replaced)
        else:
            cause = advice.UNSUPPORTED_FORM if op in _SOMETIMES_BUILTIN else advice.NO_BUILTIN
        return lambda node: cause

    def _only_trains(self, subgraph: Subgraph) -> bool:
        evidence = self._evidence
        keys = evidence.signatures[subgraph.index]
        return (
            bool(keys)
            and evidence.inference_signature is not None
            and evidence.training_signatures.issuperset(keys)
        )

    @cached_property
    def _last_resort(self) -> Cause:
        is_old = (self._evidence.converter_version or (0, 0)) < advice.CHECKED_CONVERTER
        # A converter that may use builtins drops every Identity.
        is_flex_only = any(self._evidence.nodes_of("Identity"))
        return advice.OLD_CONVERTER if is_old or is_flex_only else advice.UNSUPPORTED_FORM

    @cached_property
    def _list_cause(self) -> Cause:
        """The converter lowers all of a model's tensor lists or none, so they share one cause."""
        evidence = self._evidence
        writes = list(evidence.nodes_of("TensorListSetItem"))
        items = [_operand(subgraph, node.inputs, 2) for subgraph, node in writes]
        items += [
            _operand(subgraph, node.outputs, 0) for subgraph, node in evidence.nodes_of("TensorListGetItem")
        ]
        if any(item is not None and self._is_dynamic(item) for item in items):
            return advice.DYNAMIC_LIST
        if any(evidence.attribute(node, "resize_if_index_out_of_bounds") for _, node in writes):
            return advice.GROWING_LIST
        return advice.LIST_NOT_LOWERED

    def _despite_builtin(self, subgraph: Subgraph, node: Node, op: str) -> Cause:
        data = _operand(subgraph, node.outputs if op in _TYPED_BY_OUTPUT else node.inputs, 0)
        if data is None or data.type in _HANDLES:
            return advice.UNSUPPORTED_FORM
        types = builtin_types()[op]
        if data.type not in types:
            return advice.wrong_type(data.type, advice.better_type(data.type, types))
        if op in advice.MAX_RANKS and data.rank > advice.MAX_RANKS[op]:
            return advice.high_rank(advice.MAX_RANKS[op])
        if cause := self._form_cause(subgraph, node, op, data):
            return cause
        return self._last_resort

    def _form_cause(self, subgraph: Subgraph, node: Node, op: str, data: Tensor) -> Cause | None:
        attribute = self._evidence.attribute
        if op in ("Conv2D", "DepthwiseConv2dNative"):
            if self._lacks_rank(data):
                return advice.UNKNOWN_RANK
            if data.rank == 4 and -1 in data.shape_signature[1::2]:
                axis = 1 if attribute(node, "data_format") == "NCHW" else 3
                return advice.UNKNOWN_CHANNELS if data.shape_signature[axis : axis + 1] == (-1,) else None
        elif op == "Roll":
            shift = _operand(subgraph, node.inputs, 1)
            if self._is_dynamic(data) or (shift is not None and not shift.is_embedded):
                return advice.DYNAMIC_ROLL
        elif op == "StridedSlice":
            begin = _operand(subgraph, node.inputs, 1)
            if begin is not None and begin.elements > data.rank and -1 in data.shape_signature:
                return advice.DYNAMIC_NEW_AXIS
        elif op in ("DepthToSpace", "SpaceToDepth") and attribute(node, "data_format") == "NCHW":
            return advice.CHANNELS_FIRST
        return None

    def _lacks_rank(self, tensor: Tensor) -> bool:
        return not tensor.shape and not tensor.has_rank and self._evidence.records_ranks

    def _is_dynamic(self, tensor: Tensor) -> bool:
        return -1 in tensor.shape_signature or self._lacks_rank(tensor)


def _replaced(subgraph: Subgraph, node: Node, cause: Cause) -> Cause:
    data = _operand(subgraph, node.inputs, 0)
    return advice.in_float32(cause) if data is not None and data.type in advice.OTHER_FLOATS else cause


def _gelu_erfs(subgraph: Subgraph) -> set[int]:
    """The nodes that are the erf of 1 + erf(x / sqrt(2)), judged by the ops on either side."""
    scaled = {tensor for node in subgraph.nodes if node.name in _SCALING_OPS for tensor in node.outputs}
    added = {tensor for node in subgraph.nodes if node.name in _ADDING_OPS for tensor in node.inputs}
    return {
        node.index
        for node in subgraph.nodes
        if node.name == "FlexErf"
        and not scaled.isdisjoint(node.inputs)
        and not added.isdisjoint(node.outputs)
    }
