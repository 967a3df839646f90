"""The default CPU delegate of TensorFlow Lite 2.18."""

from tflite_partition.delegates.xnnpack import Xnnpack
from tflite_partition.delegates.xnnpack.weights import READ_ELSEWHERE
from tflite_partition.delegates.xnnpack_2_18.failures import FAULTS
from tflite_partition.delegates.xnnpack_2_18.rules import RULES
from tflite_partition.graph.model import Model


class Xnnpack218(Xnnpack):
    version = "2.18"
    summary = "The default CPU delegate of TensorFlow Lite 2.18"
    checked_against = "TensorFlow 2.18.1"
    rules = Xnnpack.rules._replace(ops=RULES, afterwards=[READ_ELSEWHERE])
    faults = FAULTS

    def assumptions(self, model: Model) -> list[str]:
        return []

    def warning(self, model: Model) -> str | None:
        return "TensorFlow Lite 2.18 cannot load weights from other files." if model.external_files else None
