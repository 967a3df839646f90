"""The model that is cut, with what is worked out about it once for all excerpts."""

from functools import cached_property

from tflite_partition.facts.prepare import Preparer
from tflite_partition.facts.state import StateUses
from tflite_partition.format.flatbuffer.absolute import Absolute, absolute_offsets
from tflite_partition.format.flatbuffer.reader import Table
from tflite_partition.format.load.stores import Buffers
from tflite_partition.graph.model import Model
from tflite_partition.transforms.excerpt.section import entry_points


class Original:
    def __init__(self, model: Model) -> None:
        self.model = model
        self.entries = entry_points(model)
        self.state = StateUses(model)
        self.preparer = Preparer(model)
        self.root = Table.root(model.data)
        self.buffers = Buffers(self.root)
        self.buffer_tables = self.root.columns("buffers")
        self.operator_codes = self.root.columns("operator_codes")
        self.subgraphs: list[Table] = self.root["subgraphs"]
        self.tensors = [subgraph.columns("tensors") for subgraph in self.subgraphs]
        self.operators = [subgraph.columns("operators") for subgraph in self.subgraphs]

    @cached_property
    def absolute_offsets(self) -> list[Absolute]:
        """In order of position."""
        return sorted(absolute_offsets(self.root))
