"""Lines of styled text for a terminal. rich measures, wraps and colours them."""

import re
from collections.abc import Iterable, Sequence
from functools import cache
from typing import TYPE_CHECKING

from tflite_partition.formatting import printable
from tflite_partition.render.formats import View

if TYPE_CHECKING:  # `delegates --format json` imports this module, and needs no rich
    from rich.console import Console

Span = tuple[str, str]  # text, and a rich style
Line = list[Span]

_ASCII = str.maketrans({"×": "x", "→": "->", "█": "#", "▓": "=", "▒": "%", "░": "+", "·": "."})
_GAP = "  "
_BEFORE_COUNT = re.compile(r" (?=[×x]\d)")
_GLUE = "\ue000"  # one cell wide, no space to rich, and never in clean text


def open_console(stderr: bool = False) -> "Console":
    """The one way to a console: it reads no markup, since names come from models."""
    from rich.console import Console

    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


_layout_console = cache(open_console)


def cells(text: str) -> int:
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)


def clean(text: str, view: View) -> str:
    text = printable(text)
    return text if view.unicode else text.translate(_ASCII).encode("ascii", "backslashreplace").decode()


def wrap(text: str, width: int) -> list[str]:
    """Break at spaces, so that a flag can be copied; a count stays with its op."""
    if cells(text) <= width:
        return [text]
    from rich.text import Text

    lines = Text(_BEFORE_COUNT.sub(_GLUE, text)).wrap(_layout_console(), width, overflow="fold")
    return [line.plain.rstrip().replace(_GLUE, " ") for line in lines]


def paragraph(text: str, view: View, style: str = "", lead: str = "", hang: int | None = None) -> list[Line]:
    """`lead` begins the first line, and the others are indented by `hang` (by default, to match it)."""
    lead = clean(lead, view)
    indent = " " * (len(lead) if hang is None else hang)
    lines = wrap(clean(text, view), max(view.width - max(len(lead), len(indent)), 20))
    return [[(indent if place else lead, ""), (line, style)] for place, line in enumerate(lines)]


def table(rows: Sequence[Sequence[Span]], aligns: str, view: View, indent: str = "") -> list[list[Line]]:
    """Return each row's lines. `aligns` has `<` or `>` for each column, and the last column wraps."""
    rows = [[(clean(text, view), style) for text, style in row] for row in rows]
    widths = [max(cells(row[column][0]) for row in rows) for column in range(len(aligns) - 1)]
    margin = len(indent) + sum(widths) + len(_GAP) * len(widths)
    laid_out = []
    for *fixed, (last, last_style) in rows:
        line: Line = [(indent, "")]
        for (text, style), width, align in zip(fixed, widths, aligns, strict=False):
            padding = " " * (width - cells(text))
            line.append(((text + padding if align == "<" else padding + text) + _GAP, style))
        first, *others = wrap(last, max(view.width - margin, 12))
        laid_out.append(
            [[*line, (first, last_style)], *([(" " * margin, ""), (o, last_style)] for o in others)]
        )
    return laid_out


def paint(lines: Iterable[Line], view: View) -> str:
    if not view.colour:
        return "".join("".join([text for text, _ in line]).rstrip() + "\n" for line in lines)
    from rich.color import ColorSystem
    from rich.style import Style

    def coloured(text: str, style: str) -> str:
        return Style.parse(style).render(text, color_system=ColorSystem.STANDARD) if style else text

    return "".join("".join([coloured(*span) for span in line]).rstrip() + "\n" for line in lines)
