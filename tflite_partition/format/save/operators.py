"""Nodes and values as Operator and Tensor tables, and the operator codes that the nodes need."""

from collections.abc import Iterable, Mapping
from typing import Any

from tflite_partition.draft.graph import DraftNode, Value
from tflite_partition.draft.read import stored_options
from tflite_partition.format.flatbuffer.reader import Table
from tflite_partition.format.flatbuffer.writer import enum_value, has_unknown_fields, require_known
from tflite_partition.format.save.source import Code, SourceTables
from tflite_partition.format.save.storage import NO_CUSTOM_OPTIONS, InPlace, Storage
from tflite_partition.graph.model import Model, Node, Quantization, Tensor
from tflite_partition.graph.schema import ENUMS, Op

# A value as a Tensor table. Fields that the value has not changed come from its origin's table.


def write_tensor(storage: Storage, value: Value, tensor: Tensor) -> int:
    """`tensor` is the frozen value."""
    writer, origin, buffer = storage.writer, value.origin, storage.buffer(value)
    table = storage.source.tensor(origin)
    if table is None or origin is None:
        fields = {
            "type": enum_value("TensorType", value.type),
            "buffer": buffer,
            "name": writer.string(value.name),
            "quantization": _new_quantization(storage, tensor.quantization),
            "is_variable": value.is_variable,
            "sparsity": _sparsity(storage, value),
            "external_buffer": value.external_buffer,
        }
        return writer.table("Tensor", fields | _shape_fields(storage, value, tensor))

    changes: dict[str, Any] = {}
    if value.shape != origin.shape or value.signature != origin.shape_signature:
        changes = _shape_fields(storage, value, tensor)
    if value.type != origin.type:
        changes["type"] = enum_value("TensorType", value.type)
    if buffer != origin.buffer:
        changes["buffer"] = buffer
    if value.name != origin.name:
        changes["name"] = writer.string(value.name)
    if (quantization := tensor.quantization) != origin.quantization:
        changes["quantization"] = _quantization(storage, table["quantization"], origin, quantization)
    if value.is_variable != origin.is_variable:
        changes["is_variable"] = value.is_variable
    if value.sparsity != origin.sparsity:
        changes["sparsity"] = _sparsity(storage, value)
    if value.external_buffer != origin.external_buffer:
        changes["external_buffer"] = value.external_buffer
    return writer.rebuilt(table, **changes) if changes else writer.kept(table)


def rewritten(storage: Storage, table: Table, old: Mapping[str, Any], new: Mapping[str, Any]) -> int:
    """A table of plain values that was `old`, as `new`."""
    changes = {field: new.get(field) for field in (*old, *new) if new.get(field) != old.get(field)}
    return storage.writer.rebuilt(table, **storage.writer.plain_fields(table.name, changes))


def _shape_fields(storage: Storage, value: Value, tensor: Tensor) -> dict[str, Any]:
    signature, vector = value.signature, storage.writer.vector
    return {
        "shape": vector("i", value.shape),
        "shape_signature": None if signature is None or value.is_static else vector("i", signature),
        "has_rank": tensor.has_rank,
    }


def _sparsity(storage: Storage, value: Value) -> int | None:
    return None if value.sparsity is None else storage.writer.plain("SparsityParameters", value.sparsity)


def _quantization(
    storage: Storage, table: Table | None, origin: Tensor, new: Quantization | None
) -> int | None:
    old = origin.quantization
    if table and old and new and old._replace(details=new.details) == new:  # it names other tensors
        details = rewritten(storage, table["details"], old.details, new.details)
        return storage.writer.rebuilt(table, details=details)
    if table and new:
        require_known(table)
    return _new_quantization(storage, new)


def _new_quantization(storage: Storage, quantization: Quantization | None) -> int | None:
    if quantization is None:
        return None
    scales, zero_points, dimension, kind, details = quantization
    values = {"scale": scales or None, "zero_point": zero_points or None, "quantized_dimension": dimension}
    member = {"details_type": enum_value("QuantizationDetails", kind), "details": details} if kind else {}
    return storage.writer.plain("QuantizationParameters", values | member)


# A node as an Operator table, and the operator codes that the nodes need.


_WIDE_CODE = enum_value("BuiltinOperator", "PLACEHOLDER_FOR_GREATER_OP_CODES")
_UNIONS = {"builtin_options": "BuiltinOptions", "builtin_options_2": "BuiltinOptions2"}
_HOLDERS = {
    name: (field, number)
    for field, union in _UNIONS.items()
    for number, name in ENUMS[union].items()
    if number
}
_NO_OPTIONS = dict.fromkeys((*_UNIONS, *(f"{field}_type" for field in _UNIONS)))


