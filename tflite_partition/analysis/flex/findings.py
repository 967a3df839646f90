"""A model's Flex ops, grouped by op and cause."""

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any, NamedTuple

from tflite_partition.analysis.flex.advice import Cause
from tflite_partition.analysis.flex.causes import Diagnoser
from tflite_partition.analysis.flex.evidence import FlexEvidence
from tflite_partition.analysis.flex.libraries import library_of, tensorflow_op
from tflite_partition.graph.model import OPTIONAL, Model, Node
from tflite_partition.graph.node_def import NodeDef


class FlexPlace:
    """One Flex node. Its NodeDef is read only when a property needs it."""

    def __init__(self, subgraph: int, node: Node, evidence: FlexEvidence) -> None:
        self.subgraph, self.node, self.evidence = subgraph, node.index, evidence
        self._node = node

    @property
    def signatures(self) -> tuple[str, ...]:
        """The keys of the signatures that reach it."""
        return self.evidence.signatures[self.subgraph]

    @property
    def source_name(self) -> str | None:
        """Its name in the TensorFlow graph. Where the NodeDef lacks that, its output is named after it."""
        node_def = self._node_def
        if node_def and node_def.name not in ("", node_def.op):
            return node_def.name
        tensors = self.evidence.model.subgraphs[self.subgraph].tensors
        outputs = [index for index in self._node.outputs if index != OPTIONAL]
        return (tensors[outputs[0]].name if outputs else "") or (node_def.name if node_def else "") or None

    @property
    def attributes(self) -> Mapping[str, Any] | None:
        """Fit for JSON. None where the NodeDef is damaged."""
        return self._node_def.attributes if self._node_def else None

    @cached_property
    def _node_def(self) -> NodeDef | None:
        return self.evidence.node_def(self._node)


class FlexFinding(NamedTuple):
    op: str  # TensorFlow's name, without "Flex"
    cause: str  # an id, such as "type"
    reason: str  # the likely cause, as a sentence
    fix: str | None  # None where no checked fix is known
    library: str  # a key of LIBRARY_NOTES
    places: tuple[FlexPlace, ...]


def flex_findings(model: Model) -> list[FlexFinding]:
    """Those with the most nodes come first, then the file's order."""
    evidence = FlexEvidence(model)
    diagnoser = Diagnoser(evidence)
    places: dict[tuple[str, Cause], list[FlexPlace]] = {}
    for subgraph, nodes in zip(model.subgraphs, evidence.flex_nodes, strict=True):
        diagnoses: dict[str, Callable[[Node], Cause]] = {}
        for node in nodes:
            op = tensorflow_op(node)
            if op not in diagnoses:
                diagnoses[op] = diagnoser.for_op(subgraph, op)
            places.setdefault((op, diagnoses[op](node)), []).append(FlexPlace(subgraph.index, node, evidence))
    findings = [
        FlexFinding(op, *cause, library_of(op), tuple(found)) for (op, cause), found in places.items()
    ]
    return sorted(findings, key=lambda finding: -len(finding.places))
