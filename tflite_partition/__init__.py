"""See how TensorFlow Lite (LiteRT) delegates partition a model, and fix it. Only these names are public."""

from tflite_partition.api import Fixed, Partition, fix, load, partition
from tflite_partition.delegates.rule import Reason
from tflite_partition.errors import ConfigError, Error, ModelError
from tflite_partition.graph.model import Model
from tflite_partition.partitioner.subsets import NodeSubset
from tflite_partition.version import VERSION

__version__ = VERSION
__all__ = [
    "ConfigError",
    "Error",
    "Fixed",
    "Model",
    "ModelError",
    "NodeSubset",
    "Partition",
    "Reason",
    "fix",
    "load",
    "partition",
]
