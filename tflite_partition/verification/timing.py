"""The CPU time of one invoke of each signature, before and after a fix."""

from collections.abc import Sequence

from tflite_partition.verification.recording import Run, in_empty_folder
from tflite_partition.verification.runtime import Interpreters, Runtime

_ENOUGH_SECONDS = 0.1
_MOST_ROUNDS = 100


def cpu_seconds(runtime: Runtime, xnnpack: bool, runs: Sequence[Run]) -> tuple[float, float]:
    """One model after the other, so that only one is in memory."""

    def seconds(is_result: bool) -> float:
        interpreters, times = Interpreters(runtime, xnnpack, narrows=is_result), list[float]()
        while len(times) < 2 or (len(times) < _MOST_ROUNDS and sum(times) < _ENOUGH_SECONDS):
            interpreters.cpu_seconds = 0
            for run in runs:
                interpreters.run(run.trial.result[0] if is_result else run.trial.original, run.inputs)
            times.append(interpreters.cpu_seconds)
        return min(times)  # the first invoke also packs weights, and a busy machine slows some

    with in_empty_folder():
        return seconds(False), seconds(True)
