"""Blockers among the ops that move elements, and ranks that a delegate does not take."""

from tflite_partition.transforms.fixes.layout import (
    blocks,
    broadcasts,
    casts,
    gathers,
    joins,
    lookups,
    pads,
    parameters,
    picks,
    ranks,
    reshapes,
    resizes,
    slices,
    tiles,
    updates,
)
from tflite_partition.transforms.fixes.rule import rules_in

RULES = rules_in(
    ranks,
    reshapes,
    parameters,
    slices,
    joins,
    broadcasts,
    tiles,
    gathers,
    picks,
    lookups,
    pads,
    resizes,
    blocks,
    updates,
    casts,
)
