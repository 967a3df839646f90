"""What is constant in a subgraph, in each of the senses that the runtime tells apart."""

from collections.abc import Collection, Sequence
from functools import cached_property

from tflite_partition.facts.ordering import overwritten_tensors
from tflite_partition.graph.model import OPTIONAL, Node, Subgraph, Tensor
from tflite_partition.graph.schema import Op
from tflite_partition.ops.traits import RANDOM, READS_SHAPE, READS_STATE, RUNS_BODY, UNPACKS


class Constants:
    """Tensors by index. Each property is worked out when it is first asked for.

    - `stored`: the data is in the model's file or beside it (`Tensor.is_constant`).
    - `unpacked`: DEQUANTIZE or DENSIFY makes it from stored weights, during the first invoke only.
    - `computed`: today's kernels work it out during Prepare (`PreparedSubgraph.known`).
    - `foldable`: some version of the runtime could work it out during Prepare.

    A node that touches one of the `overwritten` tensors neither unpacks nor folds.
    """

    def __init__(
        self,
        tensors: Sequence[Tensor],
        nodes: Sequence[Node],
        computed: Collection[int] = (),
        overwritten: Collection[int] = (),
    ) -> None:
        self._tensors, self._nodes, self._overwritten = tensors, nodes, frozenset(overwritten)
        self.computed = computed

    @classmethod
    def for_rewriting(cls, subgraph: Subgraph) -> "Constants":
        """Only those that hold one value throughout, so that their nodes may be moved or repeated."""
        return cls(subgraph.tensors, subgraph.nodes, overwritten=overwritten_tensors(subgraph))

    @cached_property
    def stored(self) -> frozenset[int]:
        return frozenset([each.index for each in self._tensors if each.is_constant])

    @cached_property
    def unpackers(self) -> dict[int, Node]:
        """The nodes that unpack weights, by node index and in execution order."""
        found: dict[int, Node] = {}
        written = set()
        for node in self._nodes:
            if node.op in UNPACKS and len(node.inputs) == len(node.outputs) == 1:
                packed = node.inputs[0]
                is_weight = packed in written or (packed != OPTIONAL and self._tensors[packed].is_constant)
                if is_weight and self._writes_once(node):
                    found[node.index] = node
                    written.add(node.outputs[0])
        return found

    @cached_property
    def unpacked(self) -> dict[int, Node]:
        """With the node that writes each."""
        return {node.outputs[0]: node for node in self.unpackers.values()}

    @cached_property
    def weights(self) -> dict[int, Tensor]:
        """For each stored or unpacked tensor, the tensor that the file stores."""
        found = {each.index: each for each in self._tensors if each.is_constant}
        for node in self.unpackers.values():
            found[node.outputs[0]] = found[node.inputs[0]]
        return found

    @cached_property
    def foldable(self) -> dict[int, Node]:
        """With the node that writes each. Unpacked weights are not among them."""
        found: dict[int, Node] = {}
        never = {Op.CUSTOM, *RUNS_BODY, *READS_STATE, *RANDOM}
        fixed = {*self.stored, OPTIONAL}
        for node in self._nodes:
            folds = node.op in READS_SHAPE or (node.op not in never and fixed.issuperset(node.inputs))
            if folds and node.inputs and node.index not in self.unpackers and self._writes_once(node):
                found.update(dict.fromkeys(node.outputs, node))
                fixed.update(node.outputs)
        return found

    def _writes_once(self, node: Node) -> bool:
        return OPTIONAL not in node.outputs and self._overwritten.isdisjoint(node.inputs + node.outputs)
