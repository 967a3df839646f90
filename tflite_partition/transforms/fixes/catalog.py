"""Every rewrite, in the order in which `fix` tries and lists them."""

from tflite_partition.transforms.fixes import arithmetic, flex, layout, shapes
from tflite_partition.transforms.fixes.rule import Fix, Pass

RULES = [*flex.RULES, *shapes.RULES, *layout.RULES, *arithmetic.RULES]
FIXES = sorted((rule for rule in RULES if isinstance(rule, Fix)), key=lambda fix: fix.rank)
PASSES = [rule for rule in RULES if isinstance(rule, Pass)]
FLEX_RULES = frozenset(rule.id for rule in flex.RULES)  # they are made whatever the delegate
