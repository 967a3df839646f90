"""What the CPU kernels' Prepare step does to a model, worked out without running it."""

from tflite_partition.facts.prepare.preparer import Preparer
from tflite_partition.facts.prepare.result import DynamicTensor, PreparedSubgraph
from tflite_partition.facts.prepare.walk import ReplacedNodes

__all__ = ["DynamicTensor", "PreparedSubgraph", "Preparer", "ReplacedNodes"]
