"""Running the original and keeping its values, then running the result on the same inputs."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import chdir, contextmanager
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from tflite_partition.verify.inputs import Step, seeded, shape_at
from tflite_partition.verify.job import Call, Job, Trial
from tflite_partition.verify.lineage import Place
from tflite_partition.verify.runtime import Side, Values


class Probe(NamedTuple):
    """An inner tensor of the original, and where the result has it."""

    wire: str
    tensor: int
    call: Call
    place: Place


Probes = Mapping[str, Sequence[Probe]]  # by a trial's label


class Run(NamedTuple):
    trial: Trial
    step: Step
    inputs: Values
    outputs: Values


def record(job: Job, side: Side, steps: Sequence[Step], probes: Probes) -> Iterator[Run]:
    with in_empty_folder():
        for step in steps:
            for trial in _restores_last(job.trials):
                call = trial.original
                inputs = {
                    wire: seeded(side.slot(call, tensor), step, place)
                    for place, (wire, tensor) in enumerate(call.inputs)
                }
                outputs = side.run(call, inputs)
                for probe in probes.get(trial.label, ()):
                    if (value := side.read(call, call.subgraph, probe.tensor)) is not None:
                        outputs[probe.wire] = value
                yield Run(trial, step, inputs, outputs)


def input_shapes(job: Job, side: Side, step: Step) -> tuple[tuple[int, ...], ...]:
    calls = [trial.original for trial in job.trials]
    return tuple(shape_at(side.slot(call, tensor), step) for call in calls for _, tensor in call.inputs)


def replay(side: Side, run: Run, probes: Probes) -> Iterator[tuple[str, Any]]:
    """Yield each wire of the result that the original wrote too."""
    wires = run.outputs | run.inputs
    for call in run.trial.result:
        outputs = side.run(call, wires)
        wires |= outputs
        yield from ((wire, value) for wire, value in outputs.items() if wire in run.outputs)
    for probe in probes.get(run.trial.label, ()):
        if probe.wire in run.outputs and (value := side.read(probe.call, *probe.place)) is not None:
            yield probe.wire, value


@contextmanager
def in_empty_folder() -> Iterator[None]:
    """A model may write files, named by its seeded strings."""
    with TemporaryDirectory(dir=os.getcwd()) as folder, chdir(folder):
        yield


def _restores_last(trials: Sequence[Trial]) -> list[Trial]:
    """A signature that restores a checkpoint needs the file that another saves."""
    return sorted(trials, key=lambda trial: any(word in trial.label.lower() for word in ("restore", "load")))
