"""The report for a terminal: the verdict, the plan, and the top things to do. Many models give a table."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from tflite_partition.analysis.report import Report
from tflite_partition.format.load.sources import Failure
from tflite_partition.formatting import counted
from tflite_partition.render import advice, notes, overview, verdict
from tflite_partition.render.formats import View
from tflite_partition.render.terminal import Line, Span, clean, paint, paragraph, table
from tflite_partition.render.text_plan import plan_lines

_TONES = {verdict.GOOD: "green", verdict.MIXED: "yellow", verdict.BAD: "red", "": ""}
_MOST_SUBGRAPHS, _MOST_SUBSETS, _MOST_LISTED, _MOST_STEPS = 3, 12, 3, 8


class TextSection(NamedTuple):
    row: overview.Row
    detail: str


def section(report: Report, view: View) -> TextSection:
    detail = paint(_detail(report, view), view) if view.one_source or view.verbose else ""
    return TextSection(overview.row(report), detail)


def document(sections: Iterable[TextSection | Failure], view: View) -> Iterator[str]:
    found = list(sections)
    details = [each.detail for each in found if isinstance(each, TextSection)]
    if len(found) == 1 and view.one_source:
        yield from details
        return
    yield paint(
        _overview([each.row if isinstance(each, TextSection) else each for each in found], view), view
    )
    if view.verbose:
        yield from (f"\n{detail}" for detail in details)


def _overview(rows: Sequence[overview.Row | Failure], view: View) -> list[Line]:
    headings = overview.headings(rows)
    figures: list[list[Span]] = [[(heading, "dim") for heading in headings]]
    for row in rows:
        if isinstance(row, Failure):
            figures.append([("error", "red"), *[("", "")] * (len(headings) - 1)])
        else:
            figures.append([(cell.text, _TONES[cell.tone]) for cell in row.cells])
    laid_out = table([[*row, ("", "")] for row in figures], ">" * len(headings) + "<", view)
    room = view.width - sum(len(text) for text, _ in laid_out[0][0])
    names = [("Model", "dim"), *((_fitted(clean(row.path, view), room), "") for row in rows)]
    return [
        *paragraph(overview.summary(rows), view, "bold"),
        *(line for text in overview.caveats(rows) for line in paragraph(text, view, "yellow", hang=2)),
        [],
        *([*first, name] for (first, *_), name in zip(laid_out, names, strict=True)),
        [],
        *paragraph(overview.LEGEND, view, "dim"),
    ]


def _fitted(path: str, room: int) -> str:
    """Drop leading folders until it fits. The file's own name stays whole."""
    shown, rest = path, path
    while len(shown) > room and "/" in rest:
        rest = rest.partition("/")[2]
        shown = f".../{rest}"
    return shown


def _detail(report: Report, view: View) -> list[Line]:
    lines = []
    for text, tone in verdict.opening(report):
        lines += paragraph(text, view, f"bold {_TONES[tone]}" if tone else "", "" if tone else "  ", 2)
    lines += paragraph(
        f"{_fitted(report.model.path, view.width - 3)}: {verdict.description(report)}", view, "dim", hang=2
    )
    lines += _items("What to do", advice.items(report, view.verbose), view, _MOST_LISTED, numbered=False)
    lines += _items(*advice.route(report, view.verbose), view, _MOST_STEPS, numbered=True)
    for each in report.sections:
        lines += [[], *paragraph(each.title, view, "bold")]
        lines += [line for text in each.lines for line in paragraph(text, view, "", "  ", 4)]
        lines += [[("    ", ""), (clean(code, view), "")] for code in each.code]
    lines += _list("Flex", notes.flex_notes(report), view, _MOST_LISTED)
    lines += _plans(report, view)
    lines += _list("Signatures", notes.signature_lines(report), view, 2 * _MOST_LISTED)
    lines += _list("Supported, but dropped", notes.dropped(report), view, _MOST_LISTED)
    if footnotes := notes.footnotes(report, view.verbose):
        lines += [[], *(line for note in footnotes for line in paragraph(note, view, "dim", hang=2))]
    return lines


def _plans(report: Report, view: View) -> list[Line]:
    subgraphs, subsets = list(report.model.subgraphs), report.plan.subsets
    hidden = 0 if view.verbose else max(len(subgraphs) - _MOST_SUBGRAPHS, 0)
    if hidden:  # keep the main one and those that are cut most
        others = sorted(subgraphs[1:], key=lambda each: (-len(subsets[each.index]), -len(each.nodes)))
        subgraphs = subgraphs[:1] + sorted(others[: _MOST_SUBGRAPHS - 1], key=lambda each: each.index)
    all_fit = sum(len(subsets[each.index]) for each in subgraphs) <= _MOST_SUBSETS
    most = _MOST_SUBSETS if all_fit else _MOST_SUBSETS // len(subgraphs)
    lines = [line for subgraph in subgraphs for line in plan_lines(report, subgraph, view, most)]
    return (
        [*lines, [], *paragraph(f"... {counted(hidden, 'more subgraph')} (-v)", view, "dim")]
        if hidden
        else lines
    )


def _list(title: str, texts: Sequence[str], view: View, most: int) -> list[Line]:
    if not texts:
        return []
    shown = texts if view.verbose else texts[:most]
    lines = [line for text in shown for line in paragraph(text, view, "", "  ", 4)]
    return [[], [(title, "bold")], *lines, *_more(len(texts) - len(shown), view)]


def _items(title: str, items: Sequence[advice.Item], view: View, most: int, numbered: bool) -> list[Line]:
    """A command stays on one line, however long, so that it can be pasted."""
    shown = items if view.verbose else items[:most]
    lines: list[Line] = [[], *paragraph(title, view, "bold")] if items else []
    for number, item in enumerate(shown, 1):
        lead = f"  {number}. " if numbered else "  - "
        margin = " " * len(lead)
        lines += paragraph(item.headline, view, "cyan", lead)
        lines += [line for text in item.details for line in paragraph(text, view, "", margin)]
        if item.command:
            lines.append([(margin + "  ", ""), (clean(item.command, view), "bold")])
    return lines + _more(len(items) - len(shown), view)


def _more(hidden: int, view: View) -> list[Line]:
    return paragraph(f"... {hidden:,} more (-v)", view, "dim", "  ") if hidden else []
