"""Whether an app that ships 2.18 gets another plan than today's."""

from collections import Counter

from tflite_partition.delegates.chain import apply_chain
from tflite_partition.delegates.flex import Flex
from tflite_partition.delegates.plan import Plan
from tflite_partition.delegates.xnnpack import Xnnpack
from tflite_partition.delegates.xnnpack_2_18.delegate import Xnnpack218
from tflite_partition.facts.model_facts import Facts
from tflite_partition.formatting import counted
from tflite_partition.graph.model import Model


def older_plan_note(model: Model, facts: Facts | None = None) -> str | None:
    """A sentence on how the stock interpreter of 2.18 differs from today's on this model, if it does."""
    facts = facts or Facts(model)
    old, new = (apply_chain(model, [Flex(), each()], facts=facts) for each in (Xnnpack218, Xnnpack))
    known = {(each.id, each.subgraph, each.node) for each in new.failures}
    for failure in old.failures:
        if (failure.id, failure.subgraph, failure.node) not in known:
            return f"On 2.18, node {failure.node} of subgraph {failure.subgraph} fails. {failure.message}"
    for hazard in old.hazards:
        return f"On 2.18, node {hazard.nodes[0]} of subgraph {hazard.subgraph} is wrong. {hazard.message}"
    before, now = _partitions(old), _partitions(new)
    if before == now:
        return None
    taken_before, taken_now = ({node for nodes in each for node in nodes} for each in (before, now))
    left = Counter(
        model.subgraphs[graph].nodes[node].name for graph, node in sorted(taken_now - taken_before)
    )
    ops = f"; it leaves {', '.join(op for op, _ in left.most_common())} on the CPU" if left else ""
    return (
        f"XNNPACK's plan is another on 2.18: it takes {counted(len(taken_before), 'node')} in "
        f"{counted(len(before), 'partition')}, against {len(taken_now)} in {len(now)} today{ops}."
    )


def _partitions(plan: Plan) -> list[list[tuple[int, int]]]:
    offers = plan.outcomes[-1].offers
    return [[(index, node) for node in made.nodes] for index, offer in offers.items() for made in offer.made]
