"""The tables of the file that a draft was read from, which hold all that the draft does not describe."""

from functools import cached_property

from tflite_partition.format.flatbuffer.absolute import Absolute, absolute_offsets
from tflite_partition.format.flatbuffer.reader import Columns, Table
from tflite_partition.format.load.stores import Buffers, FileNodes, FileTensors
from tflite_partition.graph.model import Model, Node, Subgraph, Tensor


class SourceTables:
    """Each lookup gives None for what was not read from this file."""

    def __init__(self, model: Model) -> None:
        self.model, self.root = model, Table.root(model.data)
        self.buffers = Buffers(self.root)
        self.buffer_tables = self.root.columns("buffers")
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
    def _owners(self) -> dict[object, Subgraph]:
        return {
            first.store: subgraph
            for subgraph in self.model.subgraphs
            for first in (*subgraph.tensors[:1], *subgraph.nodes[:1])
            if isinstance(first.store, FileTensors | FileNodes)
        }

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
