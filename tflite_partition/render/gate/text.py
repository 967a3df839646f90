"""One line for each finding, never wrapped, so that a log can be searched. What fails comes last."""

from collections.abc import Sequence

from tflite_partition.gate.results import BREACH, IMPROVED, Result
from tflite_partition.render.formats import View
from tflite_partition.render.gate.messages import caveats, has_passed, sentence, summary, tag
from tflite_partition.render.terminal import Line, clean, paint


def render(results: Sequence[Result], view: View) -> str:
    def line(path: str, label: str, style: str, text: str) -> Line:
        return [(clean(path, view), "bold"), (": ", ""), (label, style), (f": {clean(text, view)}", "")]

    notes, failures = [], []
    for result in results:
        if result.error is not None:
            failures.append(line(result.path, "error", "bold red", result.error))
        for finding in result.findings:
            if finding.kind == BREACH:
                failures.append(line(result.path, tag(finding), "bold red", sentence(finding)))
            else:
                style = "green" if finding.kind == IMPROVED else "yellow"
                notes.append(line(result.path, tag(finding), style, sentence(finding)))
    notes += [[("caveat", "yellow"), (f": {clean(text, view)}", "")] for text in caveats(results)]
    last = [(summary(results), "bold green" if has_passed(results) else "bold red")]
    return paint([*notes, *failures, last], view)
