"""Copying one subgraph's tensors and operators under their new numbers."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from tflite_partition.format.flatbuffer.copy import Copier, Tail
from tflite_partition.format.flatbuffer.reader import Table
from tflite_partition.format.flatbuffer.writer import enum_value
from tflite_partition.graph.dataflow import CALL_FIELDS, called_subgraphs
from tflite_partition.graph.model import OPTIONAL, SCALE_FIELDS, Node, Tensor
from tflite_partition.transforms.excerpt.compiled import DISPATCH_OP, CompiledCode
from tflite_partition.transforms.excerpt.contents import Graph
from tflite_partition.transforms.excerpt.original import Original
from tflite_partition.transforms.excerpt.weights import Weights


class Target(NamedTuple):
    """The file being made, and what its subgraphs share."""

    original: Original
    copier: Copier
    tail: Tail
    outside_from: int | None  # see `Weights`
    weights: Weights
    compiled: CompiledCode
    called: Mapping[int, int]  # new subgraph indices
    codes: dict[int, int]  # new operator code indices; grows as they are used
    has_debug_metadata: bool


class SubgraphCopy:
    def __init__(self, target: Target, graph: Graph) -> None:
        self._target, self._copier, self._graph = target, target.copier, graph
        self._index = graph.source.index
        self._debug = {} if target.has_debug_metadata else {"debug_metadata_index": None}
        # A node that is kept for another result must not write over a tensor that is now an input.
        overwritten = sorted(graph.fed.intersection(t for node in graph.nodes for t in node.outputs))
        self._spares = {tensor: number for number, tensor in enumerate(overwritten, len(graph.tensors))}

    def write(self) -> int:
        copier, graph, sources = self._copier, self._graph, self._graph.source.tensors
        new_inputs = set(graph.inputs).difference(graph.source.inputs)
        tensors = [self._tensor(sources[index], index in new_inputs) for index in graph.tensors]
        tensors += [self._tensor(sources[index], False, name=None) for index in self._spares]
        return copier.copy(
            self._target.original.subgraphs[self._index],
            tensors=copier.tables(tensors),
            operators=copier.tables([self._operator(node) for node in graph.nodes]),
            inputs=self._indices(graph.inputs),
            outputs=self._indices(graph.outputs),
            **self._debug,
        )

    def _indices(self, tensors: Iterable[int]) -> int:
        return self._copier.vector("i", [self._graph.tensors.get(tensor, OPTIONAL) for tensor in tensors])

    def _tensor(self, tensor: Tensor, is_new_input: bool, **changes: Any) -> int:
        table = self._target.original.tensors[self._index][tensor.index]
        if is_new_input:
            changes |= {"buffer": 0, "external_buffer": 0, "sparsity": None, **self._as_prepared(tensor)}
        else:
            changes |= self._target.weights.tensor_fields(tensor)
        quantization = tensor.quantization
        if quantization and not quantization.details.keys().isdisjoint(SCALE_FIELDS):
            changes["quantization"] = self._quantization(table["quantization"])
        return self._copier.copy(table, **changes)

    def _as_prepared(self, tensor: Tensor) -> dict[str, int | None]:
        """Kernels overrule what a file declares of their results, but nothing overrules an input."""
        actual = self._target.original.preparer.subgraph(self._index).tensors[tensor.index]
        is_retyped = actual.type != tensor.type and not actual.type.startswith("UNKNOWN")
        fields = {"type": enum_value("TensorType", actual.type)} if is_retyped else {}
        shape = actual.shape
        if shape == tensor.shape or not all(0 <= size < 1 << 31 for size in shape):
            return {**fields}
        declared = tensor.shape_signature if len(tensor.shape_signature) == len(shape) else shape
        signature = [-1 if size == -1 else prepared for size, prepared in zip(declared, shape, strict=True)]
        return {
            **fields,
            "shape": self._copier.vector("i", shape),
            "shape_signature": self._copier.vector("i", signature) if -1 in signature else None,
        }

    def _quantization(self, table: Table) -> int:
        details = table["details"]
        scales = {field: self._graph.tensors.get(details[field], OPTIONAL) for field in SCALE_FIELDS}
        return self._copier.copy(table, details=self._copier.copy(details, **scales))

    def _operator(self, node: Node) -> int:
        target = self._target
        table = target.original.operators[self._index][node.index]
        outputs = [self._spares.get(t, self._graph.tensors.get(t, OPTIONAL)) for t in node.outputs]
        return self._copier.copy(
            table,
            opcode_index=target.codes.setdefault(table["opcode_index"], len(target.codes)),
            inputs=self._indices(node.inputs),
            outputs=self._copier.vector("i", outputs),
            intermediates=self._indices(node.intermediates) if node.intermediates else None,
            **self._calls(node, table),
            **self._custom_options(node, table),
            **self._debug,
        )

    def _calls(self, node: Node, operator: Table) -> dict[str, int]:
        if not called_subgraphs(node):
            return {}
        holder = "builtin_options" if operator["builtin_options"] else "builtin_options_2"
        options, numbers, changes = operator[holder], self._target.called, {}
        for field in CALL_FIELDS[options.name]:
            old = options[field]
            is_one = isinstance(old, int)
            changes[field] = (
                numbers[old] if is_one else self._copier.vector("i", [numbers[i] for i in old or ()])
            )
        return {holder: self._copier.copy(options, **changes)}

    def _custom_options(self, node: Node, operator: Table) -> dict[str, int | None]:
        """They may hold a whole compiled model, so they are streamed as weights are."""
        target, options = self._target, node.custom_options
        fields: dict[str, int | None] = {
            "large_custom_options_offset": None,
            "large_custom_options_size": None,
        }
        if not options:
            return fields
        if node.name == DISPATCH_OP:
            return fields | {"custom_options": self._copier.blob(target.compiled.options(operator, options))}
        key = (operator.target("custom_options"), operator["large_custom_options_offset"], len(options))
        if target.outside_from is None:
            return fields | {"custom_options": target.tail.vector(key, options)}
        if operator.target("custom_options"):
            return fields
        offset = target.outside_from + target.tail.add(key, options)
        return {"large_custom_options_offset": offset, "large_custom_options_size": len(options)}
