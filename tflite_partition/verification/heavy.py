"""Models for which XNNPACK stands in for the CPU kernels, which can take ten times as long."""

from tflite_partition.cost.estimate import Estimate
from tflite_partition.delegates.chain import Options, apply_chain
from tflite_partition.delegates.profile import BUILTIN_KERNELS
from tflite_partition.delegates.registry import resolve_chain
from tflite_partition.graph.model import Model
from tflite_partition.verification.job import needs_flex

_LEAST_WORK = 1e10  # on the CPU kernels, about a third of a second


def is_heavy(model: Model) -> bool:
    """It has much work, and no fault is known of XNNPACK on it."""
    if needs_flex(model):
        return False
    estimate = Estimate(apply_chain(model, resolve_chain(["xnnpack"])), Options())
    return estimate.totals.whole.work(BUILTIN_KERNELS) > _LEAST_WORK and not estimate.score.faults
