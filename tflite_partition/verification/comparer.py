"""One runtime, on which the original is recorded and the result is held against the recording."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from tflite_partition.formatting import shorten
from tflite_partition.verification.difference import unequal_bits
from tflite_partition.verification.inputs import GIVEN
from tflite_partition.verification.job import FLEX_ADVICE, INSTALL_ADVICE, Job, Key, Verdict
from tflite_partition.verification.recording import Run, in_empty_folder, record, replay
from tflite_partition.verification.runtime import (
    RUNTIME_ERRORS,
    Interpreters,
    Runtime,
    find_runtime,
    first_line,
)
from tflite_partition.verification.session import Session

_REPEATS = 4  # of the original, before a difference is blamed on the result


Announce = Callable[[Verdict], None]
Tell = Callable[..., None]  # takes facts as keywords


class Stop(Exception):
    def __init__(self, verdict: Verdict) -> None:
        self.verdict = verdict


class ResultFails(Exception):
    """The runtime refuses to load or invoke the result."""


def runtime_for(job: Job) -> Runtime:
    if runtime := find_runtime(job.needs_flex):
        return runtime._replace(only_xnnpack=job.only_xnnpack)
    advice = FLEX_ADVICE if job.needs_flex else f"no runtime is installed; {INSTALL_ADVICE}"
    raise Stop(Verdict("unverified", advice))


class Comparer:
    def __init__(self, job: Job, runtime: Runtime, announce: Announce) -> None:
        self.job, self.runtime, self.announce = job, runtime, announce
        self.compared: set[Key] = set()
        self.saw_xnnpack = False
        self.invoke_seconds = 0.0  # of the original's signatures together, on the CPU kernels

    def record(self, session: Session) -> Iterator[Run]:
        side = Interpreters(
            self.runtime, session.xnnpack, self.job.reads_inner_tensors or bool(session.probes)
        )
        yield from record(self.job, side, session.steps, session.probes)
        self.saw_xnnpack |= side.is_delegated
        self.invoke_seconds = self.invoke_seconds or side.cpu_seconds / len(session.steps)

    def check(self, session: Session, runs: Sequence[Run], others: Sequence[Run] = ()) -> None:
        """Raise Stop unless the result gives what the original gave. `others` are for `difference`."""
        self.announce(Verdict("different", f"the result crashes {self.runtime.name} {session.kernels}"))
        try:
            self.hold(session, runs, others)
        except ResultFails as failure:
            raise Stop(Verdict("different", str(failure))) from None

    def hold(self, session: Session, runs: Sequence[Run], others: Sequence[Run] = ()) -> None:
        side = Interpreters(self.runtime, session.xnnpack, bool(session.probes), narrows=bool(self.job.fix))
        with in_empty_folder():
            for position, run in enumerate(runs):
                label, when = run.trial.label, _when(session, run)
                try:
                    values = list(replay(side, run, session.probes))
                except RUNTIME_ERRORS as error:
                    raise ResultFails(f"the result fails on {label} {when}: {first_line(error)}") from None
                for wire, value in values:
                    other = others[position].outputs[wire] if others else None
                    if found := self.difference(session, runs, position, wire, value, other):
                        self.require_repeatable(session, position, (others or runs)[position], wire)
                        raise Stop(Verdict("different", f"{wire} of {label} differs {when}: {found}"))
        self.saw_xnnpack |= side.is_delegated

    def difference(
        self, session: Session, runs: Sequence[Run], position: int, wire: str, actual: Any, other: Any
    ) -> str | None:
        self.compared.add((runs[position].trial.label, wire))
        return unequal_bits(runs[position].outputs[wire], actual)

    def are_distinct(self, key: Key, one: Any, another: Any, margin: float = 1) -> bool:
        """Whether the comparison would tell two values of the original apart, by `margin` tolerances."""
        return bool(unequal_bits(one, another))

    def require_repeatable(self, session: Session, position: int, run: Run, wire: str) -> None:
        """Random ops without a seed, and memory that nothing writes, make a model differ from itself."""
        verdict = Verdict(
            "unverified", f"{wire} of {run.trial.label} changes from run to run of the original"
        )
        self.announce(verdict)
        try:
            repeats = (list(self.record(session))[position].outputs[wire] for _ in range(_REPEATS))
            is_repeatable = not any(
                self.are_distinct((run.trial.label, wire), run.outputs[wire], again) for again in repeats
            )
        except RUNTIME_ERRORS:
            is_repeatable = False
        if not is_repeatable:
            raise Stop(verdict)


def _when(session: Session, run: Run) -> str:
    place = session.steps.index(run.step)
    when = f"at invoke {place + 1} {session.kernels}"
    if run.step.style == GIVEN:
        return f"{when}, on your inputs"
    if run.step.pattern:
        return f"{session.kernels}, on {run.step.pattern}"
    if any(step.growth for step in session.steps[: place + 1]):
        shapes = " ".join(str(list(value.shape)) for value in run.inputs.values())
        return f"{when}, after resizing {'' if run.step.growth else 'back '}to {shorten(shapes, 80)}"
    return when
