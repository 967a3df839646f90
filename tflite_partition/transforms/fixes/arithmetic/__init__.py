"""Blockers among the ops that compute, and types that a delegate does not take."""

from tflite_partition.transforms.fixes.arithmetic import (
    blends,
    convolutions,
    elementwise,
    fourier,
    gpu_forms,
    int64,
    integers,
    masks,
    matrices,
    normalization,
    quantized,
    reductions,
    safe_forms,
    scales,
    versions,
    weights,
)
from tflite_partition.transforms.fixes.rule import rules_in

RULES = rules_in(
    versions, weights, int64, integers, masks, quantized, normalization, elementwise, reductions, matrices,
    convolutions, scales, fourier, gpu_forms, safe_forms, blends,
)  # fmt: skip
