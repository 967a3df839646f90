"""Blockers among the ops that compute, and types that a delegate does not take."""

from tflite_partition.transforms.fixes.arithmetic import normalization
from tflite_partition.transforms.fixes.rule import rules_in

RULES = rules_in(normalization)
