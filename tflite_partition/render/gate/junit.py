"""JUnit XML: a test case for each model."""

from collections.abc import Sequence

from tflite_partition.gate.results import BREACH, Remark, Result
from tflite_partition.render.escape import xml
from tflite_partition.render.formats import View
from tflite_partition.render.gate.messages import sentence, tag, totals

_NAME = "tflite-partition"


def render(results: Sequence[Result], view: View) -> str:
    counts = totals(results)
    sums = f'tests="{len(results)}" failures="{counts["failed"]}" errors="{counts["unreadable"]}"'
    lines = [
        '<?xml version="1.0" encoding="UTF-8"?>',
        f'<testsuites name="{_NAME}" {sums}>',
        f'  <testsuite name="{_NAME} check" {sums} skipped="{counts["vanished"] + counts["unchecked"]}">',
        *(f'    <testcase classname="{_NAME}" name="{xml(r.path)}">{_body(r)}</testcase>' for r in results),
        "  </testsuite>",
        "</testsuites>",
    ]
    return "\n".join(lines) + "\n"


def _body(result: Result) -> str:
    if result.error is not None:
        return f'<error message="{xml(result.error)}">{xml(result.error)}</error>'
    if result.status not in ("passed", "failed"):
        return f'<skipped message="{_lines(result.findings)}"/>'
    body, breaches = "", result.breaches
    if breaches:  # most readers show only one failure of a case
        body = f'<failure message="{_lines(breaches[:1])}">{_lines(breaches)}</failure>'
    notes = [finding for finding in result.findings if finding.kind != BREACH]
    if notes := notes + [Remark("caveat", "", text) for text in dict.fromkeys(result.caveats)]:
        body += f"<system-out>{_lines(notes)}</system-out>"
    return body


def _lines(findings: Sequence[Remark]) -> str:
    return "\n".join(xml(f"{tag(finding)}: {sentence(finding)}") for finding in findings)
