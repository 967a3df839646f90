"""The gate for one model."""

from typing import NamedTuple

from tflite_partition.gate.baseline import Baseline, Record
from tflite_partition.gate.changes import changes, record_of
from tflite_partition.gate.config import Config
from tflite_partition.gate.evidence import Evidence
from tflite_partition.gate.paths import relative
from tflite_partition.gate.policies import breaches
from tflite_partition.gate.results import BASELINE, BREACH, CHANGED, NEW, UNCHECKED, Finding, Result
from tflite_partition.gate.settings import Layer, merge
from tflite_partition.graph.model import Model


class Judgement(NamedTuple):
    result: Result
    record: Record | None = None  # only for an update of the baseline


class Gate(NamedTuple):
    """Picklable, so that other processes can judge."""

    config: Config
    flags: Layer
    baseline: Baseline | None
    baseline_folder: str
    is_update: bool

    @property
    def has_policy(self) -> bool:
        overrides = [{}, *(override.layer for override in self.config.overrides)]
        policies = (merge([self.config.layer, layer, self.flags]) for layer in overrides)
        return self.baseline is not None or not all(policy.is_empty for policy in policies)

    def key(self, path: str) -> str:
        return relative(path, self.baseline_folder)

    def judge(self, model: Model) -> Judgement:
        overrides = [override.layer for override in self.config.overrides if model.path in override.globs]
        policy, evidence = merge([self.config.layer, *overrides, self.flags]), Evidence(model)
        findings = list(breaches(evidence, policy))
        if self.baseline is None:
            unchecked = [Finding(UNCHECKED, "", "no policy applies to it")]
            return Judgement(Result(model.path, unchecked if policy.is_empty else findings))
        before, after = self.baseline.get(self.key(model.path)), record_of(evidence, policy.chains)
        if before is None:
            findings += [] if self.is_update else [Finding(NEW, BASELINE, "not in the baseline")]
        else:
            findings += map(self._accepted, changes(before, after, evidence, policy.chains))
        return Judgement(Result(model.path, findings), after if self.is_update else None)

    def _accepted(self, change: Finding) -> Finding:
        return change._replace(kind=CHANGED) if self.is_update and change.kind == BREACH else change
