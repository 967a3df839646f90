"""The page around the models: its head, the zoo's table, and the script."""

from base64 import b64encode
from collections.abc import Iterable, Iterator, Sequence
from hashlib import sha256
from importlib.resources import files

from tflite_partition.format.load.sources import Failure
from tflite_partition.render import overview
from tflite_partition.render.escape import xml
from tflite_partition.render.formats import View
from tflite_partition.render.html.model import HtmlSection


def document(sections: Iterable[HtmlSection | Failure], view: View) -> Iterator[str]:
    found = list(sections)
    rows = [each.row if isinstance(each, HtmlSection) else each for each in found]
    is_zoo = len(found) != 1 or isinstance(found[0], Failure)
    style, script = (
        files(__package__).joinpath(name).read_text("utf-8") for name in ("report.css", "report.js")
    )
    # Nothing but our own style and script may run or load, whatever a name holds.
    policy = f"default-src 'none'; style-src {_hash(style)}; script-src {_hash(script)}"
    yield (
        '<!DOCTYPE html>\n<html lang="en"><head><meta charset="utf-8">\n'
        f'<meta http-equiv="Content-Security-Policy" content="{policy}">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f"<title>{xml(overview.summary(rows) if is_zoo else rows[0].path)} - tflite-partition</title>\n"
        f"<style>{style}</style></head><body>\n"
    )
    if is_zoo:
        yield _zoo(rows)
    back = '<a class="back" href="#models">&larr; All models</a>' if is_zoo else ""
    hidden = " hidden" if is_zoo else ""
    for place, each in enumerate(found):
        if isinstance(each, HtmlSection):
            yield f'<main id="model-{place}"{hidden}>{back}{each.body}</main>\n'
    yield f"<script>{script}</script></body></html>\n"


def _hash(source: str) -> str:
    return f"'sha256-{b64encode(sha256(source.encode()).digest()).decode()}'"


def _zoo(rows: Sequence[overview.Row | Failure]) -> str:
    headings, lines = overview.headings(rows), []
    for place, row in enumerate(rows):
        if isinstance(row, Failure):
            cells = f'<td>{xml(row.path)}</td><td class="bad" colspan="{len(headings)}">{xml(row.error)}</td>'
        else:
            cells = f'<td><a href="#model-{place}">{xml(row.path)}</a></td>'
            cells += "".join(f'<td class="number {cell.tone}">{xml(cell.text)}</td>' for cell in row.cells)
        lines.append(f"<tr>{cells}</tr>\n")
    head = "".join(f'<th class="number">{xml(heading)}</th>' for heading in headings)
    return (
        f'<main id="models"><h1>{xml(overview.summary(rows))}</h1><p class="quiet">{overview.LEGEND}</p>'
        '<div class="tools">'
        '<input type="search" placeholder="Search models" aria-label="Search models"></div>'
        f'<div class="card"><table><thead><tr><th>Model</th>{head}</tr></thead>\n'
        f"<tbody>{''.join(lines)}</tbody></table></div></main>\n"
    )
