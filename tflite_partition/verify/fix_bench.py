"""A bench that holds the result to a tolerance, and remembers the largest error."""

from typing import Any

import numpy as np

from tflite_partition.verify.bench import Announce, Bench, Tell
from tflite_partition.verify.job import FixTerms, Job, Key
from tflite_partition.verify.recording import Run
from tflite_partition.verify.runtime import Runtime
from tflite_partition.verify.session import Session
from tflite_partition.verify.tolerance import Gap, gap, mismatch


class FixBench(Bench):
    def __init__(self, job: Job, terms: FixTerms, runtime: Runtime, announce: Announce, tell: Tell) -> None:
        super().__init__(job, runtime, announce)
        self.terms, self.tell = terms, tell
        self.has_original = True  # not where its values come from another runtime
        self.worst: Gap | None = None
        self.passed_over_nan = False
        self._outputs = {(trial.label, wire) for trial in job.trials for wire, _ in trial.original.outputs}
        self._is_against_own_kernels = True

    def difference(self, session: Session, key: Key, expected: Any, actual: Any, other: Any) -> str | None:
        is_inner = key not in self._outputs
        if is_inner and actual.size == expected.size:
            actual = actual.reshape(expected.shape)  # a fix may merge axes
        if why := mismatch(expected, actual):
            return None if is_inner else why
        self.compared.add(key)
        if key in self.terms.random:
            return None
        self._is_against_own_kernels = other is not None or not session.xnnpack
        if other is None and (session.xnnpack or not self.has_original):
            other = expected
        found = self._gap(key, expected, actual, other)
        if not (is_inner and found.is_within) and (not self.worst or found.severity > self.worst.severity):
            self.worst = found
            self.tell(gap=found)
        if expected.dtype.kind in "fc" and not session.xnnpack:
            self.passed_over_nan |= bool((np.isnan(expected) & ~np.isnan(actual)).any())
        return None if found.is_within else f"the error is {found}"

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

    def _gap(self, key: Key, expected: Any, actual: Any, other: Any) -> Gap:
        is_quantized = key in self.terms.quantized or key not in self._outputs
        return gap(self.terms, is_quantized, expected, actual, other)
