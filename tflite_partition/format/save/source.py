"""The tables of the file that a draft was read from, which hold all that the draft does not describe."""

from functools import cached_property

from tflite_partition.format.flatbuffer.absolute import Absolute, absolute_offsets
from tflite_partition.format.flatbuffer.reader import Columns, Table, enum_name
from tflite_partition.format.load.stores import Buffers, FileNodes, FileTensors
from tflite_partition.graph.model import Model, Node, Signature, Subgraph, Tensor
from tflite_partition.graph.schema import Op

Code = tuple[str, str, int]  # op, name, version


class SourceTables:
    """Each lookup gives None for what was not read from this file."""

    def __init__(self, model: Model) -> None:
        self.model, self.root = model, Table.root(model.data)
        self.buffers = Buffers(self.root)
        self.buffer_tables = self.root.columns("buffers")
        self.code_tables = self.root.columns("operator_codes")
        self.signature_tables: list[Table] = self.root["signature_defs"] or []
        self.external_groups: list[Table] = self.root["external_buffer_groups"] or []
        self.externals: dict[int, Table] = {each["id"]: each for each in self.root["external_buffers"] or ()}
        self._subgraphs = self.root.columns("subgraphs")
        self._tables: dict[object, Columns] = {}  # by the store of a subgraph's tensors, or of its nodes

    def subgraph(self, origin: Subgraph | None) -> Table | None:
        own = self.model.subgraphs
        if origin and origin.index < min(len(own), len(self._subgraphs)) and origin is own[origin.index]:
            return self._subgraphs[origin.index]
        return None

    def tensor(self, origin: Tensor | None) -> Table | None:
        return self._table(origin, "tensors") if origin else None

    def operator(self, origin: Node | None) -> Table | None:
        return self._table(origin, "operators") if origin else None

    def holds(self, origin: Tensor | Node) -> bool:
        return origin.store in self._owners

    @cached_property
    def absolute_offsets(self) -> list[Absolute]:
        """In order of position."""
        return sorted(absolute_offsets(self.root))

    @cached_property
    def codes(self) -> list[Code]:
        """What each of `code_tables` says."""
        return [_code(self.code_tables[index]) for index in range(len(self.code_tables))]

    @cached_property
    def signatures(self) -> list[Signature]:
        """What each of `signature_tables` says."""
        return [_signature(table) for table in self.signature_tables]

    @cached_property
    def signatures_by_key(self) -> dict[str, tuple[Signature, Table]]:
        """The runtime finds the first of a key."""
        return {
            each.key: (each, table)
            for each, table in [*zip(self.signatures, self.signature_tables, strict=True)][::-1]
        }

    @cached_property
    def _owners(self) -> dict[object, Subgraph]:
        subgraphs = self.model.subgraphs
        owners: dict[object, Subgraph] = {each.tensors[0].store: each for each in subgraphs if each.tensors}
        owners |= {each.nodes[0].store: each for each in subgraphs if each.nodes}
        return {store: each for store, each in owners.items() if isinstance(store, FileTensors | FileNodes)}

    def _table(self, origin: Tensor | Node, field: str) -> Table | None:
        if origin.store not in self._tables:
            subgraph = self._owners.get(origin.store)
            if subgraph is None:
                return None
            tables = self._subgraphs[subgraph.index].columns(field)
            if field == "operators" and (gone := set(subgraph.left_out)):
                kept = [position for index, position in enumerate(tables.positions) if index not in gone]
                tables = Columns(tables.data, kept, tables.name)
            self._tables[origin.store] = tables
        return self._tables[origin.store][origin.index]


def _code(table: Table) -> Code:
    op = enum_name("BuiltinOperator", max(table["builtin_code"], table["deprecated_builtin_code"]))
    return op, (op == Op.CUSTOM and table["custom_code"]) or op, table["version"]


def _signature(table: Table) -> Signature:
    inputs, outputs = (
        tuple((entry["name"] or "", entry["tensor_index"]) for entry in table[side] or ())
        for side in ("inputs", "outputs")
    )
    return Signature(table["signature_key"] or "", table["subgraph_index"], inputs, outputs)
