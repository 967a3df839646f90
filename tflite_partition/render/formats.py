"""The report formats. Each module turns a model into a section, and the sections into a document."""

from collections.abc import Iterable, Iterator
from functools import cache
from importlib import import_module
from typing import Any, NamedTuple, Protocol, cast

from tflite_partition.analysis.report import Report

FORMATS = ("text", "json", "markdown", "html", "dot", "model-explorer")
READABLE = ("text", "markdown", "html")
SUFFIXES = {
    "": "text", ".txt": "text", ".log": "text", ".json": "json", ".md": "markdown", ".markdown": "markdown",
    ".html": "html", ".htm": "html", ".dot": "dot", ".gv": "dot",
}  # fmt: skip


class View(NamedTuple):
    verbose: bool = False
    one_source: bool = True  # a bundle may still hold several models
    width: int = 80
    unicode: bool = True
    colour: bool = False


class Format(Protocol):
    def section(self, report: Report, view: View) -> Any:
        """May run in another process, so the result is picklable."""

    def document(self, sections: Iterable[Any], view: View) -> Iterator[str]:
        """A model that could not be read comes as a `Failure`."""


@cache
def load_format(name: str) -> Format:
    return cast(Format, import_module(f"tflite_partition.render.{name.replace('-', '_')}"))
