"""A value as a Tensor table. Fields that the value has not changed come from its origin's table."""

from collections.abc import Mapping
from typing import Any

from tflite_partition.draft.graph import Value
from tflite_partition.format.flatbuffer.reader import Table
from tflite_partition.format.flatbuffer.writer import enum_value, require_known
from tflite_partition.format.save.storage import Storage
from tflite_partition.graph.model import Quantization, Tensor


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
