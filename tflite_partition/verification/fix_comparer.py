"""A comparer that holds the result to a tolerance, and remembers the largest error."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from tflite_partition.verification.comparer import Announce, Comparer, Tell
from tflite_partition.verification.inputs import INFINITIES, nudged
from tflite_partition.verification.job import FixTerms, Job, Key
from tflite_partition.verification.recording import Run, in_empty_folder
from tflite_partition.verification.runtime import RUNTIME_ERRORS, Interpreters, Runtime, Values
from tflite_partition.verification.session import Session
from tflite_partition.verification.tolerance import Gap, gap, mismatch

# Shares of an input's value, each tried in both directions. The coarse ones move an 8-bit tensor by a step.
_NUDGES = (*[1e-6] * 4, *[1e-5] * 12)
_COARSE_NUDGES = (*[1e-3] * 4, *[1e-2] * 12)


class FixComparer(Comparer):
    def __init__(self, job: Job, terms: FixTerms, runtime: Runtime, announce: Announce, tell: Tell) -> None:
        super().__init__(job, runtime, announce)
        self.terms, self.tell = terms, tell
        self.has_original = True  # not where its values come from another runtime
        self.worst: Gap | None = None
        self.passed_over_nan = self.passed_over_unsteady = self.passed_over_ties = False
        self._nudged_runs: Sequence[Run] = ()
        self._nudged_outputs: list[list[Values]] = []
        self._outputs = {(trial.label, wire) for trial in job.trials for wire, _ in trial.original.outputs}
        self._is_against_own_kernels = True

    def difference(
        self, session: Session, runs: Sequence[Run], position: int, wire: str, actual: Any, other: Any
    ) -> str | None:
        run = runs[position]
        key, expected = (run.trial.label, wire), run.outputs[wire]
        is_inner = key not in self._outputs
        if is_inner and actual.size == expected.size:
            actual = actual.reshape(expected.shape)  # a fix may merge axes
        self._is_against_own_kernels = other is not None or not session.xnnpack
        if why := mismatch(expected, actual):
            is_moving = (mismatch(expected, each[position][wire]) for each in self._nudged(runs))
            return None if is_inner or any(is_moving) else why
        self.compared.add(key)
        if key in self.terms.random:
            return None
        if other is None and (session.xnnpack or not self.has_original):
            other = expected
        if run.step.pattern == INFINITIES and expected.dtype.kind in "fc":
            other = expected  # kernels clamp infinities at different points, so only finite elements count
        found, moved = self._gap(key, expected, actual, other), []
        for outputs in () if found.is_within or is_inner else self._nudged(runs):
            if mismatch(expected, outputs[position][wire]):
                return None
            moved.append(outputs[position][wire])
            if (found := self._gap(key, expected, actual, other, moved)).is_within:
                break
        if not found.is_within and key in self.terms.unordered and (run.step.level or run.step.pattern):
            self.passed_over_ties = True  # such inputs saturate the scores, or make them equal
            return None
        if not (found.is_within and (is_inner or moved)) and (
            not self.worst or found.severity > self.worst.severity
        ):
            self.worst = found
            self.tell(gap=found)
        self.passed_over_unsteady |= bool(moved) and found.is_within
        if expected.dtype.kind in "fc" and not (session.xnnpack or run.step.pattern):
            self.passed_over_nan |= bool((np.isnan(expected) & ~np.isnan(actual)).any())
        return None if found.is_within else f"the error is {found}"

    def _nudged(self, runs: Sequence[Run]) -> Iterator[list[Values]]:
        """The outputs of the same invokes on the CPU kernels, for ever other nudges of the inputs.

        Where the original cannot run, the result stands in for it: the two have agreed in TensorFlow.
        """
        if self._nudged_runs is not runs:
            self._nudged_runs, self._nudged_outputs = runs, []
        shares = _COARSE_NUDGES if self.terms.has_8_bit_tensors else _NUDGES
        for seed, share in enumerate(shares if self.terms.rounds else ()):
            if seed == len(self._nudged_outputs):
                self._nudged_outputs.append(self._run_nudged(runs, seed, share))
            if outputs := self._nudged_outputs[seed]:
                yield outputs

    def _run_nudged(self, runs: Sequence[Run], seed: int, share: float) -> list[Values]:
        side, found = Interpreters(self.runtime, False, narrows=True), []
        with in_empty_folder():
            for run in runs:
                call = run.trial.original if self.has_original else run.trial.result[0]
                inputs = {
                    wire: nudged(run.inputs[wire], seed, share, side.slot(call, tensor).is_quantized)
                    for wire, tensor in call.inputs
                }
                try:
                    found.append(side.run(call, inputs))
                except RUNTIME_ERRORS:
                    return []
        return found

    def are_distinct(self, key: Key, one: Any, another: Any, margin: float = 1) -> bool:
        if mismatch(one, another):
            return True
        if key in self.terms.random:
            return False
        if one.dtype.kind in "fc":
            another = np.where(np.isnan(another), one, another)  # a NaN is not compared, so it shows nothing
        return self._gap(key, one, another, None).severity > margin

    def require_repeatable(self, session: Session, position: int, run: Run, wire: str) -> None:
        if self.has_original:
            session = session if self._is_against_own_kernels else session._replace(xnnpack=False)
            super().require_repeatable(session, position, run, wire)

    def _gap(self, key: Key, expected: Any, actual: Any, other: Any, moved: Sequence[Any] = ()) -> Gap:
        is_quantized = self.terms.rounds and (key in self.terms.quantized or key not in self._outputs)
        return gap(self.terms, is_quantized, expected, actual, other, moved)
