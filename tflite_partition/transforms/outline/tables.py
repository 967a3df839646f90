"""A subgraph's tables in the file, and writing them again under other tensor indices."""

from collections.abc import Mapping

from tflite_partition.format.flatbuffer.prefix import Prefix, old
from tflite_partition.format.flatbuffer.reader import Table
from tflite_partition.format.flatbuffer.writer import has_unknown_fields
from tflite_partition.graph.model import SCALE_FIELDS, Node, Subgraph

_NAMING_TENSORS = ("BlockwiseQuantization", "MultiAxisQuantization")


class SubgraphTables:
    def __init__(self, table: Table, subgraph: Subgraph) -> None:
        self.table = table
        self.tensors, self.operators = table.columns("tensors"), table.columns("operators")
        self._companions: dict[int, dict[str, int]] = {}  # the tensors that hold a tensor's quantization
        self._immovable: set[int] = set()
        for index, position in enumerate(self.tensors.targets("quantization")):
            if position and (details := Table(table.data, position, "QuantizationParameters")["details"]):
                self._read_details(index, details, len(subgraph.tensors))

    def _read_details(self, index: int, details: Table, tensors: int) -> None:
        if details.name in _NAMING_TENSORS:
            named = {field: details[field] for field in SCALE_FIELDS}
            self._companions[index] = {field: each for field, each in named.items() if 0 <= each < tensors}
        if details.name != "CustomQuantization":
            tensor = self.tensors[index]
            if any(map(has_unknown_fields, (tensor, tensor["quantization"], details))):
                self._immovable.add(index)

    def reads(self, node: Node) -> tuple[int, ...]:
        """The node's inputs, and the tensors that quantize its operands."""
        if not self._companions:
            return node.inputs
        found = dict.fromkeys(node.inputs)
        pending = [*node.inputs, *node.outputs, *node.intermediates]
        while pending:
            new = [each for each in self._companions.get(pending.pop(), {}).values() if each not in found]
            found.update(dict.fromkeys(new))
            pending += new
        return tuple(found)

    def can_move(self, node: Node) -> bool:
        return not has_unknown_fields(self.operators[node.index]) and self._immovable.isdisjoint(
            self.reads(node) + node.outputs + node.intermediates
        )

    def write_tensor(self, prefix: Prefix, index: int, numbers: Mapping[int, int]) -> int:
        """Most tensors name no other, and a body shares their tables with its parent."""
        if index not in self._companions:
            return old(self.tensors.positions[index])
        tensor = self.tensors[index]
        quantization = tensor["quantization"]
        renumbered = {field: numbers[each] for field, each in self._companions[index].items()}
        details = prefix.rebuilt(quantization["details"], **renumbered)
        return prefix.rebuilt(tensor, quantization=prefix.rebuilt(quantization, details=details))

    def write_operator(self, prefix: Prefix, node: Node, numbers: Mapping[int, int]) -> int:
        operands = {"inputs": node.inputs, "outputs": node.outputs}
        if node.intermediates:
            operands["intermediates"] = node.intermediates
        vectors = {field: prefix.vector("i", [numbers[t] for t in each]) for field, each in operands.items()}
        return prefix.rebuilt(self.operators[node.index], **vectors)
