"""`fix --verify`: compare the result with the original, and on a miss name the rewrite to blame."""

import os
from collections.abc import Callable
from math import isfinite
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

from tflite_partition.analysis.fix_summary import layers_of
from tflite_partition.cli.verdict import require_passed
from tflite_partition.draft.graph import Draft
from tflite_partition.format.load.sources import load_one
from tflite_partition.format.save import save
from tflite_partition.graph.model import Model
from tflite_partition.rewrite.result import FixResult
from tflite_partition.rewrite.search import first_faulty_step

if TYPE_CHECKING:
    from tflite_partition.verify.fix import FixVerdict


class FixVerifier:
    """Called with the written model, once `result` is set. Returns the note to print, or raises."""

    result: FixResult
    _verdict: "FixVerdict"

    def __init__(self, inputs: str | None, step: Callable[[str], None]) -> None:
        self._inputs, self._step = inputs, step

    def __call__(self, written: Model) -> str:
        self._step("Verifying")
        verdict = self._verdict = self._compare(written, timed=True)
        blame = self._blame() if verdict.kind == "different" else ""
        require_passed(verdict.kind, verdict.detail + blame)
        if verdict.seconds_before is None or verdict.seconds_after is None:
            return f"Verified: {verdict.detail}."
        before, after = _milliseconds(verdict.seconds_before), _milliseconds(verdict.seconds_after)
        times = f"An invoke took {before} of CPU time, and now takes {after} ({verdict.timed_on})"
        return f"Verified: {verdict.detail}. {times}."

    def to_dict(self) -> dict[str, Any]:
        fields = self._verdict._asdict()
        return {
            key: None if isinstance(each, float) and not isfinite(each) else each
            for key, each in fields.items()
        }

    def _compare(self, written: Model, timed: bool) -> "FixVerdict":
        from tflite_partition.verify.fix import verify_fix

        return verify_fix(self.result.before.model, written, inputs=self._inputs, timed=timed)

    def _blame(self) -> str:
        self._step("Looking for the first rewrite that differs")
        step = self.result.attempt and first_faulty_step(self.result.attempt, self._differs)
        if not step:
            return ""
        ids = ", then ".join(dict.fromkeys(rule.id for rule, _ in step.uses))
        layers = layers_of(tensor for _, tensor in step.uses)
        return f". The first rewrite that differs is {ids}" + (
            f", in {layers[0]}" if len(layers) == 1 else ""
        )

    def _differs(self, draft: Draft) -> bool:
        with TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            path = os.path.join(folder, "partial.tflite")
            with open(path, "wb") as file:
                save(draft, file)
            return self._compare(load_one(path), timed=False).kind == "different"


def _milliseconds(seconds: float) -> str:
    return f"{1000 * seconds:.3g} ms" if seconds < 0.1 else f"{1000 * seconds:,.0f} ms"
