"""One runtime, on which the original is recorded and the result is held against the recording."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from types import MappingProxyType
from typing import NamedTuple

from tflite_partition.formatting import shorten
from tflite_partition.verify.difference import unequal_bits
from tflite_partition.verify.inputs import Step
from tflite_partition.verify.job import Job, Verdict
from tflite_partition.verify.recording import Probes, Run, in_empty_folder, record, replay
from tflite_partition.verify.runtime import RUNTIME_ERRORS, Runtime, Side
from tflite_partition.verify.saturation import Key

_REPEATS = 4  # of the original, before a difference is blamed on the result


class Session(NamedTuple):
    """The invokes that one interpreter makes, in order."""

    steps: tuple[Step, ...]
    xnnpack: bool = False
    probes: Probes = MappingProxyType({})

    @property
    def kernels(self) -> str:
        return "with XNNPACK" if self.xnnpack else "on the CPU kernels"


class Stop(Exception):
    def __init__(self, verdict: Verdict) -> None:
        self.verdict = verdict


class Bench:
    def __init__(self, job: Job, runtime: Runtime, announce: Callable[[Verdict], None]) -> None:
        self.job, self.runtime, self.announce = job, runtime, announce
        self.compared: set[Key] = set()
        self.saw_xnnpack = False

    def record(self, session: Session) -> Iterator[Run]:
        side = Side(self.runtime, session.xnnpack, self.job.reads_inner_tensors or bool(session.probes))
        yield from record(self.job, side, session.steps, session.probes)
        self.saw_xnnpack |= side.is_delegated

    def check(self, session: Session, runs: Sequence[Run]) -> None:
        """Raise Stop unless the result gives what the original gave."""
        self.announce(Verdict("different", f"the result crashes {self.runtime.name} {session.kernels}"))
        side = Side(self.runtime, session.xnnpack, bool(session.probes))
        with in_empty_folder():
            for position, run in enumerate(runs):
                when = (
                    f"at invoke {session.steps.index(run.step) + 1} {session.kernels}{_shapes(session, run)}"
                )
                try:
                    values = list(replay(side, run, session.probes))
                except RUNTIME_ERRORS as error:
                    what = f"the result fails on {run.trial.label} {when}"
                    raise Stop(Verdict("different", f"{what}: {first_line(error)}")) from None
                for wire, value in values:
                    self.compared.add((run.trial.label, wire))
                    if found := unequal_bits(run.outputs[wire], value):
                        self._require_repeatable(session, position, run, wire)
                        raise Stop(
                            Verdict("different", f"{wire} of {run.trial.label} differs {when}: {found}")
                        )
        self.saw_xnnpack |= side.is_delegated

    def _require_repeatable(self, session: Session, position: int, run: Run, wire: str) -> None:
        """Random ops without a seed, and memory that nothing writes, make a model differ from itself."""
        verdict = Verdict(
            "unverified", f"{wire} of {run.trial.label} changes from run to run of the original"
        )
        self.announce(verdict)
        try:
            repeats = (list(self.record(session))[position].outputs[wire] for _ in range(_REPEATS))
            is_repeatable = not any(unequal_bits(run.outputs[wire], again) for again in repeats)
        except RUNTIME_ERRORS:
            is_repeatable = False
        if not is_repeatable:
            raise Stop(verdict)


def first_line(error: BaseException) -> str:
    return shorten(str(error).strip().partition("\n")[0], 300) or type(error).__name__


def _shapes(session: Session, run: Run) -> str:
    if not any(step.growth for step in session.steps[: session.steps.index(run.step) + 1]):
        return ""
    shapes: Iterable[str] = (str(list(value.shape)) for value in run.inputs.values())
    return f", after resizing {'' if run.step.growth else 'back '}to {shorten(' '.join(shapes), 80)}"
