"""The comparison itself, which runs in the child process: what is tried, and what may then be claimed."""

from collections.abc import Iterable
from functools import partial
from time import process_time

from tflite_partition.formatting import counted
from tflite_partition.verification.comparer import Announce, Comparer, Stop, Tell, runtime_for
from tflite_partition.verification.inputs import (
    FORCED_BATCH,
    GIVEN,
    GROWTHS,
    LEVELS,
    STYLES,
    Step,
    Style,
)
from tflite_partition.verification.job import FLEX_ADVICE, Job, Key, Verdict
from tflite_partition.verification.recording import Run, input_shapes, output_shapes
from tflite_partition.verification.runtime import RUNTIME_ERRORS, Interpreters, first_line
from tflite_partition.verification.saturation import Saturation, Variety
from tflite_partition.verification.session import Session, first_session, there_and_back

_LIVELY = 4  # tolerances that an output has to move by: a constant could pass for one that moves by two
_INVOKES, _SPARE_SECONDS = 14, 2  # of 20 invokes, the rest is for loading and for the run on the target


def compare(job: Job, announce: Announce, tell: Tell = lambda **_: None) -> Verdict:
    """Before each step, `announce` gets the verdict that holds if the process dies in it.

    If the step can be done without, `tell` then gets its name as `attempt`, to be put in `Job.fatal`.
    """
    try:
        return Comparison(Comparer(job, runtime_for(job), announce), tell).run()
    except Stop as stop:
        return stop.verdict


