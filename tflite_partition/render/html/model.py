"""One model's part of the page. The script fills its node table from the data beside it."""

import json
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tflite_partition.analysis.report import Report
from tflite_partition.formatting import magnitude, printable, shorten
from tflite_partition.graph.model import OPTIONAL
from tflite_partition.render import advice, labels, overview, verdict
from tflite_partition.render.escape import without_commands, xml
from tflite_partition.render.formats import View
from tflite_partition.render.html.drawing import drawing
from tflite_partition.render.palette import CPU, roles

_OPEN_SUBGRAPHS, _OPEN_ITEMS = 3, 4
_NAME_WIDTH = 200
_NODE_TABLE = (
    '<h2>Nodes</h2><div class="tools">'
    '<input type="search" placeholder="Search ops, tensors, reasons" aria-label="Search nodes">'
    '<button class="clear" hidden></button><span class="count quiet" aria-live="polite"></span></div>'
    '<div class="card"><table class="nodes"><thead><tr><th class="number">Node</th><th>Op</th>'
    '<th>Runs on</th><th class="number">MACs</th><th>Output</th><th>Why not delegated</th>'
    "</tr></thead><tbody></tbody></table></div>"
    '<button class="more" hidden>Show more</button>'
)


class HtmlSection(NamedTuple):
    row: overview.Row
    body: str


def section(report: Report, view: View) -> HtmlSection:
    return HtmlSection(overview.row(report), "\n".join(_parts(report)))


def _parts(report: Report) -> Iterator[str]:
    yield f'<h1>{xml(report.model.path)}</h1><p class="quiet">{xml(verdict.description(report))}</p>'
    for text, tone in [*verdict.verdicts(report), *((text, verdict.BAD) for text in report.warnings)]:
        yield f'<p class="verdict {tone}">{xml(text)}</p>'
    yield '<h2>Plan <span class="quiet">in execution order; click a subset to list its nodes</span></h2>'
    for subgraph in report.model.subgraphs:
        if subgraph.nodes:
            state = " open" if subgraph.index < _OPEN_SUBGRAPHS else ""
            yield f'<details class="card"{state}><summary>{xml(labels.subgraph_label(subgraph))}</summary>'
            yield f"{drawing(report, subgraph)}</details>"
    yield from _advice(advice.items(report, verbose=False))
    yield from _list("Flex", advice.flex_notes(report))
    yield from _list("Signatures", verdict.signature_lines(report))
    yield from _list("Supported, but dropped", advice.dropped(report))
    yield _NODE_TABLE
    # With "<" escaped, no name can close the element or open a comment.
    data = json.dumps(list(_node_rows(report)), separators=(",", ":")).replace("<", "\\u003c")
    yield f'<script type="application/json">{without_commands(data, "json")}</script>'
    yield from (f'<p class="quiet note">{xml(note)}</p>' for note in verdict.notes(report))


def _advice(items: Sequence[advice.Item]) -> Iterator[str]:
    entries = []
    for item in items:
        nodes = " ".join(f"{subgraph}:{node}" for subgraph, node in item.nodes)
        button = f'<button data-nodes="{nodes}">Show nodes</button>' if nodes else ""
        details = "".join(f"<p>{xml(text)}</p>" for text in item.details)
        entries.append(f"<li>{button}<strong>{xml(item.headline)}</strong>{details}</li>")
    return _folded("What to do", "ol", entries)


def _list(title: str, texts: Sequence[str]) -> Iterator[str]:
    return _folded(title, "ul", [f"<li>{xml(text)}</li>" for text in texts])


def _folded(title: str, tag: str, entries: Sequence[str]) -> Iterator[str]:
    if not entries:
        return
    yield f'<h2>{title}</h2><div class="card"><{tag}>{"".join(entries[:_OPEN_ITEMS])}</{tag}>'
    if rest := entries[_OPEN_ITEMS:]:
        start = f' start="{_OPEN_ITEMS + 1}"' if tag == "ol" else ""
        yield f"<details><summary>{len(rest):,} more</summary><{tag}{start}>{''.join(rest)}</{tag}></details>"
    yield "</div>"


def _node_rows(report: Report) -> Iterator[list[object]]:
    """In the order of `FIELDS` in report.js."""
    role = roles(report.plan)
    for subgraph, subsets, costs in zip(
        report.model.subgraphs, report.plan.subsets, report.costs, strict=True
    ):
        for place, subset in enumerate(subsets):
            for index in subset.nodes:
                node = subgraph.nodes[index]
                outputs = [subgraph.tensors[tensor] for tensor in node.outputs if tensor != OPTIONAL]
                reasons = report.telling_reasons(subgraph.index, index)
                texts = (
                    shorten(node.name, _NAME_WIDTH),
                    subset.delegate or CPU,
                    role[subset.delegate],
                    magnitude(costs.node_macs[index]),
                    labels.listed([f"T#{t.index} {labels.tensor_type(t)}" for t in outputs], 3),
                    shorten(outputs[0].name, _NAME_WIDTH) if outputs else "",
                    " ".join(f"{name}: {labels.reason_text(reason)}" for name, reason in reasons),
                )
                yield [subgraph.index, place, index, *map(printable, texts)]
