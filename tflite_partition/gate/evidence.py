"""The facts about a model that policies and baselines judge. Each is worked out when first needed."""

from collections.abc import Iterable, Sequence
from functools import cache, cached_property
from typing import NamedTuple

from tflite_partition.analysis.coverage import unused_subgraphs
from tflite_partition.delegates.chain import Options, apply_chain
from tflite_partition.delegates.plan import Outcome, Plan
from tflite_partition.delegates.registry import resolve
from tflite_partition.delegates.rule import PARTITION_LIMIT, TOO_FEW_NODES, UNSUPPORTED_OP, Reason
from tflite_partition.gate.results import Culprit
from tflite_partition.gate.settings import ChainPolicy
from tflite_partition.graph.model import Model, Node

_resolve_once = cache(resolve)


class Take(NamedTuple):
    """One delegate's part of a model."""

    delegate: str
    nodes: int
    partitions: int
    refused: str | None
    rejected: Sequence[Culprit]  # by a rule; the nodes that it drops with their partition follow from these


class Delegation(NamedTuple):
    nodes: int  # of every subgraph that inference can run
    takes: Sequence[Take]
    on_cpu: Sequence[Culprit]  # but for those that only lost their partition
    dropped: int  # which these are


class Evidence:
    def __init__(self, model: Model) -> None:
        self.model = model
        self._delegations: dict[ChainPolicy, Delegation] = {}

    @cached_property
    def flex(self) -> list[Culprit]:
        return _by_op(each for each in self._custom_nodes if each[1].is_flex)

    @cached_property
    def custom(self) -> list[Culprit]:
        return _by_op(each for each in self._custom_nodes if not each[1].is_flex)

    @cached_property
    def dynamic(self) -> list[Culprit]:
        """The nodes at which tensors become dynamic."""
        from tflite_partition.facts.prepare import Preparer

        preparer = Preparer(self.model)
        return _by_op(
            (graph.index, graph.nodes[each.node], f"T#{each.tensor} is dynamic because {each.cause}")
            for graph in self.model.subgraphs
            if not graph.is_validation
            for each in preparer.subgraph(graph.index).dynamic
        )

    def delegation(self, chain: ChainPolicy) -> Delegation:
        if chain not in self._delegations:
            options = Options(chain.max_partitions, chain.min_nodes, chain.preserve_order)
            plan = apply_chain(self.model, [_resolve_once(spec) for spec in chain.delegates], options)
            self._delegations[chain] = _delegation(plan)
        return self._delegations[chain]

    @cached_property
    def _custom_nodes(self) -> list[tuple[int, Node, str]]:
        graphs = self.model.subgraphs
        return [(graph.index, node, "") for graph in graphs for node in graph.nodes if node.op == "CUSTOM"]


def _delegation(plan: Plan) -> Delegation:
    unused = unused_subgraphs(plan)
    graphs = [graph for graph in plan.model.subgraphs if graph.index not in unused]
    on_cpu = [
        (graph.index, graph.nodes[node], _cause(plan.reasons(graph.index, node)))
        for graph in graphs
        for subset in plan.subsets[graph.index]
        if subset.delegate is None
        for node in subset.nodes
    ]
    blocked = [(index, node, why) for index, node, why in on_cpu if why is not None]
    return Delegation(
        sum(len(graph.nodes) for graph in graphs),
        [_take(outcome, unused) for outcome in plan.outcomes],
        _by_op(blocked),
        len(on_cpu) - len(blocked),
    )


def _take(outcome: Outcome, unused: set[int]) -> Take:
    offers = {index: offer for index, offer in outcome.offers.items() if index not in unused}
    made = [macro for offer in offers.values() for macro in offer.made]
    rejected = _by_op(
        (index, offer.scope.subgraph.nodes[node], _why(reason))
        for index, offer in offers.items()
        for node, reason in offer.rejected.items()
        if node not in offer.after.delegated and outcome.delegate.name != "flex"
    )
    nodes = sum(len(macro.nodes) for macro in made)
    return Take(outcome.delegate.name, nodes, len(made), outcome.refused, rejected)


def _cause(reasons: Sequence[tuple[str, Reason]]) -> str | None:
    """The last delegate's reason, or None if a delegate supports the node and dropped its partition."""
    if any(reason.rule in (PARTITION_LIMIT, TOO_FEW_NODES) for _, reason in reasons):
        return None
    telling = [reason for name, reason in reasons if name != "flex"]
    return _why(telling[-1]) if telling else ""


def _why(reason: Reason) -> str:
    if reason.rule == UNSUPPORTED_OP:
        return "op not supported"
    return f"{reason.found}; required by {reason.rule}: {reason.sentence.removesuffix('.')}"


def _by_op(nodes: Iterable[tuple[int, Node, str]]) -> list[Culprit]:
    """The most frequent first. Each keeps its first node's reason."""
    places: dict[str, list[tuple[int, int]]] = {}
    whys: dict[str, str] = {}
    for subgraph, node, why in nodes:
        places.setdefault(node.name, []).append((subgraph, node.index))
        whys.setdefault(node.name, why)
    culprits = [Culprit(op, sorted(set(found)), whys[op]) for op, found in places.items()]
    return sorted(culprits, key=lambda culprit: (-len(culprit.nodes), culprit.nodes[0]))
