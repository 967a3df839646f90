"""One colour for each place where a node can run, the same in every picture."""

from tflite_partition.delegates.custom_ops import COMPILED_OPS
from tflite_partition.delegates.plan import Plan
from tflite_partition.graph.model import Subgraph
from tflite_partition.partitioner.subsets import NodeSubset

# Light enough for black text. `html/report.css` has darker shades of the same hues.
FILLS = {"cpu": "#e2e5ea", "flex": "#fdc9a0", "first": "#a9d1fb", "second": "#a8e6c5", "third": "#dcc8fa"}
_ROLES = ("first", "second", "third")


def roles(plan: Plan) -> dict[str | None, str]:
    """A key of `FILLS` for each `NodeSubset.delegate`."""
    names = dict.fromkeys(each.delegate.name for each in plan.outcomes if not each.delegate.is_fallback)
    fallbacks: dict[str | None, str] = {
        each.delegate.name: "flex" for each in plan.outcomes if each.delegate.is_fallback
    }
    return {None: "cpu", **fallbacks, **{name: _ROLES[i % len(_ROLES)] for i, name in enumerate(names)}}


def undelegated(plan: Plan) -> str:
    """Where a node that no delegate takes runs."""
    return "no kernel" if any(each.delegate.is_last_resort for each in plan.outcomes) else "CPU"


def runs_on(plan: Plan, subgraph: Subgraph, subset: NodeSubset) -> str:
    """A node that is already compiled is in no delegate's partition, yet runs on its device."""
    if subset.delegate:
        return subset.delegate
    names, rest = dict.fromkeys(subgraph.nodes[index].name for index in subset.nodes), undelegated(plan)
    return " + ".join(dict.fromkeys(COMPILED_OPS[n][0] if n in COMPILED_OPS else rest for n in names)) or rest
