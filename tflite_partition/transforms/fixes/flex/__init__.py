"""Flex ops become builtins."""

from tflite_partition.transforms.fixes.rule import rules_in

RULES = rules_in()
