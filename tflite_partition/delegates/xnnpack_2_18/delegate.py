"""The default CPU delegate of TensorFlow Lite 2.18."""

from collections.abc import Iterator

from tflite_partition.delegates.findings import Hazard
from tflite_partition.delegates.plan import Offer
from tflite_partition.delegates.xnnpack import Xnnpack
from tflite_partition.delegates.xnnpack.weights import READ_ELSEWHERE
from tflite_partition.delegates.xnnpack_2_18.failures import FAULTS
from tflite_partition.delegates.xnnpack_2_18.hazards import wrong_results
from tflite_partition.delegates.xnnpack_2_18.rules import RULES
from tflite_partition.graph.model import Model


class Xnnpack218(Xnnpack):
    version = "2.18"
    summary = "The default CPU delegate of TensorFlow Lite 2.18"
    checked_against = "TensorFlow 2.18.1"
    rules = Xnnpack.rules._replace(ops=RULES, afterwards=[READ_ELSEWHERE])
    faults = FAULTS

    def hazards(self, offer: Offer) -> Iterator[Hazard]:
        return wrong_results(self.name, offer)

    def assumptions(self, model: Model) -> list[str]:
        return []

    def warning(self, model: Model) -> str | None:
        return "TensorFlow Lite 2.18 cannot load weights from other files." if model.external_files else None
