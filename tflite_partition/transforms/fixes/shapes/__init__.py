"""Pinning shapes, folding what follows from them, and opening subgraphs."""

from tflite_partition.transforms.fixes.rule import rules_in
from tflite_partition.transforms.fixes.shapes import (
    bodies,
    calls,
    folding,
    static_forms,
    unrolling,
    unused,
    variables,
)

RULES = rules_in(unused, variables, folding, calls, unrolling, bodies, static_forms)
