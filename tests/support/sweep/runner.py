"""Comparing many cases with one oracle.

result = sweep("xnnpack", generic_cases(seed=1, count=2))
assert not result.disagreements, summary(result)
"""

import traceback
from collections.abc import Iterable
from typing import NamedTuple

from tests.support.oracles.prediction import predict
from tests.support.oracles.prepared import Prepared
from tests.support.sweep.case import Case
from tests.support.sweep.coverage import Coverage
from tests.support.sweep.differences import Difference, plan_difference
from tests.support.sweep.loading import LOADING_CHAINS, ask_stock, loading_difference
from tests.support.sweep.prepare import prepare_difference
from tests.support.sweep.stock import Allocation
from tests.support.sweep.truth import CHAINS, PREPARE, REFUSED, ask
from tests.support.sweep.variants import with_variants
from tflite_partition.errors import ModelError
from tflite_partition.format.load.sources import load_one
from tflite_partition.graph.model import Model

TARGETS = (*CHAINS, *LOADING_CHAINS, PREPARE)


class Disagreement(NamedTuple):
    case: Case
    difference: Difference
    log: str  # what the oracle printed


class Result:
    def __init__(self, target: str) -> None:
        self.target = target
        self.agreed = 0
        self.refused = 0  # of those agreed on: models with dynamic tensors
        self.disagreements: list[Disagreement] = []
        self.unusable: list[tuple[str, str]] = []  # (case, log) where the runtime gives no answer
        self.coverage = Coverage()

    def compare(self, case: Case, model: Model) -> None:
        answer, log = self._ask(case, model)
        if answer is None:
            self.unusable.append((case.name, log))
            return
        try:
            difference = self._difference(case, model, answer)
        except Exception as error:
            difference = Difference(f"we raise {type(error).__name__}", traceback.format_exc(-3))
        if difference:
            self.disagreements.append(Disagreement(case, difference, log))
        else:
            self.agreed += 1
            self.refused += answer.refused is not None if isinstance(answer, Prepared) else answer == REFUSED

    def _ask(self, case: Case, model: Model) -> tuple[object, str]:
        if self.target not in LOADING_CHAINS:
            return ask(self.target, model)
        allocation = ask_stock(self.target, case.model)
        return allocation if allocation.is_valid else None, allocation.log

    def _difference(self, case: Case, model: Model, answer: object) -> Difference | None:
        if isinstance(answer, Prepared):
            return prepare_difference(model, answer)
        if isinstance(answer, Allocation):
            return loading_difference(predict(case.model, LOADING_CHAINS[self.target]), answer)
        plan = predict(case.model, CHAINS[self.target])
        difference = plan_difference(plan, answer)
        if difference is None:
            self.coverage.add(plan)
        return difference


def sweep(target: str, cases: Iterable[Case]) -> Result:
    result = Result(target)
    for case in with_variants(cases) if target == PREPARE else cases:
        try:
            model = load_one(case.model)
        except ModelError as error:
            result.unusable.append((case.name, f"our loader says: {error}"))
        else:
            result.compare(case, model)
    return result
