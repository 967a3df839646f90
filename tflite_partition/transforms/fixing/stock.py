"""Faults on the stock interpreter, which applies XNNPACK whatever delegate a model was fixed for.

Apps with Flex ops ship TensorFlow Lite 2.18 or older, so both versions of XNNPACK count.
"""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from tflite_partition.delegates.chain import apply_chain
from tflite_partition.delegates.delegate import Delegate
from tflite_partition.delegates.flex import Flex
from tflite_partition.delegates.xnnpack import Xnnpack
from tflite_partition.delegates.xnnpack_2_18 import Xnnpack218
from tflite_partition.facts.input_shapes import with_input_shapes
from tflite_partition.facts.model_facts import Facts
from tflite_partition.graph.model import OPTIONAL, Model
from tflite_partition.lazy import cached_property
from tflite_partition.transforms.fixing.verdicts import Obstacle

_VERSIONS = (Xnnpack(), Xnnpack218())

_SIZE_FAULTS = frozenset(
    {"axis-range", "empty-tensor", "filter-channels", "kernel-exceeds-input", "slice-range"}
)


class StockFault(NamedTuple):
    delegate: Delegate
    id: str
    subgraph: int
    node: int
    message: str

    @property
    def obstacle(self) -> Obstacle:
        return Obstacle(self.message, (self.id,), is_fault=True)


class StockFaults:
    """The failures and wrong results that a rewritten model has, and its original lacks."""

    def __init__(self, original: Model, input_shapes: Mapping[tuple[int, int], tuple[int, ...]]) -> None:
        self._original, self._input_shapes = original, input_shapes

    def new_in(self, model: Model) -> list[StockFault]:
        """Every fault of a kind of which the model has more than the original."""
        found = [each for each in _faults(model) if not _rests_on_placeholder(model, each)]
        grown = Counter((each.delegate, each.id) for each in found) - self._counts if found else {}
        return [each for each in found if (each.delegate, each.id) in grown]

    @cached_property
    def _counts(self) -> Counter[tuple[Delegate, str]]:
        original = with_input_shapes(self._original, self._input_shapes)
        return Counter((each.delegate, each.id) for each in _faults(original))


def _rests_on_placeholder(model: Model, fault: StockFault) -> bool:
    """The file has 1 for a size that the app chooses, and the original need not run at that size either."""
    subgraph = model.subgraphs[fault.subgraph]
    data = [subgraph.tensors[t] for t in subgraph.nodes[fault.node].inputs[:1] if t != OPTIONAL]
    first = int(fault.id != "slice-range")  # the other faults do not depend on the batch
    return fault.id in _SIZE_FAULTS and any(
        -1 in x.shape_signature[first:] or not (x.rank or x.has_rank) for x in data
    )


def _faults(model: Model) -> Iterator[StockFault]:
    facts = Facts(model)
    for delegate in _VERSIONS:
        plan = apply_chain(model, [Flex(), delegate], facts=facts)
        for each in plan.failures:
            yield StockFault(delegate, each.id, each.subgraph, each.node, each.message)
        for hazard in plan.hazards:
            for node in hazard.nodes if hazard.is_wrong_result else ():
                yield StockFault(delegate, hazard.id, hazard.subgraph, node, hazard.message)
