"""Workflow commands, which GitHub Actions shows as annotations on the files."""

import os
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tflite_partition.format.load.sources import split_member
from tflite_partition.formatting import inert, printable
from tflite_partition.gate.paths import relative, repository_root
from tflite_partition.gate.results import BREACH, Result
from tflite_partition.render.formats import View
from tflite_partition.render.gate.messages import caveats, sentence, summary, tag

_MESSAGE = {ord("%"): "%25", ord("\r"): "%0D", ord("\n"): "%0A"}
_PROPERTY = _MESSAGE | {ord(":"): "%3A", ord(","): "%2C"}
_MOST_SHOWN = 10  # of each level in one step; GitHub drops the others without a word


class _Annotation(NamedTuple):
    label: str
    message: str  # the log shows it alone, so it names the path too
    path: str = ""


def render(results: Sequence[Result], view: View) -> str:
    errors: list[_Annotation] = []
    notices: list[_Annotation] = []
    for result in results:
        if result.error is not None:
            errors.append(_Annotation("error", f"{result.path}: {result.error}", result.path))
        for finding in result.findings:
            annotation = _Annotation(tag(finding), f"{result.path}: {sentence(finding)}", result.path)
            (errors if finding.kind == BREACH else notices).append(annotation)
    warnings = [_Annotation("caveat", text) for text in caveats(results)]
    lines = [*_lines("notice", notices), *_lines("warning", warnings), *_lines("error", errors)]
    return "\n".join([*lines, summary(results)]) + "\n"


def _lines(level: str, annotations: Sequence[_Annotation]) -> Iterator[str]:
    shown = annotations if len(annotations) <= _MOST_SHOWN else annotations[: _MOST_SHOWN - 1]
    yield from (_command(level, each) for each in shown)
    if others := annotations[len(shown) :]:
        message = f"{len(others):,} more are in the log, since GitHub shows only {_MOST_SHOWN} {level}s."
        yield _command(level, _Annotation("summary", message))
        yield from (inert(printable(f"{each.label}: {each.message}")) for each in others)


def _command(level: str, annotation: _Annotation) -> str:
    file = printable(_from_root(annotation.path)).translate(_PROPERTY) if annotation.path else ""
    place = f"file={file}," if file and inert(file) == file else ""
    message = inert(printable(annotation.message)).translate(_MESSAGE)
    return f"::{level} {place}title=tflite-partition {annotation.label}::{message}"


def _from_root(path: str) -> str:
    """GitHub finds a file only by its path from the repository's root, whatever the working folder."""
    file = split_member(path)[0]
    root = repository_root(os.curdir) or repository_root(os.path.dirname(file))
    return relative(file, root or os.environ.get("GITHUB_WORKSPACE") or os.curdir)
