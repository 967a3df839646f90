"""An order of the same nodes in which the stock runtime delegates more, or as much in fewer partitions.

The runtime puts each node into the earliest subset that it can join, so all that the order decides is
the kind of the first subset. The search therefore tries each kind of node that can run first.
Where partitions follow the file's order, it also gathers each delegate's nodes.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from tflite_partition.cost.coverage import Coverage, SubgraphCosts, summed
from tflite_partition.cost.estimate import Estimate, score_shares
from tflite_partition.cost.score import Score
from tflite_partition.delegates.chain import Options, apply_selection
from tflite_partition.delegates.plan import Offer, Outcome
from tflite_partition.facts.ordering import Ordering, overwritten_tensors, racing_variable
from tflite_partition.graph.model import OPTIONAL, ControlEdges, Node, Subgraph
from tflite_partition.partitioner.schedule import Scheduler, Unschedulable
from tflite_partition.partitioner.subsets import ExecutionPlan, NodeSubset

if TYPE_CHECKING:  # a report asks for the best order, and needs no draft
    from tflite_partition.draft.graph import Draft

Order = tuple[int, ...]  # the file's node indices, as they are to follow each other
_Turns = list[tuple[Outcome, Offer]]  # the delegates that are offered one subgraph


class Reordering(NamedTuple):
    """The figures are those of the first delegate whose share changes, over the whole model."""

    orders: Mapping[int, Order]  # by subgraph, for those that change
    delegate: str
    place: int  # in the chain
    before: Coverage
    after: Coverage


def best_order(estimate: Estimate) -> Reordering | None:
    """None where no order gains anything."""
    plan, options, costs = estimate.plan, estimate.options, estimate.costs
    if any(outcome.delegate.takes_positions for outcome in plan.outcomes):
        return None
    ordering, orders = Ordering(plan.model), {}
    before = [
        {index: _taken(offer.made, costs[index]) for index, offer in outcome.offers.items()}
        for outcome in plan.outcomes
    ]
    after = [dict(each) for each in before]
    for subgraph in plan.model.subgraphs:
        places = [place for place, outcome in enumerate(plan.outcomes) if subgraph.index in outcome.offers]
        turns = [(plan.outcomes[place], plan.outcomes[place].offers[subgraph.index]) for place in places]
        if found := _search(costs[subgraph.index], turns, ordering, options):
            orders[subgraph.index], gained = found
            for place, new in zip(places, gained, strict=True):
                after[place][subgraph.index] = new
    for place, (then, now) in enumerate(zip(before, after, strict=True)):
        if (old := summed(then.values())) != (new := summed(now.values())):
            return Reordering(orders, plan.outcomes[place].delegate.name, place, old, new)
    return None


def moved_edges(edges: ControlEdges, order: Order) -> ControlEdges:
    """Control edges between the same nodes, at their new positions."""
    position = {node: place for place, node in enumerate(order)}
    return tuple((position.get(first, first), position.get(last, last)) for first, last in edges)


def _taken(made: Sequence[NodeSubset], costs: SubgraphCosts) -> Coverage:
    return costs.coverage(macro.nodes for macro in made)


def _search(
    costs: SubgraphCosts, turns: _Turns, ordering: Ordering, options: Options
) -> tuple[Order, list[Coverage]] | None:
    if not any(offer.is_divided for _, offer in turns):
        return None
    subgraph = costs.subgraph
    keeps_order = options.preserve_order or any(outcome.delegate.grouping == "runs" for outcome, _ in turns)
    if not keeps_order and not any(node.index for node in _first_nodes(subgraph, turns, ())):
        return None
    if subgraph.left_out or overwritten_tensors(subgraph) or racing_variable(subgraph) is not None:
        return None
    delegates, whole = (
        [outcome.delegate for outcome, _ in turns],
        costs.coverage_of(range(len(subgraph.nodes))),
    )

    def placement(taken: list[Coverage]) -> Score:
        return score_shares(delegates, taken, whole).placement

    best, found = [_taken(offer.made, costs) for _, offer in turns], None
    for order in _candidates(subgraph, turns, tuple(ordering.edges(subgraph)), keeps_order):
        taken = _replay(costs, order, turns, options)
        if taken and placement(taken).beats(placement(best)):
            best, found = taken, order
    return None if found is None else (found, best)


def _first_nodes(subgraph: Subgraph, turns: _Turns, edges: ControlEdges) -> list[Node]:
    """One node of each kind that can run first."""
    written = {tensor for node in subgraph.nodes for tensor in node.outputs} - {OPTIONAL}
    waiting = {last for _, last in edges}
    firsts: dict[tuple[bool, ...], Node] = {}
    for node in subgraph.nodes:
        if written.isdisjoint(node.inputs) and node.index not in waiting:
            firsts.setdefault(_kind(node, turns), node)
    return list(firsts.values())


def _candidates(subgraph: Subgraph, turns: _Turns, edges: ControlEdges, keeps_order: bool) -> Iterator[Order]:
    nodes = subgraph.nodes
    for first in _first_nodes(subgraph, turns, edges):
        order = (first.index, *range(first.index), *range(first.index + 1, len(nodes)))
        if first.index:
            yield order
        if keeps_order:  # the runtime will not gather the nodes of a kind, so the file must
            yield _clustered(subgraph, order, turns, edges)


def _kind(node: Node, turns: _Turns) -> tuple[bool, ...]:
    """Partitions are made twice: of the nodes that a delegate supports, and of those that it keeps."""
    kind: tuple[bool, ...] = ()
    for _, offer in turns:
        kind += (node.index in offer.rejected, node.index not in offer.reasons)
    return kind


def _clustered(subgraph: Subgraph, order: Order, turns: _Turns, edges: ControlEdges) -> Order:
    """Gather the last delegate's nodes first, so that each earlier one has the final say."""
    for _, offer in reversed(turns):
        supported = {node.index for node in offer.scope.nodes if node.index not in offer.rejected}
        scheduler = Scheduler([subgraph.nodes[node] for node in order], moved_edges(edges, order), False)
        epochs = scheduler.epochs([node in supported for node in order])
        order = tuple(order[position] for epoch in epochs for position in epoch)
    return order


def _replay(costs: SubgraphCosts, order: Order, turns: _Turns, options: Options) -> list[Coverage] | None:
    """What each delegate takes in this order. Nodes keep their indices, so verdicts can be reused."""
    subgraph = costs.subgraph
    if subgraph.control_edges:
        subgraph = subgraph._replace(control_edges=moved_edges(subgraph.control_edges, order))
    steps = ExecutionPlan(subgraph, options.preserve_order, [subgraph.nodes[node] for node in order])
    taken = []
    for outcome, offer in turns:
        delegate, scope = outcome.delegate, offer.scope.over(steps)
        rejected = offer.rejected
        if steps.delegated != offer.scope.plan.delegated:
            rejected = options.what_if.apply(delegate, scope, delegate.judge(scope))
        try:
            selection = delegate.select(scope, rejected, outcome.limits)
            after = apply_selection(scope.plan, selection, delegate.name)
        except Unschedulable:
            return None
        if set(selection.skipped_subgraphs) != set(offer.selection.skipped_subgraphs):
            return None  # other subgraphs would change too
        taken.append(_taken(after.macros_since(steps), costs))
        steps = after
    return taken


def reorder(draft: "Draft", orders: Mapping[int, Order]) -> None:
    """`orders` are those of `best_order`, for the model that the draft freezes to as it now stands."""
    for index, order in orders.items():
        graph = draft.graphs[index]
        graph.reorder(map(graph.nodes.__getitem__, order))
