"""Flex ops become builtins."""

from tflite_partition.transforms.fixes.flex import (
    complex_numbers,
    convolutions,
    elementwise,
    elimination,
    erf,
    fourier,
    functions,
    images,
    indexing,
    layout,
    lists,
    no_builtin,
    pooling,
    products,
    reductions,
    reshaping,
    sampling,
    scatter,
    slices,
    speech,
    suppression,
)
from tflite_partition.transforms.fixes.flex.precision import precision_fixes
from tflite_partition.transforms.fixes.rule import Fix, rules_in

_LOWERINGS = rules_in(
    reshaping, layout, slices, indexing, scatter, elementwise, functions, reductions, products, convolutions,
    pooling, images, suppression, complex_numbers, fourier, speech, elimination, erf, sampling, no_builtin,
)  # fmt: skip
_OPS = frozenset(op for rule in _LOWERINGS if isinstance(rule, Fix) for op in rule.ops)

RULES = [
    *_LOWERINGS,
    *precision_fixes(sorted(_OPS - {"FlexCast", "FlexBitcast"})),
    lists.tensor_lists,
    no_builtin.checks_and_reasons(_OPS | lists.OPS),
]
