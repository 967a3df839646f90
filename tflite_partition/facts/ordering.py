"""What a new order of a subgraph's nodes must respect, beyond the flow of tensors."""

from collections.abc import Collection
from functools import cached_property, reduce
from itertools import pairwise
from operator import or_

from tflite_partition.graph.dataflow import called_subgraphs, side_effect_positions
from tflite_partition.graph.memory_plan import planned_addresses
from tflite_partition.graph.model import OPTIONAL, Model, Node, Subgraph
from tflite_partition.graph.schema import DType, Op
from tflite_partition.ops.traits import RANDOM, READS_STATE, WRITES_STATE

_SIDE_EFFECT_NAMES = ("Random", "Multinomial", "TruncatedNormal", "Restore", "ReadFile", "Print")


class Ordering:
    def __init__(self, model: Model) -> None:
        self._model = model

    def edges(self, subgraph: Subgraph) -> list[tuple[int, int]]:
        """Pairs of nodes that must run in the order in which the file has them."""
        nodes = subgraph.nodes
        effects = {*side_effect_positions(subgraph, nodes), *(n.index for n in nodes if self._has_effect(n))}
        chains = [sorted(effects), [node.index for node in nodes if node.op in RANDOM]]
        # Fixed addresses are shared by tensors whose lives do not overlap in the file's order.
        if len(planned := self.planned[subgraph.index]) > 1:
            chains.append([node.index for node in nodes if _touches(node, planned)])
        stated = [(min(edge), max(edge)) for edge in subgraph.control_edges or ()]
        within = [(first, last) for first, last in stated if 0 <= first < last < len(nodes)]
        return within + [edge for chain in chains for edge in pairwise(chain)]

    @cached_property
    def planned(self) -> list[dict[int, int]]:
        return planned_addresses(self._model)

    def _has_effect(self, node: Node) -> bool:
        """Effects that the runtime's own partitioner overlooks."""
        if node.op == Op.CUSTOM:
            return not node.outputs or any(name in node.name for name in _SIDE_EFFECT_NAMES)
        uses_state = node.op in READS_STATE or node.op in WRITES_STATE  # old ones take no resource tensor
        return uses_state or (bool(called_subgraphs(node)) and self._has_resources)

    @cached_property
    def _has_resources(self) -> bool:
        return any(tensor.type == DType.RESOURCE for each in self._model.subgraphs for tensor in each.tensors)


def overwritten_tensors(subgraph: Subgraph) -> set[int]:
    """Tensors that take a second value during an invoke, so that tensor flow does not give the order."""
    has_value = {*subgraph.inputs, *(t.index for t in subgraph.tensors if t.is_constant or t.is_variable)}
    overwritten = set()
    for node in subgraph.nodes:
        has_value.update(node.inputs)
        for tensor in node.outputs:
            if tensor in has_value:
                overwritten.add(tensor)
            has_value.add(tensor)
    return overwritten - {OPTIONAL}


def racing_variable(subgraph: Subgraph) -> int | None:
    """A variable tensor whose users no flow of tensors orders, so that any new partition may swap them."""
    variables = {tensor.index for tensor in subgraph.tensors if tensor.is_variable}
    last_user: dict[int, int] = {}
    ancestors: dict[int, int] = {}  # for each tensor, the users of variables that it depends on, as bits
    users = 0
    for node in subgraph.nodes if variables else ():
        before = reduce(or_, (ancestors.get(tensor, 0) for tensor in node.inputs if tensor != OPTIONAL), 0)
        if used := variables.intersection(node.inputs + node.outputs):
            for tensor in used & last_user.keys():
                if not before >> last_user[tensor] & 1:
                    return tensor
            last_user.update(dict.fromkeys(used, users))
            before, users = before | 1 << users, users + 1
        ancestors.update(dict.fromkeys(node.outputs, before))
    return None


def _touches(node: Node, tensors: Collection[int]) -> bool:
    return any(tensor in tensors for tensor in node.inputs + node.outputs)
