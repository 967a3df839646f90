"""The model that is cut, with what is worked out about it once for all submodels."""

from functools import cached_property

from tflite_partition.cut.calls import subgraphs_reaching
from tflite_partition.cut.submodel.section import entry_points
from tflite_partition.draft.graph import Draft, DraftNode, Value
from tflite_partition.draft.read import draft_of
from tflite_partition.facts.prepare import Preparer
from tflite_partition.facts.state import StateUses
from tflite_partition.format.save import Saver
from tflite_partition.format.save.external import embed_weights
from tflite_partition.format.save.metadata import with_all_metadata
from tflite_partition.graph.model import Model


class Original:
    def __init__(self, model: Model) -> None:
        self.model = with_all_metadata(model)
        self.entries = entry_points(model)
        self.state = StateUses(model)
        self.preparer = Preparer(model)
        self.saver = Saver(self.model)

    @cached_property
    def draft(self) -> Draft:
        """Submodels are copied from it. It holds the weights of other files, where it can."""
        draft = draft_of(self.model)
        embed_weights(draft)
        return draft

    @cached_property
    def nodes(self) -> list[list[DraftNode]]:
        return [graph.nodes for graph in self.draft.graphs]

    @cached_property
    def indices(self) -> dict[Value, int]:
        return {value: index for graph in self.draft.graphs for index, value in enumerate(graph.listed)}

    @cached_property
    def flex_subgraphs(self) -> set[int]:
        """Those that run Flex ops, directly or not."""
        return subgraphs_reaching(self.model, lambda node: node.is_flex)
