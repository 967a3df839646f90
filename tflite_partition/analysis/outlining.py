"""What outlining gains. Partition limits count for each subgraph, and each body is a subgraph."""

import operator
from collections.abc import Sequence

from tflite_partition.cost.coverage import Coverage, SubgraphCosts, summed
from tflite_partition.cost.estimate import Estimate
from tflite_partition.cut.outline.fusion import fused_pairs
from tflite_partition.delegates.plan import Offer, Outcome
from tflite_partition.delegates.scope import Scope
from tflite_partition.facts.ordering import racing_variable
from tflite_partition.facts.prepare import Preparer
from tflite_partition.graph import memory_plan
from tflite_partition.graph.model import Node
from tflite_partition.graph.schema import DType
from tflite_partition.ops.inference import may_be_dynamic
from tflite_partition.partitioner.subsets import ExecutionPlan, NodeSubset

NO_GAIN = Coverage(0, 0)


class _BecomesDynamic(Exception):
    """A body gets a value as an argument that Prepare needs, so the delegate would be refused."""


def outlining_gain(estimate: Estimate) -> Coverage:
    """How much more the first delegate with a limit takes, once all its candidates are outlined.

    Nodes that only expand float16 weights are not counted.
    """
    plan = estimate.plan
    if memory_plan.METADATA_NAME in plan.model.metadata:  # a microcontroller's runtime has no composites
        return NO_GAIN
    for outcome in plan.outcomes:
        if limited := [offer for offer in outcome.offers.values() if offer.selection.dropped]:
            preparer = plan.facts.preparer
            try:
                gain = summed(
                    _gain(outcome, offer, preparer, estimate.costs[offer.scope.subgraph.index])
                    for offer in limited
                )
            except _BecomesDynamic:
                return NO_GAIN
            return gain if gain.nodes > 0 else NO_GAIN
    return NO_GAIN


def _gain(outcome: Outcome, offer: Offer, preparer: Preparer, costs: SubgraphCosts) -> Coverage:
    scope, subgraph = offer.scope, offer.scope.subgraph
    if subgraph.left_out or racing_variable(subgraph) is not None:
        return NO_GAIN
    selection = outcome.delegate.select(scope, offer.rejected, outcome.limits._replace(max_partitions=None))
    before = scope.plan.rewired(selection.rewired)
    claimed = {node for claim in selection.claims for node in claim}
    claimed -= {node for pair in fused_pairs(subgraph) if not pair <= claimed for node in pair}
    nodes = {node.index: node for node in before.nodes}
    taken = []
    for macro in before.replace(claimed, outcome.delegate.name).macros_since(before):
        body = [nodes[index] for index in macro.nodes]
        if outcome.delegate.static_only:
            _require_static(macro, body, preparer, offer)
        taken.append(_taken_in_body(outcome, scope, macro, body))
    after, today = costs.coverage(filter(None, taken)), costs.coverage(macro.nodes for macro in offer.made)
    return Coverage(*map(operator.sub, after, today))


def _require_static(macro: NodeSubset, body: Sequence[Node], preparer: Preparer, offer: Offer) -> None:
    subgraph = offer.scope.subgraph
    arguments = {tensor for tensor in macro.inputs if not subgraph.tensors[tensor].is_constant}
    operands = {tensor for node in body if may_be_dynamic(node) for tensor in node.inputs} & arguments
    integers = {tensor for tensor in operands if subgraph.tensors[tensor].type in (DType.INT32, DType.INT64)}
    if integers and not integers.isdisjoint(preparer.subgraph(subgraph.index).known):
        raise _BecomesDynamic


def _taken_in_body(outcome: Outcome, parent: Scope, macro: NodeSubset, body: Sequence[Node]) -> list[int]:
    """A rule may look at a node's neighbours, and those outside the body are gone."""
    alone = parent.subgraph._replace(outputs=macro.outputs, control_edges=())
    scope = parent.over(ExecutionPlan(alone, parent.plan.preserve_order, body))
    rejected = outcome.delegate.judge(scope)
    if not rejected:
        return [node.index for node in body]
    return [
        node for claim in outcome.delegate.select(scope, rejected, outcome.limits).claims for node in claim
    ]
