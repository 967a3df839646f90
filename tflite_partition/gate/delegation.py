"""The facts that policies and baselines judge: a model's ops, and what a chain of delegates does to it."""

from collections.abc import Sequence
from functools import cache, cached_property
from typing import TYPE_CHECKING

from tflite_partition.analysis.report import Report
from tflite_partition.cost.coverage import Coverage, Totals, unused_subgraphs
from tflite_partition.delegates.chain import Options, apply_chain
from tflite_partition.delegates.delegate import Delegate
from tflite_partition.delegates.listed import ListedNodes, ListedOps
from tflite_partition.delegates.plan import Outcome
from tflite_partition.delegates.registry import resolve
from tflite_partition.delegates.rule import PARTITION_LIMIT, TOO_FEW_NODES, UNSUPPORTED_OP, Finding
from tflite_partition.facts.input_shapes import resolve_input_shapes, with_input_shapes
from tflite_partition.facts.model_facts import Facts
from tflite_partition.gate.results import Culprit, by_op
from tflite_partition.gate.settings import ChainPolicy, Policy
from tflite_partition.graph.model import Model, Node
from tflite_partition.graph.schema import Op

if TYPE_CHECKING:
    from tflite_partition.delegates.micro.arena import Arena

# What a chain of delegates does to a model, and which nodes are to blame for the rest.


_resolve_once = cache(resolve)
_DOUBTS = {
    "unchecked": "its rules are not checked against the real delegate, which may take other nodes.",
    "upper-bound": "its result is an upper bound, and the real delegate may take fewer nodes.",
}


class Delegation:
    """It counts the subgraphs that inference can run."""

    def __init__(self, facts: Facts, chain: ChainPolicy) -> None:
        options = Options(chain.max_partitions, chain.min_nodes, chain.preserve_order)
        delegates = [_resolve_once(spec) for spec in chain.delegates]
        self.plan = apply_chain(facts.model, delegates, options, facts=facts)
        self.report, self._unused = Report(self.plan, options), unused_subgraphs(self.plan)

    @property
    def totals(self) -> Totals:
        return self.report.totals

    @property
    def accelerators(self) -> list[tuple[Outcome, Coverage]]:
        """More nodes on a fallback are no improvement, so a baseline judges Flex by its ops alone."""
        pairs = zip(self.plan.outcomes, self.totals.delegates, strict=True)
        return [(outcome, coverage) for outcome, coverage in pairs if not outcome.delegate.is_fallback]

    @cached_property
    def blockers(self) -> list[Culprit]:
        """The nodes on the CPU, but for those that only lost their partition."""
        return by_op((index, node, why) for index, node, why in self._on_cpu if why is not None)

    @property
    def dropped(self) -> int:
        return sum(why is None for _, _, why in self._on_cpu)

    def rejected(self, outcome: Outcome) -> list[Culprit]:
        """By a rule; the nodes that it drops with their partition follow from these."""
        return by_op(
            (index, offer.scope.subgraph.nodes[node], _why(reason))
            for index, offer in outcome.offers.items()
            if index not in self._unused
            for node, reason in offer.rejected.items()
            if node not in offer.after.delegated
        )

    @cached_property
    def _on_cpu(self) -> list[tuple[int, Node, str | None]]:
        fallbacks = [each.delegate.name for each in self.plan.outcomes if each.delegate.is_fallback]
        return [
            (graph.index, graph.nodes[node], _cause(reasons, fallbacks))
            for graph in self.plan.model.subgraphs
            if graph.index not in self._unused
            for subset in self.plan.subsets[graph.index]
            if subset.delegate is None
            for node, reasons in self.plan.reasons(graph.index, subset.nodes).items()
        ]


def has_micro(chain: ChainPolicy) -> bool:
    return any(_resolve_once(spec).host == "Micro" for spec in chain.delegates)


def caveats(chain: ChainPolicy) -> list[str]:
    """Why a pass may not hold on the device."""
    delegates = map(_resolve_once, chain.delegates)
    return [f"{each.name}: {doubt}" for each in delegates if (doubt := _doubt(each))]


def _doubt(delegate: Delegate) -> str:
    if isinstance(delegate, ListedOps | ListedNodes):  # it stands for no real delegate
        return ""
    return delegate.caveat or _DOUBTS.get(delegate.accuracy, "")


def _cause(reasons: Sequence[tuple[str, Finding]], fallbacks: Sequence[str]) -> str | None:
    """The last delegate's reason, or None if a delegate supports the node and dropped its partition."""
    if any(reason.rule in (PARTITION_LIMIT, TOO_FEW_NODES) for _, reason in reasons):
        return None
    telling = [reason for name, reason in reasons if name not in fallbacks]
    return _why(telling[-1]) if telling else ""


def _why(reason: Finding) -> str:
    if reason.rule == UNSUPPORTED_OP:
        return "op not supported"
    return f"{reason.found}; required by {reason.rule}: {reason.sentence.removesuffix('.')}"


# The facts about a model that policies and baselines judge. Each is worked out when first needed.


class CheckedModel:
    def __init__(self, model: Model, policy: Policy) -> None:
        self.resized = resolve_input_shapes(model, policy.input_shapes, policy.batch)
        self.model = with_input_shapes(model, self.resized)
        self.facts = Facts(self.model)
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

    def arena(self, policy: Policy) -> "Arena | None":
        """Under the first chain with Micro, or under Micro alone where only its size is limited."""
        chains = [chain for chain in policy.chains if has_micro(chain)]
        chains += [] if policy.max_arena is None else [ChainPolicy(("micro",))]
        return self.delegation(chains[0]).report.arena if chains else None

    @cached_property
    def _custom_nodes(self) -> list[tuple[int, Node, str]]:
        graphs = self.model.subgraphs
        return [(graph.index, node, "") for graph in graphs for node in graph.nodes if node.op == Op.CUSTOM]
