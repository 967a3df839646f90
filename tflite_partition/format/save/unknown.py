"""The nodes that `save` could not put into another subgraph, for a field that is newer than this tool."""

from tflite_partition.format.flatbuffer.writer import has_unknown_fields
from tflite_partition.format.save.source import SourceTables
from tflite_partition.graph.model import Model, Node, Tensor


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
