"""See how TensorFlow Lite (LiteRT) delegates will partition a model. Only the names below are public."""

from tflite_partition.api import Partition, load, partition
from tflite_partition.delegates.rule import Reason
from tflite_partition.errors import ConfigError, Error, ModelError
from tflite_partition.graph.model import Model
from tflite_partition.partitioner.subsets import NodeSubset
from tflite_partition.version import VERSION

__version__ = VERSION
__all__ = [
    "ConfigError",
    "Error",
    "Model",
    "ModelError",
    "NodeSubset",
    "Partition",
    "Reason",
    "load",
    "partition",
]
