"""Outputs that stay the same whatever the inputs, and so would hide a wrong result."""

from collections.abc import Callable, Iterable, Mapping
from functools import cache
from typing import Any

from tflite_partition.format.load.sources import load_one
from tflite_partition.graph.model import Subgraph
from tflite_partition.verification.job import Key, SignatureTrial
from tflite_partition.verification.lineage import after_weights, downstream, readable_by_name, upstream
from tflite_partition.verification.recording import Probe, Probes, Run


class Variety:
    """Which wires have been seen with two values that the comparison would tell apart."""

    def __init__(self, differ: Callable[[Key, Any, Any], object]) -> None:
        self._differ = differ
        self._first: dict[tuple[Key, object], Any] = {}
        self.varied: set[Key] = set()

    def add(self, runs: Iterable[Run]) -> None:
        for run in runs:
            shapes = tuple(value.shape for value in run.inputs.values())
            for wire, value in run.outputs.items():
                if (key := (run.trial.label, wire)) not in self.varied:
                    first = self._first.setdefault((key, shapes), value)
                    if first is not value and self._differ(key, first, value):
                        self.varied.add(key)


class Saturation:
    """Reads the files, which it does only once some output has stayed constant."""

    def __init__(self, trials: Iterable[SignatureTrial]) -> None:
        self._trials = {trial.label: trial for trial in trials}
        self._load = cache(load_one)

    def among(self, constant: set[Key]) -> set[Key]:
        """Leave out the outputs that no input's value reaches: they are rightly constant."""
        found = set()
        for trial, graph, ends in self._by_trial(constant):
            fed = downstream(graph, (tensor for _, tensor in trial.original.inputs), lambda _: False)
            found |= {(trial.label, wire) for wire, tensor in ends.items() if tensor in fed}
        return found

    def probes(self, saturated: set[Key]) -> Probes:
        """The tensors that lead to these outputs, and that the result has under the same name."""
        probes: dict[str, list[Probe]] = {}
        for trial, graph, ends in self._by_trial(saturated):
            before = upstream(graph, ends.values()).difference(ends.values())
            twins = {
                name: (call, place)
                for call in trial.result
                for name, place in readable_by_name(self._load(call.path), call.subgraph).items()
            }
            probes[trial.label] = [
                Probe(f"inner tensor {name!r}", tensor, *twins[name])
                for name, (at, tensor) in readable_by_name(
                    self._load(trial.original.path), graph.index
                ).items()
                if at == graph.index and tensor in before and name in twins
            ]
        return probes

    def nearest(self, saturated: set[Key], probes: Probes, varied: set[Key]) -> tuple[Probes, set[Key]]:
        """The probes from each output back to the first that vary, and the outputs that those vouch for."""
        kept, vouched_for = {}, set()
        for trial, graph, ends in self._by_trial(saturated):
            label, weighed = trial.label, after_weights(graph)
            lively = {probe.tensor for probe in probes[label] if (label, probe.wire) in varied}
            near = upstream(graph, ends.values(), lively)
            kept[label] = [probe for probe in probes[label] if probe.tensor in near]
            # A varying copy of the input says nothing of the layers that come after it.
            after_any = downstream(graph, lively, lambda _: False)
            after_layer = downstream(graph, lively & weighed, lambda _: False)
            for wire, tensor in ends.items():
                if tensor in (after_layer if tensor in weighed else after_any):
                    vouched_for.add((label, wire))
        return kept, vouched_for

    def _by_trial(self, keys: set[Key]) -> Iterable[tuple[SignatureTrial, Subgraph, Mapping[str, int]]]:
        for label, trial in self._trials.items():
            call = trial.original
            if ends := {wire: tensor for wire, tensor in call.outputs if (label, wire) in keys}:
                yield trial, self._load(call.path).subgraphs[call.subgraph], ends
