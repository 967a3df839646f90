"""The gate for one model."""

from typing import NamedTuple

from tflite_partition.facts.input_shapes import resolve_input_shapes, with_input_shapes
from tflite_partition.gate.baseline import Baseline, Record
from tflite_partition.gate.changes import changes, record_of
from tflite_partition.gate.config import Config
from tflite_partition.gate.delegation import CheckedModel, caveats
from tflite_partition.gate.paths import relative
from tflite_partition.gate.policies import breaches, older_runtime_caveats
from tflite_partition.gate.results import (
    BASELINE,
    BREACH,
    CHANGED,
    NEW,
    REQUIRE_BASELINE,
    UNCHECKED,
    Remark,
    Result,
)
from tflite_partition.gate.settings import Layer, Policy, merge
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
        policy = merge([self.config.layer, *overrides, self.flags])
        if self.baseline is None and policy.is_empty:
            return Judgement(Result(model.path, [Remark(UNCHECKED, "", "no policy applies to it")]))
        evidence = CheckedModel(_resized(model, policy))
        findings, record = list(breaches(evidence, policy)), None
        if self.baseline is not None:
            before, record = self.baseline.get(self.key(model.path)), record_of(evidence, policy.chains)
            if before is not None:
                findings += map(self._accepted, changes(before, record, evidence, policy.chains))
            elif not self.is_update:
                kind, name = (BREACH, REQUIRE_BASELINE) if policy.require_baseline else (NEW, BASELINE)
                findings.append(Remark(kind, name, "not in the baseline"))
        judged = [chain for chain in policy.chains if chain.has_policy or self.baseline is not None]
        doubts = [text for chain in judged for text in caveats(chain)] + older_runtime_caveats(
            evidence, policy
        )
        result = Result(model.path, findings, caveats=doubts)
        return Judgement(result, record if self.is_update else None)

    def _accepted(self, change: Remark) -> Remark:
        return change._replace(kind=CHANGED) if self.is_update and change.kind == BREACH else change


def _resized(model: Model, policy: Policy) -> Model:
    if not (policy.input_shapes or policy.batch):
        return model
    return with_input_shapes(model, resolve_input_shapes(model, policy.input_shapes, policy.batch))
