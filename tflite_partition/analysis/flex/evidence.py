"""What a whole model tells about its Flex ops. Each fact is worked out when it is first asked for."""

import re
from collections.abc import Iterator
from functools import cached_property

from tflite_partition.analysis.flex.libraries import tensorflow_op
from tflite_partition.errors import ModelError
from tflite_partition.graph.dataflow import reachable_subgraphs
from tflite_partition.graph.model import Model, Node, Subgraph
from tflite_partition.graph.node_def import NodeDef, SeenAttributes, read_node_def

# Gradients, optimizers and checkpoints. BackpropInput ops are not here: they also serve inference.
TRAINING_OP = re.compile(
    r".+Grad([A-Z]\w*)?|FakeQuant\w+Gradient|BroadcastGradientArgs|.+BackpropFilter(V2)?"
    r"|(Resource)?(Sparse)?Apply\w+|(Save|Restore)(V2|Slices?)?|MergeV2Checkpoints|ShardedFile(name|spec)"
)


class FlexEvidence:
    def __init__(self, model: Model) -> None:
        self.model = model
        self.flex_nodes = [[node for node in graph.nodes if node.is_flex] for graph in model.subgraphs]
        self._node_defs: dict[bytes, NodeDef | None] = {}
        self._attributes: SeenAttributes = {}

    def node_def(self, node: Node) -> NodeDef | None:
        """None where it is damaged."""
        options = bytes(node.custom_options)
        if options not in self._node_defs:
            try:
                self._node_defs[options] = read_node_def(options, self._attributes)
            except ModelError:
                self._node_defs[options] = None
        return self._node_defs[options]

    def attribute(self, node: Node, name: str) -> object:
        node_def = self.node_def(node)
        return node_def.attributes.get(name) if node_def else None

    def nodes_of(self, op: str) -> Iterator[tuple[Subgraph, Node]]:
        name = "Flex" + op
        for subgraph, nodes in zip(self.model.subgraphs, self.flex_nodes, strict=True):
            yield from ((subgraph, node) for node in nodes if node.name == name)

    @cached_property
    def signatures(self) -> list[tuple[str, ...]]:
        """For each subgraph, the signatures that reach it."""
        keys: list[list[str]] = [[] for _ in self.model.subgraphs]
        roots = {signature.subgraph for signature in self.model.signatures}
        reached = {root: reachable_subgraphs(self.model, root) for root in roots}
        for signature in self.model.signatures:
            for index in reached[signature.subgraph]:
                keys[index].append(signature.key)
        return [tuple(found) for found in keys]

    @cached_property
    def training_signatures(self) -> set[str]:
        keys = {signature.key for signature in self.model.signatures if signature.key == "train"}
        for reaching, nodes in zip(self.signatures, self.flex_nodes, strict=True):
            if any(map(TRAINING_OP.fullmatch, set(map(tensorflow_op, nodes)))):
                keys.update(reaching)
        return keys

    @cached_property
    def inference_signature(self) -> str | None:
        """Of the signatures that do not train, the one that looks most like the model's purpose."""
        with_flex = {
            key for keys, nodes in zip(self.signatures, self.flex_nodes, strict=True) if nodes for key in keys
        }
        candidates = [each for each in self.model.signatures if each.key not in self.training_signatures]
        # An `eval` signature takes labels as well; one that gets or sets weights has no inputs, or many.
        ranked = sorted(
            candidates, key=lambda each: (not each.inputs, each.key in with_flex, len(each.inputs))
        )
        return ranked[0].key if ranked else None

    @cached_property
    def converter_version(self) -> tuple[int, int] | None:
        """TensorFlow's version is the one string in the metadata, which old converters lack."""
        found = re.search(rb"(\d{1,3})\.(\d{1,3})\.\d", self.model.metadata.get("CONVERSION_METADATA", b""))
        return (int(found[1]), int(found[2])) if found else None

    @cached_property
    def records_ranks(self) -> bool:
        """Old converters write an unknown rank and a scalar alike."""
        return any(tensor.has_rank for graph in self.model.subgraphs for tensor in graph.tensors)
