"""The report in Markdown, for a pull request or a job summary."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from tflite_partition.analysis.report import Report
from tflite_partition.format.load.sources import Failure
from tflite_partition.formatting import byte_size, counted, magnitude, printable, ranges
from tflite_partition.graph.model import Subgraph
from tflite_partition.render import advice, labels, notes, overview, verdict
from tflite_partition.render.escape import markdown as escape
from tflite_partition.render.escape import markdown_table
from tflite_partition.render.formats import View
from tflite_partition.render.palette import runs_on

_MOST_ROWS, _MOST_SUBGRAPHS, _MOST_OPS = 30, 10, 5
_HEADINGS = ("#", "Runs on", "Nodes", "Ops", "MACs", "Weights", "In", "Out")


class MarkdownSection(NamedTuple):
    row: overview.Row
    detail: str


def section(report: Report, view: View) -> MarkdownSection:
    blocks = _blocks(report, view) if view.one_source or view.verbose else ()
    return MarkdownSection(overview.row(report), "\n\n".join(blocks) + "\n")


def document(sections: Iterable[MarkdownSection | Failure], view: View) -> Iterator[str]:
    found = list(sections)
    if len(found) == 1 and view.one_source and isinstance(found[0], MarkdownSection):
        yield found[0].detail
        return
    rows = [each.row if isinstance(each, MarkdownSection) else each for each in found]
    cells = [
        [row.path, f"error: {row.error}"]
        if isinstance(row, Failure)
        else [row.path, *(c.text for c in row.cells)]
        for row in rows
    ]
    table = markdown_table(["Model", *overview.headings(rows)], cells)
    caveats = "".join(f"**{escape(text)}**\n\n" for text in overview.caveats(rows))
    yield f"## {overview.summary(rows)}\n\n{caveats}{table}\n\n{overview.LEGEND}\n"
    if view.verbose:
        yield from (f"\n{each.detail}" for each in found if isinstance(each, MarkdownSection))


def _blocks(report: Report, view: View) -> Iterator[str]:
    most = None if view.verbose else _MOST_ROWS
    yield f"## {escape(report.model.path)}"
    yield "\n".join(
        f"- **{escape(text)}**" if tone else f"- {escape(text)}" for text, tone in verdict.opening(report)
    )
    yield f"{escape(verdict.description(report))}."
    yield from _items("What to do", advice.items(report, view.verbose), most, "-")
    yield from _items(*advice.route(report, view.verbose), most, "1.")
    for each in report.sections:
        yield f"### {escape(each.title)}"
        yield from ["\n".join(f"- {escape(text)}" for text in each.lines)] * bool(each.lines)
        yield from [_code(each.code, "")] * bool(each.code)
    yield from _list("Flex", notes.flex_notes(report), most)
    subgraphs, most_subgraphs = report.model.subgraphs, None if view.verbose else _MOST_SUBGRAPHS
    for subgraph in subgraphs[:most_subgraphs]:
        yield from _plan(report, subgraph, most)
    yield from _more(len(subgraphs), most_subgraphs, "subgraph")
    yield from _list("Signatures", notes.signature_lines(report), most)
    yield from _list("Supported, but dropped", notes.dropped(report), most)
    yield from _list("Notes", notes.footnotes(report, view.verbose), None)


def _items(title: str, items: Sequence[advice.Item], most: int | None, marker: str) -> Iterator[str]:
    margin, lines = " " * (len(marker) + 1), []
    for item in items[:most]:
        lines += [f"{marker} **{escape(item.headline)}**", *(f"{margin}- {escape(t)}" for t in item.details)]
        lines += ["", _code([item.command], margin), ""] if item.command else []
    if items:
        yield from (f"### {escape(title)}", "\n".join(lines).rstrip(), *_more(len(items), most, "finding"))


def _code(lines: Sequence[str], margin: str) -> str:
    """The fence is longer than any run of backticks inside it."""
    fence = "`" * max([3, *(len(run) + 1 for line in lines for run in re.findall("`+", line))])
    return "\n".join(margin + printable(line) for line in (fence, *lines, fence))


def _plan(report: Report, subgraph: Subgraph, most: int | None) -> Iterator[str]:
    subsets, rows = report.plan.subsets[subgraph.index], []
    for place, subset in enumerate(subsets[:most]):
        macs, *sizes = report.costs[subgraph.index].of(subset)
        ops = labels.ops_of(subgraph, subset.nodes, most and _MOST_OPS)
        nodes = ranges(subset.nodes, most and _MOST_OPS)
        rows.append(
            [
                str(place),
                runs_on(report.plan, subgraph, subset),
                nodes,
                ops,
                magnitude(macs),
                *map(byte_size, sizes),
            ]
        )
    yield f"### Plan of {escape(labels.subgraph_label(subgraph))}"
    yield markdown_table(_HEADINGS, rows)
    yield from _more(len(subsets), most, "subset")


def _list(title: str, texts: Sequence[str], most: int | None) -> Iterator[str]:
    if texts:
        yield f"### {title}"
        yield "\n".join(f"- {escape(text)}" for text in texts[:most])
        yield from _more(len(texts), most, "line")


def _more(count: int, most: int | None, noun: str) -> Iterator[str]:
    if most is not None and count > most:
        yield f"`-v` shows {counted(count - most, f'more {noun}')}."
