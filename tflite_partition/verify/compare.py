"""The comparison itself, which runs in the child process."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import chdir, contextmanager
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from tflite_partition.formatting import counted, shorten
from tflite_partition.verify.inputs import STYLES, Style, seeded
from tflite_partition.verify.job import INSTALL_ADVICE, Job, Trial, Verdict
from tflite_partition.verify.runtime import (
    RUNTIME_ERRORS,
    Runtime,
    Side,
    Unreadable,
    Values,
    find_runtime,
)

TURNS = 3  # lost state shows from the second
_REPEATS = 4  # of the original, before a difference is blamed on the result
_FLEX_ADVICE = "the model needs the Flex delegate; install a TensorFlow that has it (tensorflow-cpu 2.18.1)"
_NO_RUNTIME = f"no runtime is installed; {INSTALL_ADVICE}"

Announce = Callable[[Verdict], None]


class _Run(NamedTuple):
    trial: Trial
    turn: int
    inputs: Values
    outputs: Values


class _Stop(Exception):
    def __init__(self, verdict: Verdict) -> None:
        self.verdict = verdict


def compare(job: Job, announce: Announce) -> Verdict:
    """Before each step, `announce` gets the verdict that holds if the process dies in it."""
    runtime = find_runtime(job.needs_flex)
    if runtime is None:
        return Verdict("unverified", _FLEX_ADVICE if job.needs_flex else _NO_RUNTIME)
    verdict = _Comparison(job, runtime, False, announce).verdict()
    if verdict.kind != "identical" or not job.with_xnnpack:
        return verdict

    def given_cpu_kernels(second: Verdict) -> Verdict:
        if second.kind == "identical":
            return second._replace(detail=f"{verdict.detail} and with XNNPACK")
        if second.kind == "unverified":
            return verdict._replace(detail=f"{verdict.detail} only, because {second.detail}")
        return second

    second = _Comparison(job, runtime, True, lambda pending: announce(given_cpu_kernels(pending)))
    return given_cpu_kernels(second.verdict())


class _Comparison:
    def __init__(self, job: Job, runtime: Runtime, xnnpack: bool, announce: Announce) -> None:
        self.job, self.runtime, self.xnnpack, self.announce = job, runtime, xnnpack, announce
        self.kernels = "with XNNPACK" if xnnpack else "on the CPU kernels"

    def verdict(self) -> Verdict:
        try:
            style, runs = self.first_style_that_runs()
            compared = self.replay(runs, style)
        except _Stop as stop:
            return stop.verdict
        if not compared:
            return Verdict("unverified", "the model has no outputs to compare")
        what = f"{counted(compared, 'output')}, {TURNS} invokes each"
        return Verdict("identical", f"{what}, in {self.runtime.name} {self.kernels}")

    def first_style_that_runs(self) -> tuple[Style, list[_Run]]:
        errors = []
        for style in STYLES:
            try:
                return style, self.record(style)
            except RUNTIME_ERRORS as error:
                errors.append(_first_line(error))
        if self.job.needs_flex and "Select TensorFlow op(s)" in errors[0]:
            raise _Stop(Verdict("unverified", _FLEX_ADVICE))
        raise _Stop(Verdict("unverified", f"the original does not run {self.kernels}: {errors[0]}"))

    def record(self, style: Style) -> list[_Run]:
        self.announce(Verdict("unverified", f"the original crashes {self.runtime.name} {self.kernels}"))
        side, runs = Side(self.runtime, self.xnnpack, self.job.reads_inner_tensors), []
        with _in_empty_folder():
            for turn in range(TURNS):
                for trial in _restores_last(self.job.trials):
                    call = trial.original
                    inputs = {
                        wire: seeded(side.slot(call, tensor), style, turn, place)
                        for place, (wire, tensor) in enumerate(call.inputs)
                    }
                    runs.append(_Run(trial, turn, inputs, side.run(call, inputs)))
        return runs

    def replay(self, runs: Sequence[_Run], style: Style) -> int:
        """Return how many outputs were compared."""
        self.announce(Verdict("different", f"the result crashes {self.runtime.name} {self.kernels}"))
        side, compared = Side(self.runtime, self.xnnpack), set()
        with _in_empty_folder():
            for position, run in enumerate(runs):
                for wire, value in self.run_result(side, run):
                    compared.add((run.trial.label, wire))
                    if found := _difference(run.outputs[wire], value):
                        where = f"{wire} of {run.trial.label}"
                        self.require_repeatable(style, position, wire, run.outputs[wire], where)
                        when = f"at invoke {run.turn + 1} {self.kernels}"
                        raise _Stop(Verdict("different", f"{where} differs {when}: {found}"))
        return len(compared)

    def run_result(self, side: Side, run: _Run) -> Iterator[tuple[str, Any]]:
        """Yield each wire that the original wrote too."""
        wires = run.outputs | run.inputs
        for call in run.trial.result:
            try:
                outputs = side.run(call, wires)
            except RUNTIME_ERRORS as error:
                what = f"the result fails on {run.trial.label} {self.kernels}"
                raise _Stop(Verdict("different", f"{what}: {_first_line(error)}")) from None
            wires |= outputs
            yield from ((wire, value) for wire, value in outputs.items() if wire in run.outputs)

    def require_repeatable(self, style: Style, position: int, wire: str, value: Any, where: str) -> None:
        """Random ops without a seed, and memory that nothing writes, make a model differ from itself."""
        try:
            repeats = (self.record(style)[position].outputs[wire] for _ in range(_REPEATS))
            is_repeatable = not any(_difference(value, again) for again in repeats)
        except RUNTIME_ERRORS:
            is_repeatable = False
        if not is_repeatable:
            raise _Stop(Verdict("unverified", f"{where} changes from run to run of the original itself"))


def _restores_last(trials: Sequence[Trial]) -> list[Trial]:
    """A signature that restores a checkpoint needs the file that another saves."""
    return sorted(trials, key=lambda trial: any(word in trial.label.lower() for word in ("restore", "load")))


@contextmanager
def _in_empty_folder() -> Iterator[None]:
    """A model may write files, named by its seeded strings."""
    with TemporaryDirectory(dir=os.getcwd()) as folder, chdir(folder):
        yield


def _difference(expected: Any, actual: Any) -> str | None:
    if isinstance(actual, Unreadable) and not isinstance(expected, Unreadable):
        return "it is empty and cannot be read"
    is_text = expected.dtype.kind in "SO"
    if expected.shape != actual.shape or (expected.dtype != actual.dtype and not is_text):
        return f"it is {actual.dtype}{list(actual.shape)}, not {expected.dtype}{list(expected.shape)}"
    if is_text:
        unequal = int((expected != actual).sum())
    elif expected.tobytes() == actual.tobytes():
        return None
    else:
        bits = f"V{expected.itemsize}"
        unequal = int((expected.ravel().view(bits) != actual.ravel().view(bits)).sum())
    return f"{unequal:,} of {counted(expected.size, 'element')}" if unequal else None


def _first_line(error: BaseException) -> str:
    return shorten(str(error).strip().partition("\n")[0], 300) or type(error).__name__
