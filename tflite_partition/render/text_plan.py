"""One subgraph's plan as text: a one-line picture, then its subsets in execution order."""

from bisect import bisect_right
from collections.abc import Sequence
from itertools import accumulate, groupby

from tflite_partition.analysis.report import Report
from tflite_partition.delegates.rule import Finding
from tflite_partition.formatting import byte_size, counted, magnitude, ranges
from tflite_partition.graph.model import Subgraph
from tflite_partition.partitioner.subsets import NodeSubset
from tflite_partition.render import labels
from tflite_partition.render.formats import View
from tflite_partition.render.palette import roles, runs_on
from tflite_partition.render.terminal import Line, Span, clean, paragraph, table

_LOOKS = {
    "cpu": ("·", "dim"),
    "flex": ("▒", "yellow"),
    "first": ("█", "blue"),
    "second": ("▓", "green"),
    "third": ("░", "magenta"),
}
_HEADINGS = ("#", "Runs on", "Nodes", "MACs", "Weights", "Ops, and tensors handed on")
_INDENT = "  "
_MOST_OPS, _MOST_TENSORS = 3, 2


def plan_lines(report: Report, subgraph: Subgraph, view: View, most_subsets: int) -> list[Line]:
    subsets = report.plan.subsets[subgraph.index]
    title = f"Plan of {labels.subgraph_label(subgraph)}: {counted(len(subsets), 'subset')}"
    lines = [[], *paragraph(title, view, "bold")]
    if not subsets:
        return lines
    looks = {name: _LOOKS[role] for name, role in roles(report.plan).items()}
    lines.append(_picture(subsets, looks, view))
    shown = _shown(len(subsets), None if view.verbose else most_subsets)
    rows = [[(heading, "dim") for heading in _HEADINGS]]
    rows += [_row(report, subgraph, place, looks[subsets[place].delegate]) for place in shown]
    heading, *laid_out = table(rows, "><>>><", view, _INDENT)
    lines += heading
    margin = " " * (len(_INDENT) + len(str(shown[-1])) + 2)
    for previous, place, row in zip([-1, *shown], shown, laid_out, strict=False):
        if place > previous + 1:
            lines += paragraph(
                f"... {counted(place - previous - 1, 'more subset')} (-v)", view, "dim", margin
            )
        lines += row
        if view.verbose:
            lines += _node_lines(report, subgraph, subsets[place], view, margin)
        lines += _crossing_lines(report, subgraph, subsets[place], view, margin)
    return lines


def _shown(count: int, most: int | None) -> list[int]:
    if most is None or count <= most:
        return list(range(count))
    last = most // 3
    return [*range(most - last), *range(count - last, count)]


def _picture(subsets: Sequence[NodeSubset], looks: dict[str | None, Span], view: View) -> Line:
    """Widths follow the node counts. Every subset gets a cell, as long as there are enough."""
    width = min(view.width, 100) - 2 * len(_INDENT)
    ends = list(accumulate(len(subset.nodes) for subset in subsets))
    if len(subsets) <= width:
        spare = width - len(subsets)
        ends = [place + 1 + end * spare // ends[-1] for place, end in enumerate(ends)]
    picked = [subsets[bisect_right(ends, cell * ends[-1] // width)].delegate for cell in range(width)]
    runs = [(looks[name], len(list(run))) for name, run in groupby(picked)]
    return [(_INDENT, ""), *((clean(glyph * size, view), style) for (glyph, style), size in runs)]


def _row(report: Report, subgraph: Subgraph, place: int, look: Span) -> list[Span]:
    subset = report.plan.subsets[subgraph.index][place]
    cost = report.costs[subgraph.index].of(subset)
    return [
        (str(place), ""),
        (f"{look[0]} {runs_on(report.plan, subgraph, subset)}", look[1]),
        (f"{len(subset.nodes):,}", ""),
        (magnitude(cost.macs), ""),
        (byte_size(cost.weight_bytes), ""),
        (labels.ops_of(subgraph, subset.nodes, _MOST_OPS), ""),
    ]


def _crossing_lines(
    report: Report, subgraph: Subgraph, subset: NodeSubset, view: View, margin: str
) -> list[Line]:
    costs = report.costs[subgraph.index]
    tensors = costs.crossing(subset.outputs)
    shown = tensors if view.verbose or len(tensors) <= _MOST_TENSORS else tensors[: _MOST_TENSORS - 1]
    texts = []
    for tensor in shown:
        size = f", {byte_size(tensor.dense_bytes)}" if tensor.dense_bytes else ""
        room = view.width - len(f"{margin}-> T#{tensor.index}  {labels.tensor_type(tensor)}{size}")
        texts.append(labels.tensor_label(tensor, len(tensor.name) if view.verbose else max(room, 12)) + size)
    if others := [tensor.index for tensor in tensors[len(shown) :]]:
        texts.append(
            f"{len(others):,} more (T#{ranges(others, 4)}), {byte_size(costs.crossing_bytes(others))}"
        )
    return [line for text in texts for line in paragraph(text, view, "dim", f"{margin}→ ")]


def _node_lines(
    report: Report, subgraph: Subgraph, subset: NodeSubset, view: View, margin: str
) -> list[Line]:
    """A line for each node, and then each reason once, with the nodes that have it."""
    lines = []
    by_reason: dict[tuple[str, Finding], list[int]] = {}
    for index, reasons in report.telling_reasons(subgraph.index, subset.nodes).items():
        node = subgraph.nodes[index]
        inputs, outputs = (
            " ".join(f"T#{t}" if t >= 0 else "-" for t in side) for side in (node.inputs, node.outputs)
        )
        layer = report.layer(subgraph.index, index)
        text = f"Op#{index} {node.name} v{node.version}: {inputs} → {outputs}{f', in {layer}' * bool(layer)}"
        lines += paragraph(text, view, "", margin, len(margin) + 4)
        for each in reasons:
            by_reason.setdefault(each, []).append(index)
    for (name, reason), nodes in by_reason.items():
        text = f"Why {ranges(nodes).replace(',', ', ')}: {labels.reason_text(name, reason)}"
        lines += paragraph(text, view, "yellow", margin, len(margin) + 4)
    return lines
