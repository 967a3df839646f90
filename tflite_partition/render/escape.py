"""Keeping text from a model or a path inert in each kind of markup."""

import re
from collections.abc import Iterable, Sequence

from tflite_partition.formatting import inert, printable

_XML = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;", '"': "&quot;", "'": "&#39;"})
# An underscore inside a word is no emphasis. The rest would make a link, a mention or an emoji on GitHub.
_MARKDOWN = r"[\\`*\[\]|~$]|(?<![^\W_])_|_(?![^\W_])"
_AUTOLINK = r"(?i)(@|#(?=\d)|:(?=//|\w+:)|www(?=\.))"
_BRACKET_COMMAND = r"#(?<=##)(?=\w*\[)"  # a search is far quicker with a literal first


def without_commands(document: str, format: str) -> str:
    """Respell what a CI runner would obey in a log. A parser of the format reads the same as before."""
    if format in ("json", "model-explorer"):
        return re.sub(_BRACKET_COMMAND, r"\\u0023", document) if "#" in document else document
    if format in ("html", "junit", "dot"):
        return re.sub(_BRACKET_COMMAND, "&#35;", document)
    return document if format == "github" else inert(document)


def xml(text: str) -> str:
    """For XML and HTML, in an element or a quoted attribute."""
    return printable(text).translate(_XML)


def markdown(text: str) -> str:
    """For running text or a table cell; not for a code span."""
    text = printable(text).replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    return re.sub(_AUTOLINK, r"\1&#8288;", re.sub(_MARKDOWN, r"\\\g<0>", text))


def markdown_table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [headings, ["---"] * len(headings), *rows]
    return "\n".join(f"| {' | '.join(map(markdown, line))} |" for line in lines)


def dot(text: str) -> str:
    """For the inside of a quoted Graphviz string, where entities are decoded too."""
    return printable(text).replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;")
