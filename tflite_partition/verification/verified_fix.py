"""`fix` with verification: it leaves out a rewrite that makes the model worse, and runs again."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from functools import partial
from itertools import count
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from tflite_partition.analysis.fix_summary import layers_of
from tflite_partition.draft.graph import Draft
from tflite_partition.format.load.sources import load_one
from tflite_partition.format.save import save
from tflite_partition.graph.model import Model
from tflite_partition.graph.schema import DType
from tflite_partition.rewrite.catalog import FLEX_RULES, RULES
from tflite_partition.rewrite.request import FixRequest
from tflite_partition.rewrite.result import FixResult, fix_model
from tflite_partition.rewrite.search import first_faulty_step
from tflite_partition.verification.fix import FixVerdict, verify_fix
from tflite_partition.verification.reference import given_inputs
from tflite_partition.verification.results import TargetRun, finite_fields
from tflite_partition.verification.targets import Verifier

_MOST_ROUNDS = 4  # each bisects the rewrites; after that, all that only gain nodes are left out


class VerifiedFix(NamedTuple):
    result: FixResult
    request: FixRequest  # with the rewrites that were left out
    verdict: FixVerdict | None  # against the original on the CPU; None for a copy
    runs: Sequence[TargetRun]  # of the result, on the target
    left_out: Sequence[str]  # a sentence for each rewrite

    @property
    def problems(self) -> list[str]:
        """What running showed. The summary has the report's predictions."""
        bad = (run for run in self.runs if run.is_bad and not (run.simulated and run.distance is None))
        return [
            " ".join([f"{run.summary}.", *(run.notes[:1] if run.status == "fails" else ())]) for run in bad
        ]

    def to_dict(self) -> dict[str, Any]:
        verdict = self.verdict or FixVerdict("identical", "it is a copy")
        return finite_fields(verdict._asdict()) | {
            "runs": [run.to_dict() for run in self.runs],
            "left_out": list(self.left_out),
        }


def verified_fix(
    model: Model,
    request: FixRequest,
    inputs: str | None = None,
    progress: Callable[[str], None] = lambda _: None,
    timed: bool = False,
) -> VerifiedFix:
    """If the verdict is still `different`, no rewrite was to blame, and the result must not be used."""
    with closing(Verifier(progress)) as verifier, TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        return _Rounds(model, inputs, verifier, folder, timed).run(request)


class _Rounds:
    def __init__(
        self, model: Model, inputs: str | None, verifier: Verifier, folder: str, timed: bool
    ) -> None:
        self._model, self._inputs, self._verifier, self._timed = model, inputs, verifier, timed
        self._paths = (os.path.join(folder, f"{number}.tflite") for number in count())
        self._before: Sequence[TargetRun] | None = None

    def run(self, request: FixRequest) -> VerifiedFix:
        left_out: list[str] = []
        for turn in count():
            result = fix_model(self._model, request, self._verifier.progress)
            if result.draft is None or result.attempt is None:
                return VerifiedFix(result, request, None, self._original_runs(request), left_out)
            self._verifier.progress("Verifying")
            with self._written(result.draft) as written:
                verdict = verify_fix(self._model, written, inputs=self._inputs, timed=self._timed)
                is_different = verdict.kind == "different"
                runs = [] if is_different else self._runs(written, request)
            worse = None if is_different else self._worse(runs, request)
            if not (is_different or worse) or turn > _MOST_ROUNDS:
                break
            self._verifier.progress("Looking for the rewrite that is to blame")
            step = (
                first_faulty_step(result.attempt, partial(self._is_bad, request, is_different))
                if turn < _MOST_ROUNDS
                else None
            )
            why = worse.summary if worse else verdict.detail
            if step:
                rules, layers = {step.uses[0][0]}, layers_of(tensor for _, tensor in step.uses)
                where = f", in {layers[0]}," if len(layers) == 1 else ""
                left_out.append(f"The rewrite {step.uses[0][0].id}{where} was left out. With it: {why}.")
            else:
                rules = {rule for rule in RULES if rule.id not in FLEX_RULES}
                left_out.append(f"All rewrites but those of Flex ops were left out. With them: {why}.")
            if rules <= request.left_out:
                left_out.pop()
                break
            request = request._replace(left_out=request.left_out | rules)
        return VerifiedFix(result, request, verdict, runs, left_out)

    def _is_bad(self, request: FixRequest, on_cpu: bool, draft: Draft) -> bool:
        with self._written(draft) as written:
            if on_cpu:
                return verify_fix(self._model, written, inputs=self._inputs, timed=False).kind == "different"
            return self._worse(self._runs(written, request), request) is not None

    def _worse(self, runs: Sequence[TargetRun], request: FixRequest) -> TargetRun | None:
        """A bad run, on a target where the original has none."""
        if not (bad := [run for run in runs if run.is_bad]):
            return None
        was_bad = {run.delegate for run in self._original_runs(request) if run.is_bad}
        return next((run for run in bad if run.delegate not in was_bad), None)

    def _original_runs(self, request: FixRequest) -> Sequence[TargetRun]:
        if self._before is None:
            self._before = self._runs(self._model, request)
        return self._before

    def _runs(self, model: Model, request: FixRequest) -> Sequence[TargetRun]:
        """The comparison with the original covers XNNPACK and Flex already."""
        targets = [each for each in request.targets if each.runs_on != "xnnpack"]
        targets = [each for each in targets if each.runs_on or each.compute_type == DType.FLOAT16]
        if not targets:
            return []
        given = given_inputs(self._inputs, self._model, model) if self._inputs else None
        return self._verifier.verify(model, targets, given, names_node=False).runs

    @contextmanager
    def _written(self, draft: Draft) -> Iterator[Model]:
        path = next(self._paths)
        with open(path, "wb") as file:
            save(draft, file)
        written = load_one(path)
        yield written._replace(path=self._model.path) if written.external_files else written
        with suppress(OSError):  # Windows removes no file that is mapped
            os.remove(path)
