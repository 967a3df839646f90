"""See how TensorFlow Lite (LiteRT) delegates partition a model, and fix it. Only these names are public."""

from tflite_partition.errors import ConfigError, Error, ModelError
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
    "Verification",
    "fix",
    "load",
    "partition",
    "verify",
]

TYPE_CHECKING = False  # type checkers know the name, and `typing` is slow to import
if TYPE_CHECKING:
    from tflite_partition.api import Fixed, Partition, Reason, fix, load, partition, verify
    from tflite_partition.graph.model import Model
    from tflite_partition.partitioner.subsets import NodeSubset
    from tflite_partition.verification.results import Verification
else:
    # On first use, since the command line starts faster if it sets up the process before it imports.
    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from tflite_partition import api

        return getattr(api, name)

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
