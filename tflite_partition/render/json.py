"""The JSON report, one model to a line. report.schema.json describes it."""

import json
from collections.abc import Iterable, Iterator

from tflite_partition.analysis.entry import JsonObject, model_entry
from tflite_partition.analysis.report import Report
from tflite_partition.format.load.sources import Failure
from tflite_partition.render.formats import View

SCHEMA_VERSION = 1
_encode = json.JSONEncoder(check_circular=False, allow_nan=False).encode


def section(report: Report, view: View) -> str:
    return _encode(model_entry(report))


def document(sections: Iterable[str | Failure], view: View) -> Iterator[str]:
    """Yields whole lines, so that errors and the progress bar do not land inside one."""
    line = f'{{"schema_version": {SCHEMA_VERSION}, "models": ['
    separator = ""
    for each in sections:
        yield f"{line}{separator}\n"
        line, separator = _encode(_failure(each)) if isinstance(each, Failure) else each, ","
    yield f"{line}\n]}}\n"


def _failure(failure: Failure) -> JsonObject:
    return {"path": failure.path, "error": failure.error, "delegates": [], "failures": [], "subgraphs": []}
