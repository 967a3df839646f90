"""Pinning shapes, folding what follows from them, and opening subgraphs."""

from tflite_partition.transforms.fixes.rule import rules_in
from tflite_partition.transforms.fixes.shapes import calls, folding, unrolling

RULES = rules_in(folding, calls, unrolling)
