"""Markdown for a pull request or a job summary."""

from collections.abc import Sequence

from tflite_partition.gate.results import BREACH, Result
from tflite_partition.render.escape import markdown
from tflite_partition.render.formats import View
from tflite_partition.render.gate.messages import caveats, has_passed, sentence, summary, tag

# GitHub takes comments of up to 65,536 characters.
_FAILURE_CHARACTERS, _NOTE_CHARACTERS = 45_000, 15_000


def render(results: Sequence[Result], view: View) -> str:
    failures: list[str] = []
    notes: list[str] = []
    for result in results:
        if result.error is not None:
            failures.append(_row(result.path, "error", result.error))
        for finding in result.findings:
            rows = failures if finding.kind == BREACH else notes
            rows.append(_row(result.path, tag(finding), sentence(finding)))
    blocks = [f"### tflite-partition check {'passed' if has_passed(results) else 'failed'}", summary(results)]
    blocks += [f"**Caveat:** {markdown(text)}" for text in caveats(results)]
    if failures:
        blocks.append(_table("Policy", failures, _FAILURE_CHARACTERS))
    if notes:
        table = _table("Note", notes, _NOTE_CHARACTERS)
        blocks.append(f"<details><summary>Notes ({len(notes):,})</summary>\n\n{table}\n\n</details>")
    return "\n\n".join(blocks) + "\n"


def _row(*cells: str) -> str:
    return f"| {' | '.join(map(markdown, cells))} |"


def _table(heading: str, rows: Sequence[str], room: int) -> str:
    lines = [_row("Model", heading, "Finding"), "|---|---|---|"]
    for shown, row in enumerate(rows):
        room -= len(row) + 1
        if room < 0:
            lines += ["", f"{len(rows) - shown:,} more are left out; the other formats list them all."]
            break
        lines.append(row)
    return "\n".join(lines)
