"""A blocker between its neighbours: what feeds it, the nodes themselves, and what reads them."""

from collections.abc import Iterable, Sequence

from tflite_partition.analysis.report import Report
from tflite_partition.formatting import shorten
from tflite_partition.graph.model import OPTIONAL, Subgraph
from tflite_partition.render import labels
from tflite_partition.render.escape import xml
from tflite_partition.render.palette import roles, runs_on

_MOST_SITES, _MOST_NEIGHBOURS, _LAYER_WIDTH = 3, 2, 34


def blocker_drawing(report: Report, nodes: Sequence[tuple[int, int]]) -> str:
    """A row for each of the first layers that have the cause."""
    sites: dict[tuple[int, str | int], list[int]] = {}
    for index, node in sorted(nodes):
        sites.setdefault((index, report.layer(index, node) or node), []).append(node)
    shown = list(sites.items())[:_MOST_SITES]
    rows = "".join(_row(report, report.model.subgraphs[index], site) for (index, _), site in shown)
    more = f"<p>and {len(sites) - len(shown):,} more like these</p>" if len(sites) > len(shown) else ""
    return f'<div class="sites">{rows}</div>{more}' if rows else ""


def _row(report: Report, subgraph: Subgraph, site: list[int]) -> str:
    inside, costs = set(site), report.costs[subgraph.index]
    read = {t for node in site for t in subgraph.nodes[node].inputs if t != OPTIONAL}
    read = {tensor.index for tensor in costs.crossing(read)}
    written = {t for node in site for t in subgraph.nodes[node].outputs if t != OPTIONAL}
    others = [node for node in subgraph.nodes if node.index not in inside]
    before = [node.index for node in others if not read.isdisjoint(node.outputs)]
    after = [node.index for node in others if not written.isdisjoint(node.inputs)]
    blocker = _box("blocker", labels.ops_of(subgraph, site, 3), _label(report, subgraph, site[0]))
    return (
        _side(report, subgraph, before, "input" if not read.isdisjoint(subgraph.inputs) else "constants")
        + f'<span class="arrow">→</span>{blocker}<span class="arrow">→</span>'
        + _side(report, subgraph, after, "output" if not written.isdisjoint(subgraph.outputs) else "unused")
    )


def _side(report: Report, subgraph: Subgraph, nodes: Sequence[int], otherwise: str) -> str:
    boxes = "".join(_neighbours(report, subgraph, nodes[:_MOST_NEIGHBOURS]))
    more = f"<small>and {len(nodes) - _MOST_NEIGHBOURS:,} more</small>" * (len(nodes) > _MOST_NEIGHBOURS)
    return f"<div>{boxes or _box('end', otherwise, '')}{more}</div>"


def _neighbours(report: Report, subgraph: Subgraph, nodes: Sequence[int]) -> Iterable[str]:
    role = roles(report.plan)
    for node in nodes:
        subset = next(each for each in report.plan.subsets[subgraph.index] if node in each.nodes)
        place = runs_on(report.plan, subgraph, subset._replace(nodes=(node,)))
        title = f"{labels.ops_of(subgraph, [node])} on {place}"
        yield _box(role[subset.delegate], title, _label(report, subgraph, node))


def _label(report: Report, subgraph: Subgraph, node: int) -> str:
    return shorten(report.layer(subgraph.index, node), _LAYER_WIDTH) or labels.places(
        [(subgraph.index, node)]
    )


def _box(style: str, title: str, layer: str) -> str:
    return f'<div class="box {style}">{xml(title)}<small>{xml(layer)}</small></div>'
