"""Blockers among the ops that move elements, and ranks that a delegate does not take."""

from tflite_partition.transforms.fixes.rule import rules_in

RULES = rules_in()
