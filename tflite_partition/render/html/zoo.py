"""The page for many models: the blockers that they share, and a table to sort and filter."""

from collections import Counter
from collections.abc import Iterator, Sequence

from tflite_partition.format.load.sources import Failure
from tflite_partition.formatting import counted
from tflite_partition.render import overview
from tflite_partition.render.escape import xml
from tflite_partition.render.html.model import HtmlSection

_MOST_COMMON = 8
_STATES = {
    "": "All models",
    "stopped": "Failing, refused or unreadable",
    "flex": "With Flex ops",
    "partly": "Partly delegated",
    "fully": "Fully delegated",
}


def zoo(sections: Sequence[HtmlSection | Failure]) -> str:
    rows = [each.row if isinstance(each, HtmlSection) else each for each in sections]
    counts = Counter(cause for each in sections if isinstance(each, HtmlSection) for cause in each.causes)
    ids = {cause: number for number, (cause, _) in enumerate(counts.most_common())}
    headings = overview.headings(rows)
    head = "".join(f'<th class="number"><button>{xml(heading)}</button></th>' for heading in headings)
    body = "".join(_row(place, each, ids, len(headings)) for place, each in enumerate(sections))
    caveats = "".join(f'<p class="verdict mixed">{xml(text)}</p>' for text in overview.caveats(rows))
    options = "".join(f'<option value="{state}">{label}</option>' for state, label in _STATES.items())
    return (
        f'<main id="models"><h1>{xml(overview.summary(rows))}</h1>{caveats}{"".join(_common(counts))}'
        f'<h2>Models <span class="quiet">{overview.LEGEND}</span></h2><div class="tools">'
        '<input type="search" placeholder="Search models and blockers" aria-label="Search models">'
        f'<select aria-label="Filter models">{options}</select>'
        '<span class="count quiet" aria-live="polite"></span></div>'
        f'<div class="card"><table class="models"><thead><tr><th><button>Model</button></th>{head}'
        f"<th><button>Blockers</button></th></tr></thead>\n<tbody>{body}</tbody></table></div></main>\n"
    )


def _common(counts: Counter[str]) -> Iterator[str]:
    if not counts:
        return
    yield '<h2>Commonest blockers <span class="quiet">click one to list its models</span></h2>'
    yield '<div class="card common">'
    for number, (cause, count) in enumerate(counts.most_common(_MOST_COMMON)):
        yield (
            f'<button data-cause="{number}" aria-pressed="false"><span>{xml(cause)}</span>'
            f"{_bar(count / max(counts.values()), 'blocker')}<span>{counted(count, 'model')}</span></button>"
        )
    yield "</div>"


def _bar(share: float, style: str) -> str:
    return (
        f'<svg class="bar {style}" viewBox="0 0 1 1" preserveAspectRatio="none" aria-hidden="true">'
        f'<rect width="{share:.3f}" height="1"/></svg>'
    )


def _row(place: int, section: HtmlSection | Failure, ids: dict[str, int], columns: int) -> str:
    if isinstance(section, Failure):
        error = f'<td class="bad" colspan="{columns + 1}">{xml(section.error)}</td>'
        return f'<tr data-states="stopped" data-causes=""><td>{xml(section.path)}</td>{error}</tr>\n'
    row, causes = section.row, section.causes
    *counts, work = row.cells
    share = row.delegated_macs / row.macs if row.macs and not row.fails else 0
    cells = f'<td><a href="#model-{place}">{xml(row.path)}</a></td>'
    cells += "".join(f'<td class="number {cell.tone}">{xml(cell.text)}</td>' for cell in counts)
    bar = f"{_bar(share, 'first')}<span>{xml(work.text)}</span>"
    cells += f'<td class="number work" data-value="{share:.6f}">{bar}</td>'
    cells += f'<td class="quiet" data-value="{len(causes)}">{xml("; ".join(causes))}</td>'
    numbers = " ".join(str(ids[cause]) for cause in causes)
    return f'<tr data-states="{" ".join(_states(row))}" data-causes="{numbers}">{cells}</tr>\n'


def _states(row: overview.Row) -> Iterator[str]:
    is_stopped = row.fails or row.needs_custom_ops or any(cell.text == "refused" for cell in row.cells)
    if is_stopped:
        yield "stopped"
    if row.needs_flex:
        yield "flex"
    if not is_stopped and row.cpu_nodes < row.nodes:
        yield "partly" if row.cpu_nodes or row.needs_flex else "fully"
