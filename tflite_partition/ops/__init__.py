"""What each op is: one record with its operands, its traits, and rules for shape, value, range and work.

Importing the families fills the table of records, and the traits.
"""

from tflite_partition.ops import control, elementwise, indexing, layers, layout

__all__ = ["control", "elementwise", "indexing", "layers", "layout"]
