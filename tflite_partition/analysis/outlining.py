"""What outlining gains. Partition limits count for each subgraph, and each body is a subgraph."""

from tflite_partition.delegates.plan import Plan


def outlining_gain(plan: Plan) -> int:
    """How many more nodes the stock runtime delegates once every candidate partition is outlined."""
    return sum(
        len(nodes)
        for outcome in plan.outcomes
        for offer in outcome.offers.values()
        for nodes in offer.selection.dropped
        if len(nodes) >= outcome.limits.min_nodes
    )
