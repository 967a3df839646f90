"""The public Python functions. docs/python-api.md describes them."""

import os
from collections.abc import Iterable
from typing import Any

from tflite_partition.delegates.chain import Options, apply_chain
from tflite_partition.delegates.plan import Plan
from tflite_partition.delegates.registry import resolve_chain
from tflite_partition.delegates.rule import Reason
from tflite_partition.errors import ConfigError
from tflite_partition.format.load.sources import load_one
from tflite_partition.graph.model import Model
from tflite_partition.partitioner.subsets import NodeSubset

DelegateName = str | os.PathLike[str]
ModelSource = str | os.PathLike[str] | bytes | bytearray | memoryview


class Partition:
    """What a chain of delegates does to a model. `partition` makes it."""

    def __init__(self, plan: Plan, options: Options) -> None:
        self._plan, self._options = plan, options

    @property
    def refused(self) -> dict[str, str]:
        """The delegates that the runtime will not apply, each with the reason."""
        return {each.delegate.name: each.refused for each in self._plan.outcomes if each.refused}

    def subsets(self, subgraph: int = 0) -> tuple[NodeSubset, ...]:
        """A subgraph's NodeSubsets, in execution order."""
        return tuple(self._plan.subsets[_checked(subgraph, len(self._plan.subsets), "subgraph")])

    def reasons(self, node: int, subgraph: int = 0) -> dict[str, Reason]:
        """Why each delegate that was offered the node left it."""
        subgraphs = self._plan.model.subgraphs
        nodes = subgraphs[_checked(subgraph, len(subgraphs), "subgraph")].nodes
        return dict(self._plan.reasons(subgraph, _checked(node, len(nodes), "node")))

    def to_dict(self) -> dict[str, Any]:
        """The model's entry in the JSON report."""
        from tflite_partition.analysis.entry import model_entry
        from tflite_partition.analysis.report import Report

        return model_entry(Report(self._plan, self._options))


def load(source: ModelSource) -> Model:
    """Load a model from a path (`bundle.task::member.tflite` too) or from a file's bytes."""
    return load_one(os.fspath(source) if isinstance(source, str | os.PathLike) else bytes(memoryview(source)))


def partition(
    model: Model | ModelSource,
    delegates: DelegateName | Iterable[DelegateName] = (),
    *,
    max_partitions: int | None = None,
    min_nodes: int | None = None,
    preserve_order: bool = False,
) -> Partition:
    """Apply delegates in order, named as for `-d`. With none: `flex`, then `xnnpack`."""
    if min(max_partitions or 0, min_nodes or 0) < 0:
        raise ConfigError("max_partitions and min_nodes cannot be negative")
    names = [delegates] if isinstance(delegates, str | os.PathLike) else delegates
    chain = resolve_chain([os.fspath(name) for name in names])
    options = Options(max_partitions, min_nodes, preserve_order)
    return Partition(apply_chain(model if isinstance(model, Model) else load(model), chain, options), options)


def _checked(index: int, count: int, what: str) -> int:
    if not 0 <= index < count:
        raise IndexError(f"there is no {what} {index}")
    return index
