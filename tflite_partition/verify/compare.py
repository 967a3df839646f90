"""The comparison itself, which runs in the child process: what is tried, and what may then be claimed."""

from collections.abc import Callable

from tflite_partition.formatting import counted
from tflite_partition.verify.bench import Bench, Session, Stop, first_line
from tflite_partition.verify.difference import unequal_bits
from tflite_partition.verify.inputs import GROWTHS, LEVELS, STYLES, Step, Style
from tflite_partition.verify.job import FLEX_ADVICE, INSTALL_ADVICE, Job, Verdict
from tflite_partition.verify.recording import Run, input_shapes
from tflite_partition.verify.runtime import RUNTIME_ERRORS, Runtime, Side, find_runtime
from tflite_partition.verify.saturation import Key, Saturation, Variety

TURNS = 3  # lost state shows from the second

Announce = Callable[[Verdict], None]


def compare(job: Job, announce: Announce, attempting: Callable[[str], None] = lambda _: None) -> Verdict:
    """Before each step, `announce` gets the verdict that holds if the process dies in it.

    If the step can be done without, `attempting` then gets the name to put in `Job.fatal`.
    """
    runtime = find_runtime(job.needs_flex)
    if runtime is None:
        advice = FLEX_ADVICE if job.needs_flex else f"no runtime is installed; {INSTALL_ADVICE}"
        return Verdict("unverified", advice)
    try:
        return _Comparison(job, runtime, announce, attempting).run()
    except Stop as stop:
        return stop.verdict


