"""The comparison of a fixed model, in the child process."""

import pickle
from contextlib import suppress
from pathlib import Path

from tflite_partition.formatting import counted
from tflite_partition.verify.bench import Announce, ResultFails, Stop, Tell, runtime_for
from tflite_partition.verify.compare import Comparison
from tflite_partition.verify.fix_bench import FixBench
from tflite_partition.verify.inputs import GIVEN, STYLES, Step, Style
from tflite_partition.verify.job import INSTALL_ADVICE, Job, Key, Verdict
from tflite_partition.verify.recording import Run
from tflite_partition.verify.runtime import RUNTIME_ERRORS, find_runtime
from tflite_partition.verify.session import Session, first_session
from tflite_partition.verify.timing import cpu_seconds


def compare_fix(job: Job, announce: Announce, tell: Tell) -> Verdict:
    """As `compare`. `tell` also gets `gap`, `seconds` and `timed_on`."""
    assert job.fix
    try:
        if job.fix.handover and not job.needs_flex:
            return _on_litert(job, Path(job.fix.handover), announce, tell)
        return _FixComparison(FixBench(job, job.fix, runtime_for(job), announce, tell), tell).run()
    except Stop as stop:
        return stop.verdict


class _FixComparison(Comparison):
    bench: FixBench

    def __init__(self, bench: FixBench, tell: Tell) -> None:
        super().__init__(bench, tell)
        self.terms = bench.terms
        self.ran_with_xnnpack: set[tuple[Step, ...]] = set()  # the steps on which the original did

    def run(self) -> Verdict:
        verdict = super().run()
        if verdict.kind == "unverified":
            return verdict
        if self.terms.handover:
            runs = [(each.steps, runs, self.loads_with_xnnpack(each)) for each, runs in self.agreed]
            Path(self.terms.handover).write_bytes(pickle.dumps(runs, protocol=4))
        if self.terms.timed and self.may_try("timing"):
            session, first = self.agreed[0]
            session = session._replace(xnnpack=self.loads_with_xnnpack(session) and self.is_with_xnnpack)
            with suppress(*RUNTIME_ERRORS):
                once = [run for run in first if run.step == session.steps[0]]
                seconds = cpu_seconds(self.runtime, session.xnnpack, once)
                self.tell(seconds=seconds, timed_on=f"in {self.runtime.name} {session.kernels}")
        return verdict

    def loads_with_xnnpack(self, session: Session) -> bool:
        return session.steps in self.ran_with_xnnpack

    def at_first_shape(self) -> Style:
        if not self.terms.given:
            return super().at_first_shape()
        self.first_that_runs([GIVEN], "does not run on your inputs")
        for style in STYLES:
            if not isinstance(runs := self.attempt(first_session(style)), str):
                self.agree(first_session(style), runs)
                self.notes.append("on your inputs and on seeded ones")
                return style
        self.notes.append("on your inputs alone, since the original takes no seeded ones")
        ran = {label for label, _ in self.terms.given}
        if left := [
            trial.label for trial in self.job.trials if trial.label not in ran and trial.original.inputs
        ]:
            raise Stop(
                Verdict("unverified", f"the original takes no seeded inputs, and yours leave out {left[0]}")
            )
        return GIVEN

    def check_with_xnnpack(self, session: Session, on_cpu: list[Run]) -> str | None:
        if not isinstance(runs := self.attempt(session), str):
            self.ran_with_xnnpack.add(session.steps)
            self.bench.check(session, on_cpu, runs)
            return None
        # The fix may have cured this. If so, the result still has to compute what the CPU kernels did.
        if self.may_try(f"the result alone {session.steps}"):
            with suppress(ResultFails):
                self.bench.hold(session, on_cpu)
                note = "with XNNPACK only the result runs"
                self.notes += [] if note in self.notes else [note]
                return None
        return f"{runs}, and the result fails too"

    def saturated(self) -> set[Key]:
        return super().saturated() - self.terms.random

    def verdict(self, *more: str) -> Verdict:
        notes = []
        if random := self.outputs & self.terms.random:
            notes.append(f"{counted(len(random), 'output')} of random ops compared only by shape")
        if self.bench.passed_over_nan:
            notes.append("elements that are NaN in the original were not compared")
        verdict = super().verdict(*notes, *more)
        is_inexact = notes or (self.bench.worst and self.bench.worst.error)
        return verdict._replace(kind="close") if verdict.kind == "identical" and is_inexact else verdict


def _on_litert(job: Job, handover: Path, announce: Announce, tell: Tell) -> Verdict:
    """Hold a result without Flex ops against what TensorFlow recorded of the original."""
    assert job.fix
    runtime = find_runtime(needs_flex=False)
    if runtime is None or runtime.name != "LiteRT":
        return Verdict("unverified", f"the result has to be run on LiteRT too; {INSTALL_ADVICE}")
    bench = FixBench(job, job.fix, runtime, announce, tell)
    bench.has_original = False
    for steps, runs, with_xnnpack in pickle.loads(handover.read_bytes()):
        bench.check(Session(steps), runs)
        if with_xnnpack:
            bench.check(Session(steps, xnnpack=True), runs)
    return Verdict("close", "the result agrees on LiteRT too")
