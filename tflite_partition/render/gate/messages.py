"""The sentences that every format shares. They are not escaped yet."""

from collections import Counter
from collections.abc import Sequence

from tflite_partition.formatting import counted, shorten
from tflite_partition.gate.results import BREACH, IMPROVED, NEW, VANISHED, Culprit, Remark, Result
from tflite_partition.render.labels import NAME_WIDTH, listed, places

_MOST_EXPLAINED, _MOST_NAMED = 3, 20
_WHY_WIDTH = 240


def sentence(finding: Remark) -> str:
    most = _MOST_EXPLAINED if any(culprit.why for culprit in finding.culprits) else _MOST_NAMED
    culprits = listed([_culprit(each) for each in finding.culprits], most)
    return f"{finding.message} {culprits}".rstrip()


def _culprit(culprit: Culprit) -> str:
    where = f" at {places(culprit.nodes)}" if culprit.nodes else ""
    why = f" ({shorten(culprit.why, _WHY_WIDTH)})" if culprit.why else ""
    return shorten(culprit.op, NAME_WIDTH) + where + why


def tag(finding: Remark) -> str:
    return finding.policy if finding.kind == BREACH else finding.kind


def caveats(results: Sequence[Result]) -> list[str]:
    return list(dict.fromkeys(text for result in results for text in result.caveats))


def totals(results: Sequence[Result]) -> dict[str, int]:
    """Numbers of models, but for `breaches`."""
    statuses = Counter(result.status for result in results)
    kinds = Counter(kind for result in results for kind in {finding.kind for finding in result.findings})
    return {
        "models": len(results) - statuses[VANISHED],
        "passed": statuses["passed"],
        "failed": statuses["failed"],
        "unreadable": statuses["error"],
        "unchecked": statuses["unchecked"],
        "new": kinds[NEW],
        "improved": kinds[IMPROVED],
        "vanished": kinds[VANISHED],
        "breaches": sum(len(result.breaches) for result in results),
    }


def has_passed(results: Sequence[Result]) -> bool:
    return not any(result.status in ("failed", "error") for result in results)


def summary(results: Sequence[Result]) -> str:
    counts = totals(results)
    models, passed, breaches = (counts.pop(name) for name in ("models", "passed", "breaches"))
    parts = {name: f"{count:,} {name}" for name, count in counts.items() if count}
    if breaches:
        parts["failed"] += f" with {breaches:,} {'breach' if breaches == 1 else 'breaches'}"
    return ", ".join([f"Checked {counted(models, 'model')}: {passed:,} passed", *parts.values()]) + "."
