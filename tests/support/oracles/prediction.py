"""Our plan, in the form that the oracles give theirs."""

from collections.abc import Sequence

from tests.support.oracles.probe import Plans, Step
from tflite_partition.delegates.chain import Options, apply_chain
from tflite_partition.delegates.plan import Plan
from tflite_partition.delegates.registry import resolve_chain
from tflite_partition.facts.prepare import Preparer
from tflite_partition.format.load.sources import load_one
from tflite_partition.graph.model import Model


def predict(model: bytes, delegates: Sequence[str], preserve_order: bool = False) -> Plan:
    return apply_chain(load_one(model), resolve_chain(delegates), Options(preserve_order=preserve_order))


def first_dynamic(model: Model) -> str | None:
    """A sentence on the first dynamic tensor that a static-only delegate would meet, if there is one."""
    offered = (subgraph.index for subgraph in model.subgraphs if not subgraph.is_validation)
    return next(filter(None, map(Preparer(model).why_dynamic, offered)), None)


def plans_of(plan: Plan) -> Plans:
    """Every subgraph is present, also those that the runtime offers to no delegate."""
    plans: Plans = {}
    for index, subsets in enumerate(plan.subsets):
        steps: list[Step] = []
        for subset in subsets:
            lists = {key: list(getattr(subset, key)) for key in ("nodes", "inputs", "outputs")}
            steps += [{"delegate": subset.delegate, **lists}] if subset.delegate else subset.nodes
        plans[index] = steps
    return plans