class _Comparison:
    def __init__(
        self, job: Job, runtime: Runtime, announce: Announce, attempting: Callable[[str], None]
    ) -> None:
        self.job, self.runtime, self.announce, self.attempting = job, runtime, announce, attempting
        self.bench = Bench(job, runtime, announce)
        self.variety, self.saturation = Variety(unequal_bits), Saturation(job.trials)
        self.sessions: list[Session] = []  # those that agreed on the CPU kernels
        self.outputs: set[Key] = set()
        self.vouched_for: set[Key] = set()  # constant outputs, with varying tensors before them that agreed
        self.is_resized = self.is_with_xnnpack = False
        self.notes: list[str] = []

    def run(self) -> Verdict:
        style = self.at_first_shape()
        self.outputs = set(self.bench.compared)
        if not self.outputs:
            return Verdict("unverified", "the model has no outputs to compare")
        self.at_second_shape(style)
        if self.saturated():
            self.on_other_inputs(style)
        if self.saturated():
            self.before_saturation()
        if self.job.with_xnnpack:
            self.with_xnnpack()
        return self.verdict()

    def at_first_shape(self) -> Style:
        self.announce(Verdict("unverified", f"the original crashes {self.runtime.name} on the CPU kernels"))
        errors = []
        for style in STYLES:
            session = Session(tuple(Step(style, turn) for turn in range(TURNS)))
            try:
                runs = list(self.bench.record(session))
            except RUNTIME_ERRORS as error:
                errors.append(first_line(error))
            else:
                self.agree(session, runs)
                return style
        if self.job.needs_flex and "Select TensorFlow op(s)" in errors[0]:
            raise Stop(Verdict("unverified", FLEX_ADVICE))
        raise Stop(Verdict("unverified", f"the original does not run on the CPU kernels: {errors[0]}"))

    def at_second_shape(self, style: Style) -> None:
        side, failures = Side(self.runtime, False), []
        tried = {input_shapes(self.job, side, Step(style, 0))}
        for growth in GROWTHS:
            if (shapes := input_shapes(self.job, side, Step(style, 0, growth))) not in tried:
                tried.add(shapes)
                session = Session(tuple(Step(style, TURNS + n, growth if n % 2 else None) for n in range(4)))
                if not isinstance(runs := self.attempt(session), str):
                    self.agree(session, runs)
                    self.is_resized = True
                    return
                failures.append(runs)
        if failures:
            self.notes.append(f"not at a second shape, where the original {failures[0]}")

    def on_other_inputs(self, style: Style) -> None:
        for level in LEVELS:
            session = Session(tuple(Step(style, turn, level=level) for turn in range(TURNS)))
            if self.saturated() and not isinstance(runs := self.attempt(session), str):
                self.agree(session, runs)

    def before_saturation(self) -> None:
        """Only the CPU kernels keep inner tensors."""
        saturated, first = self.saturated(), self.sessions[0]
        steps = first.steps + tuple(each.steps[1] for each in self.sessions[1:] if each.steps[1].level)
        survey = Session(steps, probes=self.saturation.probes(saturated))
        if isinstance(self.attempt(survey, keep=False), str):
            return
        probes, vouched_for = self.saturation.nearest(saturated, survey.probes, self.variety.varied)
        if vouched_for and not isinstance(runs := self.attempt(survey._replace(probes=probes)), str):
            self.bench.check(survey._replace(probes=probes), runs)
            seen = self.variety.varied & self.bench.compared
            _, self.vouched_for = self.saturation.nearest(saturated, probes, seen)

    def with_xnnpack(self) -> None:
        for session in (each._replace(xnnpack=True) for each in self.sessions):
            if not isinstance(runs := self.attempt(session), str):
                self.bench.check(session, runs)
                self.is_with_xnnpack = self.bench.saw_xnnpack
            elif session.steps == self.sessions[0].steps:
                self.notes.append(f"not with XNNPACK, where the original {runs}")
                return
            elif session.steps[1].growth:
                self.notes.append(f"not at the second shape with XNNPACK, where the original {runs}")
        if not self.is_with_xnnpack:
            self.notes.append(
                "no node of the main subgraph is delegated, so it runs alike without and with XNNPACK"
            )

    def attempt(self, session: Session, keep: bool = True) -> list[Run] | str:
        """The original's runs, or how it fails."""
        name = repr((session.steps, session.xnnpack, bool(session.probes)))
        if name in self.job.fatal:
            return "crashes"
        self.announce(self.verdict(f"then the original crashed {self.runtime.name}"))
        self.attempting(name)
        runs = []
        try:
            for run in self.bench.record(session):
                runs += [run] if keep else []
                self.variety.add([] if keep else [run])
        except RUNTIME_ERRORS as error:
            return f"fails: {first_line(error).rstrip('.')}"
        return runs

    def agree(self, session: Session, runs: list[Run]) -> None:
        self.bench.check(session, runs)
        self.variety.add(runs)
        self.sessions.append(session)

    def saturated(self) -> set[Key]:
        return self.saturation.among(self.outputs - self.variety.varied)

    def verdict(self, *more: str) -> Verdict:
        blind, notes = self.saturated() - self.vouched_for, [*self.notes, *more]
        if blind:
            label, wire = min(blind)
            others = f" and {len(blind) - 1:,} more" if len(blind) > 1 else ""
            constant = f"{wire} of {label}{others} stayed the same on every input that was tried"
            if not (self.vouched_for or self.outputs & self.variety.varied):
                why = "nothing that could be compared before it varied, so a wrong result would pass too"
                return Verdict("unverified", f"{constant}, and {why}")
            notes.append(constant)
        if self.vouched_for:
            inner = counted(len(self.bench.compared - self.outputs), "inner tensor")
            notes.append(f"{inner} compared too, before {counted(len(self.vouched_for), 'constant output')}")
        invokes = sum(len(session.steps) for session in self.sessions)
        claim = (
            f"{counted(len(self.outputs), 'output')}, {invokes} invokes each"
            f"{', at two shapes' if self.is_resized else ''}, in {self.runtime.name} on the CPU kernels"
            f"{' and with XNNPACK' if self.is_with_xnnpack else ''}"
        )
        return Verdict("identical", "; ".join([claim, *notes]))