class Comparison:
    def __init__(self, comparer: Comparer, tell: Tell) -> None:
        self.comparer, self.tell = comparer, tell
        self.job, self.runtime, self.announce = comparer.job, comparer.runtime, comparer.announce
        self.variety = Variety(partial(comparer.are_distinct, margin=_LIVELY))
        self.saturation = Saturation(self.job.trials)
        self.agreed: list[tuple[Session, list[Run]]] = []  # on the CPU kernels
        self.outputs: set[Key] = set()
        self.vouched_for: set[Key] = set()  # constant outputs, with varying tensors before them that agreed
        self.is_resized = self.is_with_xnnpack = False
        self.notes: list[str] = []
        self.left_out: list[str] = []
        self.started = process_time()

    def run(self) -> Verdict:
        style = self.at_first_shape()
        if not self.outputs:
            return Verdict("unverified", "the model has no outputs to compare")
        if style != GIVEN and self.has_time("a second shape", 16):
            self.at_second_shape(style)
        # An output that never varies proves nothing, so this is done whatever it costs.
        for level in LEVELS[:1] if style == GIVEN else LEVELS:
            if self.saturated() and not isinstance(runs := self.attempt(first_session(style, level)), str):
                self.agree(first_session(style, level), runs)
        if self.saturated():
            self.before_saturation()
        if self.job.with_xnnpack and not self.job.only_xnnpack:
            self.with_xnnpack()
        if style != GIVEN:
            self.beyond_noise(style)
        if self.left_out:
            self.notes.append(f"to save time, not on {', '.join(dict.fromkeys(self.left_out))}")
        return self.verdict()

    def has_time(self, what: str, invokes: int) -> bool:
        """Whether so many more invokes fit the budget. If not, the verdict names what was left out."""
        one = self.comparer.invoke_seconds
        if process_time() - self.started + invokes * one <= _INVOKES * one + _SPARE_SECONDS:
            return True
        self.left_out.append(what)
        return False

    def beyond_noise(self, style: Style) -> None:
        """Nothing, for a result whose ops are the original's."""

    def at_first_shape(self) -> Style:
        return self.first_that_runs(STYLES, "does not run on the CPU kernels")

    def first_that_runs(self, styles: Iterable[Style], failing: str) -> Style:
        self.announce(Verdict("unverified", f"the original crashes {self.runtime.name} on the CPU kernels"))
        errors = []
        for style in styles:
            try:
                runs = list(self.comparer.record(first_session(style)))
            except RUNTIME_ERRORS as error:
                errors.append(first_line(error))
            else:
                self.agree(first_session(style), runs)
                return style
        if self.job.needs_flex and "Select TensorFlow op(s)" in errors[0]:
            raise Stop(Verdict("unverified", FLEX_ADVICE))
        raise Stop(Verdict("unverified", f"the original {failing}: {errors[0]}"))

    def at_second_shape(self, style: Style) -> None:
        side, failures = Interpreters(self.runtime, False), []
        tried = {input_shapes(self.job, side, Step(style, 0))}
        for growth in GROWTHS:
            if (shapes := input_shapes(self.job, side, Step(style, 0, growth))) not in tried:
                tried.add(shapes)
                session = there_and_back(style, growth)
                if not isinstance(runs := self.attempt(session), str):
                    self.agree(session, runs)
                    self.is_resized = True
                    return
                failures.append(runs)
        if failures:
            self.notes.append(f"not at a second shape, where the original {failures[0]}")
        elif input_shapes(self.job, side, Step(style, 0, FORCED_BATCH)) not in tried:
            self.at_forced_batch(style)

    def at_forced_batch(self, style: Style) -> None:
        """Apps resize a batch that the file calls fixed. An outline has to follow; a fix may pin it."""
        if self.job.fix or not self.job.with_xnnpack:
            return
        session = there_and_back(style, FORCED_BATCH)
        if isinstance(runs := self.attempt(session), str):
            return
        try:
            self.agree(session, runs)
            self.is_resized = True
        except Stop as stop:
            if stop.verdict.kind == "different":  # not where the original reads memory that nothing wrote
                raise

    def before_saturation(self) -> None:
        """Only the CPU kernels keep inner tensors."""
        saturated, steps = self.saturated(), self.agreed[0][0].steps
        steps += tuple(session.steps[1] for session, _ in self.agreed[1:] if not session.steps[1].growth)
        survey = Session(steps, probes=self.saturation.probes(saturated))
        if isinstance(self.attempt(survey, keep=False), str):
            return
        probes, vouched_for = self.saturation.nearest(saturated, survey.probes, self.variety.varied)
        if vouched_for and not isinstance(runs := self.attempt(survey._replace(probes=probes)), str):
            self.comparer.check(survey._replace(probes=probes), runs)
            seen = self.variety.varied & self.comparer.compared
            _, self.vouched_for = self.saturation.nearest(saturated, probes, seen)

    def with_xnnpack(self) -> None:
        for place, (session, runs) in enumerate(self.agreed):
            if place and not self.has_time("every input with XNNPACK", 2 * len(session.steps)):
                break
            failure = self.check_with_xnnpack(session._replace(xnnpack=True), runs)
            if failure and place == 0:
                self.notes.append(f"not with XNNPACK, where the original {failure}")
                return
            if failure and session.steps[1].growth in GROWTHS:
                self.notes.append(f"not at the second shape with XNNPACK, where the original {failure}")
            self.is_with_xnnpack = self.comparer.saw_xnnpack
        if not self.is_with_xnnpack:
            self.notes.append(
                "no node of the main subgraph is delegated, so it runs alike without and with XNNPACK"
            )

    def check_with_xnnpack(self, session: Session, on_cpu: list[Run]) -> str | None:
        """How the original fails, if that leaves nothing to compare."""
        if isinstance(runs := self.attempt(session), str):
            return runs
        if session.steps[1].growth and output_shapes(runs) != output_shapes(on_cpu):
            return "gives other shapes than on the CPU kernels"
        self.comparer.check(session, runs)
        return None

    def may_try(self, name: str) -> bool:
        if name in self.job.fatal:
            return False
        self.announce(self.verdict(f"then {self.runtime.name} crashed"))
        self.tell(attempt=name)
        return True

    def attempt(self, session: Session, keep: bool = True) -> list[Run] | str:
        """The original's runs, or how it fails. Runs that are not kept only show what varies."""
        if not self.may_try(repr((session.steps, session.xnnpack, bool(session.probes)))):
            return "crashes"
        runs = []
        try:
            for run in self.comparer.record(session):
                if keep:
                    runs.append(run)
                else:
                    self.variety.add([run])
        except RUNTIME_ERRORS as error:
            return f"fails: {first_line(error).rstrip('.')}"
        return runs

    def agree(self, session: Session, runs: list[Run]) -> None:
        self.comparer.check(session, runs)
        self.variety.add(runs)
        self.agreed.append((session, runs))
        self.outputs |= self.comparer.compared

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
            inner = counted(len(self.comparer.compared - self.outputs), "inner tensor")
            notes.append(f"{inner} compared too, before {counted(len(self.vouched_for), 'constant output')}")
        invokes = sum(len(session.steps) for session, _ in self.agreed)
        kernels = "on the CPU kernels and with XNNPACK" if self.is_with_xnnpack else "on the CPU kernels"
        kernels = "with XNNPACK" if self.job.only_xnnpack else kernels
        claim = (
            f"{counted(len(self.outputs), 'output')}, {invokes} invokes each"
            f"{', at two shapes' if self.is_resized else ''}, in {self.runtime.name} {kernels}"
        )
        return Verdict("identical", "; ".join([claim, *notes]))
