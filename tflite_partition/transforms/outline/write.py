"""Writing an outline. The parent keeps its tensors and their indices, so signatures stay as they are."""

from collections.abc import Sequence
from typing import BinaryIO

from tflite_partition.format.flatbuffer.prefix import old
from tflite_partition.format.flatbuffer.writer import enum_value
from tflite_partition.graph.model import OPTIONAL, Model
from tflite_partition.transforms.edition import Edition, old_tables
from tflite_partition.transforms.outline.layout import Body, Layout
from tflite_partition.transforms.outline.metadata import update_control_edges, update_memory_plan

NAME_PREFIX = "tflite_partition."
_COMPOSITE = enum_value("BuiltinOperator", "STABLEHLO_COMPOSITE")
_COMPOSITE_OPTIONS = enum_value("BuiltinOptions2", "StableHLOCompositeOptions")
_WIDE_CODE = enum_value("BuiltinOperator", "PLACEHOLDER_FOR_GREATER_OP_CODES")
_EMPTY_MAP = bytes([0, 0, 1, 0, 0, 36, 1])  # a FlexBuffer; the runtime refuses a composite without one


def write_outline(
    model: Model, layouts: Sequence[Layout], composite_name: str | None, file: BinaryIO
) -> None:
    changed = [layout for layout in layouts if layout.bodies]
    writer = _OutlineWriter(model, composite_name)
    for layout in changed:
        writer.parent(layout)
    update_control_edges(writer.edition, model, changed)
    update_memory_plan(writer.edition, model, changed, writer.sizes)
    writer.edition.write(file)


class _OutlineWriter:
    def __init__(self, model: Model, composite_name: str | None) -> None:
        self.edition = Edition(model)
        self.prefix, self.composite_name = self.edition.prefix, composite_name
        self.sizes = [len(subgraph.tensors) for subgraph in model.subgraphs]
        self.taken_names = {subgraph.name for subgraph in model.subgraphs}
        self.code = self.composite_code()
        self.attributes = self.prefix.blob(_EMPTY_MAP, 4)

    def composite_code(self) -> int:
        for index, code in enumerate(self.prefix.root["operator_codes"]):
            if code["builtin_code"] == _COMPOSITE and code["version"] == 1:
                return index
        fields = {"builtin_code": _COMPOSITE, "deprecated_builtin_code": _WIDE_CODE}
        return self.edition.add("operator_codes", self.prefix.table("OperatorCode", fields))

    def parent(self, layout: Layout) -> None:
        index, tables, changes = layout.subgraph.index, layout.tables, {}
        if not all(body.inputs for body in layout.bodies):
            placeholder = self.placeholder(self.edition.add_buffer(bytes(4)))
            changes["tensors"] = self.prefix.tables([*old_tables(tables.table, "tensors"), placeholder])
            self.sizes[index] += 1
        operators = [
            self.composite(layout, step) if isinstance(step, Body) else old(tables.operators.positions[step])
            for step in layout.steps
        ]
        changes["operators"] = self.prefix.tables(operators)
        self.edition.entries("subgraphs")[index] = self.prefix.rebuilt(tables.table, **changes)

    def placeholder(self, buffer: int) -> int:
        """A composite needs an input, so one that reads only weights gets this one."""
        name, shape = self.prefix.string(NAME_PREFIX + "unused"), self.prefix.vector("i", [1])
        return self.prefix.table("Tensor", {"name": name, "shape": shape, "buffer": buffer, "has_rank": True})

    def composite(self, layout: Layout, body: Body) -> int:
        prefix = self.prefix
        options = {
            "name": prefix.string(self.composite_name or NAME_PREFIX + body.delegate),
            "decomposition_subgraph_index": self.edition.add("subgraphs", self.body(layout, body)),
            "composite_attributes": self.attributes,
        }
        operator = {
            "opcode_index": self.code,
            "inputs": prefix.vector("i", body.inputs or [len(layout.subgraph.tensors)]),
            "outputs": prefix.vector("i", body.outputs),
            "builtin_options_2": prefix.table("StableHLOCompositeOptions", options),
            "builtin_options_2_type": _COMPOSITE_OPTIONS,
        }
        return prefix.table("Operator", operator)

    def body(self, layout: Layout, body: Body) -> int:
        prefix, tables = self.prefix, layout.tables
        nodes = [layout.subgraph.nodes[index] for index in body.nodes]
        operands = {t for node in nodes for t in tables.reads(node) + node.outputs + node.intermediates}
        used = sorted(operands - {OPTIONAL})
        numbers = {OPTIONAL: OPTIONAL} | {tensor: number for number, tensor in enumerate(used)}
        tensors = [tables.write_tensor(prefix, tensor, numbers) for tensor in used]
        inputs = [numbers[tensor] for tensor in body.inputs]
        if not inputs:
            inputs = [len(tensors)]
            tensors.append(self.placeholder(0))
        self.sizes.append(len(tensors))
        fields = {
            "tensors": prefix.tables(tensors),
            "inputs": prefix.vector("i", inputs),
            "outputs": prefix.vector("i", [numbers[tensor] for tensor in body.outputs]),
            "operators": prefix.tables([tables.write_operator(prefix, node, numbers) for node in nodes]),
            "name": prefix.string(self.new_name(body)),
        }
        return prefix.table("SubGraph", fields)

    def new_name(self, body: Body) -> str:
        """Viewers tell subgraphs apart by name."""
        name = f"{NAME_PREFIX}{body.delegate}.{len(self.edition.entries('subgraphs'))}"
        while name in self.taken_names:
            name += "_"
        return name