class OperatorCodes:
    """No unused code is written: a runtime refuses a model for any code that it lacks."""

    def __init__(self, storage: Storage, used: Iterable[Code]) -> None:
        self._storage, self._tables, self._old = storage, storage.source.code_tables, storage.source.codes
        self._codes = list(used)
        if isinstance(storage, InPlace):
            self._codes = self._in_old_places(self._codes)
        self._indices = {code: index for index, code in reversed(list(enumerate(self._codes)))}

    def _in_old_places(self, used: list[Code]) -> list[Code]:
        """Operators that are not written again name codes by their old indices."""
        has_hidden_users = any(subgraph.left_out for subgraph in self._storage.source.model.subgraphs)
        old, wanted = set(self._old), set(self._old if has_hidden_users else used)
        new = [code for code in reversed(used) if code not in old]
        end = max((index + 1 for index, code in enumerate(self._old) if code in wanted), default=0)
        codes = [code if code in wanted else new.pop() if new else used[0] for code in self._old[:end]]
        return codes + new[::-1]

    def index(self, node: Node, old: int | None = None) -> int:
        """`old` stays if it is still right; a file may list a code twice."""
        code = node.op, node.name, node.version
        return old if old is not None and self._codes[old : old + 1] == [code] else self._indices[code]

    def model_fields(self) -> dict[str, int]:
        if self._codes == self._old and isinstance(self._storage, InPlace):
            return {}
        writer, places = self._storage.writer, {code: index for index, code in enumerate(self._old)}
        tables = [
            writer.kept(self._tables[places[code]]) if code in places else self._new(*code)
            for code in self._codes
        ]
        return {"operator_codes": writer.tables(tables)}

    def _new(self, op: str, name: str, version: int) -> int:
        number = enum_value("BuiltinOperator", op)
        values = {
            "builtin_code": number,
            "deprecated_builtin_code": min(number, _WIDE_CODE),
            "custom_code": name if op == Op.CUSTOM else None,
            "version": version,
        }
        return self._storage.writer.plain("OperatorCode", values)


def write_operator(
    storage: Storage, codes: OperatorCodes, draft: DraftNode, node: Node, has_debug: bool
) -> int:
    """`node` is the frozen `draft`. Without `has_debug`, the metadata that operators index is gone."""
    writer, origin = storage.writer, draft.origin
    table = storage.source.operator(origin)
    if table is None or origin is None:
        fields = {
            "opcode_index": codes.index(node),
            "inputs": writer.vector("i", node.inputs),
            "outputs": writer.vector("i", node.outputs),
            "intermediates": writer.vector("i", node.intermediates) if draft.intermediates else None,
            "custom_options": writer.blob(bytes(draft.custom_options)) if draft.custom_options else None,
        }
        return writer.table("Operator", fields | _new_options(storage, node))

    changes = _changed_options(storage, table, origin, node) | _custom_options(storage, table, origin, node)
    old_code = table["opcode_index"]
    if (code := codes.index(node, old_code)) != old_code:
        changes["opcode_index"] = code
    for field in ("inputs", "outputs", "intermediates"):
        if (operands := getattr(node, field)) != getattr(origin, field):
            changes[field] = writer.vector("i", operands)
    if len(node.inputs) != len(origin.inputs) or node.op != origin.op:
        changes["mutating_variable_inputs"] = None
    if not has_debug and table["debug_metadata_index"] != -1:
        changes["debug_metadata_index"] = None
    return writer.rebuilt(table, **changes) if changes else writer.kept(table)


def _new_options(storage: Storage, node: Node) -> dict[str, Any]:
    if (kind := node.options_type) is None:
        return {}
    field, number = _HOLDERS[kind]
    return {field: storage.writer.plain(kind, node.options), f"{field}_type": number}


def _changed_options(storage: Storage, table: Table, origin: Node, node: Node) -> dict[str, Any]:
    kind = node.options_type
    if kind != origin.options_type:
        return _NO_OPTIONS | _new_options(storage, node)
    if kind is None or (options := node.options) == origin.options:
        return {}
    field, _ = _HOLDERS[kind]
    return {field: rewritten(storage, table[field], origin.options, options)}


def _custom_options(storage: Storage, table: Table, origin: Node, node: Node) -> dict[str, Any]:
    options, old = node.custom_options, stored_options(origin)
    if not options and not old:
        return {}
    if options is old:
        return storage.kept_custom_options(node.name, table, options)
    return NO_CUSTOM_OPTIONS | {"custom_options": storage.writer.blob(bytes(options)) if options else None}


# The nodes that `save` could not put into another subgraph, for a field that is newer than this tool.


class UnknownFields:
    def __init__(self, model: Model) -> None:
        self._source = SourceTables(model)

    def in_node(self, node: Node) -> bool:
        table = self._source.operator(node)
        return table is not None and has_unknown_fields(table)

    def in_tensor(self, tensor: Tensor) -> bool:
        """Only where it may name other tensors: any other's table is shared as it is."""
        quantization = tensor.quantization
        if quantization is None or quantization.details_type in (None, "CustomQuantization"):
            return False
        table = self._source.tensor(tensor)
        if table is None:
            return False
        return any(map(has_unknown_fields, (table, table["quantization"], table["quantization"]["details"])))
