"""The facts about a model that policies and baselines judge. Each is worked out when first needed."""

from functools import cached_property

from tflite_partition.facts.model_facts import Facts
from tflite_partition.gate.delegation import Delegation
from tflite_partition.gate.results import Culprit, by_op
from tflite_partition.gate.settings import ChainPolicy
from tflite_partition.graph.model import Model, Node
from tflite_partition.graph.schema import Op


class CheckedModel:
    def __init__(self, model: Model) -> None:
        self.model, self.facts = model, Facts(model)
        self._delegations: dict[ChainPolicy, Delegation] = {}

    @cached_property
    def flex(self) -> list[Culprit]:
        return by_op(each for each in self._custom_nodes if each[1].is_flex)

    @cached_property
    def custom(self) -> list[Culprit]:
        return by_op(each for each in self._custom_nodes if not each[1].is_flex)

    @cached_property
    def dynamic(self) -> list[Culprit]:
        """The nodes at which tensors become dynamic."""
        return by_op(
            (graph.index, graph.nodes[each.node], f"T#{each.tensor} is dynamic because {each.cause.text}")
            for graph in self.model.subgraphs
            if not graph.is_validation
            for each in self.facts.prepared(graph.index).dynamic
        )

    def delegation(self, chain: ChainPolicy) -> Delegation:
        if chain not in self._delegations:
            self._delegations[chain] = Delegation(self.facts, chain)
        return self._delegations[chain]

    @cached_property
    def _custom_nodes(self) -> list[tuple[int, Node, str]]:
        graphs = self.model.subgraphs
        return [(graph.index, node, "") for graph in graphs for node in graph.nodes if node.op == Op.CUSTOM]
