"""What `verify` found, as text and as JSON."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator

from tflite_partition.format.load.sources import Failure
from tflite_partition.formatting import counted, shorten
from tflite_partition.render.document import (
    BAD,
    GOOD,
    MIXED,
    Block,
    DataTable,
    Header,
    Headline,
    Item,
    Listing,
)
from tflite_partition.render.formats import View
from tflite_partition.render.labels import NAME_WIDTH
from tflite_partition.render.text import as_text
from tflite_partition.verification.results import Measures, TargetRun, Verification, as_share

SCHEMA_VERSION = 1
_MOST_OUTPUTS = 8
_TONES = {"agrees": GOOD, "differs": BAD, "fails": BAD, "unverified": MIXED}


def verification_json(results: Iterable[Verification | Failure]) -> Iterator[str]:
    yield f'{{"schema_version": {SCHEMA_VERSION}, "models": ['
    for place, each in enumerate(results):
        entry = (
            {"path": each.path, "error": each.error, "runs": []}
            if isinstance(each, Failure)
            else each.to_dict()
        )
        yield f"{',' if place else ''}\n{json.dumps(entry, allow_nan=False)}"
    yield "\n]}\n"


def verification_text(
    results: Iterable[Verification | Failure], view: View, shows_outputs: bool
) -> Iterator[str]:
    """Errors are on standard error already."""
    statuses: Counter[str] = Counter()
    for each in results:
        if isinstance(each, Failure):
            statuses["unreadable"] += 1
            continue
        yield ("\n" if statuses else "") + as_text(list(_blocks(each, shows_outputs)), view)
        statuses[each.status] += 1
    if statuses.total() > 1:
        words = {"agrees": "agreeing", "differs": "differing", "fails": "failing"}
        counts = ", ".join(f"{count:,} {words.get(status, status)}" for status, count in statuses.items())
        yield f"\n{counted(statuses.total(), 'model')}: {counts}\n"


def _blocks(found: Verification, shows_outputs: bool) -> Iterator[Block]:
    verdicts = [
        line
        for run in found.runs
        for line in _lines(run, run is found.runs[0] or run.first_bad != found.runs[0].first_bad)
    ]
    yield Header(found.path, verdicts)
    for run in found.runs:
        if run.outputs and (shows_outputs or (run.status == "differs" and run is found.runs[0])):
            worst = sorted(run.outputs.items(), key=lambda item: -item[1].distance)[:_MOST_OUTPUTS]
            rows = [[*_cells(each), shorten(name, NAME_WIDTH)] for name, each in worst]
            yield DataTable(
                ("Largest error", "Of the range", "Cosine", "Same top", f"Output on {run.delegate}"),
                rows,
                ">>>><",
            )
    cures = dict.fromkeys(run.cure for run in found.runs if run.cure)
    items = [
        Item("Rewrite the file", [], command=cure) if cure.startswith("tflite-partition ") else Item(cure, [])
        for cure in cures
    ]
    yield Listing("What to do", items)


def _lines(run: TargetRun, shows_node: bool) -> Iterator[Headline]:
    tone = MIXED if run.simulated and run.status == "agrees" else _TONES[run.status]
    yield Headline(run.summary, tone)
    if (bad := run.first_bad) and shows_node:
        yield Headline(bad.sentence)
    yield from (Headline(note) for note in run.notes if not (bad and note.rstrip(".") in bad.cause))


def _cells(found: Measures) -> list[str]:
    return [
        f"{found.largest_error:.3g}",
        as_share(found.distance),
        "-" if found.cosine is None else f"{found.cosine:.5f}",
        "-" if found.top_agreement is None else f"{found.top_agreement:.1%}",
    ]
