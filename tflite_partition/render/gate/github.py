"""Workflow commands, which GitHub Actions shows as annotations on the files."""

from collections.abc import Sequence

from tflite_partition.format.load.sources import split_member
from tflite_partition.formatting import printable
from tflite_partition.gate.results import BREACH, Result
from tflite_partition.render.formats import View
from tflite_partition.render.gate.messages import sentence, summary, tag

_MESSAGE = {ord("%"): "%25", ord("\r"): "%0D", ord("\n"): "%0A"}
_PROPERTY = _MESSAGE | {ord(":"): "%3A", ord(","): "%2C"}


def render(results: Sequence[Result], view: View) -> str:
    lines = []
    for result in results:
        if result.error is not None:
            lines.append(_command("error", result.path, "error", result.error))
        for finding in result.findings:
            level = "error" if finding.kind == BREACH else "notice"
            lines.append(_command(level, result.path, tag(finding), sentence(finding)))
    return "\n".join([*lines, summary(results)]) + "\n"


def _command(level: str, path: str, label: str, text: str) -> str:
    file = printable(split_member(path)[0].removeprefix("./")).translate(_PROPERTY)
    message = printable(f"{path}: {text}").translate(_MESSAGE)  # the log shows the message alone
    return f"::{level} file={file},title=tflite-partition {label}::{message}"
