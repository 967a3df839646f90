"""All that `diff` has to say of two models."""

from collections import Counter
from typing import NamedTuple

from tflite_partition.analysis.diff.matching import match_models
from tflite_partition.analysis.diff.placement import DelegateChange, delegate_changes
from tflite_partition.analysis.diff.structure import NodeChange, input_changes, node_changes
from tflite_partition.analysis.report import Report


class ModelDifference(NamedTuple):
    old: Report
    new: Report
    inputs: list[str]
    ops: dict[str, tuple[int, int]]  # the counts before and after, of the ops whose count changed
    nodes: list[NodeChange]
    delegates: list[DelegateChange]


def difference(old: Report, new: Report) -> ModelDifference:
    """Both reports are of the same chain of delegates."""
    partners = match_models(old.model, new.model)
    changes = node_changes(old.model, new.model, partners)
    was, now = (
        Counter(node.name for graph in each.model.subgraphs for node in graph.nodes) for each in (old, new)
    )
    ops = {op: (was[op], now[op]) for op in sorted(was | now) if was[op] != now[op]}
    inputs = input_changes(old.model, new.model)
    return ModelDifference(old, new, inputs, ops, changes, delegate_changes(old, new, partners, changes))
