"""The CPU time of one invoke of each signature, before and after a fix."""

from collections.abc import Sequence

from tflite_partition.verify.recording import Run, in_empty_folder
from tflite_partition.verify.runtime import Runtime, Side

_ENOUGH_SECONDS = 0.2
_MOST_ROUNDS = 100


def cpu_seconds(runtime: Runtime, xnnpack: bool, runs: Sequence[Run]) -> tuple[float, float]:
    """The two models take turns, so that a busy machine slows both alike."""
    before, after = Side(runtime, xnnpack), Side(runtime, xnnpack, narrows=True)

    def one_round() -> None:
        for run in runs:
            before.run(run.trial.original, run.inputs)
            after.run(run.trial.result[0], run.inputs)

    with in_empty_folder():
        one_round()  # the first invoke also packs weights
        before.cpu_seconds = after.cpu_seconds = rounds = 0
        while rounds < _MOST_ROUNDS and before.cpu_seconds + after.cpu_seconds < _ENOUGH_SECONDS:
            one_round()
            rounds += 1
    return before.cpu_seconds / rounds, after.cpu_seconds / rounds
