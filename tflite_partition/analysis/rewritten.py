"""Which causes `fix` has rewrites for. scripts/check_advice.py holds this against what `fix` really does."""

from typing import TYPE_CHECKING

from tflite_partition.graph.model import Model, Node, Subgraph

if TYPE_CHECKING:
    from tflite_partition.analysis.report import Report
    from tflite_partition.analysis.route.steps import RouteStep

CAUSES = frozenset({"shapes", "loop", "op:L2_NORMALIZATION", "op:STABLEHLO_COMPOSITE"})
FLEX_OPS: frozenset[str] = frozenset()


def is_locked(model: Model) -> bool:
    return any(graph.left_out for graph in model.subgraphs)


def has_rewrite(report: "Report", step: "RouteStep") -> bool:
    return step.root.id in CAUSES


def needs_sizes(model: Model, step: "RouteStep") -> bool:
    return step.root.kind in ("shapes", "loop")


def has_flex_rewrite(graph: Subgraph, node: Node) -> bool:
    return node.name in FLEX_OPS


def flex_needs_sizes(graph: Subgraph, node: Node) -> bool:
    return False


def curable_faults(report: "Report") -> int:
    return 0
