"""A model's Flex ops, grouped by op and by cause."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

from tflite_partition.analysis.flex import advice
from tflite_partition.analysis.flex.advice import Cause, builtin_types, library_of, tensorflow_op
from tflite_partition.errors import ModelError
from tflite_partition.graph.dataflow import reachable_subgraphs
from tflite_partition.graph.model import OPTIONAL, Model, Node, Subgraph, Tensor
from tflite_partition.graph.node_def import NodeDef, SeenAttributes, read_node_def

# What a whole model tells about its Flex ops. Each fact is worked out when it is first asked for.


# Gradients, optimizers and checkpoints. BackpropInput ops are not here: they also serve inference.
TRAINING_OP = re.compile(
    r".+Grad([A-Z]\w*)?|FakeQuant\w+Gradient|BroadcastGradientArgs|.+BackpropFilter(V2)?"
    r"|(Resource)?(Sparse)?Apply\w+|(Save|Restore)(V2|Slices?)?|MergeV2Checkpoints|ShardedFile(name|spec)"
)


class FlexEvidence:
    def __init__(self, model: Model) -> None:
        self.model = model
        self.flex_nodes = [[node for node in graph.nodes if node.is_flex] for graph in model.subgraphs]
        self._node_defs: dict[bytes, NodeDef | None] = {}
        self._attributes: SeenAttributes = {}

    def node_def(self, node: Node) -> NodeDef | None:
        """None where it is damaged."""
        options = bytes(node.custom_options)
        if options not in self._node_defs:
            try:
                self._node_defs[options] = read_node_def(options, self._attributes)
            except ModelError:
                self._node_defs[options] = None
        return self._node_defs[options]

    def attribute(self, node: Node, name: str) -> object:
        node_def = self.node_def(node)
        return node_def.attributes.get(name) if node_def else None

    def nodes_of(self, op: str) -> Iterator[tuple[Subgraph, Node]]:
        name = "Flex" + op
        for subgraph, nodes in zip(self.model.subgraphs, self.flex_nodes, strict=True):
            yield from ((subgraph, node) for node in nodes if node.name == name)

    @cached_property
    def signatures(self) -> list[tuple[str, ...]]:
        """For each subgraph, the signatures that reach it."""
        keys: list[list[str]] = [[] for _ in self.model.subgraphs]
        roots = {signature.subgraph for signature in self.model.signatures}
        reached = {root: reachable_subgraphs(self.model, root) for root in roots}
        for signature in self.model.signatures:
            for index in reached[signature.subgraph]:
                keys[index].append(signature.key)
        return [tuple(found) for found in keys]

    @cached_property
    def training_signatures(self) -> set[str]:
        keys = {signature.key for signature in self.model.signatures if signature.key == "train"}
        for reaching, nodes in zip(self.signatures, self.flex_nodes, strict=True):
            if any(map(TRAINING_OP.fullmatch, set(map(tensorflow_op, nodes)))):
                keys.update(reaching)
        return keys

    @cached_property
    def inference_signature(self) -> str | None:
        """Of the signatures that do not train, the one that looks most like the model's purpose."""
        with_flex = {
            key for keys, nodes in zip(self.signatures, self.flex_nodes, strict=True) if nodes for key in keys
        }
        candidates = [each for each in self.model.signatures if each.key not in self.training_signatures]
        # An `eval` signature takes labels as well; one that gets or sets weights has no inputs, or many.
        ranked = sorted(
            candidates, key=lambda each: (not each.inputs, each.key in with_flex, len(each.inputs))
        )
        return ranked[0].key if ranked else None

    @cached_property
    def converter_version(self) -> tuple[int, int] | None:
        """TensorFlow's version is the one string in the metadata, which old converters lack."""
        found = re.search(rb"(\d{1,3})\.(\d{1,3})\.\d", self.model.metadata.get("CONVERSION_METADATA", b""))
        return (int(found[1]), int(found[2])) if found else None

    @cached_property
    def records_ranks(self) -> bool:
        """Old converters write an unknown rank and a scalar alike."""
        return any(tensor.has_rank for graph in self.model.subgraphs for tensor in graph.tensors)


# Choosing the likely cause of a Flex op from what the model shows.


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


# A model's Flex ops, grouped by op and cause.


class FlexPlace:
    """One Flex node. Its NodeDef is read only when a property needs it."""

    def __init__(self, subgraph: int, node: Node, evidence: FlexEvidence) -> None:
        self.subgraph, self.node, self.evidence = subgraph, node.index, evidence
        self._node = node

    @property
    def signatures(self) -> tuple[str, ...]:
        """The keys of the signatures that reach it."""
        return self.evidence.signatures[self.subgraph]

    @property
    def source_name(self) -> str | None:
        """Its name in the TensorFlow graph. Where the NodeDef lacks that, its output is named after it."""
        node_def = self._node_def
        if node_def and node_def.name not in ("", node_def.op):
            return node_def.name
        tensors = self.evidence.model.subgraphs[self.subgraph].tensors
        outputs = [index for index in self._node.outputs if index != OPTIONAL]
        return (tensors[outputs[0]].name if outputs else "") or (node_def.name if node_def else "") or None

    @property
    def attributes(self) -> Mapping[str, Any] | None:
        """Fit for JSON. None where the NodeDef is damaged."""
        return self._node_def.attributes if self._node_def else None

    @cached_property
    def _node_def(self) -> NodeDef | None:
        return self.evidence.node_def(self._node)


class FlexFinding(NamedTuple):
    op: str  # TensorFlow's name, without "Flex"
    cause: str  # an id, such as "type"
    reason: str  # the likely cause, as a sentence
    fix: str | None  # None where no checked fix is known
    library: str  # a key of LIBRARY_NOTES
    places: tuple[FlexPlace, ...]


def flex_findings(model: Model) -> list[FlexFinding]:
    """Those with the most nodes come first, then the file's order."""
    evidence = FlexEvidence(model)
    diagnoser = Diagnoser(evidence)
    places: dict[tuple[str, Cause], list[FlexPlace]] = {}
    for subgraph, nodes in zip(model.subgraphs, evidence.flex_nodes, strict=True):
        diagnoses: dict[str, Callable[[Node], Cause]] = {}
        for node in nodes:
            op = tensorflow_op(node)
            if op not in diagnoses:
                diagnoses[op] = diagnoser.for_op(subgraph, op)
            places.setdefault((op, diagnoses[op](node)), []).append(FlexPlace(subgraph.index, node, evidence))
    findings = [
        FlexFinding(op, *cause, library_of(op), tuple(found)) for (op, cause), found in places.items()
    ]
    return sorted(findings, key=lambda finding: -len(finding.places))
