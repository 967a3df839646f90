"""Pinning shapes, folding what follows from them, and opening subgraphs."""

from tflite_partition.transforms.fixes.rule import rules_in

RULES = rules_in()
